//! The differences between two dumps, by subject, and the place where contents first differ.

use super::dump::{subjects, titled};
use super::facts::{Hex, Scope, Subject};
use super::images::{self, Image};
use gpuld_linker::Result;
use gpuld_linker::base::workers::Workers;
use indexmap::IndexMap;
use std::hash::Hash;
use twox_hash::XxHash3_64;

/// How many lines of each side are shown for one subject.
const MAX_LINES: usize = 12;
/// How many bytes are shown where contents differ: one NVIDIA instruction.
const ROW: usize = 16;

/// Empty if the two hold the same. `-` marks what only the first has, `+` what only the second has.
pub fn text(first: &[Image], second: &[Image], scope: Scope, workers: &Workers) -> Result<String> {
    let scope = Scope { sorts_lists: !scope.order, ..scope };
    // Two lone images are meant to be compared, even if they are for different targets.
    if let ([a], [b]) = (first, second)
        && a.format.is_elf()
        && a.format == b.format
    {
        return compare_images(a, b, scope);
    }
    // Most images of two builds are the same bytes, and need not be expanded a second time.
    let digest = |_: &Image, bytes: &[u8]| Ok(XxHash3_64::oneshot(bytes));
    let digests = [images::map(first, workers, digest)?, images::map(second, workers, digest)?];
    let titles = [titled(first, workers)?, titled(second, workers)?];
    let mut text = String::new();
    for (title, [a, b]) in pair_up(&titles[0], &titles[1], |(title, _)| title) {
        text += &match (a.first(), b.first()) {
            (Some((_, a)), Some((_, b))) if digests[0][*a] == digests[1][*b] => continue,
            (Some((_, a)), Some((_, b))) => {
                let differences = compare_images(&first[*a], &second[*b], scope)?;
                let indented = differences.lines().map(|line| format!("  {line}\n"));
                if differences.is_empty() {
                    differences
                } else {
                    format!("{title}\n{}", String::from_iter(indented))
                }
            }
            (Some(_), None) => format!("- {title}\n"),
            _ => format!("+ {title}\n"),
        };
    }
    Ok(text)
}

fn compare_images(first: &Image, second: &Image, scope: Scope) -> Result<String> {
    let (first_bytes, second_bytes) = (images::bytes(first)?, images::bytes(second)?);
    let (first, second) =
        (subjects(first, &first_bytes, scope)?, subjects(second, &second_bytes, scope)?);
    let mut text = String::new();
    for (title, [a, b]) in pair_up(&first, &second, |subject| &subject.title) {
        for (a, b) in a.iter().zip(&b) {
            let lines = compare_subjects(a, b);
            if !lines.is_empty() {
                text += &format!("{title}\n  {}\n", lines.join("\n  "));
            }
        }
        for (sign, these, others) in [('-', &a, &b), ('+', &b, &a)] {
            for subject in these.iter().skip(others.len()) {
                text += format!("{sign} {title} {}", subject.summary).trim_end();
                text.push('\n');
            }
        }
    }
    Ok(text)
}

fn compare_subjects(first: &Subject, second: &Subject) -> Vec<String> {
    let mut report = Vec::new();
    if first.summary != second.summary {
        report.extend([format!("- {}", first.summary), format!("+ {}", second.summary)]);
    }
    report.extend(compare_contents(&first.contents, &second.contents));
    let lines = pair_up(&first.lines, &second.lines, |(_, line)| line);
    for (side, sign) in ['-', '+'].into_iter().enumerate() {
        let mut only = lines.values().flat_map(|both| both[side].iter().skip(both[1 - side].len()));
        report.extend(only.by_ref().take(MAX_LINES).map(|(_, line)| format!("{sign} {line}")));
        match only.count() {
            0 => {}
            more => report.push(format!("{sign} and {more} more")),
        }
    }
    report
}

/// A difference in length shows in the summary, so only the common part is compared.
fn compare_contents(first: &[u8], second: &[u8]) -> Vec<String> {
    let mut unequal = first.iter().zip(second).enumerate().filter(|(_, (a, b))| a != b);
    let Some((offset, _)) = unequal.next() else { return Vec::new() };
    let start = offset - offset % ROW;
    let row = |bytes: &[u8]| Hex(&bytes[start..bytes.len().min(start + ROW)]).to_string();
    vec![
        format!("bytes that differ: {}, the first at +{offset:#x}", unequal.count() + 1),
        format!("- +{start:#x}: {}", row(first)),
        format!("+ +{start:#x}: {}", row(second)),
    ]
}

/// The items of both sides under their keys, in order of first appearance.
fn pair_up<'a, T, K: Hash + Eq>(
    first: &'a [T],
    second: &'a [T],
    key: impl Fn(&'a T) -> K,
) -> IndexMap<K, [Vec<&'a T>; 2]> {
    let mut pairs = IndexMap::<K, [Vec<&T>; 2]>::new();
    for (side, items) in [first, second].into_iter().enumerate() {
        items.iter().for_each(|item| pairs.entry(key(item)).or_default()[side].push(item));
    }
    pairs
}
