//! A place in the inputs' code.

use crate::input::object::SectionId;
use crate::resolve::Location;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CodePlace {
    pub section: SectionId,
    pub offset: u64,
}

impl CodePlace {
    pub fn of(location: Location, addend: i64) -> Option<Self> {
        let Location::Section { section, offset } = location else { return None };
        Some(Self { section, offset: offset.checked_add_signed(addend)? })
    }
}
