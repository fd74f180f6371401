//! All that `gpuld inspect` tells. The text and the page are views of it, and the JSON is it.

use super::code_object;
use super::images::{self, Format, Image};
use super::kernels::{self, Kernel};
use crate::sys::Disk;
use gpuld_formats::elf::{Elf, Place, Section};
use gpuld_formats::names::demangle;
use gpuld_formats::ptx;
use gpuld_formats::{bitcode, cuda};
use gpuld_linker::base::workers::Workers;
use gpuld_linker::{Diagnostic, Result};
use indexmap::{IndexMap, IndexSet};
use object::elf;
use serde::Serialize;
use std::cmp::Reverse;
use std::path::Path;

/// Rises when a field of the JSON goes or changes its meaning, not when one is added.
const VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Report {
    version: u32,
    pub file: String,
    pub size: u64,
    pub images: Vec<ImageReport>,
    pub duplicates: Vec<Duplicate>,
    #[serde(skip)]
    pub warnings: Vec<Diagnostic>,
}

#[derive(Serialize)]
pub struct ImageReport {
    pub index: usize,
    pub format: Format,
    pub target: String,
    /// Whether a loader can take it as it is.
    pub linked: bool,
    pub path: Vec<String>,
    pub offset: Option<u64>,
    pub compressed: bool,
    pub size: u64,
    pub sizes: Sizes,
    pub kernels: Vec<Kernel>,
    /// Other functions, and the variables that take space in the image.
    pub symbols: Vec<Symbol>,
}

/// They add up to the image's size.
#[derive(Default, Serialize)]
pub struct Sizes {
    pub code: u64,
    pub data: u64,
    pub debug: u64,
    pub other: u64,
}

#[derive(Serialize)]
pub struct Symbol {
    name: String,
    demangled: String,
    kind: &'static str,
    size: u64,
}

/// A kernel that occurs more than once for one target.
#[derive(Serialize)]
pub struct Duplicate {
    name: String,
    pub demangled: String,
    pub target: String,
    /// One index for each occurrence.
    pub images: Vec<usize>,
    /// The bytes of code in all images but the one with the largest copy.
    pub redundant_size: u64,
}

impl Report {
    pub fn of(file: &Path, disk: &Disk) -> Result<Self> {
        let bytes = disk.open(file)?;
        let images = images::find(file, bytes, disk)?;
        let warnings = images::warnings(&images);
        let workers = Workers::new(None);
        let stored = images.iter().flat_map(|image| &image.stored);
        workers.expect(stored.map(|range| (range.end - range.start) as usize).sum());
        let reports = workers.map(&images, ImageReport::of);
        let images = reports.into_iter().collect::<Result<Vec<_>>>()?;
        let (file, size) = (file.to_string_lossy().into(), bytes.len() as u64);
        Ok(Self { version: VERSION, file, size, duplicates: duplicates(&images), images, warnings })
    }

    pub fn json(&self) -> String {
        serde_json::to_string_pretty(self).expect("every key is a string") + "\n"
    }

    /// One page that needs nothing else: the report, and a script that draws it.
    pub fn html(&self) -> String {
        let data = serde_json::to_string(self).expect("every key is a string");
        // Only `<` can end a script element, and JSON has it only in strings.
        let data = data.replace('<', "\\u003c");
        let script = concat!(include_str!("page/treemap.js"), include_str!("page/page.js"));
        let page =
            include_str!("page/page.html").replace("/* style */", include_str!("page/page.css"));
        let page = page.replace("/* script */", script);
        page.replacen("/* report */", &data, 1)
    }
}

impl ImageReport {
    pub fn of(image: &Image) -> Result<Self> {
        let bytes = image.bytes()?;
        let mut report = Self {
            index: image.index,
            format: image.format,
            target: image.target.clone(),
            linked: false,
            path: image.path.clone(),
            offset: image.stored.as_ref().map(|range| range.start),
            compressed: image.is_compressed,
            size: bytes.len() as u64,
            sizes: Sizes::default(),
            kernels: Vec::new(),
            symbols: Vec::new(),
        };
        report.read(&bytes).map_err(|error| image.blame(error))?;
        let Sizes { code, data, debug, .. } = report.sizes;
        report.sizes.other = report.size.saturating_sub(code + data + debug);
        report.kernels.sort_by(|a, b| (b.code_size, &a.name).cmp(&(a.code_size, &b.name)));
        Ok(report)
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
        self.linked = file.header().e_type != elf::ET_REL;
        self.kernels = match self.format {
            Format::Amdgpu => kernels::of_code_object(file)?,
            Format::Cubin => kernels::of_cubin(file)?,
            _ => kernels::of_host_device(file)?,
        };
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
    let mut copies = IndexMap::<_, Vec<(usize, &Kernel)>, foldhash::fast::RandomState>::default();
    for image in images {
        for kernel in &image.kernels {
            let key = (&kernel.name, &image.target, image.format);
            copies.entry(key).or_default().push((image.index, kernel));
        }
    }
    let duplicate =
        |((name, target, _), copies): ((&String, &String, _), Vec<(usize, &Kernel)>)| {
            let images: Vec<_> = copies
                .iter()
                .flat_map(|&(index, kernel)| vec![index; 1 + kernel.repeats])
                .collect();
            let sizes = || copies.iter().filter_map(|(_, kernel)| kernel.code_size);
            (images.len() > 1).then(|| Duplicate {
                name: name.clone(),
                demangled: copies[0].1.demangled.clone(),
                target: target.clone(),
                redundant_size: sizes().fold(0, u64::saturating_add) - sizes().max().unwrap_or(0),
                images,
            })
        };
    let mut duplicates: Vec<_> = copies.into_iter().filter_map(duplicate).collect();
    duplicates.sort_by_key(|duplicate| Reverse(duplicate.redundant_size));
    duplicates
}
