//! Writing the image. The output is cut into disjoint slices, and each piece is copied and
//! relocated in one visit, on whichever thread is free.

pub mod file;
pub mod map;
mod relocate;

use super::BuildId;
use super::place::action::{self, Failure};
use super::place::bound::Binding;
use super::place::placed::Placed;
use super::place::sections::pieces::{Synthetic, Table};
use super::place::sections::synthetic::BUILD_ID_OFFSET;
use super::place::tables::Tables;
use super::place::tables::symtab::Run;
use super::relocations::{Reference, relocations};
use super::repair::{Entries, MergedNote};
use super::select::classify::is_debug;
use crate::base::workers::Workers;
use crate::layout::{Item, Origin, OutputId, Piece, PieceId};
use crate::{Code, Diagnostic, Errors, Output, Result};
use file::{File, size_in_file};
use gpuld_formats::compress::{Method, compress};
use object::elf;
use relocate::Relocator;
use sha1::{Digest, Sha1};

enum Job<'o> {
    Piece(PieceId, &'o mut [u8]),
    /// With its slices of the symbol table and of the names.
    Symbols(&'o Run, &'o mut [u8], &'o mut [u8]),
    Metadata(Entries<'o>),
}

/// Hands out disjoint slices of a buffer, front to back.
struct Cutter<'o> {
    rest: &'o mut [u8],
    position: u64,
}

impl<'o> Cutter<'o> {
    fn new(rest: &'o mut [u8]) -> Self {
        Self { rest, position: 0 }
    }

    /// The gap up to `offset`, and `size` bytes from there. The layout has made sure that they exist.
    fn cut(&mut self, offset: u64, size: u64) -> (&'o mut [u8], &'o mut [u8]) {
        let (gap, rest) =
            std::mem::take(&mut self.rest).split_at_mut((offset - self.position) as usize);
        let slice;
        (slice, self.rest) = rest.split_at_mut(size as usize);
        self.position = offset + size;
        (gap, slice)
    }
}

pub fn write(
    image: &Placed,
    tables: &Tables,
    file: &File,
    note: Option<&MergedNote>,
    output: &mut dyn Output,
) -> Result<()> {
    let _span = image.workers.span("write");
    let (bytes, _) = crate::base::output::reserve(output, file.size)?;
    bytes[..file.headers.len()].copy_from_slice(&file.headers);
    bytes[file.size as usize - file.section_headers.len()..].copy_from_slice(&file.section_headers);

    let layout = image.layout();
    let mut order: Vec<_> = layout.order().filter(|&id| size_in_file(&layout[id]) > 0).collect();
    order.sort_by_key(|id| file.offsets[id.0 as usize]);
    let mut cutter = Cutter::new(bytes);
    let slices = order
        .into_iter()
        .map(|id| (id, cutter.cut(file.offsets[id.0 as usize], layout[id].size).1));
    write_sections(image, tables, note, slices.collect())?;

    if let (Some(BuildId::Digest(size)), Some(piece)) =
        (&image.config.sections.build_id, image.sections.table(Table::BuildId))
        && let Some(section) = layout[piece].output.filter(|&id| size_in_file(&layout[id]) > 0)
    {
        let digest = digest(bytes, image.workers);
        let start =
            (file.offsets[section.0 as usize] + layout[piece].offset) as usize + BUILD_ID_OFFSET;
        bytes[start..start + size].copy_from_slice(&digest[..*size]);
    }
    Ok(())
}

fn write_sections<'o>(
    image: &'o Placed,
    tables: &'o Tables,
    note: Option<&'o MergedNote>,
    sections: Vec<(OutputId, &'o mut [u8])>,
) -> Result<()> {
    let mut pieces = Vec::with_capacity(image.layout().pieces.len());
    sections.into_iter().for_each(|(id, bytes)| cut_section(image, id, bytes, &mut pieces));

    let mut take = |piece: Option<PieceId>| {
        let at = piece.and_then(|piece| pieces.iter().rposition(|(other, _)| *other == piece))?;
        Some(std::mem::take(&mut pieces[at].1))
    };
    let [symbols, names] =
        [Table::Symbols, Table::SymbolNames].map(|table| take(image.sections.table(table)));
    let note = note.and_then(|note| {
        let (piece, _) = image.sections.places.find(note.sections[0], 0)?;
        Some(note.cut(take(Some(piece))?))
    });
    let mut jobs: Vec<_> = note.into_iter().flatten().map(Job::Metadata).collect();
    jobs.extend(pieces.into_iter().map(|(piece, bytes)| Job::Piece(piece, bytes)));
    let mut names = names.unwrap_or_default();
    if let Some(mut symbols) = symbols {
        jobs.extend(tables.symbols.runs.iter().map(|run| {
            let [symbols, names] = [(&mut symbols, run.size()), (&mut names, run.names_size)]
                .map(|(rest, size)| rest.split_off_mut(..size));
            Job::Symbols(run, symbols.unwrap_or_default(), names.unwrap_or_default())
        }));
    }

    let relocator = Relocator::new(image, &tables.needs);
    let failures = image.workers.flat_map_owned(jobs, |job| match job {
        Job::Piece(piece, bytes) => write_piece(image, &relocator, piece, bytes),
        Job::Symbols(run, symbols, names) => {
            run.write(image, symbols, names);
            Vec::new()
        }
        Job::Metadata(entries) => {
            entries.write();
            Vec::new()
        }
    });
    Errors(action::describe(image, failures)).check()
}

/// Writes a section's fill and data, and lists the slices of its pieces.
fn cut_section<'o>(
    image: &Placed,
    id: OutputId,
    bytes: &'o mut [u8],
    pieces: &mut Vec<(PieceId, &'o mut [u8])>,
) {
    let (layout, section) = (image.layout(), &image.layout()[id]);
    // The pattern starts anew after each piece, and runs on beneath data commands.
    let fill = |gap: &mut [u8], phase: u64| {
        if section.fill != [0; 4] {
            gap.iter_mut()
                .zip(section.fill.iter().cycle().skip(phase as usize % 4))
                .for_each(|(byte, fill)| *byte = *fill);
        }
    };
    let (mut cutter, mut gap_start) = (Cutter::new(bytes), 0);
    for item in &section.items {
        match item {
            Item::Pieces(run) => {
                for &piece in run {
                    let phase = cutter.position - gap_start;
                    let (gap, slice) = cutter.cut(layout[piece].offset, layout[piece].size);
                    fill(gap, phase);
                    pieces.push((piece, slice));
                    gap_start = cutter.position;
                }
            }
            &Item::Data { size, offset, number, .. } => {
                let phase = cutter.position - gap_start;
                let (gap, slice) = cutter.cut(offset, size);
                fill(gap, phase);
                slice.copy_from_slice(&number.to_le_bytes()[..size as usize]);
            }
            Item::Statement(_) => {}
        }
    }
    fill(cutter.rest, cutter.position - gap_start);
}

fn write_piece(
    image: &Placed,
    relocator: &Relocator,
    piece: PieceId,
    bytes: &mut [u8],
) -> Vec<Failure> {
    let contents = &image.sections.contents[piece.0 as usize];
    bytes[..contents.len()].copy_from_slice(contents);
    let mut failures = Vec::new();
    match image.layout()[piece].origin {
        // No later link will see these relocations, so they get their tombstones now.
        Origin::Input(id) if image.config.relocatable => {
            let (object, section) = image.resolution.section(id);
            let is_due = |reference: &Reference| {
                !section.has(elf::SHF_ALLOC)
                    && is_debug(section.name())
                    && matches!(
                        image.binding(object, reference.symbol),
                        Binding::Discarded | Binding::Undefined
                    )
            };
            relocator.apply(
                (piece, bytes),
                id,
                relocations(object, section).filter(is_due),
                &mut failures,
            );
        }
        Origin::Input(id) => {
            let (object, section) = image.resolution.section(id);
            relocator.apply((piece, bytes), id, relocations(object, section), &mut failures);
        }
        Origin::Made(_)
            if image.sections.synthetic(piece) == Some(Synthetic::Table(Table::EhFrame)) =>
        {
            for &(section, reference) in &image.eh_frame.relocations {
                relocator.apply((piece, bytes), section, [reference].into_iter(), &mut failures);
            }
        }
        Origin::Made(_) => {}
    }
    failures
}

/// A hash of hashes, so that the work can be shared. The chunk size is fixed, and with it the result.
fn digest(bytes: &[u8], workers: &Workers) -> [u8; 20] {
    let chunks: Vec<_> = bytes.chunks(1 << 20).collect();
    Sha1::digest(workers.map(&chunks, |chunk| <[u8; 20]>::from(Sha1::digest(chunk))).concat())
        .into()
}

/// `--compress-debug-sections`. A section stays as it is if compression would not shrink it.
pub fn compress_debug_sections(image: &mut Placed, tables: &Tables) -> Result<()> {
    let Some(method) = image.config.sections.compress_debug else { return Ok(()) };
    let layout = image.layout();
    let is_wanted = |id: &OutputId| {
        is_debug(&layout[*id].name)
            && !layout[*id].has(elf::SHF_ALLOC)
            && size_in_file(&layout[*id]) > 0
    };
    let ids: Vec<_> = layout.order().filter(is_wanted).collect();
    let results = Errors::gather(image.workers.map(&ids, |&id| {
        let failed = |error| {
            Diagnostic::error(Code::Io, format!("cannot compress debug information: {error}"))
        };
        let (section, mut plain) = (&layout[id], Vec::new());
        let bytes = plain.allocate(section.size as usize).map_err(failed)?;
        write_sections(image, tables, None, vec![(id, bytes)])?;
        let format =
            if method == Method::Zstd { elf::ELFCOMPRESS_ZSTD } else { elf::ELFCOMPRESS_ZLIB };
        let header = [format.0.into(), section.size, section.align].map(u64::to_le_bytes).concat();
        Ok([header, compress(method, &plain, Some(1)).map_err(failed)?].concat())
    }))?;
    for (id, bytes) in ids
        .into_iter()
        .zip(results)
        .filter(|(id, bytes)| (bytes.len() as u64) < layout[*id].size)
        .collect::<Vec<_>>()
    {
        let piece = Piece::made(0, b"", elf::SHT_PROGBITS, elf::SHF_COMPRESSED, 1);
        let piece = image.sections_mut().add(Synthetic::Bytes, piece);
        let section = &mut image.sections_mut().layout[id];
        (section.size, section.align, section.items) =
            (bytes.len() as u64, 1, vec![Item::Pieces(vec![piece])]);
        section.flags |= elf::SHF_COMPRESSED;
        image.sections_mut().set(piece, bytes);
    }
    Ok(())
}
