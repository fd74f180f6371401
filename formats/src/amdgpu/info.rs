//! `.amdgpu.info`: what each function needs for itself, written by LLVM 23 under
//! `-amdgpu-enable-object-linking` so that a linker can add it up over the call graph.
//!
//! The section is a run of unpadded records, `kind:u8 length:u8 payload`. A record that names a
//! symbol holds eight zero bytes with an `R_AMDGPU_ABS64` on them. Function types are strings in
//! `.amdgpu.strtab`, such as `iil` for `int(int, long)`.

use crate::{Error, Result};

pub const SECTION: &[u8] = b".amdgpu.info";
pub const STRINGS_SECTION: &[u8] = b".amdgpu.strtab";

/// The section index of an LDS variable, whose value is its alignment. Size 0 means dynamic LDS.
pub const SHN_LDS: u16 = 0xff00;

/// A kind that no record has, so that readers skip it.
pub const BLANK_KIND: u8 = 0;

/// One record. Those after a `Function` describe that function. A `u64` is the place in the
/// section of the relocation that names a symbol.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Record {
    Function(u64),
    Flags {
        vcc: bool,
        flat_scratch: bool,
        dynamic_stack: bool,
        /// The bits that have no meaning yet.
        unknown: u32,
    },
    /// Without VCC and the other special registers.
    Sgprs(u32),
    Vgprs(u32),
    Agprs(u32),
    /// Bytes for each lane.
    Frame(u32),
    UsesLds(u64),
    Calls(u64),
    /// It calls through a pointer to a function of this type.
    CallsIndirectly(TypeName),
    /// Its address is taken, and it has this type.
    AddressTaken(TypeName),
    /// A kind that is newer than this reader.
    Unknown(u8),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TypeName {
    /// Of the name, in `.amdgpu.strtab`.
    pub offset: u32,
    /// Where `offset` itself stands in the section.
    pub stored_at: u64,
}

/// The records of a section. The first error ends them.
pub fn records(section: &[u8]) -> impl Iterator<Item = Result<Record>> {
    placed_records(section).map(|placed| placed.map(|(_, record)| record))
}

/// As [`records`], each with its offset.
pub fn placed_records(section: &[u8]) -> impl Iterator<Item = Result<(u64, Record)>> {
    let mut position = 0;
    std::iter::from_fn(move || {
        (position < section.len() as u64).then(|| {
            let (record, next) = read(section, position).inspect_err(|_| position = u64::MAX)?;
            Ok((std::mem::replace(&mut position, next), record))
        })
    })
}

/// The record at `position`, and where the next one starts.
fn read(section: &[u8], position: u64) -> Result<(Record, u64)> {
    const WHAT: &str = "a record of .amdgpu.info";
    let head = Error::slice(section, position, 2, WHAT)?;
    let (kind, length, start) = (head[0], u64::from(head[1]), position + 2);
    let payload = Error::slice(section, start, length, WHAT)?;
    let wrong_length = || {
        let problem = format!("the record of kind {kind} at {position:#x} holds {length} bytes");
        Error::malformed(".amdgpu.info", problem)
    };
    let symbol = || if length == 8 { Ok(start) } else { Err(wrong_length()) };
    let number = || payload.try_into().map(u32::from_le_bytes).map_err(|_| wrong_length());
    let type_name = || number().map(|offset| TypeName { offset, stored_at: start });
    let record = match kind {
        1 => Record::Function(symbol()?),
        2 => {
            let flags = number()?;
            let [vcc, flat_scratch, dynamic_stack] = [1, 2, 4].map(|bit| flags & bit != 0);
            Record::Flags { vcc, flat_scratch, dynamic_stack, unknown: flags & !7 }
        }
        3 => Record::Sgprs(number()?),
        4 => Record::Vgprs(number()?),
        5 => Record::Agprs(number()?),
        6 => Record::Frame(number()?),
        7 => Record::UsesLds(symbol()?),
        8 => Record::Calls(symbol()?),
        9 => Record::CallsIndirectly(type_name()?),
        10 => Record::AddressTaken(type_name()?),
        _ => Record::Unknown(kind),
    };
    Ok((record, start + length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_kinds_are_passed_and_bad_lengths_refused() {
        let section = [&[1, 8][..], &[0; 8], &[99, 1, 7], &[4, 4, 42, 0, 0, 0], &[6, 1, 0], &[9]];
        let read: Vec<_> = records(&section.concat()).collect();
        assert_eq!(
            read[..3],
            [Record::Function(2), Record::Unknown(99), Record::Vgprs(42)].map(Ok)
        );
        assert!(matches!(read[3..], [Err(Error::Malformed { .. })]));
    }
}
