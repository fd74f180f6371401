//! Reading the attribute records of an input, which are checked once and then trusted.

use gpuld_formats::cuda::nvinfo;
use gpuld_formats::elf::Section;
use gpuld_formats::{Error, Result};

/// The records of a section that [`check_records`] has checked.
#[inline]
pub fn records(section: &[u8]) -> impl Iterator<Item = nvinfo::Record<'_>> {
    nvinfo::records(section).map_while(Result::ok)
}

/// Checks that the records are whole and that the symbols they name exist.
pub fn check_records(section: Section, symbol_count: u32) -> Result<()> {
    for record in nvinfo::records(section.data()) {
        if let Some(symbol) = symbols(record?).find(|&symbol| symbol >= symbol_count) {
            return Err(malformed(section, format!("names symbol {symbol}; there is none")));
        }
    }
    Ok(())
}

/// The symbol indices with which a record's payload starts.
#[inline]
pub fn symbols(record: nvinfo::Record<'_>) -> impl Iterator<Item = u32> {
    record.words().take(record.symbol_words())
}

pub fn unknown_type(section: Section) -> Error {
    let name = String::from_utf8_lossy(section.name());
    Error::unsupported("cubin section", format!("{name} of type {:#x}", section.kind().0))
}

pub fn malformed(section: Section, problem: impl std::fmt::Display) -> Error {
    Error::malformed("cubin", format!("{} {problem}", String::from_utf8_lossy(section.name())))
}
