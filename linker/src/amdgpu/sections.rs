//! The pieces of the output, their bytes, and what became of each input section.

use super::classify::Kind;
use super::collect::Collected;
use super::config::Config;
use super::{BuildId, Merging, orphans};
use crate::extract::GlobalId;
use crate::layout::{Layout, Origin, OutputId, Piece, PieceId, Rules};
use crate::object::{Object, SectionId};
use crate::resolve::{Location, Resolution};
use crate::script::ast::Command;
use crate::script::eval::{Anchor, Value};
use crate::script::shown;
use crate::workers::Workers;
use crate::{Code, Diagnostic, Errors, Report, Result};
use gpuld_formats::Error;
use gpuld_formats::elf::Note;
use object::elf::{self, SectionFlags};
use std::borrow::Cow;

/// The pieces that the linker makes, of which there is at most one each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Table {
    Comment,
    Interpreter,
    BuildId,
    DynamicSymbols,
    Versions,
    VersionDefinitions,
    GnuHash,
    Hash,
    Dynamic,
    DynamicNames,
    DynamicRelocations,
    EhFrameHeader,
    EhFrame,
    Got,
    RelroPadding,
    StackNote,
    Symbols,
    SymbolSections,
    SectionNames,
    SymbolNames,
}

/// What `Origin::Made` stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Made {
    Table(Table),
    /// The copied relocations of an output section.
    Relocations(OutputId),
    /// Its contents are all there is to it: a common symbol, merged constants, compressed data.
    Bytes,
    /// A table that lld has and this target never fills. It is dropped, but by then it has given
    /// its flags and alignment to whichever section a script put it in.
    Unused,
}

/// What became of an input section.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Dropped,
    Piece(PieceId),
    /// It is identical to this piece, which stands in for it.
    Folded(PieceId),
    /// Its parts are spread over another piece; this indexes [`Places::splits`].
    Split(u32),
}

/// The parts of a mergeable or `.eh_frame` section.
pub struct Split {
    pub host: PieceId,
    /// Where each part starts in the input, ascending, and in `host` unless it is `DEAD`.
    pub starts: Vec<u32>,
    pub offsets: Vec<u32>,
}

impl Split {
    pub const DEAD: u32 = u32::MAX;

    /// Where an offset of the input went in `host`.
    #[inline]
    pub fn find(&self, offset: u64) -> Option<u64> {
        let part =
            self.starts.partition_point(|&start| u64::from(start) <= offset).checked_sub(1)?;
        let within = offset - u64::from(self.starts[part]);
        (self.offsets[part] != Self::DEAD).then(|| within.wrapping_add(self.offsets[part].into()))
    }
}

/// Leads from places in the inputs to pieces.
#[derive(Default)]
pub struct Places {
    /// By `SectionId`.
    pub fates: Vec<Fate>,
    pub splits: Vec<Split>,
    pub commons: foldhash::HashMap<GlobalId, PieceId>,
}

impl Places {
    #[inline]
    pub fn find(&self, section: SectionId, offset: u64) -> Option<(PieceId, u64)> {
        match self.fates[section.index()] {
            Fate::Dropped => None,
            Fate::Piece(piece) | Fate::Folded(piece) => Some((piece, offset)),
            Fate::Split(index) => {
                let split = &self.splits[index as usize];
                Some((split.host, split.find(offset)?))
            }
        }
    }

    /// The piece that holds a global symbol, and the offset in it.
    #[inline]
    pub fn of_global(&self, id: GlobalId, location: Location) -> Option<(PieceId, u64)> {
        match location {
            Location::Section { section, offset } => self.find(section, offset),
            Location::Common { .. } => Some((*self.commons.get(&id)?, 0)),
            _ => None,
        }
    }

    pub fn add_split(&mut self, section: SectionId, split: Split) {
        self.fates[section.index()] = Fate::Split(self.splits.len() as u32);
        self.splits.push(split);
    }
}

/// The address of a place in a piece.
#[inline]
pub fn value_at(layout: &Layout, (piece, offset): (PieceId, u64)) -> Option<Value> {
    Some(Value::anchored(
        layout.address(piece)?.wrapping_add(offset),
        Anchor::Section(layout[piece].output?),
    ))
}

#[derive(Default)]
pub struct Sections<'a> {
    pub layout: Layout<'a>,
    pub places: Places,
    /// By `PieceId`: the bytes before relocation.
    pub contents: Vec<Cow<'a, [u8]>>,
    made: Vec<(Made, PieceId)>,
}

impl<'a> Sections<'a> {
    pub fn add(&mut self, made: Made, piece: Piece<'a>) -> PieceId {
        let id =
            self.layout.add_piece(Piece { origin: Origin::Made(self.made.len() as u32), ..piece });
        self.made.push((made, id));
        self.contents.push(Cow::default());
        id
    }

    pub fn made(&self, piece: PieceId) -> Option<Made> {
        if let Origin::Made(number) = self.layout[piece].origin {
            Some(self.made[number as usize].0)
        } else {
            None
        }
    }

    /// The table's piece, if it is in the output.
    pub fn table(&self, table: Table) -> Option<PieceId> {
        let found = self.made.iter().find(|(made, _)| *made == Made::Table(table));
        found.map(|&(_, piece)| piece).filter(|&piece| self.layout[piece].output.is_some())
    }

    pub fn output_of(&self, table: Table) -> Option<OutputId> {
        self.layout[self.table(table)?].output
    }

    pub fn address_of(&self, table: Table) -> Option<u64> {
        self.layout.address(self.table(table)?)
    }

    pub fn set(&mut self, piece: PieceId, bytes: Vec<u8>) {
        self.layout[piece].size = bytes.len() as u64;
        self.contents[piece.0 as usize] = bytes.into();
    }

    /// Gives a table its bytes, if it is in the output.
    pub fn set_table(&mut self, table: Table, bytes: Vec<u8>) {
        self.table(table)
            .into_iter()
            .zip([bytes])
            .for_each(|(piece, bytes)| self.set(piece, bytes));
    }

    /// Gives a table its size, ahead of its bytes. One of size 0 is left out.
    pub fn reserve(&mut self, table: Table, size: usize) {
        match self.table(table) {
            Some(piece) if size == 0 => self.layout.remove_pieces(vec![piece]),
            Some(piece) => self.layout[piece].size = size as u64,
            None => {}
        }
    }

    pub fn drop_unused(&mut self) {
        let unused = self.made.iter().filter(|(made, _)| *made == Made::Unused);
        self.layout.remove_pieces(unused.map(|&(_, piece)| piece).collect());
    }

    fn add_inputs(
        &mut self,
        resolution: &Resolution<'a>,
        kinds: &[Kind],
        collected: &Collected,
        config: &Config,
        workers: &Workers,
    ) -> Result<()> {
        let of_object = |object: &Object<'a>| -> Result<Vec<_>> {
            let is_piece =
                |id: SectionId| collected.live.contains(id) && kinds[id.index()] != Kind::EhFrame;
            let pieces = object.sections().filter(|&(id, _)| is_piece(id)).map(|(id, section)| {
                let (bytes, align) = object.file.blame(section.decompressed())?;
                let mut piece = Piece { align, ..Piece::input(object.id, id, section) };
                piece.size = if section.has_bytes() { bytes.len() as u64 } else { piece.size };
                piece.flags.0 &= !(elf::SHF_COMPRESSED | elf::SHF_INFO_LINK).0;
                piece.flags.0 &= if config.keeps_groups() { !0 } else { !elf::SHF_GROUP.0 };
                Ok((id, piece, bytes))
            });
            pieces.collect()
        };
        let by_object = Errors::gather(workers.map(&resolution.objects, of_object))?;
        let count = by_object.iter().map(Vec::len).sum::<usize>() + 100;
        self.layout.pieces.reserve(count);
        self.contents.reserve(count);
        self.places.fates = vec![Fate::Dropped; kinds.len()];
        for (id, piece, bytes) in by_object.into_iter().flatten() {
            self.places.fates[id.index()] = Fate::Piece(self.layout.add_piece(piece));
            self.contents.push(bytes);
        }
        Ok(())
    }

    /// One piece for each common symbol, in the order in which the objects mention them.
    fn add_commons(&mut self, resolution: &Resolution, collected: &Collected) -> Result<()> {
        if !resolution
            .globals
            .iter()
            .any(|global| matches!(global.location, Location::Common { .. }))
        {
            return Ok(());
        }
        let mentions = resolution
            .objects
            .iter()
            .flat_map(|object| (0..object.symbols.len()).filter_map(|it| object.global(it)));
        for id in mentions.filter(|&id| collected.is_used(id)) {
            let global = resolution.global(id);
            let (Location::Common { align }, Some(symbol)) = (global.location, global.symbol)
            else {
                continue;
            };
            if !align.is_power_of_two() || align > u32::MAX.into() {
                let problem = format!("{} has an impossible alignment", shown(resolution.name(id)));
                return resolution
                    .object(symbol.file)
                    .file
                    .blame(Err(Error::malformed("common symbol", problem)));
            }
            if !self.places.commons.contains_key(&id) {
                let piece = Piece::made(
                    0,
                    b"COMMON",
                    elf::SHT_NOBITS,
                    elf::SHF_ALLOC | elf::SHF_WRITE,
                    align,
                );
                let piece = Piece { file: Some(symbol.file), size: global.size, ..piece };
                let piece = self.add(Made::Bytes, piece);
                self.places.commons.insert(id, piece);
            }
        }
        Ok(())
    }

    /// In lld's order, which decides between output sections of equal rank.
    fn add_tables(&mut self, config: &Config) {
        use {Made::Unused, Table::*};
        let (none, r, rw, rx) = (
            SectionFlags(0),
            elf::SHF_ALLOC,
            elf::SHF_ALLOC | elf::SHF_WRITE,
            elf::SHF_ALLOC | elf::SHF_EXECINSTR,
        );
        let (script, linked, pic) = (config.script, !config.relocatable, config.is_pic());
        let is_versioned = pic && script.versions.iter().any(|version| version.name.is_some());
        let is_scripted = !script.commands.is_empty() || script.replaces_layout;
        let pads_relro = (!script.replaces_layout && script.segments.is_empty())
            || script.commands.iter().any(|it| matches!(it, Command::RelroEnd));
        let has_symbols = !config.strips_symbols() || config.repair;
        let of = Made::Table;
        #[rustfmt::skip]
        let rows = [
            (linked,                                  of(Comment), ".comment", elf::SHT_PROGBITS, elf::SHF_MERGE | elf::SHF_STRINGS, 1, 1),
            (linked && !config.is_shared() && config.segments.interpreter.is_some(), of(Interpreter), ".interp", elf::SHT_PROGBITS, r, 1, 0),
            (linked && is_scripted,                   Unused, ".bss", elf::SHT_NOBITS, rw, 1, 0),
            (linked && is_scripted,                   Unused, ".bss.rel.ro", elf::SHT_NOBITS, rw, 1, 0),
            (config.sections.build_id.is_some(),      of(BuildId), ".note.gnu.build-id", elf::SHT_NOTE, r, 4, 0),
            (pic,                                     of(DynamicSymbols), ".dynsym", elf::SHT_DYNSYM, r, 8, 24),
            (is_versioned,                            of(Versions), ".gnu.version", elf::SHT_GNU_VERSYM, r, 2, 2),
            (is_versioned,                            of(VersionDefinitions), ".gnu.version_d", elf::SHT_GNU_VERDEF, r, 4, 0),
            (pic && !config.dynamic.no_gnu_hash,      of(GnuHash), ".gnu.hash", elf::SHT_GNU_HASH, r, 8, 0),
            (pic && !config.dynamic.no_sysv_hash,     of(Hash), ".hash", elf::SHT_HASH, r, 4, 4),
            (pic,                                     of(Dynamic), ".dynamic", elf::SHT_DYNAMIC, if config.dynamic.read_only { r } else { rw }, 8, 16),
            (pic,                                     of(DynamicNames), ".dynstr", elf::SHT_STRTAB, r, 1, 0),
            (linked,                                  of(DynamicRelocations), ".rela.dyn", elf::SHT_RELA, r, 8, 24),
            (linked && config.sections.eh_frame_header, of(EhFrameHeader), ".eh_frame_hdr", elf::SHT_PROGBITS, r, 4, 0),
            (linked,                                  of(EhFrame), ".eh_frame", elf::SHT_PROGBITS, r, 1, 0),
            (linked,                                  of(Got), ".got", elf::SHT_PROGBITS, rw, 8, 0),
            (linked && config.has_relro() && pads_relro, of(RelroPadding), ".relro_padding", elf::SHT_NOBITS, rw, 1, 0),
            (linked && is_scripted,                   Unused, ".got.plt", elf::SHT_PROGBITS, rw, 8, 0),
            (linked && is_scripted,                   Unused, ".rela.plt", elf::SHT_RELA, r, 8, 24),
            (linked && is_scripted,                   Unused, ".plt", elf::SHT_PROGBITS, rx, 16, 0),
            (linked && is_scripted,                   Unused, ".iplt", elf::SHT_PROGBITS, rx, 16, 0),
            (!linked,                                 of(StackNote), ".note.GNU-stack", elf::SHT_PROGBITS, none, 1, 0),
            (has_symbols,                             of(Symbols), ".symtab", elf::SHT_SYMTAB, none, 8, 24),
            (has_symbols,                             of(SymbolSections), ".symtab_shndx", elf::SHT_SYMTAB_SHNDX, none, 4, 4),
            (true,                                    of(SectionNames), ".shstrtab", elf::SHT_STRTAB, none, 1, 0),
            (has_symbols,                             of(SymbolNames), ".strtab", elf::SHT_STRTAB, none, 1, 0),
        ];
        for (_, made, name, kind, flags, align, entry_size) in rows.into_iter().filter(|row| row.0)
        {
            let piece = self.add(
                made,
                Piece { entry_size, ..Piece::made(0, name.as_bytes(), kind, flags, align) },
            );
            self.set(piece, first_contents(made, config));
        }
    }

    /// Takes out what `/DISCARD/` matched, and the `SHF_LINK_ORDER` sections that depend on that.
    fn discard(
        &mut self,
        discarded: &[PieceId],
        resolution: &Resolution,
        collected: &mut Collected,
    ) -> Result<()> {
        let is_essential = |made| matches!(made, Some(Made::Table(Table::SectionNames)));
        if let Some(&piece) = discarded.iter().find(|&&piece| is_essential(self.made(piece))) {
            let message = format!("discarding {} is not allowed", shown(self.layout[piece].name));
            return Err(Diagnostic::error(Code::Script, message)
                .help("name it in an output section before /DISCARD/")
                .into());
        }
        let mut drop = |places: &mut Places, id: SectionId| {
            places.fates[id.index()] = Fate::Dropped;
            collected.live.remove(id);
        };
        for &piece in discarded {
            if let Origin::Input(id) = self.layout[piece].origin {
                drop(&mut self.places, id);
            }
        }
        let mut dependents = Vec::new();
        for (piece, number) in
            self.layout.pieces.iter().zip(0..).filter(|(piece, _)| piece.has(elf::SHF_LINK_ORDER))
        {
            let Origin::Input(id) = piece.origin else { continue };
            let (object, section) = resolution.section(id);
            if section.link() != 0
                && self.places.fates[object.section_id(section.link()).index()] == Fate::Dropped
            {
                drop(&mut self.places, id);
                dependents.push(PieceId(number));
            }
        }
        self.layout.remove_pieces(dependents);
        Ok(())
    }

    /// Whether a piece is strings or constants to be merged.
    pub fn is_mergeable(&self, piece: PieceId, kinds: &[Kind], config: &Config) -> bool {
        match self.layout[piece].origin {
            Origin::Input(id) => kinds[id.index()] == Kind::Mergeable,
            Origin::Made(_) => {
                self.made(piece) == Some(Made::Table(Table::Comment))
                    && config.sections.merging != Merging::None
            }
        }
    }
}

/// The bytes of the tables that depend on the options alone.
fn first_contents(made: Made, config: &Config) -> Vec<u8> {
    match (made, &config.segments.interpreter, &config.sections.build_id) {
        (Made::Table(Table::Comment), ..) => {
            format!("Linker: gpuld {}\0", env!("CARGO_PKG_VERSION")).into()
        }
        (Made::Table(Table::Interpreter), Some(path), _) => format!("{path}\0").into(),
        (Made::Table(Table::BuildId), _, Some(build_id)) => {
            let description = match build_id {
                BuildId::Digest(size) => &vec![0; *size],
                BuildId::Fixed(bytes) => bytes,
            };
            let mut bytes = Vec::new();
            Note { owner: b"GNU", kind: elf::NT_GNU_BUILD_ID.0, description }.write(&mut bytes);
            bytes.truncate(BUILD_ID_OFFSET + description.len());
            bytes
        }
        _ => Vec::new(),
    }
}

/// Where the id starts in its note.
pub const BUILD_ID_OFFSET: usize = 16;

/// Lists the pieces and gives each to an output section.
pub fn place<'a>(
    resolution: &Resolution<'a>,
    kinds: &[Kind],
    collected: &mut Collected,
    rules: &Rules<'a>,
    config: &Config,
    workers: &Workers,
    report: &mut Report,
) -> Result<Sections<'a>> {
    let _span = workers.span("place");
    let mut sections = Sections::default();
    // Under -r commons stay common. lld gives them a section all the same, which is wasted space.
    if !config.relocatable || !config.repair {
        sections.add_commons(resolution, collected)?;
    }
    sections.add_inputs(resolution, kinds, collected, config, workers)?;
    sections.add_tables(config);

    let placed =
        rules.place(std::mem::take(&mut sections.layout.pieces), config.sections.sort, workers);
    sections.layout = placed.layout;
    sections.discard(&placed.discarded, resolution, collected)?;
    orphans::adopt(&mut sections, placed.orphans, resolution, rules, config, workers, report)?;
    Ok(sections)
}
