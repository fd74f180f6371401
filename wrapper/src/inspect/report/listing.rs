//! Files' reports as text for a terminal.

use super::file::{Duplicate, FileReport, ImageReport, Sizes};
use crate::inspect::images::Format;
use crate::inspect::kernels::Kernel;
use crate::inspect::text::{self, Table, count, number, plain};
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;

/// Each file, image by image. `nothing` is what to say of a file that has none.
pub fn images(f: &mut fmt::Formatter, files: &[FileReport], nothing: &str) -> fmt::Result {
    for (position, file) in files.iter().enumerate() {
        f.write_str(if position > 0 { "\n" } else { "" })?;
        whole_file(f, file, nothing)?;
    }
    Ok(())
}

fn whole_file(f: &mut fmt::Formatter, report: &FileReport, nothing: &str) -> fmt::Result {
    let FileReport { images, duplicates, .. } = report;
    let file = plain(&report.file);
    if images.is_empty() {
        return writeln!(f, "{file}: {nothing}");
    }
    let targets: BTreeSet<_> = images.iter().map(|image| image.target.as_str()).collect();
    let targets: Vec<_> = targets.into_iter().filter(|target| !target.is_empty()).collect();
    let (number, sizes) = (count(images.len(), "image"), both_sizes(images));
    writeln!(f, "{file}: {number}, {sizes}, for {}", targets.join(" "))?;
    images.iter().try_for_each(|image| whole_image(f, image))?;
    if !duplicates.is_empty() {
        let heading = ["times", "redundant", "stored", "target", "images", "kernel"];
        let table = Table::new(heading, duplicates.iter().map(duplicate_row));
        write!(f, "\nkernels that occur more than once for a target\n{table}")?;
    }
    Ok(())
}

fn both_sizes(images: &[ImageReport]) -> String {
    let size: u64 = images.iter().map(|image| image.size).sum();
    let stored: u64 = images.iter().map(|image| image.stored_size).sum();
    format!("{size} bytes, {stored} as stored")
}

fn whole_image(f: &mut fmt::Formatter, image: &ImageReport) -> fmt::Result {
    let ImageReport { index, format, target, .. } = image;
    let mut words = vec![format!("{} {target}", format.name()).trim_end().to_owned()];
    words.extend(
        format.is_elf().then(|| if image.linked { "linked" } else { "relocatable" }.into()),
    );
    words.push(both_sizes(std::slice::from_ref(image)));
    words.extend(image.compressed.then(|| "compressed".into()));
    words.extend((!image.path.is_empty()).then(|| format!("in {}", image.path.join(": "))));
    writeln!(f, "\nimage {index}: {}", words.join(", "))?;
    if format.is_elf() {
        let Sizes { code, data, debug, other } = image.sizes;
        writeln!(f, "  code {code}, data {data}, debug {debug}, other {other}")?;
    }
    if image.kernels.is_empty() {
        return Ok(());
    }
    let columns = columns(*format);
    let heading = columns.iter().map(|(name, _)| *name).chain(["kernel"]);
    let row = |kernel: &Kernel| {
        columns.iter().map(|(_, cell)| cell(kernel)).chain([plain(&kernel.demangled)]).collect()
    };
    write!(f, "{}", Table::new(heading, image.kernels.iter().map(row)))
}

/// One table of the kernels of all images in the order of `rank`, and one of the other symbols.
pub fn kernels<R: Ord>(
    f: &mut fmt::Formatter,
    files: &[FileReport],
    rank: impl Fn(&Kernel) -> R,
) -> fmt::Result {
    let images = files.iter().flat_map(|file| file.images.iter().map(move |image| (file, image)));
    let place = |file: &FileReport, image: &ImageReport| {
        [image.target.clone(), text::image((files.len() > 1).then_some(&file.file), image.index)]
    };
    // NVIDIA's names for the columns are the neutral ones.
    let is_amdgpu =
        |(_, image): (_, &ImageReport)| !matches!(image.format, Format::Cubin | Format::Ptx);
    let columns =
        columns(if images.clone().all(is_amdgpu) { Format::Amdgpu } else { Format::Cubin });
    let (mut kernels, mut symbols) = (Vec::new(), Vec::new());
    for (file, image) in images {
        for kernel in &image.kernels {
            let figures = columns.iter().map(|(_, cell)| cell(kernel));
            let row = figures.chain(place(file, image)).chain([plain(&kernel.demangled)]);
            kernels.push((rank(kernel), row.collect()));
        }
        for symbol in &image.symbols {
            let figures = [symbol.size.to_string(), symbol.kind.into()].into_iter();
            let row = figures.chain(place(file, image)).chain([plain(&symbol.demangled)]);
            symbols.push((Reverse(symbol.size), row.collect()));
        }
    }
    if kernels.is_empty() {
        writeln!(f, "no kernels")?;
    } else {
        let heading = columns.iter().map(|(name, _)| *name).chain(["target", "image", "kernel"]);
        write!(f, "{}", Table::new(heading, in_order(kernels)))?;
    }
    if !symbols.is_empty() {
        let heading = ["size", "kind", "target", "image", "symbol"];
        write!(f, "\n{}", Table::new(heading, in_order(symbols)))?;
    }
    Ok(())
}

fn in_order<R: Ord>(mut rows: Vec<(R, Vec<String>)>) -> impl Iterator<Item = Vec<String>> {
    rows.sort_by(|a, b| a.0.cmp(&b.0));
    rows.into_iter().map(|(_, row)| row)
}

type Column = (&'static str, fn(&Kernel) -> String);

/// The numbers that an image of this format states, under its vendor's names.
fn columns(format: Format) -> Vec<Column> {
    let is_amdgpu = format == Format::Amdgpu;
    let all: [Column; 9] = [
        ("code", |kernel| number(kernel.code_size)),
        (if is_amdgpu { "vgprs" } else { "registers" }, |kernel| number(kernel.registers)),
        ("sgprs", |kernel| number(kernel.sgprs)),
        ("stack", text::stack),
        (if is_amdgpu { "lds" } else { "shared" }, |kernel| number(kernel.shared)),
        ("params", |kernel| number(kernel.parameters)),
        ("spills", text::spills),
        ("occupancy", text::occupancy),
        ("limit", |kernel| number(kernel.occupancy.and_then(|occupancy| occupancy.limit))),
    ];
    let is_stated = |(name, _): &Column| match format {
        Format::Amdgpu => true,
        Format::Cubin => *name != "sgprs",
        Format::Elf => *name == "code",
        _ => false,
    };
    all.into_iter().filter(is_stated).collect()
}

fn duplicate_row(duplicate: &Duplicate) -> Vec<String> {
    const MAX_IMAGES: usize = 6;
    let mut images: Vec<_> =
        duplicate.images.iter().take(MAX_IMAGES).map(usize::to_string).collect();
    images.extend((duplicate.images.len() > MAX_IMAGES).then(|| "...".into()));
    vec![
        duplicate.images.len().to_string(),
        duplicate.redundant_size.to_string(),
        duplicate.redundant_stored_size.to_string(),
        duplicate.target.clone(),
        images.join(","),
        plain(&duplicate.demangled),
    ]
}
