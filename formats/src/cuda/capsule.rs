//! Capsules: a function's Mercury code, stored as a difference from its machine code.
//!
//! A capsule is the index of the machine code's section, a version, a count of entries and a bitmap
//! with a bit for each. A set bit stands for one machine instruction from which the Mercury
//! instruction can be recovered. For each clear bit a record follows, told by its low seven bits:
//!
//! | Kind | Bytes | Stands for |
//! |---|---|---|
//! | 0x01, 0x02 | 16, 32 | one machine instruction, with its Mercury form spelled out |
//! | 0x41, 0x42 | 4 | one machine instruction, with hints for its recovery |
//! | 0x50 | 2 | as many machine instructions as the upper nine bits say, which Mercury lacks |
//! | 0x51 | 2 | that many machine instructions, which come from the one record that follows |

use crate::{Error, Result};
use std::ops::Range;

const VERSION: u32 = 0xc000_0001;
const INSTRUCTION_SIZE: u64 = 16;

/// A Mercury instruction that the capsule spells out. Only these hold values of their own.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Explicit {
    /// The bytes of machine code that it stands for.
    pub code: Range<u64>,
    /// Where it lies in the capsule.
    pub record: Range<u64>,
}

/// The explicit instructions in order, if the capsule accounts for all `code_size` bytes of code.
pub fn explicit_instructions(capsule: &[u8], code_size: u64) -> Result<Vec<Explicit>> {
    let bytes = |at, size| Error::slice(capsule, at, size, "a Mercury capsule");
    let word =
        |at| bytes(at, 4).map(|four| u32::from_le_bytes([four[0], four[1], four[2], four[3]]));
    if word(4)? != VERSION {
        return Err(Error::unsupported("Mercury capsule version", format!("{:#x}", word(4)?)));
    }
    let count = word(8)? as usize;
    let bitmap = bytes(12, count.div_ceil(32) as u64 * 4)?;
    let (mut at, mut address) = (12 + bitmap.len(), 0);
    let mut explicit = Vec::new();
    // The entry after the last that had a record. Those since then are one instruction each.
    let mut next = 0;
    for entry in clear_bits(bitmap).take_while(|&entry| entry < count) {
        address += (entry - next) as u64 * INSTRUCTION_SIZE;
        let mut covered = INSTRUCTION_SIZE;
        loop {
            let Some(&head) = capsule.get(at..).and_then(<[u8]>::first_chunk) else {
                return Err(Error::Truncated { what: "a Mercury capsule", offset: at as u64 });
            };
            let (head, start) = (u16::from_le_bytes(head), at as u64);
            at += match head & 0x7f {
                kind @ (0x01 | 0x02) => {
                    let record = start..start + 16 * u64::from(kind);
                    explicit.push(Explicit { code: address..address + covered, record });
                    16 * usize::from(kind)
                }
                0x41 | 0x42 => 4,
                0x50 | 0x51 => {
                    covered = u64::from(head >> 7) * INSTRUCTION_SIZE;
                    2
                }
                other => return Err(Error::unsupported("Mercury record", format!("{other:#x}"))),
            };
            if head & 0x7f != 0x51 {
                break;
            }
        }
        (address, next) = (address + covered, entry + 1);
    }
    address += (count - next) as u64 * INSTRUCTION_SIZE;
    if at != capsule.len() || address != code_size {
        return Err(Error::malformed("Mercury capsule", "it does not match the machine code"));
    }
    Ok(explicit)
}

/// The positions of the clear bits in a row of little-endian words.
fn clear_bits(bitmap: &[u8]) -> impl Iterator<Item = usize> {
    bitmap.as_chunks().0.iter().enumerate().flat_map(|(index, &word)| {
        let mut clear = !u32::from_le_bytes(word);
        std::iter::from_fn(move || {
            let bit = (clear != 0).then(|| clear.trailing_zeros())?;
            clear &= clear - 1;
            Some(32 * index + bit as usize)
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_the_instructions_that_records_stand_for() {
        // Recovered; two from one explicit record; explicit; three of padding.
        let mut capsule = [0, VERSION, 4, 0b0001].map(u32::to_le_bytes).concat();
        capsule.extend([0x51, 0x01, 0x01].into_iter().chain([0; 15]));
        capsule.extend([0x02].into_iter().chain([0; 31]));
        capsule.extend([0xd0, 0x01]);
        let expected =
            [Explicit { code: 16..48, record: 18..34 }, Explicit { code: 48..64, record: 34..66 }];
        assert_eq!(explicit_instructions(&capsule, 7 * 16).unwrap(), expected);
        assert!(explicit_instructions(&capsule, 8 * 16).is_err());
        assert!(explicit_instructions(&capsule[..40], 7 * 16).is_err());
    }
}
