//! Finds all that points into a host file's device code, and decides which containers may move.
//!
//! Two kinds of pointer are understood: the one in a runtime's wrapper, and the pair that bounds an
//! OpenMP image. Whoever else has an address in a container may also know its size or its bytes,
//! so that container is pinned.

use super::addresses::{self, Found, How, PointerTypes};
use super::code::Evidence;
use super::regions::{self, Label, Mark, Pointer, Region, Wrapper, offset_in};
use super::room;
use crate::slim::clang::PAGE;
use crate::slim::run::{Notes, Result};
use gpuld_formats::elf::loaded::Loaded;
use gpuld_formats::elf::{Elf, Place, Relocations, Section, SymbolTable, string_at};
use gpuld_formats::embedded::{Holds, nvcc};
use gpuld_formats::{FileKind, offload_binary};
use gpuld_linker::{Code, Diagnostic};
use object::elf::{self, Rela64, Sym64};
use object::{LittleEndian as LE, pod};
use std::collections::BTreeMap;
use std::mem::offset_of;
use std::ops::Range;

/// Weak evidence counts only this near to a container's start, where a program would read a header.
const HEADER_SIZE: u64 = 64;
/// With more device code than this, some numbers in a program match its addresses by chance. Fair
/// evidence then counts only in a container's first page.
const MANY_ADDRESSES: u64 = 4_000_000;
/// Under this name, clang's old driver lets the wrappers of other objects find a linked bundle.
const HIP_BUNDLE: &[u8] = b"__hip_fatbin";

/// A host file's device code, and what refers to it.
pub struct Host<'a> {
    pub file: Elf<'a>,
    /// `None` for an object.
    pub loaded: Option<Loaded<'a>>,
    pub regions: Vec<Region<'a>>,
    /// Whether it is a linked file with a module that has had no device link.
    pub awaits_link: bool,
    /// Whether the program has the address of a note at the start of the file.
    pub refers_to_notes: bool,
    /// Whether fair evidence has been taken for chance.
    has_chance_matches: bool,
    /// The pointers that are still to be judged, by their places.
    pointers: BTreeMap<u64, Vec<Pointer>>,
}

impl<'a> Host<'a> {
    pub fn read(file: Elf<'a>, types: PointerTypes, notes: &mut Notes) -> Result<Self> {
        let loaded = regions::loaded(&file)?;
        let regions = match &loaded {
            Some(loaded) if file.section_count() == 0 => {
                regions::of_wrappers(&file, loaded, types)?
            }
            _ => regions::of_sections(&file, loaded.as_ref(), notes)?,
        };
        let (awaits_link, refers_to_notes, has_chance_matches, pointers) = Default::default();
        let mut host = Self {
            file,
            loaded: None,
            regions,
            awaits_link,
            refers_to_notes,
            has_chance_matches,
            pointers,
        };
        if !host.regions.is_empty() {
            if let Some(loaded) = &loaded {
                host.read_dynamic_symbols(loaded)?;
                host.read_addresses(loaded, types)?;
            }
            host.read_symbols_and_relocations(types)?;
            host.judge_pointers()?;
            host.pin_the_unregistered()?;
        }
        if host.has_chance_matches {
            let message =
                "numbers that look like addresses deep inside its device code are taken for chance";
            let help = "a program that is linked with -pie leaves no such doubt";
            notes.warnings.push(Diagnostic::warning(Code::Unsupported, message).help(help));
        }
        Ok(Self { loaded, ..host })
    }

    /// The bytes of all regions.
    pub fn device_size(&self) -> u64 {
        self.regions.iter().map(|region| region.range.end - region.range.start).sum()
    }

    /// The region that has this file offset, or else the one before it.
    fn region_at(&mut self, offset: u64) -> &mut Region<'a> {
        let index = self.regions.partition_point(|region| region.range.start <= offset);
        &mut self.regions[index.saturating_sub(1)]
    }

    /// Whether to believe that the program refers to this offset.
    fn believes(&mut self, evidence: Evidence, target: u64) -> bool {
        let region = self.region_at(target);
        let is_inside = region.range.contains(&target);
        let depth = target.saturating_sub(region.containers[region.container_at(target)].offset);
        match evidence {
            Evidence::Weak => depth < HEADER_SIZE,
            Evidence::Fair if depth >= PAGE && self.device_size() > MANY_ADDRESSES => {
                self.has_chance_matches |= is_inside;
                false
            }
            Evidence::Fair | Evidence::Strong => true,
        }
    }

    /// A pointer just past a region is taken for one to whatever follows.
    fn pin(&mut self, target: u64, why: impl Fn() -> String) {
        let region = self.region_at(target);
        // Whoever has the start of a section may walk through all of it.
        let pinned = match region.container_at(target) {
            _ if target == region.range.start => 0..region.containers.len(),
            index if region.range.contains(&target) => index..index + 1,
            _ => 0..0,
        };
        for container in &mut region.containers[pinned] {
            container.pin.get_or_insert_with(&why);
        }
    }

    fn read_dynamic_symbols(&mut self, loaded: &Loaded<'a>) -> Result<()> {
        let ((symbols, names), spans) = (loaded.symbols()?, Spans::of(&self.regions));
        for symbol in symbols {
            let (name, index) = (string_at(names, symbol.st_name.get(LE)), symbol.st_shndx.get(LE));
            if index == elf::SHN_UNDEF {
                self.awaits_link |= name.starts_with(nvcc::FUNCTION_PREFIX.as_bytes());
            } else if !index.is_reserved()
                && ![elf::STT_SECTION, elf::STT_TLS].contains(&symbol.st_info.st_type())
                && let Some(target) = spans.offset_of(symbol.st_value.get(LE))
            {
                let region = self.region_at(target);
                if region.section.map_or(target < region.range.end, |own| own == u32::from(index.0))
                {
                    let entry = offset_in(self.file.bytes(), pod::bytes_of(symbol));
                    self.add_symbol(Label { entry, target }, name, true);
                }
            }
        }
        Ok(())
    }

    /// `is_shared` tells whether other files can refer to it.
    fn add_symbol(&mut self, label: Label, name: &[u8], is_shared: bool) {
        let is_linked = self.file.header().e_type != elf::ET_REL;
        let target = label.target;
        let region = self.region_at(target);
        let (index, last) = (region.container_at(target), region.range.end - 1);
        region.labels.push(label);
        let container = &mut region.containers[index];
        let is_inside = container.offset < target && target < container.end();
        if name.starts_with(HIP_BUNDLE) && target == container.offset {
            // A linked file has the wrappers too, and they have to be found.
            container.is_registered |= !is_linked;
        } else if is_shared {
            self.pin(target.min(last), || {
                format!("other files can refer to {}", String::from_utf8_lossy(name))
            });
        } else if is_inside && is_linked && !name.starts_with(b"$") {
            // Code may use it in a way that our scan misses. A name with `$` only marks data.
            self.pin(target, || {
                format!("the symbol {} lies inside it", String::from_utf8_lossy(name))
            });
        }
    }

    fn read_addresses(&mut self, loaded: &Loaded<'a>, types: PointerTypes) -> Result<()> {
        let (file, spans) = (self.file, Spans::of(&self.regions));
        let notes = room::addresses_of_notes(&file);
        let is_fixed = file.header().e_type == elf::ET_EXEC;
        let mut visit = |Found { site, target: address, how }| {
            self.refers_to_notes |= notes.contains(&address);
            let is_relocation = match how {
                How::Pointer { addend, .. } => addend.is_some() || !is_fixed,
                How::OtherRelocation => true,
                How::Code(_) => false,
            };
            if let Some(place) = spans.inside(site) {
                // Otherwise device code was taken for the host's data or code.
                if is_relocation {
                    self.pin(place, || format!("a relocation applies at {site:#x}"));
                }
                return;
            }
            let Some(target) = spans.offset_of(address) else { return };
            let word = loaded.from(site).filter(|rest| rest.len() >= 8);
            match (how, word) {
                (How::Pointer { addend, symbol, evidence }, Some(word)) => {
                    let place = offset_in(file.bytes(), word);
                    let addend = addend.map(|addend| offset_in(file.bytes(), addend));
                    let filled_in = word.starts_with(&address.to_le_bytes()).then_some(place);
                    let fields = addend.into_iter().chain(filled_in).collect();
                    let symbol = symbol.and_then(|address| spans.offset_of(address));
                    self.add_pointer(Pointer {
                        site,
                        place,
                        target,
                        fields,
                        symbol,
                        mark: Mark::Start,
                        evidence,
                    });
                }
                (How::Code(evidence), _) => {
                    if self.believes(evidence, target) {
                        self.pin(target, || format!("code at {site:#x} may refer to it"));
                    }
                }
                _ => self.pin(target, || format!("the relocation at {site:#x} refers to it")),
            }
        };
        addresses::pointers(&file, loaded, types, &mut visit)?;
        addresses::in_code(&file, loaded, &mut visit);
        Ok(())
    }

    fn add_pointer(&mut self, pointer: Pointer) {
        self.pointers.entry(pointer.place).or_default().push(pointer);
    }

    /// The tables of an object, which a linked file has too unless it is stripped.
    fn read_symbols_and_relocations(&mut self, types: PointerTypes) -> Result<()> {
        let file = self.file;
        let Some(table) = file.sections().find(|section| section.kind() == elf::SHT_SYMTAB) else {
            return Ok(());
        };
        let symbols = SymbolTable::parse(&file, table)?;
        let is_object = file.header().e_type == elf::ET_REL;
        let by_section = BTreeMap::from_iter(
            self.regions.iter().filter_map(|region| Some((region.section?, region.range.clone()))),
        );
        // A symbol's file offset, if it is in a region, and that region.
        let locate = |index: u32| {
            let symbol = symbols.get(index);
            let Place::Section(section) = symbol.place() else { return None };
            let range = by_section.get(&section)?;
            let distance = symbol.value().wrapping_sub(file.section(section).address());
            Some((range.start + distance.min(range.end - range.start), range))
        };
        for symbol in symbols.iter().filter(|symbol| symbol.kind() != elf::STT_SECTION) {
            if let Some((target, _)) = locate(symbol.index()) {
                let entry =
                    table.file_offset() + entry_offset::<Sym64<LE>>(symbol.index() as usize);
                self.add_symbol(
                    Label { entry, target },
                    symbol.name(),
                    is_object && !symbol.is_local(),
                );
            }
        }

        let is_static = |section: &Section| {
            [elf::SHT_RELA, elf::SHT_REL].contains(&section.kind())
                && section.link() == table.index()
        };
        for section in
            file.sections().filter(is_static).filter(|section| !section.has(elf::SHF_ALLOC))
        {
            let relocated = file.try_section(section.info())?;
            for (index, entry) in Relocations::parse(section, symbols.len())?.iter().enumerate() {
                let distance = entry.offset.wrapping_sub(relocated.address());
                let place = relocated.file_offset().saturating_add(distance);
                let site =
                    || format!("{}+{distance:#x}", String::from_utf8_lossy(relocated.name()));
                if by_section.contains_key(&relocated.index()) {
                    self.pin(place, || format!("a relocation applies at {}", site()));
                }
                let Some((symbol, range)) = locate(entry.symbol) else { continue };
                let target = symbol.saturating_add_signed(entry.addend.unwrap_or(0));
                let is_pointer = entry.kind == types.absolute
                    && entry.addend.is_some()
                    && (range.start..=range.end).contains(&target)
                    && distance < relocated.data().len() as u64;
                if is_pointer {
                    let addend =
                        entry_offset::<Rela64<LE>>(index) + offset_of!(Rela64<LE>, r_addend) as u64;
                    let is_label = symbols.get(entry.symbol).kind() != elf::STT_SECTION;
                    let (fields, symbol) =
                        (vec![section.file_offset() + addend], is_label.then_some(symbol));
                    let pointer = Pointer {
                        site: entry.offset,
                        place,
                        target,
                        fields,
                        symbol,
                        mark: Mark::Start,
                        evidence: Evidence::Strong,
                    };
                    match relocated.has(elf::SHF_ALLOC) {
                        true => self.add_pointer(pointer),
                        false => self.add_debug_pointer(pointer),
                    }
                } else if relocated.has(elf::SHF_ALLOC) {
                    // The addend of a relative one is short by the size of its field.
                    for target in [target, target.saturating_add(4)] {
                        let target = target.clamp(range.start, range.end - 1);
                        self.pin(target, || format!("the relocation at {} refers to it", site()));
                    }
                }
            }
        }
        Ok(())
    }

    /// Debug information follows a container, and never holds one back.
    fn add_debug_pointer(&mut self, pointer: Pointer) {
        let region = self.region_at(pointer.target);
        let index = region.container_at(pointer.target);
        let container = &mut region.containers[index];
        container.pointers.extend((pointer.target == container.offset).then_some(pointer));
    }

    fn judge_pointers(&mut self) -> Result<()> {
        let bytes = self.file.bytes();
        while let Some((place, pointers)) = self.pointers.pop_first() {
            let Pointer { site, target, .. } = pointers[0];
            let agree =
                |pointers: &[Pointer], target| pointers.iter().all(|other| other.target == target);
            let wrapper = bytes.get((place as usize).wrapping_sub(8)..).and_then(Wrapper::of);
            let next = self.pointers.get(&(place + 8)).cloned();
            // An image comes after its container's header, and an empty one may lie at the very end.
            let within = if wrapper.is_some() { target } else { target.saturating_sub(1) };
            let region = self.region_at(within);
            let index = region.container_at(within);
            let container = &mut region.containers[index];
            let start = container.offset;
            let image =
                image_range(container.bytes)?.map(|image| start + image.start..start + image.end);
            let marked = |pointers: Vec<Pointer>, mark| {
                pointers.into_iter().map(move |pointer| Pointer { mark, ..pointer })
            };
            if wrapper.is_some() && agree(&pointers, start) {
                container.is_registered = true;
                container.is_link |= wrapper == Some(Wrapper::Link);
                container.pointers.extend(pointers);
            } else if let (Some(image), Some(next)) = (image, next)
                && agree(&pointers, image.start)
                && agree(&next, image.end)
            {
                container.is_registered = true;
                container.pointers.extend(marked(pointers, Mark::ImageStart));
                container.pointers.extend(marked(next, Mark::ImageEnd));
                self.pointers.remove(&(place + 8));
            } else {
                for pointer in pointers {
                    if self.believes(pointer.evidence, pointer.target) {
                        self.pin(pointer.target, || {
                            format!("an unknown pointer at {site:#x} refers to it")
                        });
                    }
                }
            }
        }
        Ok(())
    }

    /// A program that never registers a container may find it by other means. A blank one is of
    /// no use to it, and an optimising compiler drops its wrapper.
    fn pin_the_unregistered(&mut self) -> Result<()> {
        let is_linked = self.file.header().e_type != elf::ET_REL;
        for region in self.regions.iter_mut().filter(|region| region.holds != Holds::UnlinkedImages)
        {
            for container in &mut region.containers {
                container.is_unused =
                    !container.is_registered && is_linked && container.is_blank()?;
                if !container.is_registered && !container.is_unused {
                    container.pin.get_or_insert_with(|| "no runtime's wrapper points to it".into());
                }
            }
        }
        Ok(())
    }
}

/// Where the image lies in an offload binary that has just one.
pub fn image_range(container: &[u8]) -> Result<Option<Range<u64>>> {
    if FileKind::of(container) != FileKind::OffloadBinary {
        return Ok(None);
    }
    let [entry] = &offload_binary::parse(container)?[..] else { return Ok(None) };
    let start = offset_in(container, entry.image);
    Ok(Some(start..start + entry.image.len() as u64))
}

fn entry_offset<T>(index: usize) -> u64 {
    (index * size_of::<T>()) as u64
}

/// The address and the file range of each loaded region, by address.
struct Spans(Vec<(u64, Range<u64>)>);

impl Spans {
    fn of(regions: &[Region]) -> Self {
        let span = |region: &Region| Some((region.address?, region.range.clone()));
        let mut spans = Vec::from_iter(regions.iter().filter_map(span));
        spans.sort_by_key(|&(address, _)| address);
        Self(spans)
    }

    /// The file offset of an address in a region or just past one.
    fn offset_of(&self, address: u64) -> Option<u64> {
        let before = &self.0[..self.0.partition_point(|&(start, _)| start <= address)];
        let (start, range) = before.last()?;
        range.start.checked_add(address - start).filter(|&offset| offset <= range.end)
    }

    fn inside(&self, address: u64) -> Option<u64> {
        let offset = self.offset_of(address)?;
        (self.offset_of(address.checked_add(1)?) == Some(offset + 1)).then_some(offset)
    }
}
