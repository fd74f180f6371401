//! Pieces, output sections and the layout that holds them.

use crate::input::object::{FileId, SectionId};
use crate::script::ast::{Expression, SectionRule, Statement};
use crate::script::eval::OutputId;
use crate::script::shown;
use crate::{Code, Diagnostic, Errors, Result};
use gpuld_formats::elf::Section;
use object::elf::{self, SectionFlags, SectionType};
use std::borrow::Cow;
use std::ops::{Index, IndexMut};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PieceId(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Input(SectionId),
    /// Made by the back end, which knows it by this number.
    Made(u32),
}

/// The unit of layout: something with a name, a size and an alignment.
#[derive(Debug, Clone)]
pub struct Piece<'a> {
    pub origin: Origin,
    pub name: &'a [u8],
    /// The file whose name a script's patterns see.
    pub file: Option<FileId>,
    pub kind: SectionType,
    pub flags: SectionFlags,
    pub align: u64,
    pub size: u64,
    pub entry_size: u64,
    /// `None` until it is placed, and for ever if it is discarded.
    pub output: Option<OutputId>,
    /// From the start of `output`.
    pub offset: u64,
}

impl<'a> Piece<'a> {
    pub fn input(file: FileId, id: SectionId, section: Section<'a>) -> Self {
        Self {
            origin: Origin::Input(id),
            file: Some(file),
            size: section.size(),
            entry_size: section.entry_size(),
            ..Self::made(0, section.name(), section.kind(), section.flags(), section.align())
        }
    }

    pub fn made(
        number: u32,
        name: &'a [u8],
        kind: SectionType,
        flags: SectionFlags,
        align: u64,
    ) -> Self {
        let origin = Origin::Made(number);
        Self {
            origin,
            name,
            file: None,
            kind,
            flags,
            align,
            size: 0,
            entry_size: 0,
            output: None,
            offset: 0,
        }
    }

    pub fn has(&self, flags: SectionFlags) -> bool {
        self.flags.0 & flags.0 != 0
    }
}

#[derive(Debug)]
pub enum Item<'a> {
    Pieces(Vec<PieceId>),
    Statement(&'a Statement),
    /// `BYTE` and its kin. [`assign()`](super::assign()) sets `offset` and `number`.
    Data {
        size: u64,
        value: &'a Expression,
        offset: u64,
        number: u64,
    },
}

impl Item<'_> {
    pub fn pieces(&self) -> &[PieceId] {
        if let Self::Pieces(pieces) = self { pieces } else { &[] }
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Step<'a> {
    Section(OutputId),
    Statement(&'a Statement),
    /// Marks the place of `DATA_SEGMENT_RELRO_END`.
    RelroEnd,
}

impl Step<'_> {
    pub fn section(&self) -> Option<OutputId> {
        if let Self::Section(id) = self { Some(*id) } else { None }
    }
}

/// What the back end wants of a section's address. Only `At` overrides an address in a script.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Start {
    #[default]
    Follows,
    At(u64),
    /// At the start of the next page.
    OnNewPage,
    /// In the next page, at the same offset into it, so that the file needs no padding.
    InNextPage,
}

#[derive(Debug, Default)]
pub struct OutputSection<'a> {
    pub name: Cow<'a, [u8]>,
    pub rule: Option<&'a SectionRule>,
    /// No `SECTIONS` command says where it stands among the others.
    pub is_orphan: bool,
    pub items: Vec<Item<'a>>,
    /// The pieces that it was given and has lost again.
    pub removed: Vec<PieceId>,
    /// Its rule has `SUBALIGN` and took a piece, even if that has been dropped since.
    pub is_subaligned: bool,

    // Set by `Layout::summarize`.
    pub kind: SectionType,
    pub flags: SectionFlags,
    pub entry_size: u64,
    pub input_align: u64,
    /// It was given pieces, even if they have all been dropped since.
    pub had_pieces: bool,

    // Set by the back end.
    /// Which location counter it takes its address from; `None` puts it at 0.
    pub space: Option<usize>,
    pub start: Start,
    /// Indices into the script's memory regions.
    pub region: Option<usize>,
    pub load_region: Option<usize>,
    /// Its size reaches to the next multiple of this, without moving the location counter.
    pub pad_to: Option<u64>,

    // Set by `assign`.
    pub address: u64,
    pub load_address: u64,
    pub size: u64,
    pub align: u64,
    pub fill: [u8; 4],
}

impl OutputSection<'_> {
    pub fn pieces(&self) -> impl DoubleEndedIterator<Item = PieceId> + Clone {
        self.items.iter().flat_map(Item::pieces).copied()
    }

    /// The runs of pieces, each of which one input rule gathered.
    pub fn runs_mut(&mut self) -> impl Iterator<Item = &mut Vec<PieceId>> {
        self.items.iter_mut().filter_map(|item| match item {
            Item::Pieces(pieces) => Some(pieces),
            _ => None,
        })
    }

    pub fn has(&self, flags: SectionFlags) -> bool {
        self.flags.0 & flags.0 != 0
    }

    /// How many of its items `SUBALIGN` governs: those of its rule, but not the orphans after them.
    pub(super) fn subaligned_items(&self) -> usize {
        self.rule.filter(|rule| rule.input_align.is_some()).map_or(0, |rule| rule.contents.len())
    }

    pub fn end(&self) -> u64 {
        self.address.wrapping_add(self.size)
    }
}

#[derive(Debug, Default)]
pub struct Layout<'a> {
    /// By `PieceId`.
    pub pieces: Vec<Piece<'a>>,
    /// By `OutputId`. Only those that `steps` lists are part of the output.
    pub sections: Vec<OutputSection<'a>>,
    pub steps: Vec<Step<'a>>,
    /// By entry of the script's `PHDRS`: its `FLAGS` and its `AT`. Set by `assign`.
    pub segment_values: Vec<[Option<u64>; 2]>,
    /// The first section of each name.
    pub(super) by_name: foldhash::HashMap<Cow<'a, [u8]>, OutputId>,
}

impl<'a> Layout<'a> {
    /// The sections of the output, in order.
    pub fn order(&self) -> impl DoubleEndedIterator<Item = OutputId> + Clone {
        self.steps.iter().filter_map(Step::section)
    }

    pub fn find(&self, name: &[u8]) -> Option<OutputId> {
        self.by_name.get(name).copied()
    }

    /// Makes a section, which is in no step yet.
    pub fn add_section(&mut self, name: Cow<'a, [u8]>, rule: Option<&'a SectionRule>) -> OutputId {
        let id = OutputId(self.sections.len() as u32);
        self.by_name.entry(name.clone()).or_insert(id);
        let kind = elf::SHT_PROGBITS;
        self.sections.push(OutputSection {
            name,
            rule,
            is_orphan: true,
            kind,
            input_align: 1,
            align: 1,
            ..Default::default()
        });
        id
    }

    pub fn add_piece(&mut self, piece: Piece<'a>) -> PieceId {
        self.pieces.push(piece);
        PieceId(self.pieces.len() as u32 - 1)
    }

    /// Takes pieces out of their sections, which keep the attributes that they have.
    pub fn remove_pieces(&mut self, unwanted: Vec<PieceId>) {
        let mut outputs = Vec::new();
        for piece in unwanted {
            if let Some(output) = self[piece].output.take() {
                self[output].removed.push(piece);
                outputs.push(output);
            }
        }
        outputs.sort_unstable();
        outputs.dedup();
        for output in outputs {
            let runs = self.sections[output.0 as usize].runs_mut();
            runs.for_each(|run| run.retain(|piece| self.pieces[piece.0 as usize].output.is_some()));
        }
    }

    /// A piece's address; `None` if it is not in the output.
    #[inline]
    pub fn address(&self, piece: PieceId) -> Option<u64> {
        Some(self[self[piece].output?].address.wrapping_add(self[piece].offset))
    }

    /// Derives each section's type, flags and alignment from its pieces and its rule.
    pub fn summarize(&mut self) -> Result<()> {
        let mut errors = Errors::default();
        for section in &mut self.sections {
            let pieces: Vec<_> =
                section.pieces().map(|piece| &self.pieces[piece.0 as usize]).collect();
            errors.keep(summarize(section, &pieces));
        }
        errors.check()
    }
}

fn summarize(section: &mut OutputSection, pieces: &[&Piece]) -> Result<()> {
    const MIXABLE: [SectionType; 6] = [
        elf::SHT_PROGBITS,
        elf::SHT_NOBITS,
        elf::SHT_NOTE,
        elf::SHT_INIT_ARRAY,
        elf::SHT_FINI_ARRAY,
        elf::SHT_PREINIT_ARRAY,
    ];
    let declared = section.rule.and_then(|rule| rule.kind);
    section.kind = declared.or(pieces.first().map(|piece| piece.kind)).unwrap_or(elf::SHT_PROGBITS);
    section.entry_size = pieces.first().map_or(0, |piece| piece.entry_size);
    section.had_pieces = !pieces.is_empty();
    for piece in pieces {
        if piece.kind != section.kind && declared != Some(elf::SHT_NOBITS) {
            if declared.is_some()
                || !MIXABLE.contains(&section.kind)
                || !MIXABLE.contains(&piece.kind)
            {
                let (output, input) = (shown(&section.name), shown(piece.name));
                let message = format!(
                    "section type mismatch: {input} is {:?}, but {output} is {:?}",
                    piece.kind, section.kind
                );
                return Err(Diagnostic::error(Code::Layout, message)
                    .help("give it an output section of its own")
                    .into());
            }
            section.kind = elf::SHT_PROGBITS;
        }
        section.flags |= piece.flags;
        section.input_align = section.input_align.max(piece.align);
        if piece.entry_size != section.entry_size {
            section.entry_size = 0;
        }
    }
    if section.rule.is_some_and(|rule| rule.unallocated) {
        section.flags.0 &= !elf::SHF_ALLOC.0;
    }
    section.align = section.input_align;
    Ok(())
}

macro_rules! index_by {
    ($id:ty, $table:ident, $item:ty) => {
        impl<'a> Index<$id> for Layout<'a> {
            type Output = $item;

            #[inline]
            fn index(&self, id: $id) -> &$item {
                &self.$table[id.0 as usize]
            }
        }

        impl<'a> IndexMut<$id> for Layout<'a> {
            #[inline]
            fn index_mut(&mut self, id: $id) -> &mut $item {
                &mut self.$table[id.0 as usize]
            }
        }
    };
}

index_by!(PieceId, pieces, Piece<'a>);
index_by!(OutputId, sections, OutputSection<'a>);
