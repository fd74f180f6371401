//! All that there is to tell about one file. The text and the page are views of it, and the JSON is it.

use crate::inspect::code_object;
use crate::inspect::images::{self, File, Format, Image};
use crate::inspect::kernels::{self, Kernel};
use gpuld_formats::elf::{Elf, Place, Section};
use gpuld_formats::names::demangle;
use gpuld_formats::{bitcode, cuda, ptx};
use gpuld_linker::Result;
use gpuld_linker::base::workers::Workers;
use indexmap::{IndexMap, IndexSet};
use object::elf;
use serde::Serialize;
use std::cmp::Reverse;

/// The device code in one file.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct FileReport {
    /// The name under which the file was given.
    pub file: String,
    /// Bytes in the whole file.
    pub size: u64,
    /// In the order of the file.
    pub images: Vec<ImageReport>,
    /// The most wasteful first.
    pub duplicates: Vec<Duplicate>,
}

/// One device image.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ImageReport {
    /// Its place among all the file's images, from 0.
    pub index: usize,
    /// The kind of code.
    pub format: Format,
    /// Such as `gfx90a:xnack+` or `sm_80`; empty if nothing says.
    pub target: String,
    /// Whether a loader can take it as it is.
    pub linked: bool,
    /// The members and sections around it, outermost first.
    pub path: Vec<String>,
    /// Where the file holds it, or the compressed data that it is a part of.
    pub offset: Option<u64>,
    /// Whether its container has compressed it.
    pub compressed: bool,
    /// Bytes once expanded.
    pub size: u64,
    /// Bytes in the file. Images that are compressed together share theirs by size.
    pub stored_size: u64,
    /// What `size` is made of.
    pub sizes: Sizes,
    /// The largest first, unless another order was asked for.
    pub kernels: Vec<Kernel>,
    /// Other functions, and the variables that take space in the image; the largest first.
    pub symbols: Vec<Symbol>,
}

/// The parts of an image, in bytes. They add up to its size.
#[derive(Debug, Clone, Copy, Default, Serialize)]
#[non_exhaustive]
pub struct Sizes {
    /// Instructions.
    pub code: u64,
    /// Constants and initial values.
    pub data: u64,
    /// Debug information.
    pub debug: u64,
    /// Tables, metadata and all else.
    pub other: u64,
}

/// A function that is no kernel, or a variable.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Symbol {
    /// As the image spells it.
    pub name: String,
    /// As people read it.
    pub demangled: String,
    /// `function` or `variable`.
    pub kind: &'static str,
    /// In bytes.
    pub size: u64,
}

/// A kernel that occurs more than once for one target.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Duplicate {
    /// As the images spell it.
    pub name: String,
    /// As people read it.
    pub demangled: String,
    /// The target of those images.
    pub target: String,
    /// One [`ImageReport::index`] for each occurrence.
    pub images: Vec<usize>,
    /// The bytes of code in all images but the one with the largest copy.
    pub redundant_size: u64,
    /// Their share of those images' stored sizes.
    pub redundant_stored_size: u64,
}

impl FileReport {
    pub(crate) fn of(file: &File, workers: &Workers) -> Result<Self> {
        let images = images::map(&file.images, workers, ImageReport::of)?;
        let (size, file) = (file.bytes.len() as u64, file.path.to_string_lossy().into());
        Ok(Self { file, size, duplicates: duplicates(&images), images })
    }
}

impl ImageReport {
    pub(crate) fn of(image: &Image, bytes: &[u8]) -> Result<Self> {
        let mut report = Self {
            index: image.index,
            format: image.format,
            target: image.target.clone(),
            linked: false,
            path: image.path.clone(),
            offset: image.stored.as_ref().map(|range| range.start),
            compressed: image.is_compressed,
            size: bytes.len() as u64,
            stored_size: image.stored_size,
            sizes: Sizes::default(),
            kernels: Vec::new(),
            symbols: Vec::new(),
        };
        report.read(bytes).map_err(|error| image.blame(error))?;
        let Sizes { code, data, debug, .. } = report.sizes;
        report.sizes.other = report.size.saturating_sub(code + data + debug);
        report.kernels.sort_by(|a, b| (b.code_size, &a.name).cmp(&(a.code_size, &b.name)));
        Ok(report)
    }

    /// The share of the stored size that falls to so many bytes of the expanded image.
    pub(crate) fn stored_share(&self, size: u64) -> u64 {
        let share = u128::from(size.min(self.size)) * u128::from(self.stored_size);
        (share / u128::from(self.size.max(1))) as u64
    }

    /// Such as `cubin`, `relocatable cubin` or `ptx`.
    pub(crate) fn kind(&self) -> String {
        let is_relocatable = self.format.is_elf() && !self.linked;
        format!("{}{}", if is_relocatable { "relocatable " } else { "" }, self.format.name())
    }

    fn read(&mut self, bytes: &[u8]) -> gpuld_formats::Result<()> {
        let names = match self.format {
            _ if self.format.is_elf() => return self.read_elf(&Elf::parse(bytes)?),
            Format::Ptx => Vec::from_iter(IndexSet::<_>::from_iter(ptx::kernels(bytes))),
            Format::Bitcode => bitcode::kernels(bytes)?,
            _ => Vec::new(),
        };
        self.kernels.extend(names.into_iter().map(Kernel::named));
        Ok(())
    }

    fn read_elf(&mut self, file: &Elf) -> gpuld_formats::Result<()> {
        self.linked = kernels::is_linked(file);
        self.kernels = kernels::of_elf(self.format, file)?;
        // Mercury sections are a second encoding, and some share their bytes with the first.
        for section in file.sections().filter(|section| !section.has(cuda::SHF_MERCURY)) {
            let total = match section.has(elf::SHF_ALLOC) {
                true if section.has(elf::SHF_EXECINSTR) => &mut self.sizes.code,
                true if is_data(section) => &mut self.sizes.data,
                _ if is_debug(section) => &mut self.sizes.debug,
                _ => continue,
            };
            *total += section.data().len() as u64;
        }
        self.symbols = symbols(file, &self.kernels)?;
        Ok(())
    }
}

fn is_data(section: Section) -> bool {
    section.kind() == elf::SHT_PROGBITS
        || section.kind() == cuda::SHT_GLOBAL_INIT
        || cuda::constant_bank(section.kind()).is_some()
}

fn is_debug(section: Section) -> bool {
    section.name().starts_with(b".debug") || section.name().starts_with(b".nv_debug")
}

/// Largest first. An alias, or a function that lies inside a kernel, is left out.
fn symbols(file: &Elf, kernels: &[Kernel]) -> gpuld_formats::Result<Vec<Symbol>> {
    let kernels: foldhash::HashSet<_> =
        kernels.iter().map(|kernel| kernel.name.as_bytes()).collect();
    let stored = code_object::best_symbols(file)?.iter().filter_map(|symbol| {
        let Place::Section(index) = symbol.place() else { return None };
        let is_stored = file.section(index).has_bytes() && file.section(index).has(elf::SHF_ALLOC);
        (is_stored && symbol.size() > 0).then_some((index, symbol))
    });
    let mut stored: Vec<_> = stored.collect();
    stored.sort_by_key(|(index, symbol)| {
        (*index, symbol.value(), Reverse(symbol.size()), !kernels.contains(symbol.name()))
    });
    let (mut symbols, mut end) = (Vec::new(), (0, 0));
    for (index, symbol) in stored {
        if (index, symbol.value()) < end {
            continue;
        }
        end = (index, symbol.value().saturating_add(symbol.size()));
        let name = symbol.name();
        if !kernels.contains(name.strip_suffix(b".kd").unwrap_or(name)) {
            let is_code = file.section(index).has(elf::SHF_EXECINSTR);
            symbols.push(Symbol {
                name: String::from_utf8_lossy(name).into(),
                demangled: demangle(name),
                kind: if is_code { "function" } else { "variable" },
                size: symbol.size(),
            });
        }
    }
    symbols.sort_by_key(|symbol| Reverse(symbol.size));
    Ok(symbols)
}

/// Most wasteful first. The same kernel for another target, or as PTX beside a cubin, is intended.
fn duplicates(images: &[ImageReport]) -> Vec<Duplicate> {
    let mut copies = IndexMap::<_, Vec<_>, foldhash::fast::RandomState>::default();
    for image in images {
        for kernel in &image.kernels {
            let key = (&kernel.name, &image.target, image.format);
            copies.entry(key).or_default().push((image, kernel));
        }
    }
    let mut duplicates: Vec<_> = copies.values().filter_map(|copies| duplicate(copies)).collect();
    duplicates.sort_by_key(|duplicate| Reverse(duplicate.redundant_size));
    duplicates
}

fn duplicate(copies: &[(&ImageReport, &Kernel)]) -> Option<Duplicate> {
    let (image, kernel) = copies[0];
    if copies.len() == 1 && kernel.repeats == 0 {
        return None;
    }
    let size = |kernel: &Kernel| kernel.code_size.unwrap_or(0);
    let mut redundant = copies.to_vec();
    redundant.sort_by_key(|(image, kernel)| (size(kernel), image.linked));
    redundant.pop();
    let occurrences =
        copies.iter().flat_map(|(image, kernel)| vec![image.index; 1 + kernel.repeats]);
    let stored = redundant.iter().map(|(image, kernel)| image.stored_share(size(kernel)));
    Some(Duplicate {
        name: kernel.name.clone(),
        demangled: kernel.demangled.clone(),
        target: image.target.clone(),
        images: occurrences.collect(),
        redundant_size: redundant
            .iter()
            .map(|(_, kernel)| size(kernel))
            .fold(0, u64::saturating_add),
        redundant_stored_size: stored.sum(),
    })
}
