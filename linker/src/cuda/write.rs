//! Writes the file: the ELF header, the sections, their headers, and the program headers.
//!
//! The sections are sized first and then filled in parallel, each from its own slice.

use super::headers::{self, PROGRAM_HEADER_SIZE};
use super::outline::{self, Class, Outline};
use super::scan::{Part, View};
use super::slot::{Key, Linked, Slot, Table};
use super::symbols;
use super::tables::{self, Tables};
use crate::object::SymbolRef;
use crate::workers::Workers;
use crate::{Code, Diagnostic, Output, Result};
use gpuld_formats::cuda;
use gpuld_formats::elf::encoder;
use object::elf;
use object::write::elf::{FileHeader, FileHeaderLayout, ProgramHeader, SectionHeader};
use std::borrow::Cow;

const HEADER_SIZE: u64 = 64;
/// Sections are many and small, so a thread takes this many at a time.
const BATCH: usize = 512;
/// No driver loads a larger file, and only a damaged input or a script's slip asks for one.
const LARGEST_FILE: u64 = 1 << 32;
/// The contents of `.nv.rel.action`, which nvlink always writes alike.
const RELOCATION_ACTIONS: [u32; 4] = [0x73, 0, 0x1100_0000, 0x3605_0025];

pub fn write(linked: &Linked, workers: &Workers, output: &mut dyn Output) -> Result<()> {
    let span = workers.span("order");
    let (prototypes, compat) = (
        tables::prototypes(linked),
        linked.analysis.target.compat(&linked.analysis.program, &linked.analysis.alive),
    );
    let has_info = linked.analysis.program.objects().any(|(object, unit)| {
        !tables::module_records(linked, View::Native, object, unit).is_empty()
    });
    let outline = Outline::new(linked, |table| match table {
        Table::Info => has_info,
        Table::Compat => !compat.is_empty(),
        Table::Prototypes => !prototypes.is_empty(),
        _ => true,
    });
    drop(span);

    let _span = workers.span("write");
    let tables = Tables { linked, outline: &outline };
    let singles = single_tables(&tables, &prototypes, &compat, workers);
    let writer = Writer { tables, singles };
    let batches: Vec<_> = outline.sections.chunks(BATCH).collect();
    let mut sections: Vec<_> =
        workers.map(&batches, |batch| writer.measure(batch)).into_iter().flatten().collect();
    let section_table = writer.assign_offsets(&mut sections)?;
    let segment_table = section_table + (sections.len() as u64 + 1) * HEADER_SIZE;
    let target = &linked.analysis.target;
    let segments = if target.relocatable {
        Vec::new()
    } else {
        headers::segments(&sections, target.has_mercury_layout(), segment_table)
    };
    let size = segment_table + segments.len() as u64 * PROGRAM_HEADER_SIZE;
    let file = output.allocate(size as usize).map_err(|error| {
        Diagnostic::error(Code::Io, format!("cannot write the output: {error}"))
    })?;
    let (body, header_tables) = file.split_at_mut(section_table as usize);
    let file_header = writer.write_headers(&sections, &segments, section_table, header_tables)?;
    body[..file_header.len()].copy_from_slice(&file_header);
    writer.write_sections(&sections, body, workers);
    Ok(())
}

/// A table of which there is one, with the `sh_info` that goes with its contents.
struct Single<'t> {
    slot: Slot,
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
    let slots: Vec<_> = outline
        .sections
        .iter()
        .map(|it| it.0)
        .filter(|slot| matches!(slot.key, Key::Table(_)))
        .collect();
    let generate = |&slot: &Slot| {
        let (Key::Table(table), target) = (slot.key, &linked.analysis.target) else {
            return Vec::new();
        };
        let bytes: Cow<[u8]> = match table {
            Table::SymbolIndices | Table::SharedPool => return Vec::new(),
            Table::Symbols => {
                let written = symbols::write(linked, outline, slot.view);
                let indices = Single {
                    slot: Key::Table(Table::SymbolIndices).in_view(slot.view),
                    bytes: written.indices.into(),
                    info: None,
                };
                return vec![
                    Single { slot, bytes: written.symbols.into(), info: Some(written.locals_end) },
                    indices,
                ];
            }
            Table::SectionNames => (&outline.section_names.bytes).into(),
            Table::Strings => (&outline.strings.bytes).into(),
            Table::Tools => target.tool_notes(&linked.analysis.program).into(),
            Table::Target => target.note.map_or(Vec::new(), |note| note.to_bytes()).into(),
            Table::Info => tables.module_info(slot.view).into(),
            Table::Compat => compat.into(),
            Table::CallGraph => tables.call_graph().into(),
            Table::Prototypes => tables.prototype_table(prototypes).into(),
            Table::RelocationActions => RELOCATION_ACTIONS.map(u32::to_le_bytes).concat().into(),
        };
        vec![Single { slot, bytes, info: None }]
    };
    workers.map(&slots, generate).into_iter().flatten().collect()
}

struct Writer<'t, 'l, 'a> {
    tables: Tables<'t, 'l, 'a>,
    singles: Vec<Single<'t>>,
}

impl Writer<'_, '_, '_> {
    fn single(&self, slot: Slot) -> Option<&Single<'_>> {
        matches!(slot.key, Key::Table(_))
            .then(|| self.singles.iter().find(|single| single.slot == slot))?
    }

    /// The contents of a section that is not made of pieces. The small ones are generated twice, to
    /// size them and to write them, which is cheaper than keeping them all.
    fn generated<'s>(&'s self, slot: Slot, scratch: &'s mut Vec<u8>) -> Option<&'s [u8]> {
        scratch.clear();
        match (slot.key, slot.listing) {
            (key, Some(listing)) => self.tables.relocations(key, slot.view, listing, scratch),
            (Key::Own(function, Part::Info), _) => {
                self.tables.function_info(slot.view, function, scratch)
            }
            _ => return self.single(slot).map(|single| &*single.bytes),
        }
        Some(scratch)
    }

    fn measure(&self, batch: &[(Slot, u32)]) -> Vec<(Class, SectionHeader)> {
        let mut scratch = Vec::new();
        let header = |&(slot, sh_name): &(Slot, u32)| {
            let header = self.tables.header(slot);
            let sh_size = self
                .generated(slot, &mut scratch)
                .map_or(header.sh_size, |bytes| bytes.len() as u64);
            let sh_info =
                self.single(slot).and_then(|single| single.info).unwrap_or(header.sh_info);
            (
                outline::class(self.tables.linked, slot),
                SectionHeader { sh_name, sh_size, sh_info, ..header },
            )
        };
        batch.iter().map(header).collect()
    }

    /// Mercury's data is the native data, under a second header.
    fn is_alias(slot: Slot, header: &SectionHeader) -> bool {
        slot.view == View::Mercury
            && matches!(slot.key, Key::Merged(_))
            && header.sh_flags.0 & elf::SHF_ALLOC.0 != 0
    }

    fn stored_size(slot: Slot, header: &SectionHeader) -> u64 {
        let is_stored = header.sh_type != elf::SHT_NOBITS
            && !cuda::occupies_no_file_space(header.sh_type)
            && !Self::is_alias(slot, header);
        if is_stored { header.sh_size } else { 0 }
    }

    /// Returns the offset of the section headers.
    fn assign_offsets(&self, sections: &mut [(Class, SectionHeader)]) -> Result<u64> {
        let Tables { linked, outline } = self.tables;
        let mut end = HEADER_SIZE;
        for (position, &(slot, _)) in outline.sections.iter().enumerate() {
            if Self::is_alias(slot, &sections[position].1) {
                sections[position].1.sh_offset = sections
                    [outline.section_index(linked, slot.key.native()) as usize - 1]
                    .1
                    .sh_offset;
                continue;
            }
            let header = &mut sections[position].1;
            header.sh_offset = end.next_multiple_of(header.sh_addralign);
            end = header.sh_offset.saturating_add(Self::stored_size(slot, header));
            if end > LARGEST_FILE || header.sh_size > LARGEST_FILE << 8 {
                let name = String::from_utf8_lossy(&linked.name(slot).concat()).into_owned();
                let error = Diagnostic::error(
                    Code::Layout,
                    format!("{name} is too large for a cubin, which holds at most 4 GiB"),
                );
                return Err(error
                    .help("look for a very large size, alignment or offset; -Map lists them")
                    .into());
            }
        }
        Ok(end.next_multiple_of(8))
    }

    /// Fills the two tables of headers, and returns the ELF header.
    fn write_headers(
        &self,
        sections: &[(Class, SectionHeader)],
        segments: &[ProgramHeader],
        e_shoff: u64,
        mut out: &mut [u8],
    ) -> Result<Vec<u8>> {
        let Tables { linked, outline } = self.tables;
        let (encoder, target) = (encoder(elf::EM_CUDA), &linked.analysis.target);
        let section_num = sections.len() as u32 + 1;
        let e_phoff =
            if segments.is_empty() { 0 } else { e_shoff + u64::from(section_num) * HEADER_SIZE };
        let layout = FileHeaderLayout {
            e_phoff,
            segment_num: segments.len() as u32,
            e_shoff,
            section_num,
            shstrtab_index: 1,
        };
        encoder.null_section_header(&mut out, &layout);
        sections.iter().for_each(|(_, header)| encoder.section_header(&mut out, header));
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
        bytes[54] = if target.relocatable && target.has_mercury_layout() {
            0
        } else {
            PROGRAM_HEADER_SIZE as u8
        };
        Ok(bytes)
    }

    fn write_sections(
        &self,
        sections: &[(Class, SectionHeader)],
        mut body: &mut [u8],
        workers: &Workers,
    ) {
        let (mut batches, mut start) = (Vec::new(), 0);
        for (slots, headers) in
            self.tables.outline.sections.chunks(BATCH).zip(sections.chunks(BATCH))
        {
            let stored = slots.iter().zip(headers).map(|(&(slot, _), (_, header))| {
                (slot, header.sh_offset, Self::stored_size(slot, header))
            });
            let stored = stored.filter(|&(.., size)| size != 0);
            let end = stored.clone().next_back().map_or(start, |(_, offset, size)| offset + size);
            batches.extend(
                body.split_off_mut(..(end - start) as usize).map(|bytes| (stored, start, bytes)),
            );
            start = end;
        }
        workers.map_owned(batches, |(stored, start, bytes)| {
            let mut scratch = Vec::new();
            for (slot, offset, size) in stored {
                let out = &mut bytes[(offset - start) as usize..][..size as usize];
                match self.generated(slot, &mut scratch) {
                    Some(generated) => out.copy_from_slice(generated),
                    None => self.write_pieces(slot, out),
                }
            }
        });
    }

    fn write_pieces(&self, Slot { key, view, .. }: Slot, out: &mut [u8]) {
        let Tables { linked, outline } = self.tables;
        if let (Key::Merged(id), View::Native) = (key, view) {
            let merged = linked.memory.merged.get(id);
            for (range, pattern) in &merged.fills {
                out[range.start as usize..range.end as usize]
                    .iter_mut()
                    .zip(pattern.iter().cycle())
                    .for_each(|(byte, fill)| *byte = *fill);
            }
            merged.data.iter().for_each(|(offset, bytes)| {
                out[*offset as usize..][..bytes.len()].copy_from_slice(bytes)
            });
        }
        for piece in linked.pieces(key, view) {
            let bytes = linked.bytes(piece, view);
            if bytes.is_empty() {
                continue;
            }
            let out = &mut out[piece.offset as usize..][..bytes.len()];
            out.copy_from_slice(bytes);
            for patch in linked.fixups.of(view, piece.file).patches(piece.section) {
                let written = patch.field.write(out, patch.offset.into(), patch.value);
                debug_assert!(written.is_ok(), "patches are checked when they are planned");
            }
        }
        if let (Key::Own(_, Part::Code), View::Mercury) = (key, view) {
            out[..4].copy_from_slice(&outline.section_index(linked, key.native()).to_le_bytes());
        }
    }
}
