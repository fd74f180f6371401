//! `gpuld diff --resources`: which kernels came, went or changed between two builds.

use super::kernels::Kernel;
use super::report::{FileReport, ImageReport};
use super::text::{self, Table, code, count, number, plain, shortened};
use crate::flags::view::Names;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

/// A comment on a pull request may have 65,536 characters, which this many rows stay within.
pub const MARKDOWN_ROWS: usize = 100;
const LONGEST_MARKDOWN_NAME: usize = 200;

#[derive(Serialize)]
pub struct Changes<'r> {
    /// The two files' names.
    old: &'r str,
    new: &'r str,
    /// How many kernels, even if `kernels` has been cut short.
    changed: usize,
    added: usize,
    removed: usize,
    targets: Vec<Target>,
    /// Those that need more resources first, then by the change in size.
    kernels: Vec<Change<'r>>,
}

#[derive(Serialize)]
struct Target {
    target: String,
    old: Totals,
    new: Totals,
}

#[derive(Default, Serialize)]
struct Totals {
    kernels: usize,
    size: u64,
    stored_size: u64,
}

#[derive(Serialize)]
struct Change<'r> {
    /// `added`, `removed` or `changed`.
    change: &'static str,
    demangled: &'r str,
    target: String,
    old: Option<&'r Kernel>,
    new: Option<&'r Kernel>,
}

type Figure = (&'static str, fn(&Kernel) -> String);

const FIGURES: [Figure; 7] = [
    ("code", |kernel| number(kernel.code_size)),
    ("registers", |kernel| number(kernel.registers)),
    ("sgprs", |kernel| number(kernel.sgprs)),
    ("stack", text::stack),
    ("shared", |kernel| number(kernel.shared)),
    ("spills", text::spills),
    ("occupancy", text::occupancy),
];

impl<'r> Changes<'r> {
    pub fn between(old: &'r FileReport, new: &'r FileReport, names: &Names) -> Self {
        let (mut targets, mut kernels) = (Vec::new(), Vec::new());
        for (target, images) in by_target(old, new) {
            let sides = images.each_ref().map(|images| finished_kernels(images, names));
            let [old, new] = [0, 1].map(|side| Totals {
                kernels: sides[side].values().map(Vec::len).sum(),
                size: images[side].iter().map(|image| image.size).sum(),
                stored_size: images[side].iter().map(|image| image.stored_size).sum(),
            });
            kernels.extend(compare(&target, sides));
            targets.push(Target { target, old, new });
        }
        kernels.sort_by_key(|change| Reverse((change.needs_more(), change.size_difference())));
        let [changed, added, removed] = ["changed", "added", "removed"]
            .map(|kind| kernels.iter().filter(|kernel| kernel.change == kind).count());
        Self { old: &old.file, new: &new.file, changed, added, removed, targets, kernels }
    }

    fn total(&self) -> usize {
        self.changed + self.added + self.removed
    }

    pub fn is_empty(&self) -> bool {
        self.total() == 0
    }

    pub fn truncate(&mut self, rows: usize) {
        self.kernels.truncate(rows);
    }

    pub fn json(&self) -> String {
        text::json(self)
    }

    pub fn markdown(&self) -> String {
        let name = |name: &str| code(&shortened(name, LONGEST_MARKDOWN_NAME));
        let (old, new, counts) = (name(self.old), name(self.new), self.counts());
        let mut text = format!("**Device code** from {old} to {new}: {counts}.\n\n");
        text += &self.target_table("→", name).markdown();
        if !self.kernels.is_empty() {
            text += &format!("\n{}", self.kernel_table("→", name).markdown());
        }
        text.extend(self.left_out().map(|line| format!("\n{line}.\n")));
        text
    }

    fn counts(&self) -> String {
        let Self { added, removed, .. } = self;
        format!("{} changed, {added} added, {removed} removed", count(self.changed, "kernel"))
    }

    fn left_out(&self) -> Option<String> {
        let rest = self.total() - self.kernels.len();
        (rest > 0).then(|| format!("Not shown: {}", count(rest, "more kernel")))
    }

    fn target_table(&self, arrow: &str, name: impl Fn(&str) -> String) -> Table {
        let row = |Target { target, old, new }: &Target| {
            let both = |figure: fn(&Totals) -> u64| [old, new].map(figure);
            let sizes = |[old, new]: [u64; 2]| match [old, new].map(text::size) {
                [before, _] if old == new => before,
                [before, after] => {
                    let sign = if new > old { '+' } else { '-' };
                    format!("{before} {arrow} {after} ({sign}{})", text::size(old.abs_diff(new)))
                }
            };
            vec![
                transition([old, new].map(|side| Some(side.kernels.to_string())), arrow),
                sizes(both(|totals| totals.stored_size)),
                sizes(both(|totals| totals.size)),
                name(target),
            ]
        };
        Table::new(["kernels", "stored", "expanded", "target"], self.targets.iter().map(row))
    }

    /// Has only the columns that say something: a vendor lacks some figures.
    fn kernel_table(&self, arrow: &str, name: impl Fn(&str) -> String) -> Table {
        let sides =
            || self.kernels.iter().flat_map(|change| change.old.into_iter().chain(change.new));
        let is_stated = |(_, cell): &&Figure| sides().any(|kernel| cell(kernel) != "-");
        let figures = Vec::from_iter(FIGURES.iter().filter(is_stated));
        let row = |change: &Change| {
            let cells =
                figures.iter().map(|(_, cell)| [change.old.map(cell), change.new.map(cell)]);
            let cells = cells.map(|both| transition(both, arrow));
            let names = [name(&change.target), name(change.demangled)];
            [change.change.to_owned()].into_iter().chain(cells).chain(names).collect()
        };
        let heading = ["change"].into_iter().chain(figures.iter().map(|(heading, _)| *heading));
        Table::new(heading.chain(["target", "kernel"]), self.kernels.iter().map(row))
    }
}

/// Nothing if no kernel differs, as with `diff`.
impl fmt::Display for Changes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return Ok(());
        }
        writeln!(f, "--- {}\n+++ {}\n{}\n", plain(self.old), plain(self.new), self.counts())?;
        write!(f, "{}\n{}", self.target_table("->", plain), self.kernel_table("->", plain))?;
        self.left_out().iter().try_for_each(|line| writeln!(f, "{line}"))
    }
}

impl Change<'_> {
    fn needs_more(&self) -> bool {
        let needs = |kernel: &Kernel| {
            let stack = kernel.stack.or(kernel.dynamic_stack.then_some(u32::MAX));
            let counts = [kernel.registers, stack, kernel.spills].map(|count| count.map(u64::from));
            counts.into_iter().chain([kernel.shared, Some(kernel.dynamic_stack.into())])
        };
        let both = self.old.zip(self.new);
        // A figure that only one build states has not grown.
        let has_grown = |(old, new): (Option<u64>, _)| old.is_some() && new > old;
        both.is_some_and(|(old, new)| needs(old).zip(needs(new)).any(has_grown))
    }

    fn size_difference(&self) -> u64 {
        let size =
            |kernel: Option<&Kernel>| kernel.and_then(|kernel| kernel.code_size).unwrap_or(0);
        size(self.old).abs_diff(size(self.new))
    }
}

/// `old -> new`, or the one value if there is no other.
fn transition(values: [Option<String>; 2], arrow: &str) -> String {
    match values {
        [Some(old), Some(new)] if old != new => format!("{old} {arrow} {new}"),
        [old, new] => old.or(new).unwrap_or_default(),
    }
}

fn by_target<'r>(
    old: &'r FileReport,
    new: &'r FileReport,
) -> BTreeMap<String, [Vec<&'r ImageReport>; 2]> {
    // Two lone images are meant to be compared, even if they are for different targets.
    if let ([old], [new]) = (&old.images[..], &new.images[..]) {
        let target = transition([old, new].map(|image| Some(image.target.clone())), "->");
        return BTreeMap::from([(target, [vec![old], vec![new]])]);
    }
    let mut targets = BTreeMap::<_, [Vec<_>; 2]>::new();
    for (side, file) in [old, new].into_iter().enumerate() {
        for image in &file.images {
            targets.entry(image.target.clone()).or_default()[side].push(image);
        }
    }
    targets
}

/// By demangled name, since a compiler puts a hash of the source into the names of local kernels.
/// Of one name, each different kernel is there once.
type Kernels<'r> = BTreeMap<&'r str, Vec<&'r Kernel>>;

/// Each name's kernels from the most finished images that have it: linked ones, relocatable ones, or
/// those that only have names.
fn finished_kernels<'r>(images: &[&'r ImageReport], names: &Names) -> Kernels<'r> {
    let mut stages: [Kernels; 3] = Default::default();
    for image in images {
        let stage = &mut stages[usize::from(image.format.is_elf()) + usize::from(image.linked)];
        for kernel in &image.kernels {
            if names.admit(&kernel.name, &kernel.demangled) {
                stage.entry(&kernel.demangled).or_default().push(kernel);
            }
        }
    }
    let mut kernels: Kernels = stages.into_iter().flatten().collect();
    for copies in kernels.values_mut().filter(|copies| copies.len() > 1) {
        copies.sort_by_cached_key(|kernel| (kernel.code_size, figures(kernel)));
        copies.dedup_by_key(|kernel| figures(kernel));
    }
    kernels
}

fn figures(kernel: &Kernel) -> [String; FIGURES.len()] {
    FIGURES.map(|(_, cell)| cell(kernel))
}

fn compare<'r>(target: &str, [old, mut new]: [Kernels<'r>; 2]) -> Vec<Change<'r>> {
    let mut pairs = Vec::from_iter(
        old.into_iter().map(|(name, old)| (name, [old, new.remove(name).unwrap_or_default()])),
    );
    pairs.extend(new.into_iter().map(|(name, new)| (name, [Vec::new(), new])));
    let mut changes = Vec::new();
    for (demangled, sides) in pairs {
        let known = sides
            .each_ref()
            .map(|side| foldhash::HashSet::from_iter(side.iter().map(|kernel| figures(kernel))));
        let [mut old, mut new] = [0, 1].map(|side| {
            let known = &known[1 - side];
            sides[side].iter().copied().filter(move |kernel| !known.contains(&figures(kernel)))
        });
        loop {
            let (old, new) = (old.next(), new.next());
            let change = match (old, new) {
                (None, None) => break,
                (None, _) => "added",
                (_, None) => "removed",
                _ => "changed",
            };
            changes.push(Change { change, demangled, target: target.into(), old, new });
        }
    }
    changes
}
