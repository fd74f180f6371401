//! Where each section lies in the file, and the headers that say so.

use crate::amdgpu::Separation;
use crate::amdgpu::place::placed::Placed;
use crate::amdgpu::place::sections::ordering;
use crate::amdgpu::place::sections::pieces::{Synthetic, Table};
use crate::amdgpu::place::segments::{FILE_HEADER_SIZE, Segment, Segments};
use crate::amdgpu::place::tables::Tables;
use crate::amdgpu::place::tables::relocatable::Copied;
use crate::layout::{Origin, OutputId, OutputSection, PieceId, align_up};
use crate::script::shown;
use crate::{Code, Diagnostic, Errors, Report, Result};
use gpuld_formats::elf::encoder;
use object::elf;
use object::write::elf::{FileHeader, FileHeaderLayout, ProgramHeader, SectionHeader};

const SECTION_HEADER_SIZE: u64 = 64;
const MAX_FILE_SIZE: u64 = 16 << 30;

pub struct File {
    /// By `OutputId`.
    pub offsets: Vec<u64>,
    /// The file header and the program headers, which start the file.
    pub headers: Vec<u8>,
    /// These end it: the runtime measures a code object by them.
    pub section_headers: Vec<u8>,
    pub size: u64,
}

/// How many bytes of the file a section takes.
pub fn size_in_file(section: &OutputSection) -> u64 {
    if section.kind == elf::SHT_NOBITS { 0 } else { section.size }
}

impl File {
    pub fn plan(
        image: &Placed,
        tables: &Tables,
        segments: &Segments,
        report: &mut Report,
    ) -> Result<Self> {
        let (layout, encoder) = (image.layout(), encoder(elf::EM_AMDGPU));
        let mut load_of = vec![None; layout.sections.len()];
        for load in segments.loads() {
            load.sections.iter().for_each(|id| load_of[id.0 as usize] = Some(load));
        }
        let (offsets, end) = assign_offsets(image, segments, &load_of);
        let section_count = 1 + layout.order().count() as u32;
        let e_shoff = align_up(end.min(MAX_FILE_SIZE), 8);
        let size = e_shoff + SECTION_HEADER_SIZE * u64::from(section_count);
        check_overlaps(image, &offsets, segments.headers_size)?;
        if size > MAX_FILE_SIZE {
            let error = Diagnostic::error(
                Code::Layout,
                format!("output file too large: over {} GiB", MAX_FILE_SIZE >> 30),
            );
            return Err(error
                .help("look in the map for a gap or a step backward within one segment")
                .into());
        }

        let program_headers = program_headers(image, segments, &offsets, &load_of);
        let shape = FileHeaderLayout {
            e_phoff: if program_headers.is_empty() { 0 } else { FILE_HEADER_SIZE },
            segment_num: program_headers.len() as u32,
            e_shoff,
            section_num: section_count,
            shstrtab_index: index_of(image, Table::SectionNames),
        };
        let e_type = match image.config {
            config if config.relocatable => elf::ET_REL,
            config if config.is_pic() => elf::ET_DYN,
            _ => elf::ET_EXEC,
        };
        let (mut headers, mut section_headers) = (Vec::new(), Vec::new());
        let header = FileHeader { e_type, e_entry: entry(image, report), ..image.header.clone() };
        encoder
            .file_header(&mut headers, &header, &shape)
            .map_err(|error| Diagnostic::error(Code::Layout, error.to_string()))?;
        program_headers.iter().for_each(|header| encoder.program_header(&mut headers, header));
        encoder.null_section_header(&mut section_headers, &shape);
        for id in layout.order() {
            encoder.section_header(
                &mut section_headers,
                &section_header(image, tables, id, offsets[id.0 as usize]),
            );
        }
        Ok(Self { offsets, headers, section_headers, size })
    }
}

fn alignment(image: &Placed, segment: &Segment) -> u64 {
    let least = if segment.is_load() { image.config.max_page } else { 0 };
    let of_sections = segment.sections.iter().map(|&id| image.layout()[id].align);
    of_sections.chain(segment.has_program_headers.then_some(8)).fold(least, u64::max)
}

/// Within a segment the file mirrors memory. Sections that are not loaded come last.
fn assign_offsets(
    image: &Placed,
    segments: &Segments,
    load_of: &[Option<&Segment>],
) -> (Vec<u64>, u64) {
    let (config, layout) = (image.config, image.layout());
    let code = segments.loads().rfind(|load| load.flags & elf::PF_X == elf::PF_X);
    let last_code = code
        .and_then(|load| load.sections.last())
        .filter(|_| config.segments.separation != Separation::None);
    let (loaded, others): (Vec<_>, Vec<_>) =
        layout.order().partition(|&id| layout[id].has(elf::SHF_ALLOC));
    let (mut offsets, mut next, mut end) =
        (vec![0u64; layout.sections.len()], segments.headers_size, segments.headers_size);
    for id in loaded.into_iter().chain(others) {
        let section = &layout[id];
        let offset = match load_of[id.0 as usize] {
            Some(load) if !load.has_headers() && load.sections[0] == id => {
                next.wrapping_add(section.address.wrapping_sub(next) & (alignment(image, load) - 1))
            }
            _ if section.kind == elf::SHT_NOBITS => next,
            Some(load) if load.has_headers() => {
                section.address.wrapping_sub(image.definitions.markers.header_address)
            }
            Some(load) => offsets[load.sections[0].0 as usize]
                .wrapping_add(section.address.wrapping_sub(layout[load.sections[0]].address)),
            None => align_up(end, section.align),
        };
        offsets[id.0 as usize] = offset;
        next = offset.saturating_add(size_in_file(section));
        if last_code == Some(&id) {
            next = align_up(next, config.max_page).max(next);
        }
        end = end.max(next);
    }
    (offsets, end)
}

fn check_overlaps(image: &Placed, offsets: &[u64], headers_size: u64) -> Result<()> {
    let layout = image.layout();
    let loaded = layout
        .order()
        .map(|id| &layout[id])
        .filter(|section| section.space.is_some() && !image.config.segments.allow_overlaps);
    let in_overlay = |section: &OutputSection| section.rule.is_some_and(|rule| rule.in_overlay);
    let in_file = layout
        .order()
        .map(|id| (offsets[id.0 as usize], size_in_file(&layout[id]), &*layout[id].name, false));
    let spaces: [(_, Vec<_>); 3] = [
        (
            "virtual address",
            loaded
                .clone()
                .map(|section| (section.address, section.size, &*section.name, in_overlay(section)))
                .collect(),
        ),
        (
            "load address",
            loaded
                .map(|section| (section.load_address, section.size, &*section.name, false))
                .collect(),
        ),
        ("file", in_file.chain([(0, headers_size, &b"the headers"[..], false)]).collect()),
    ];
    for (space, mut ranges) in spaces {
        ranges.retain(|&(_, size, ..)| size > 0);
        ranges.sort_by_key(|&(start, ..)| start);
        let overlaps = ranges
            .windows(2)
            .filter(|pair| pair[1].0 - pair[0].0 < pair[0].1 && !(pair[0].3 && pair[1].3));
        let errors = overlaps.map(|pair| {
            let message = format!(
                "section {} {space} range overlaps with {}",
                shown(pair[0].2),
                shown(pair[1].2)
            );
            pair.iter().fold(
                Diagnostic::error(Code::Layout, message),
                |error, &(start, size, name, _)| {
                    error.note(format!("{} is {size:#x} bytes from {start:#x}", shown(name)))
                },
            )
        });
        Errors(errors.collect()).check()?;
    }
    Ok(())
}

fn program_headers(
    image: &Placed,
    segments: &Segments,
    offsets: &[u64],
    load_of: &[Option<&Segment>],
) -> Vec<ProgramHeader> {
    let layout = image.layout();
    let header_load = segments.loads().find(|load| load.has_headers());
    let header = |segment: &Segment| {
        let (p_type, p_flags, p_vaddr) =
            (segment.kind, segment.flags, segment.address(image).unwrap_or(0));
        let first = segment.sections.first().filter(|_| !segment.has_headers());
        let skips_file_header = segment.has_program_headers && !segment.has_file_header;
        let headers_offset = if skips_file_header { FILE_HEADER_SIZE } else { 0 };
        let p_offset = first.map_or(headers_offset, |id| offsets[id.0 as usize]);
        let (p_filesz, p_memsz) = match segment.sections.last() {
            Some(&last) => (
                (offsets[last.0 as usize] + size_in_file(&layout[last])).wrapping_sub(p_offset),
                layout[last].end().wrapping_sub(p_vaddr),
            ),
            None if segment.has_program_headers => {
                (segments.headers_size - p_offset, segments.headers_size - p_offset)
            }
            None if segment.has_file_header => (FILE_HEADER_SIZE, FILE_HEADER_SIZE),
            None if p_type == elf::PT_GNU_STACK && image.config.script.segments.is_empty() => {
                (0, image.config.segments.stack_size)
            }
            None => (0, 0),
        };
        // A whole PT_LOAD is shifted as its first section is.
        let load = first
            .map_or(header_load.filter(|_| segment.has_headers()), |id| load_of[id.0 as usize]);
        let shift = load
            .and_then(|load| load.sections.first())
            .map_or(0, |&id| layout[id].load_address.wrapping_sub(layout[id].address));
        let p_paddr = segment.load_address.unwrap_or(p_vaddr.wrapping_add(shift));
        let p_align = if p_type == elf::PT_GNU_RELRO && image.config.script.segments.is_empty() {
            1
        } else {
            alignment(image, segment)
        };
        ProgramHeader { p_type, p_flags, p_offset, p_vaddr, p_paddr, p_filesz, p_memsz, p_align }
    };
    let mut headers: Vec<_> = segments.list.iter().map(header).collect();
    pad_last_code(&mut headers, image);
    if image.config.repair {
        order_loads(&mut headers, segments.starts_at_zero, image.config.max_page);
    }
    headers
}

/// With separated code, an image that ends in code owns the rest of that page, as the file does.
fn pad_last_code(headers: &mut [ProgramHeader], image: &Placed) {
    if image.config.segments.separation != Separation::None
        && let Some(last) = headers.iter_mut().rfind(|header| header.p_type == elf::PT_LOAD)
        && last.p_flags & elf::PF_X == elf::PF_X
    {
        let end = align_up(last.p_offset + last.p_filesz, image.config.max_page);
        last.p_filesz = end - last.p_offset;
        last.p_memsz = last.p_memsz.max(last.p_filesz);
    }
}

/// AMD's loader sizes its block by the first and the last `PT_LOAD`.
fn order_loads(headers: &mut Vec<ProgramHeader>, starts_at_zero: bool, p_align: u64) {
    let is_load = |header: &ProgramHeader| header.p_type == elf::PT_LOAD;
    let mut loads: Vec<_> = headers.iter().filter(|header| is_load(header)).cloned().collect();
    loads.sort_by_key(|load| (load.p_vaddr, load.p_memsz));
    let size = loads.first().map_or(0, |first| first.p_vaddr.min(FILE_HEADER_SIZE));
    let slots = headers.iter_mut().filter(|header| is_load(header));
    slots.zip(loads).for_each(|(slot, load)| *slot = load);
    if let Some(at) = headers.iter().position(is_load).filter(|_| starts_at_zero) {
        let (p_type, p_flags, p_filesz, p_memsz) = (elf::PT_LOAD, elf::PF_R, size, size);
        let (p_offset, p_vaddr, p_paddr) = (0, 0, 0);
        let zero_base = ProgramHeader {
            p_type,
            p_flags,
            p_offset,
            p_vaddr,
            p_paddr,
            p_filesz,
            p_memsz,
            p_align,
        };
        headers.insert(at, zero_base);
    }
}

fn index_of(image: &Placed, table: Table) -> u32 {
    image.sections.output_of(table).map_or(0, |id| image.section_index(id))
}

fn section_header(image: &Placed, tables: &Tables, id: OutputId, sh_offset: u64) -> SectionHeader {
    let section = &image.layout()[id];
    let (sh_link, sh_info) =
        section.pieces().next().map_or((0, 0), |piece| match image.sections.synthetic(piece) {
            Some(Synthetic::Table(Table::DynamicSymbols)) => {
                (index_of(image, Table::DynamicNames), 1)
            }
            Some(Synthetic::Table(Table::VersionDefinitions)) => {
                (index_of(image, Table::DynamicNames), tables.dynamic.version_count)
            }
            Some(Synthetic::Table(Table::Dynamic)) => (index_of(image, Table::DynamicNames), 0),
            Some(Synthetic::Table(
                Table::Versions | Table::GnuHash | Table::Hash | Table::DynamicRelocations,
            )) => (index_of(image, Table::DynamicSymbols), 0),
            Some(Synthetic::Table(Table::Symbols)) => {
                (index_of(image, Table::SymbolNames), tables.symbols.local_count)
            }
            Some(Synthetic::Table(Table::SymbolSections)) => (index_of(image, Table::Symbols), 0),
            Some(Synthetic::Relocations(target)) => {
                (index_of(image, Table::Symbols), image.section_index(target))
            }
            None if section.kind == elf::SHT_GROUP => {
                (index_of(image, Table::Symbols), signature(image, &tables.copied, piece))
            }
            _ => (
                ordering::subject(image, piece)
                    .and_then(|subject| image.layout()[subject].output)
                    .map_or(0, |output| image.section_index(output)),
                0,
            ),
        });
    SectionHeader {
        sh_name: tables.section_names[id.0 as usize],
        sh_type: section.kind,
        sh_flags: section.flags,
        sh_addr: section.address,
        sh_offset,
        sh_size: section.size,
        sh_link,
        sh_info,
        sh_addralign: section.align,
        sh_entsize: section.entry_size,
    }
}

/// The index of the symbol that names a group.
fn signature(image: &Placed, copied: &Copied, group: PieceId) -> u32 {
    let Origin::Input(id) = image.layout()[group].origin else { return 0 };
    let (object, section) = image.resolution.section(id);
    copied.symbol_index(object, section.info()).unwrap_or(0)
}

fn entry(image: &Placed, report: &mut Report) -> u64 {
    let Some(name) = image.config.entry() else { return 0 };
    let of_symbol = image
        .resolution
        .find(name)
        .and_then(|id| image.values[id.index()])
        .map(|value| value.number);
    let text = shown(name);
    let as_number = || {
        text.strip_prefix("0x")
            .map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16))
            .ok()
    };
    of_symbol.or_else(as_number).unwrap_or_else(|| {
        if image.config.named_entry().is_some() || !image.config.is_shared() {
            report.warn(Diagnostic::warning(
                Code::UndefinedSymbol,
                format!("cannot find entry symbol {text}; not setting start address"),
            ));
        }
        0
    })
}
