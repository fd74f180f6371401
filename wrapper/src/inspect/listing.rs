//! A report as text for a terminal.

use super::images::Format;
use super::kernels::Kernel;
use super::report::{Duplicate, ImageReport, Report, Sizes};
use gpuld_linker::base::text::Escaped;
use std::collections::BTreeSet;
use std::fmt;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = Escaped::text(&self.file);
        if self.images.is_empty() {
            return writeln!(f, "{file}: no device code");
        }
        let targets: BTreeSet<_> = self.images.iter().map(|image| image.target.as_str()).collect();
        let targets: Vec<_> = targets.into_iter().filter(|target| !target.is_empty()).collect();
        let size: u64 = self.images.iter().map(|image| image.size).sum();
        let images = count(self.images.len(), "image");
        writeln!(f, "{file}: {images}, {size} bytes, for {}", targets.join(" "))?;
        self.images.iter().try_for_each(|image| write!(f, "\n{image}"))?;
        if !self.duplicates.is_empty() {
            writeln!(f, "\nkernels that occur more than once for a target")?;
            let heading = ["times", "redundant", "target", "images", "kernel"].map(str::to_owned);
            table(f, heading.into(), self.duplicates.iter().map(duplicate_row))?;
        }
        Ok(())
    }
}

impl fmt::Display for ImageReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { index, format, target, size, .. } = self;
        let mut words = vec![format!("{} {target}", format.name()).trim_end().to_owned()];
        words.extend(
            format.is_elf().then(|| if self.linked { "linked" } else { "relocatable" }.into()),
        );
        words.push(format!("{size} bytes"));
        words.extend(self.compressed.then(|| "compressed".into()));
        words.extend((!self.path.is_empty()).then(|| format!("in {}", self.path.join(": "))));
        writeln!(f, "image {index}: {}", words.join(", "))?;
        if format.is_elf() {
            let Sizes { code, data, debug, other } = self.sizes;
            writeln!(f, "  code {code}, data {data}, debug {debug}, other {other}")?;
        }
        if self.kernels.is_empty() {
            return Ok(());
        }
        let columns = columns(*format);
        let heading = columns.iter().map(|(name, _)| *name).chain(["kernel"]).map(str::to_owned);
        let row = |kernel: &Kernel| {
            let cells = columns.iter().map(|(_, cell)| cell(kernel));
            cells.chain([Escaped::text(&kernel.demangled).to_string()]).collect()
        };
        table(f, heading.collect(), self.kernels.iter().map(row))
    }
}

type Column = (&'static str, fn(&Kernel) -> String);

/// The numbers that an image of this format states, under its vendor's names.
fn columns(format: Format) -> Vec<Column> {
    let code: Column = ("code", |kernel| number(kernel.code_size));
    let stack: Column = ("stack", stack);
    let parameters: Column = ("params", |kernel| number(kernel.parameters));
    let registers: fn(&Kernel) -> String = |kernel| number(kernel.registers);
    let shared: fn(&Kernel) -> String = |kernel| number(kernel.shared);
    match format {
        Format::Amdgpu => {
            let sgprs: Column = ("sgprs", |kernel| number(kernel.sgprs));
            vec![code, ("vgprs", registers), sgprs, stack, ("lds", shared), parameters]
        }
        Format::Cubin => {
            vec![code, ("registers", registers), stack, ("shared", shared), parameters]
        }
        Format::Elf => vec![code],
        _ => Vec::new(),
    }
}

fn number(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

fn stack(kernel: &Kernel) -> String {
    match (kernel.stack, kernel.dynamic_stack) {
        (None, true) => "unknown".into(),
        (Some(least), true) => format!("{least}+"),
        (size, false) => number(size),
    }
}

fn duplicate_row(duplicate: &Duplicate) -> Vec<String> {
    const MAX_IMAGES: usize = 6;
    let mut images: Vec<_> =
        duplicate.images.iter().take(MAX_IMAGES).map(usize::to_string).collect();
    images.extend((duplicate.images.len() > MAX_IMAGES).then(|| "...".into()));
    vec![
        duplicate.images.len().to_string(),
        duplicate.redundant_size.to_string(),
        duplicate.target.clone(),
        images.join(","),
        Escaped::text(&duplicate.demangled).to_string(),
    ]
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Columns are aligned right, but for the last, which is a name of any length.
fn table(
    f: &mut fmt::Formatter,
    heading: Vec<String>,
    rows: impl Iterator<Item = Vec<String>>,
) -> fmt::Result {
    let last = heading.len() - 1;
    let rows: Vec<_> = [heading].into_iter().chain(rows).collect();
    let widest = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    // A format's width may not exceed 16 bits.
    let widths: Vec<_> = (0..last).map(|column| widest(column).min(40)).collect();
    for row in &rows {
        row.iter().zip(&widths).try_for_each(|(cell, width)| write!(f, "  {cell:>width$}"))?;
        writeln!(f, "  {}", row[last])?;
    }
    Ok(())
}
