//! Writes the file: the ELF header, the sections, their headers, and the program headers.
//!
//! The sections are sized first and then filled in parallel, each from its own slice.

mod compat;
mod copies;
mod entries;
mod headers;
mod order;
mod outline;
pub mod sections;
mod symbols;
mod tables;

use crate::base::workers::Workers;
use crate::cuda::analyse::Analysis;
use crate::cuda::program::roles::{Part, Space, View};
use crate::input::object::SymbolRef;
use crate::{Code, Diagnostic, Output, Release, Result};
use gpuld_formats::cuda::{self, note::Toolkit};
use gpuld_formats::elf::encoder;
use headers::PROGRAM_HEADER_SIZE;
use object::elf;
use object::write::elf::{FileHeader, FileHeaderLayout, ProgramHeader, SectionHeader};
use outline::{Outline, SectionEntry};
use sections::{CubinSection, Key, Linked, Piece, Table};
use std::borrow::Cow;
use std::ops::Range;
use symbols::SymbolTables;
use tables::Tables;

const HEADER_SIZE: u64 = 64;
/// A thread takes sections until it has this many, or this many bytes, and then releases their memory.
const BATCH: usize = 512;
const BATCH_BYTES: u64 = 1 << 20;
const HEADER_BATCH: usize = 8192;
const USUAL_INFO_SIZE: usize = 512;
/// No driver loads a larger file, and only a damaged input or a script's slip asks for one.
const LARGEST_FILE: u64 = 1 << 32;
/// The contents of `.nv.rel.action`, which nvlink always writes alike.
const RELOCATION_ACTIONS: [u32; 4] = [0x73, 0, 0x1100_0000, 0x3605_0025];

pub fn write(linked: &Linked, workers: &Workers, output: &mut dyn Output) -> Result<()> {
    let Analysis { program, alive, target, .. } = linked.analysis;
    let span = workers.span("order");
    let (prototypes, compat) =
        (entries::prototypes(linked), compat::contents(program, alive, target));
    let has_info = program.objects().any(|(object, unit)| {
        !entries::module_records(linked, View::Native, object, unit).is_empty()
    });
    let has_contents = |table| match table {
        Table::Info => has_info,
        Table::Compat => !compat.is_empty(),
        Table::Prototypes => !prototypes.is_empty(),
        _ => true,
    };
    let outline = Outline::new(linked, has_contents, workers);
    drop(span);

    let span = workers.span("measure");
    let tables = Tables { linked, outline: &outline };
    let (singles, mut headers) = workers.join(
        || single_tables(&tables, &prototypes, &compat, workers),
        || workers.map(&outline.sections, |section| measure(&tables, section)),
    );
    let mut writer = Writer { tables, singles, originals: Default::default() };
    if linked.analysis.folds.shares_kernels {
        writer.originals = copies::find(&writer, &headers, workers);
    }
    let section_table = writer.assign_offsets(&mut headers)?;
    let segment_table = section_table + (headers.len() as u64 + 1) * HEADER_SIZE;
    let segments = if target.relocatable {
        Vec::new()
    } else {
        headers::segments(&outline.sections, &headers, target.has_mercury_layout(), segment_table)
    };
    drop(span);

    let _span = workers.span("write");
    let size = segment_table + segments.len() as u64 * PROGRAM_HEADER_SIZE;
    let (file, release) = crate::base::output::reserve(output, size)?;
    let (body, header_tables) = file.split_at_mut(section_table as usize);
    let ((), file_header) = workers.join(
        || writer.write_sections(&headers, body, release, workers),
        || writer.write_headers(&headers, &segments, section_table, header_tables, release),
    );
    file_header.map(|header| file[..header.len()].copy_from_slice(&header))
}

/// A section's header without its offset and, for a [`Single`], its size. Small tables are generated
/// twice, to size them and to write them, which is cheaper than keeping them all.
fn measure(tables: &Tables, &SectionEntry { section, name, .. }: &SectionEntry) -> SectionHeader {
    let header = tables.header(section);
    let sh_size = match (section.key, section.relocations) {
        (key, Some(table)) => {
            tables.relocation_count(key, section.view, table) as u64 * header.sh_entsize
        }
        (Key::Own(function, Part::Info), _) => {
            let mut bytes = Vec::with_capacity(USUAL_INFO_SIZE);
            tables.function_info(section.view, function, &mut bytes);
            bytes.len() as u64
        }
        _ => header.sh_size,
    };
    SectionHeader { sh_name: name, sh_size, ..header }
}

/// A table that the output has once for each view, with the `sh_info` that goes with its contents.
struct Single<'t> {
    section: CubinSection,
    bytes: Cow<'t, [u8]>,
    info: Option<u32>,
}

fn single_tables<'t>(
    tables: &Tables<'t, '_, '_>,
    prototypes: &[(SymbolRef, u32)],
    compat: &'t [u8],
    workers: &Workers,
) -> Vec<Single<'t>> {
    let Tables { linked, outline } = *tables;
    let target = &linked.analysis.target;
    let as_table = |entry: &SectionEntry| match entry.section.key {
        Key::Table(table) => Some((table, entry.section)),
        _ => None,
    };
    let wanted: Vec<_> = outline.sections.iter().filter_map(as_table).collect();
    let generate = |&(table, section): &(Table, CubinSection)| {
        let bytes: Cow<[u8]> = match table {
            Table::SymbolIndices | Table::SharedPool => return Vec::new(),
            Table::Symbols => {
                let SymbolTables { symbols, indices, locals_end } =
                    symbols::write(linked, outline, section.view);
                let symbols = Single { section, bytes: symbols.into(), info: Some(locals_end) };
                let section = Key::Table(Table::SymbolIndices).in_view(section.view);
                return vec![symbols, Single { section, bytes: indices.into(), info: None }];
            }
            Table::SectionNames => (&outline.section_names.bytes).into(),
            Table::Strings => (&outline.strings.bytes).into(),
            Table::Tools => target.tool_notes(&linked.analysis.program).into(),
            Table::Target => target.note.map_or(Vec::new(), |note| note.to_bytes()).into(),
            Table::Info => tables.module_info(section.view).into(),
            Table::Compat => compat.into(),
            Table::CallGraph => tables.call_graph().into(),
            Table::Prototypes => tables.prototype_table(prototypes).into(),
            Table::RelocationActions => RELOCATION_ACTIONS.map(u32::to_le_bytes).concat().into(),
        };
        vec![Single { section, bytes, info: None }]
    };
    workers.map(&wanted, generate).into_iter().flatten().collect()
}

struct Writer<'t, 'l, 'a> {
    tables: Tables<'t, 'l, 'a>,
    singles: Vec<Single<'t>>,
    /// By the position of a section that has no bytes of its own: that of the earlier one whose it shares.
    originals: foldhash::HashMap<usize, usize>,
}

impl Writer<'_, '_, '_> {
    fn single(&self, section: CubinSection) -> Option<&Single<'_>> {
        matches!(section.key, Key::Table(_))
            .then(|| self.singles.iter().find(|single| single.section == section))?
    }

    /// The contents of a section that is not made of pieces.
    fn generated<'s>(
        &'s self,
        section: CubinSection,
        scratch: &'s mut Vec<u8>,
    ) -> Option<&'s [u8]> {
        scratch.clear();
        match (section.key, section.relocations) {
            (key, Some(table)) => self.tables.relocations(key, section.view, table, scratch),
            (Key::Own(function, Part::Info), _) => {
                self.tables.function_info(section.view, function, scratch)
            }
            _ => return self.single(section).map(|single| &*single.bytes),
        }
        Some(scratch)
    }

    /// Whether a Mercury section is only a second header for the bytes of the native one. That is
    /// so for data and, from CUDA 13.5, for a debug section whose two views share their bytes in
    /// every object.
    fn is_alias(&self, section: CubinSection) -> bool {
        let (View::Mercury, Key::Merged(id), None) =
            (section.view, section.key, section.relocations)
        else {
            return false;
        };
        let linked = self.tables.linked;
        let Analysis { program, target, .. } = linked.analysis;
        let has_one_copy = |piece: Piece| {
            let input = |view| program.section_in(view, piece.file, piece.section);
            let offset = |view| input(view).map(|input| input.file_offset());
            offset(View::Native) == offset(View::Mercury)
        };
        linked.merged(id).space != Space::Debug
            || (target.is_at_least(Toolkit::CUDA_13_5)
                && linked.pieces(section.key, View::Native).all(has_one_copy))
    }

    fn stored_size(&self, section: CubinSection, header: &SectionHeader) -> u64 {
        let is_stored = header.sh_type != elf::SHT_NOBITS
            && !cuda::occupies_no_file_space(header.sh_type)
            && !self.is_alias(section);
        if is_stored { header.sh_size } else { 0 }
    }

    /// Completes the headers, and returns the offset of their table.
    fn assign_offsets(&self, headers: &mut [SectionHeader]) -> Result<u64> {
        let Tables { linked, outline } = self.tables;
        let mut end = HEADER_SIZE;
        for (position, &SectionEntry { section, .. }) in outline.sections.iter().enumerate() {
            if self.is_alias(section) {
                let native = outline.section_index(linked, section.key.native());
                headers[position].sh_offset = headers[native as usize - 1].sh_offset;
                continue;
            }
            if let Some(&original) = self.originals.get(&position) {
                headers[position].sh_offset = headers[original].sh_offset;
                continue;
            }
            let header = &mut headers[position];
            if let Some(single) = self.single(section) {
                header.sh_size = single.bytes.len() as u64;
                header.sh_info = single.info.unwrap_or(header.sh_info);
            }
            header.sh_offset = end.next_multiple_of(header.sh_addralign);
            end = header.sh_offset.saturating_add(self.stored_size(section, header));
            if end > LARGEST_FILE || header.sh_size > LARGEST_FILE << 8 {
                let name = String::from_utf8_lossy(&linked.name(section).concat()).into_owned();
                let message = format!("{name} is too large for a cubin, which holds at most 4 GiB");
                let help = "look for a very large size, alignment or offset; -Map lists them";
                return Err(Diagnostic::error(Code::Layout, message).help(help).into());
            }
        }
        Ok(end.next_multiple_of(8))
    }

    /// Fills the two tables of headers, and returns the ELF header.
    fn write_headers(
        &self,
        sections: &[SectionHeader],
        segments: &[ProgramHeader],
        e_shoff: u64,
        mut out: &mut [u8],
        release: Release,
    ) -> Result<Vec<u8>> {
        let Tables { linked, outline } = self.tables;
        let (encoder, target) = (encoder(elf::EM_CUDA), &linked.analysis.target);
        let section_num = sections.len() as u32 + 1;
        let e_phoff =
            if segments.is_empty() { 0 } else { e_shoff + u64::from(section_num) * HEADER_SIZE };
        let segment_num = segments.len() as u32;
        let layout =
            FileHeaderLayout { e_phoff, segment_num, e_shoff, section_num, shstrtab_index: 1 };
        encoder.null_section_header(&mut out, &layout);
        for batch in sections.chunks(HEADER_BATCH) {
            let part = out.split_off_mut(..batch.len() * HEADER_SIZE as usize).unwrap_or_default();
            let mut rest = &mut *part;
            batch.iter().for_each(|header| encoder.section_header(&mut rest, header));
            release(part);
        }
        segments.iter().for_each(|segment| encoder.program_header(&mut out, segment));

        let (os_abi, abi_version, version, flags) =
            target.header_fields(outline.section_index(linked, Key::Table(Table::Target).native()));
        let e_type = if target.relocatable { elf::ET_REL } else { elf::ET_EXEC };
        let header = FileHeader {
            os_abi: elf::OsAbi(os_abi),
            abi_version,
            e_type,
            e_machine: elf::EM_CUDA,
            e_entry: 0,
            e_flags: elf::FileFlags(flags),
        };
        let mut bytes = Vec::new();
        encoder
            .file_header(&mut bytes, &header, &layout)
            .map_err(|error| Diagnostic::error(Code::Internal, error.to_string()))?;
        // Two fields that the encoder decides by itself: `e_version` and `e_phentsize`.
        bytes[20..24].copy_from_slice(&version.to_le_bytes());
        let omits_size = target.relocatable && target.has_mercury_layout();
        bytes[54] = if omits_size { 0 } else { PROGRAM_HEADER_SIZE as u8 };
        Ok(bytes)
    }

    fn write_sections(
        &self,
        sections: &[SectionHeader],
        mut body: &mut [u8],
        release: Release,
        workers: &Workers,
    ) {
        let entries = &self.tables.outline.sections;
        let stored = |positions: Range<usize>| {
            let own = positions.filter(|position| !self.originals.contains_key(position));
            let stored = own.map(|position| {
                let (section, header) = (entries[position].section, &sections[position]);
                (section, header.sh_offset, self.stored_size(section, header))
            });
            stored.filter(|&(.., size)| size != 0)
        };
        let (mut batches, mut first, mut start) = (Vec::new(), 0, 0);
        while first < entries.len() {
            let offsets = sections[first..].iter().take(BATCH).map(|header| header.sh_offset);
            let count = offsets.take_while(|&offset| offset < start + BATCH_BYTES).count().max(1);
            let batch = stored(first..first + count);
            let end = batch.clone().next_back().map_or(start, |(_, offset, size)| offset + size);
            let bytes = body.split_off_mut(..(end - start) as usize);
            batches.extend(bytes.map(|bytes| (batch, start, bytes)));
            (first, start) = (first + count, end);
        }
        workers.map_owned(batches, |(stored, start, bytes)| {
            let mut scratch = Vec::new();
            for (section, offset, size) in stored {
                let out = &mut bytes[(offset - start) as usize..][..size as usize];
                self.write_section(section, out, &mut scratch);
            }
            release(bytes);
        });
    }

    /// `out` has the section's size, and holds zeroes.
    fn write_section(&self, section: CubinSection, out: &mut [u8], scratch: &mut Vec<u8>) {
        match self.generated(section, scratch) {
            Some(generated) => out.copy_from_slice(generated),
            None => self.write_pieces(section, out),
        }
    }

    fn write_pieces(&self, CubinSection { key, view, .. }: CubinSection, out: &mut [u8]) {
        let Tables { linked, outline } = self.tables;
        if let (Key::Merged(id), View::Native) = (key, view) {
            let merged = linked.merged(id);
            for (range, pattern) in &merged.fills {
                let gap = &mut out[range.start as usize..range.end as usize];
                gap.iter_mut().zip(pattern.iter().cycle()).for_each(|(byte, fill)| *byte = *fill);
            }
            for (offset, bytes) in &merged.data {
                out[*offset as usize..][..bytes.len()].copy_from_slice(bytes);
            }
        }
        for piece in linked.pieces(key, view) {
            let bytes = linked.bytes(piece, view);
            if bytes.is_empty() {
                continue;
            }
            let out = &mut out[piece.offset as usize..];
            let input = linked.analysis.program.object(piece.file).section_id(piece.section);
            match linked.analysis.cuts.of(input) {
                Some(cut) => cut.copy(bytes, out),
                None => out[..bytes.len()].copy_from_slice(bytes),
            }
            for patch in linked.fixups.of(view, piece.file).patches_of(piece.section) {
                let written = patch.field.write(out, patch.offset.into(), patch.value);
                debug_assert!(written.is_ok(), "patches are checked when they are planned");
            }
        }
        if let (Key::Own(_, Part::Code), View::Mercury) = (key, view) {
            out[..4].copy_from_slice(&outline.section_index(linked, key.native()).to_le_bytes());
        }
    }
}
