//! What the viewers' outputs have in common: tables, numbers, names and JSON.

pub use gpuld_linker::base::text::size;

use super::kernels::Kernel;
use gpuld_linker::base::text::Escaped;
use serde::Serialize;
use std::fmt::{self, Write};

/// Rises when a field of the JSON goes or changes its meaning, not when one is added.
const JSON_VERSION: u32 = 1;

/// An object's JSON with the format's version in front.
#[derive(Serialize)]
pub struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    object: T,
}

pub fn versioned<T>(object: T) -> Versioned<T> {
    Versioned { version: JSON_VERSION, object }
}

/// An object as indented JSON, with its version.
pub fn json(object: impl Serialize) -> String {
    without_controls(serde_json::to_string_pretty(&versioned(object)))
}

/// The same on one line.
pub fn json_line(object: impl Serialize) -> String {
    without_controls(serde_json::to_string(&versioned(object)))
}

/// JSON lets the control characters above ASCII's stand as they are, and terminals obey some of them.
fn without_controls(json: serde_json::Result<String>) -> String {
    let json = json.expect("every key is a string");
    let (mut text, mut copied) = (String::with_capacity(json.len() + 1), 0);
    for (at, control) in json.match_indices(|letter| ('\u{7f}'..='\u{9f}').contains(&letter)) {
        text += &json[copied..at];
        text.extend(control.chars().map(|letter| format!("\\u{:04x}", u32::from(letter))));
        copied = at + control.len();
    }
    text + &json[copied..] + "\n"
}

/// Rows under a heading. Columns are aligned right, but for the last, which is a name of any length.
pub struct Table(Vec<Vec<String>>);

impl Table {
    pub fn new<'h>(
        heading: impl IntoIterator<Item = &'h str>,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Self {
        Self([heading.into_iter().map(str::to_owned).collect()].into_iter().chain(rows).collect())
    }

    /// As GitHub and GitLab read tables, with the name first. Text from a file has to be [`code`].
    pub fn markdown(&self) -> String {
        let line = |row: &Vec<String>| {
            let (name, figures) = row.split_last().expect("a table has a column");
            format!("| {name} | {} |\n", figures.join(" | "))
        };
        let rule = format!("|---|{}\n", "--:|".repeat(self.0[0].len() - 1));
        [line(&self.0[0]), rule].into_iter().chain(self.0[1..].iter().map(line)).collect()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let last = self.0[0].len() - 1;
        let widest = |column: usize| self.0.iter().map(|row| row[column].len()).max().unwrap_or(0);
        // A format's width may not exceed 16 bits.
        let widths: Vec<_> = (0..last).map(|column| widest(column).min(40)).collect();
        for row in &self.0 {
            row.iter().zip(&widths).try_for_each(|(cell, width)| write!(f, "  {cell:>width$}"))?;
            writeln!(f, "  {}", row[last])?;
        }
        Ok(())
    }
}

/// A name that cannot steer a terminal.
pub fn plain(name: &str) -> String {
    Escaped::text(name).to_string()
}

/// An image's number, after its file's name where there are several files.
pub fn image(file: Option<&str>, index: usize) -> String {
    file.map_or_else(|| index.to_string(), |file| format!("{}:{index}", plain(file)))
}

/// A name as a Markdown code span, which no markup, mention or table rule can act from.
pub fn code(name: &str) -> String {
    let name = plain(&name.replace('\\', r"\x5c").replace('`', r"\x60")).replace('|', r"\|");
    if name.is_empty() { name } else { format!("`{name}`") }
}

/// At most `limit` characters of a name, with the middle left out.
pub fn shortened(name: &str, limit: usize) -> String {
    let length = name.chars().count();
    if length <= limit {
        return name.into();
    }
    let end = limit / 4;
    let start = name.chars().take(limit - end - 3);
    start.chain("...".chars()).chain(name.chars().skip(length - end)).collect()
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn number(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

pub fn stack(kernel: &Kernel) -> String {
    match (kernel.stack, kernel.dynamic_stack) {
        (None, true) => "unknown".into(),
        (Some(least), true) => format!("{least}+"),
        (size, false) => number(size),
    }
}

/// Such as `0`, `12`, or `12+3s` if SGPRs are spilled too.
pub fn spills(kernel: &Kernel) -> String {
    let mut text = number(kernel.spills);
    if let Some(sgprs @ 1..) = kernel.sgpr_spills {
        write!(text, "+{sgprs}s").expect("a string takes any text");
    }
    text
}

pub fn occupancy(kernel: &Kernel) -> String {
    number(kernel.occupancy.map(|occupancy| format!("{}/{}", occupancy.waves, occupancy.max_waves)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_code_span_or_its_cell() {
        assert_eq!(code("a`<b>\\|\n@me"), r"`a\x60<b>\x5c\|\x0a@me`");
    }

    #[test]
    fn shortens_by_characters() {
        assert_eq!(shortened("ядро_ядро_ядро_ядро", 12), "ядро_я...дро");
        assert_eq!(shortened("kernel", 12), "kernel");
    }
}
