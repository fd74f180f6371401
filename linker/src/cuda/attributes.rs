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
    nvinfo::records(section.data()).try_for_each(|record| {
        let record = record?;
        match record.words().take(record.symbol_words()).find(|&symbol| symbol >= symbol_count) {
            Some(symbol) => {
                Err(malformed(section, format!("names symbol {symbol}; there is none")))
            }
            None => Ok(()),
        }
    })
}

pub fn malformed(section: Section, problem: impl std::fmt::Display) -> Error {
    Error::malformed("cubin", format!("{} {problem}", String::from_utf8_lossy(section.name())))
}
