//! Which sections each segment holds, and then every address.

use super::arrange::is_relro;
use super::bound::Bound;
use super::placed::Placed;
use super::scan::Needs;
use super::sections::ordering;
use super::sections::pieces::Table;
use crate::amdgpu::repair::LdsOffsets;
use crate::amdgpu::{Paging, Separation, Stack};
use crate::layout::{OutputId, OutputSection, Start};
use crate::report::map;
use crate::script::ast::{Command, Reference};
use crate::script::shown;
use crate::{Code, Diagnostic, Errors, Result};
use object::elf::{self, ProgramFlags, ProgramType};

/// The alignment of the one block of memory that AMD's loader copies an image into.
const BLOCK_ALIGN: u64 = 256;
pub const FILE_HEADER_SIZE: u64 = 64;
pub const PROGRAM_HEADER_SIZE: u64 = 56;

#[derive(Debug, Clone)]
pub struct Segment {
    pub kind: ProgramType,
    pub flags: ProgramFlags,
    pub has_file_header: bool,
    pub has_program_headers: bool,
    pub sections: Vec<OutputId>,
    /// From `AT` in `PHDRS`.
    pub load_address: Option<u64>,
}

pub struct Segments {
    pub list: Vec<Segment>,
    /// The room for the file header and the program headers. Empty segments are dropped only after
    /// addresses are assigned, so there may be more room than headers.
    pub headers_size: u64,
    /// An extra first segment at address 0 is needed; see [`needs_zero_base`].
    pub starts_at_zero: bool,
}

impl Segments {
    pub fn loads(&self) -> impl DoubleEndedIterator<Item = &Segment> {
        self.list.iter().filter(|segment| segment.is_load())
    }
}

impl Segment {
    fn new(kind: ProgramType, flags: ProgramFlags, sections: Vec<OutputId>) -> Self {
        Self {
            kind,
            flags,
            has_file_header: false,
            has_program_headers: false,
            sections,
            load_address: None,
        }
    }

    pub fn is_load(&self) -> bool {
        self.kind == elf::PT_LOAD
    }

    pub fn has_headers(&self) -> bool {
        self.has_file_header || self.has_program_headers
    }

    /// `None` if it holds nothing.
    pub fn address(&self, image: &Bound) -> Option<u64> {
        let header = image.definitions.markers.header_address;
        match (self.has_file_header, self.has_program_headers) {
            (true, _) => Some(header),
            (_, true) => Some(header.wrapping_add(FILE_HEADER_SIZE)),
            _ => self.sections.first().map(|&id| image.layout()[id].address),
        }
    }
}

/// Makes the segments and assigns all addresses. Even on errors, the image then has a layout.
pub fn lay_out<'a>(
    mut bound: Bound<'a>,
    needs: &Needs,
    kernels: &[map::Kernel],
    lds_offsets: LdsOffsets,
) -> (Placed<'a>, Result<Segments>) {
    let image = &mut bound;
    let _span = image.workers.span("assign addresses");
    let mut errors = Errors::default();
    let list = match image.config {
        config if config.relocatable => Vec::new(),
        config if config.script.segments.is_empty() => {
            errors.keep(default_segments(image)).unwrap_or_default()
        }
        _ => errors.keep(scripted_segments(image)).unwrap_or_default(),
    };
    if !image.config.script.replaces_layout {
        start_segments_on_new_pages(image, &list);
    }
    let mut segments = assign(image, list.clone(), false, kernels);
    if segments.as_ref().is_ok_and(|segments| needs_zero_base(image, segments, needs)) {
        segments = assign(image, list, true, kernels);
    }
    (Placed::new(bound, lds_offsets), errors.check().and(segments))
}

fn assign(
    image: &mut Bound,
    list: Vec<Segment>,
    starts_at_zero: bool,
    kernels: &[map::Kernel],
) -> Result<Segments> {
    let headers_size =
        FILE_HEADER_SIZE + PROGRAM_HEADER_SIZE * (list.len() as u64 + u64::from(starts_at_zero));
    image.set_header_address(image.config.image_base());
    let mut assigned = image.assign(headers_size, kernels);
    if follow_subjects(image) {
        assigned = image.assign(headers_size, kernels);
    }
    assigned?;

    let mut segments = Segments { list, headers_size, starts_at_zero };
    for (segment, &[flags, load_address]) in
        segments.list.iter_mut().zip(&image.layout().segment_values)
    {
        segment.flags = flags.map_or(segment.flags, |flags| ProgramFlags(flags as u32));
        segment.load_address = load_address;
    }
    if image.config.script.replaces_layout {
        place_headers(image, &mut segments)?;
    }
    let layout = image.layout();
    segments.list.retain(|segment| {
        let ends = segment.sections.first().zip(segment.sections.last());
        !segment.is_load()
            || segment.has_headers()
            || ends.is_some_and(|(&first, &last)| layout[first].address != layout[last].end())
    });
    Ok(segments)
}

fn permissions(section: &OutputSection) -> ProgramFlags {
    let bit = |flag, permission| if section.has(flag) { permission } else { ProgramFlags(0) };
    elf::PF_R | bit(elf::SHF_WRITE, elf::PF_W) | bit(elf::SHF_EXECINSTR, elf::PF_X)
}

fn default_segments(image: &Bound) -> Result<Vec<Segment>> {
    let (config, layout) = (image.config, image.layout());
    let loaded: Vec<_> = layout.order().filter(|&id| layout[id].has(elf::SHF_ALLOC)).collect();
    let around = |kind, table| {
        let output = image.sections.output_of(table);
        output.map(|id| Segment::new(kind, permissions(&layout[id]), vec![id]))
    };
    let relro = relro_sections(image, &loaded)?;

    let mut segments = Vec::new();
    if config.segments.paging == Paging::Paged {
        segments.push(Segment {
            has_program_headers: true,
            ..Segment::new(elf::PT_PHDR, elf::PF_R, Vec::new())
        });
        segments.extend(around(elf::PT_INTERP, Table::Interpreter));
    }
    segments.extend(loads(image, &loaded, relro.last().copied()));
    segments.extend(around(elf::PT_DYNAMIC, Table::Dynamic));
    segments.extend((!relro.is_empty()).then(|| Segment::new(elf::PT_GNU_RELRO, elf::PF_R, relro)));
    segments.extend(around(elf::PT_GNU_EH_FRAME, Table::EhFrameHeader));
    segments.extend(match config.segments.stack {
        Stack::Plain => Some(Segment::new(elf::PT_GNU_STACK, elf::PF_R | elf::PF_W, Vec::new())),
        Stack::Executable => {
            Some(Segment::new(elf::PT_GNU_STACK, elf::PF_R | elf::PF_W | elf::PF_X, Vec::new()))
        }
        Stack::Absent => None,
    });
    // A reader steps through a note segment at one alignment.
    let is_note = |id: OutputId| layout[id].kind == elf::SHT_NOTE && layout[id].has(elf::SHF_ALLOC);
    let order: Vec<_> = layout.order().collect();
    let runs = order.chunk_by(|&a, &b| {
        is_note(a)
            && is_note(b)
            && layout[a].align == layout[b].align
            && !has_load_address(&layout[b])
    });
    segments.extend(
        runs.filter(|run| is_note(run[0]))
            .map(|run| Segment::new(elf::PT_NOTE, elf::PF_R, run.to_vec())),
    );
    Ok(segments)
}

fn has_load_address(section: &OutputSection) -> bool {
    section.rule.is_some_and(|rule| rule.load_address.is_some())
}

fn relro_sections(image: &Bound, loaded: &[OutputId]) -> Result<Vec<OutputId>> {
    let is_relro = |id: &OutputId| is_relro(&image.sections, *id, image.config);
    let mut runs =
        loaded.chunk_by(|a, b| is_relro(a) == is_relro(b)).filter(|run| is_relro(&run[0]));
    let first = runs.next().unwrap_or_default();
    runs.next().map_or(Ok(first.to_vec()), |stray| {
        let message = format!(
            "section {} is not contiguous with other relro sections",
            shown(&image.layout()[stray[0]].name)
        );
        Err(Diagnostic::error(Code::Layout, message)
            .help("list them together, or pass -z norelro")
            .into())
    })
}

/// A new segment starts wherever permissions or regions change, and after the relro sections.
fn loads(image: &Bound, loaded: &[OutputId], last_relro: Option<OutputId>) -> Vec<Segment> {
    let (options, layout) = (image.config.segments, image.layout());
    let mut loads = Vec::new();
    if options.paging == Paging::Paged {
        loads.push(Segment {
            has_file_header: true,
            has_program_headers: true,
            ..Segment::new(elf::PT_LOAD, elf::PF_R, Vec::new())
        });
    }
    for &id in loaded {
        let section = &layout[id];
        let flags = if options.paging == Paging::OneSegment {
            elf::PF_R | elf::PF_W | elf::PF_X
        } else {
            permissions(section)
        };
        let continues = |load: &&mut Segment| {
            let ignored = if options.join_read_only && !section.has(elf::SHF_WRITE) {
                elf::PF_X
            } else {
                ProgramFlags(0)
            };
            let (first, last) =
                (load.sections.first().filter(|_| !load.has_headers()), load.sections.last());
            let (region, load_region) = first
                .map_or((None, None), |&first| (layout[first].region, layout[first].load_region));
            // Without a script, zeroes are never followed by bytes that would force them into the file.
            let follows_zeroes = last.is_some_and(|&last| layout[last].kind == elf::SHT_NOBITS)
                && section.kind != elf::SHT_NOBITS;
            load.flags | ignored == flags | ignored
                && section.region == region
                && last.is_none_or(|&last| {
                    Some(last) != last_relro
                        && !has_load_address(section)
                        && section.load_region == load_region
                })
                && (image.config.script.replaces_layout || !follows_zeroes)
        };
        match loads.last_mut().filter(continues) {
            Some(load) => {
                load.flags |= flags;
                load.sections.push(id);
            }
            None => loads.push(Segment::new(elf::PT_LOAD, flags, vec![id])),
        }
    }
    loads
}

/// A section that names no segment is in those of the section before it.
fn scripted_segments(image: &Bound) -> Result<Vec<Segment>> {
    let (script, layout) = (image.config.script, image.layout());
    let mut segments: Vec<_> = script
        .segments
        .iter()
        .map(|rule| Segment {
            has_file_header: rule.has_file_header,
            has_program_headers: rule.has_program_headers,
            ..Segment::new(rule.kind, elf::PF_R, Vec::new())
        })
        .collect();

    // Sections that are dropped for being empty still pass their segments on to listed ones.
    let mut listed: foldhash::HashMap<&[u8], &[Reference]> = Default::default();
    let mut names: &[Reference] = &[];
    for command in &script.commands {
        if let Command::Section(rule) = command {
            names = if rule.segments.is_empty() { names } else { &rule.segments };
            listed.insert(&rule.name, names);
        }
    }
    let mut current: Vec<usize> = segments.iter().position(Segment::is_load).into_iter().collect();
    for id in layout.order().filter(|&id| layout[id].has(elf::SHF_ALLOC)) {
        let own = layout[id].rule.map(|rule| {
            if rule.segments.is_empty() {
                listed.get(&*rule.name).copied().unwrap_or_default()
            } else {
                &rule.segments
            }
        });
        if let Some(names) = own.filter(|names| !names.is_empty()) {
            let find = |Reference { name, span }: &Reference| {
                let found = script.segments.iter().position(|rule| rule.name == *name);
                let message = || format!("program header '{}' is not listed in PHDRS", shown(name));
                found.ok_or_else(|| script.error(*span, message()).into())
            };
            current =
                Errors::gather(names.iter().filter(|segment| segment.name != b"NONE").map(find))?;
        }
        for &index in &current {
            segments[index].sections.push(id);
            segments[index].flags |= permissions(&layout[id]);
        }
    }
    Ok(segments)
}

fn start_segments_on_new_pages(image: &mut Bound, segments: &[Segment]) {
    let mut previous: Option<&Segment> = None;
    for load in segments
        .iter()
        .filter(|load| load.is_load() && (load.has_headers() || !load.sections.is_empty()))
    {
        let is_separate = match image.config.segments.separation {
            Separation::None => false,
            Separation::Code => previous
                .is_some_and(|previous| previous.flags & elf::PF_X != load.flags & elf::PF_X),
            Separation::All => true,
        };
        if let Some(&first) = load.sections.first().filter(|_| !load.has_headers()) {
            let start = &mut image.sections_mut().layout[first].start;
            if *start == Start::Follows {
                *start = if is_separate { Start::OnNewPage } else { Start::InNextPage };
            }
        }
        previous = Some(load);
    }
}

/// Under `SECTIONS` the headers are loaded only if they fit in the page below the lowest section,
/// or if `PHDRS` asks for them.
fn place_headers(image: &mut Bound, segments: &mut Segments) -> Result<()> {
    let (config, layout) = (image.config, image.layout());
    let lowest = layout
        .order()
        .filter(|&id| layout[id].has(elf::SHF_ALLOC))
        .map(|id| layout[id].address)
        .min();
    let lowest = lowest.unwrap_or(0);
    let are_asked_for =
        config.script.segments.iter().any(|rule| rule.has_file_header || rule.has_program_headers);
    let room = if are_asked_for { lowest } else { lowest % config.max_page };
    if segments.headers_size <= room {
        let address = lowest - segments.headers_size;
        image.set_header_address(address - address % config.max_page);
    } else if are_asked_for {
        let message = format!(
            "could not allocate headers: they need {} bytes below the first section",
            segments.headers_size
        );
        return Err(Diagnostic::error(Code::Layout, message)
            .help("start with . = SIZEOF_HEADERS;")
            .into());
    } else {
        image.set_header_address(0);
        segments.list.retain(|segment| segment.kind != elf::PT_PHDR);
        segments.list.iter_mut().for_each(|segment| {
            (segment.has_file_header, segment.has_program_headers) = (false, false)
        });
    }
    Ok(())
}

/// Whether the first segment has to start at address 0. If it does not, AMD's loader subtracts its
/// address twice from relocated pointers, and shifts everything off its alignment.
fn needs_zero_base(image: &Bound, segments: &Segments, needs: &Needs) -> bool {
    let lowest = segments.loads().filter_map(|segment| segment.address(image)).min().unwrap_or(0);
    image.config.repair
        && lowest != 0
        && (!needs.dynamic.is_empty() || !lowest.is_multiple_of(BLOCK_ALIGN))
}

/// Sorts `SHF_LINK_ORDER` pieces as their subjects lie, once those have addresses. Returns whether
/// there were any.
fn follow_subjects(image: &mut Bound) -> bool {
    let layout = image.layout();
    let outputs: Vec<OutputId> =
        layout.order().filter(|&id| layout[id].has(elf::SHF_LINK_ORDER)).collect();
    let position = |piece| {
        ordering::subject(image, piece)
            .and_then(|subject| layout.address(subject))
            .unwrap_or(u64::MAX)
    };
    let positions: foldhash::HashMap<_, _> = outputs
        .iter()
        .flat_map(|&id| layout[id].pieces())
        .map(|piece| (piece, position(piece)))
        .collect();
    for &id in &outputs {
        image.sections_mut().layout[id]
            .runs_mut()
            .for_each(|run| run.sort_by_key(|piece| positions[piece]));
    }
    !outputs.is_empty()
}
