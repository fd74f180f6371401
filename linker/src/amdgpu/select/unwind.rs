//! Reads `.eh_frame`: a list of records, each either a CIE (what several functions have in common)
//! or an FDE (how to unwind one function, with a pointer back to its CIE).

use crate::amdgpu::relocations::{Reference, relocations};
use crate::input::object::Object;
use gpuld_formats::Error;
use gpuld_formats::elf::Section;

/// Where a record has its CIE pointer, and an FDE its function's address.
pub const CIE_POINTER: usize = 4;
pub const FUNCTION_ADDRESS: u64 = 8;

pub struct Record<'a> {
    pub start: u32,
    pub bytes: &'a [u8],
    /// For an FDE, the index of its CIE among the section's records.
    pub cie: Option<usize>,
    pub relocations: Vec<Reference>,
}

pub fn records<'a>(
    object: &Object<'a>,
    section: Section<'a>,
) -> gpuld_formats::Result<Vec<Record<'a>>> {
    const WHAT: &str = "an .eh_frame record";
    let data = section.data();
    let word = |at: u64| {
        Error::slice(data, at, 4, WHAT)
            .map(|word| u32::from_le_bytes([word[0], word[1], word[2], word[3]]))
    };
    let mut references: Vec<_> = relocations(object, section).collect();
    references.sort_by_key(|reference| reference.offset);
    let mut references = references.into_iter().peekable();
    let (mut records, mut start) = (Vec::<Record>::new(), 0);
    while start < data.len() as u64 && word(start)? != 0 {
        let bytes = Error::slice(data, start, 4 + u64::from(word(start)?), WHAT)?;
        let end = start + bytes.len() as u64;
        if bytes.len() < FUNCTION_ADDRESS as usize || end > u32::MAX.into() {
            return Err(Error::malformed(
                ".eh_frame",
                format!("the record at {start:#x} has an impossible length"),
            ));
        }
        let cie = Some(word(start + 4)?).filter(|&distance| distance != 0).map(|distance| {
            let found = records
                .binary_search_by_key(&(start as u32 + 4).wrapping_sub(distance), |record| {
                    record.start
                });
            let found = found.ok().filter(|&index| records[index].cie.is_none());
            found.ok_or_else(|| {
                Error::malformed(".eh_frame", format!("the FDE at {start:#x} has no CIE"))
            })
        });
        let relocations =
            std::iter::from_fn(|| references.next_if(|reference| reference.offset < end)).collect();
        records.push(Record { start: start as u32, bytes, cie: cie.transpose()?, relocations });
        start = end;
    }
    Ok(records)
}
