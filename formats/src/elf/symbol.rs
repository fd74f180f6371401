use super::{Elf, Section, records, string_at};
use crate::{Error, Result};
use object::elf::{self, Sym64, SymbolBind, SymbolOther, SymbolType, SymbolVisibility};
use object::{LittleEndian as LE, U32};

/// Where a symbol is defined.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Undefined,
    Absolute,
    /// To be allocated by the linker; the symbol's value is its alignment.
    Common,
    /// A section index that is known to be valid.
    Section(u32),
    /// A reserved index with a meaning of the processor's own.
    Special(u16),
}

#[derive(Clone, Copy, Default)]
pub struct SymbolTable<'a> {
    symbols: &'a [Sym64<LE>],
    names: &'a [u8],
    extended_indices: &'a [U32<LE>],
}

impl<'a> SymbolTable<'a> {
    pub fn parse(file: &Elf<'a>, table: Section<'a>) -> Result<Self> {
        let symbols: &[Sym64<LE>] = records(table, "symbol table")?;
        let mut parsed =
            Self { symbols, names: file.strings(table.link())?, extended_indices: &[] };
        if file.section_count() >= elf::SHN_LORESERVE.into()
            || symbols.iter().any(|symbol| symbol.st_shndx.get(LE) == elf::SHN_XINDEX)
        {
            let extends_table = |other: &Section| {
                other.kind() == elf::SHT_SYMTAB_SHNDX && other.link() == table.index()
            };
            if let Some(indices) = file.sections().find(extends_table) {
                parsed.extended_indices = records(indices, "extended section indices")?;
            }
        }
        for symbol in parsed.iter() {
            let malformed = |problem| {
                Error::malformed("symbol table", format!("symbol {} {problem}", symbol.index))
            };
            if symbol.raw.st_name.get(LE) as usize >= parsed.names.len().max(1) {
                return Err(malformed("has a name outside the string table"));
            }
            if matches!(symbol.place(), Place::Section(index) if index >= file.section_count()) {
                return Err(malformed("lies in a section that does not exist"));
            }
        }
        Ok(parsed)
    }

    /// The number of entries, the null symbol included.
    #[inline]
    pub fn len(&self) -> u32 {
        self.symbols.len() as u32
    }

    pub fn is_empty(&self) -> bool {
        self.symbols.is_empty()
    }

    /// The string table that holds the names.
    pub fn strings(&self) -> &'a [u8] {
        self.names
    }

    /// The symbol at an index that is known to be valid, such as a checked relocation's.
    #[inline]
    pub fn get(&self, index: u32) -> Symbol<'a> {
        let raw = &self.symbols[index as usize];
        let place = match raw.st_shndx.get(LE) {
            elf::SHN_UNDEF => Place::Undefined,
            elf::SHN_ABS => Place::Absolute,
            elf::SHN_COMMON => Place::Common,
            elf::SHN_XINDEX => Place::Section(
                self.extended_indices.get(index as usize).map_or(u32::MAX, |at| at.get(LE)),
            ),
            reserved if reserved.is_reserved() => Place::Special(reserved.0),
            section => Place::Section(section.0.into()),
        };
        Symbol { raw, names: self.names, index, place }
    }

    /// The symbol at an index that was read from the file.
    #[inline]
    pub fn try_get(&self, index: u32) -> Result<Symbol<'a>> {
        if index >= self.len() {
            return Err(Error::malformed("symbol index", format!("there is no symbol {index}")));
        }
        Ok(self.get(index))
    }

    pub fn iter(
        &self,
    ) -> impl ExactSizeIterator<Item = Symbol<'a>> + DoubleEndedIterator + use<'a> {
        let table = *self;
        (0..self.len()).map(move |index| table.get(index))
    }
}

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    raw: &'a Sym64<LE>,
    names: &'a [u8],
    index: u32,
    place: Place,
}

impl<'a> Symbol<'a> {
    #[inline]
    pub fn index(&self) -> u32 {
        self.index
    }

    #[inline]
    pub fn name(&self) -> &'a [u8] {
        string_at(self.names, self.raw.st_name.get(LE))
    }

    /// As `name() == name`, without looking for the end of a name that differs.
    #[inline]
    pub fn is_named(&self, name: &[u8]) -> bool {
        let own = self.names.get(self.raw.st_name.get(LE) as usize..).unwrap_or_default();
        own.starts_with(name) && self.name() == name
    }

    #[inline]
    pub fn place(&self) -> Place {
        self.place
    }

    #[inline]
    pub fn value(&self) -> u64 {
        self.raw.st_value.get(LE)
    }

    #[inline]
    pub fn size(&self) -> u64 {
        self.raw.st_size.get(LE)
    }

    #[inline]
    pub fn binding(&self) -> SymbolBind {
        self.raw.st_info.st_bind()
    }

    #[inline]
    pub fn is_local(&self) -> bool {
        self.binding() == elf::STB_LOCAL
    }

    #[inline]
    pub fn is_weak(&self) -> bool {
        self.binding() == elf::STB_WEAK
    }

    #[inline]
    pub fn kind(&self) -> SymbolType {
        self.raw.st_info.st_type()
    }

    #[inline]
    pub fn other(&self) -> SymbolOther {
        self.raw.st_other
    }

    #[inline]
    pub fn visibility(&self) -> SymbolVisibility {
        self.raw.st_other.visibility()
    }
}
