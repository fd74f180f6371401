use super::{Section, records};
use crate::{Error, Result};
use object::LittleEndian as LE;
use object::elf::{self, Rel64, Rela64};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u64,
    pub symbol: u32,
    pub kind: u32,
    /// `None` in a REL table, where the addend is what the relocated field already holds.
    pub addend: Option<i64>,
}

/// The entries of one relocation section.
#[derive(Clone, Copy)]
pub enum Relocations<'a> {
    Rel(&'a [Rel64<LE>]),
    Rela(&'a [Rela64<LE>]),
}

impl Default for Relocations<'_> {
    fn default() -> Self {
        Self::Rela(&[])
    }
}

impl<'a> Relocations<'a> {
    /// Reads `section` as REL if it has that type and otherwise as RELA, and checks that each
    /// entry's symbol is below `symbol_count`.
    pub fn parse(section: Section<'a>, symbol_count: u32) -> Result<Self> {
        let table = Self::unchecked(section)?;
        let is_dangling = |relocation: &Relocation| relocation.symbol >= symbol_count;
        if let Some(Relocation { offset, symbol, .. }) = table.iter().find(is_dangling) {
            let index = section.index();
            let problem =
                format!("section {index} refers to symbol {symbol} at {offset:#x}; there is none");
            return Err(Error::malformed("relocation", problem));
        }
        Ok(table)
    }

    /// As `parse`, without looking at the entries.
    #[inline]
    pub fn unchecked(section: Section<'a>) -> Result<Self> {
        Ok(match section.kind() {
            elf::SHT_REL => Self::Rel(records(section, "relocation table")?),
            _ => Self::Rela(records(section, "relocation table")?),
        })
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Rel(entries) => entries.len(),
            Self::Rela(entries) => entries.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, index: usize) -> Relocation {
        let (offset, info, addend) = match self {
            Self::Rel(entries) => (entries[index].r_offset, entries[index].r_info, None),
            Self::Rela(entries) => {
                let entry = &entries[index];
                (entry.r_offset, entry.r_info, Some(entry.r_addend.get(LE)))
            }
        };
        let (offset, info) = (offset.get(LE), info.get(LE));
        Relocation { offset, symbol: (info >> 32) as u32, kind: info as u32, addend }
    }

    #[inline]
    pub fn iter(
        &self,
    ) -> impl ExactSizeIterator<Item = Relocation> + DoubleEndedIterator + Clone + use<'a> {
        let table = *self;
        (0..self.len()).map(move |index| table.get(index))
    }
}
