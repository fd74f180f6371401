//! LLVM's bitstream: nested blocks of records, packed bit by bit.
//!
//! Each block states its size, so that it can be skipped unread. A record is either spelt out in
//! full or follows an abbreviation that the file defined earlier.

use crate::{Error, Result};

pub(super) const WHAT: &str = "LLVM bitcode";

const MAGIC: &[u8] = b"BC\xc0\xde";
const WRAPPER_MAGIC: &[u8] = b"\xde\xc0\x17\x0b";
/// LLVM's abbreviations have a dozen fields at most. The limit bounds the work per bit of input.
const MAX_FIELDS: u64 = 64;

#[derive(Clone, Copy)]
struct Bits<'a> {
    bytes: &'a [u8],
    at: u64,
    end: u64,
}

impl<'a> Bits<'a> {
    /// Splits off the next `count` bits.
    fn take(&mut self, count: u64) -> Result<Self> {
        if count > self.end - self.at {
            return Err(Error::Truncated { what: "a part of the bitcode", offset: self.at / 8 });
        }
        self.at += count;
        Ok(Self { bytes: self.bytes, at: self.at - count, end: self.at })
    }

    /// A number of at most 32 bits.
    fn fixed(&mut self, width: u64) -> Result<u64> {
        let field = self.take(width)?;
        let bytes = &self.bytes[(field.at / 8) as usize..field.end.div_ceil(8) as usize];
        let word = bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        Ok((word >> (field.at % 8)) & ((1 << width) - 1))
    }

    /// A number in chunks of `width` bits, whose top bit says that another follows.
    fn variable(&mut self, width: u64) -> Result<u64> {
        let more = 1 << (width - 1);
        let mut value = 0;
        for shift in (0..64).step_by(width as usize - 1) {
            let chunk = self.fixed(width)?;
            value |= (chunk & !more) << shift;
            if chunk & more == 0 {
                return Ok(value);
            }
        }
        Err(Error::malformed(WHAT, "a number has more than 64 bits"))
    }

    fn align(&mut self) -> Result<()> {
        self.take(self.at.next_multiple_of(32) - self.at).map(drop)
    }

    fn to_bytes(self) -> Vec<u8> {
        let bytes = &self.bytes[(self.at / 8) as usize..self.end.div_ceil(8) as usize];
        let shifted = |pair: &[u8]| (u16::from_le_bytes([pair[0], pair[1]]) >> (self.at % 8)) as u8;
        if self.at.is_multiple_of(8) {
            bytes.to_vec()
        } else {
            bytes.windows(2).map(shifted).collect()
        }
    }
}

#[derive(Clone, Copy)]
enum Field {
    Literal(u64),
    Fixed(u64),
    Variable(u64),
    Letter,
    /// A count, then that many of the field after this one.
    Array,
    Blob,
}

#[derive(Clone)]
pub(super) struct Abbreviation(Vec<Field>);

#[derive(Default)]
pub(super) struct Record<'a> {
    pub code: u64,
    pub operands: Vec<u64>,
    pub blob: &'a [u8],
    /// An array of bytes after the operands. It may be a whole device image, so it is left in place.
    byte_array: Option<Bits<'a>>,
}

impl Record<'_> {
    /// The operands as a string.
    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = self.byte_array.map(Bits::to_bytes).unwrap_or_default();
        bytes.splice(..0, self.operands.iter().map(|&operand| operand as u8));
        bytes
    }
}

pub(super) enum Item<'a> {
    Block(Block<'a>),
    Record(Record<'a>),
}

pub(super) struct Block<'a> {
    pub id: u64,
    /// In the order of definition; those inherited from the file's info block come first.
    pub abbreviations: Vec<Abbreviation>,
    tag_width: u64,
    bits: Bits<'a>,
}

/// The outermost blocks of a file, unread.
pub(super) fn blocks(mut bytes: &[u8]) -> Result<Vec<Block<'_>>> {
    if bytes.starts_with(WRAPPER_MAGIC) {
        let word = |at| <u32 as crate::record::Record>::read(bytes, at, "a bitcode wrapper");
        bytes = Error::slice(bytes, word(8)?.into(), word(12)?.into(), "wrapped bitcode")?;
    }
    if !bytes.starts_with(MAGIC) {
        return Err(Error::malformed(WHAT, "the magic number is wrong"));
    }
    let mut bits = Bits { bytes, at: 32, end: bytes.len() as u64 * 8 };
    let mut blocks = Vec::new();
    // Containers and archives may have padded the file.
    let is_padding = |byte: &u8| matches!(byte, 0 | b'\n');
    while !bytes[(bits.at / 8) as usize..].iter().all(is_padding) {
        if bits.fixed(2)? != Block::SUBBLOCK {
            return Err(Error::malformed(WHAT, format!("no block starts at {:#x}", bits.at / 8)));
        }
        blocks.push(Block::enter(&mut bits)?);
    }
    Ok(blocks)
}

impl<'a> Block<'a> {
    const END: u64 = 0;
    const SUBBLOCK: u64 = 1;
    const DEFINITION: u64 = 2;
    const FULL_RECORD: u64 = 3;

    fn enter(outer: &mut Bits<'a>) -> Result<Self> {
        let (id, tag_width) = (outer.variable(8)?, outer.variable(4)?);
        if !(2..=32).contains(&tag_width) {
            return Err(Error::malformed(WHAT, "a block's tags have an impossible width"));
        }
        outer.align()?;
        let words = outer.fixed(32)?;
        Ok(Self { id, abbreviations: Vec::new(), tag_width, bits: outer.take(words * 32)? })
    }

    pub fn next_item(&mut self) -> Result<Option<Item<'a>>> {
        loop {
            let record = match self.bits.fixed(self.tag_width)? {
                Self::END => return Ok(None),
                Self::SUBBLOCK => return Ok(Some(Item::Block(Self::enter(&mut self.bits)?))),
                Self::DEFINITION => {
                    self.abbreviations.push(definition(&mut self.bits)?);
                    continue;
                }
                Self::FULL_RECORD => full_record(&mut self.bits)?,
                tag => match self.abbreviations.get((tag - Self::FULL_RECORD - 1) as usize) {
                    Some(abbreviation) => abbreviated_record(&mut self.bits, abbreviation)?,
                    None => return Err(Error::malformed(WHAT, "an abbreviation is not defined")),
                },
            };
            return Ok(Some(Item::Record(record)));
        }
    }

    /// The next record, passing over inner blocks.
    pub fn next_record(&mut self) -> Result<Option<Record<'a>>> {
        while let Some(item) = self.next_item()? {
            if let Item::Record(record) = item {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }
}

fn definition(bits: &mut Bits) -> Result<Abbreviation> {
    let malformed = || Error::malformed(WHAT, "an abbreviation is impossible");
    let count = bits.variable(5)?;
    if !(1..=MAX_FIELDS).contains(&count) {
        return Err(malformed());
    }
    let mut field = || {
        if bits.fixed(1)? == 1 {
            return Ok(Field::Literal(bits.variable(8)?));
        }
        match bits.fixed(3)? {
            encoding @ (1 | 2) => match (encoding, bits.variable(5)?) {
                (_, 0) => Ok(Field::Literal(0)),
                (1, width @ ..=32) => Ok(Field::Fixed(width)),
                (2, width @ 2..=32) => Ok(Field::Variable(width)),
                _ => Err(malformed()),
            },
            3 => Ok(Field::Array),
            4 => Ok(Field::Letter),
            5 => Ok(Field::Blob),
            _ => Err(malformed()),
        }
    };
    (0..count).map(|_| field()).collect::<Result<_>>().map(Abbreviation)
}

fn full_record<'a>(bits: &mut Bits) -> Result<Record<'a>> {
    let (code, count) = (bits.variable(6)?, bits.variable(6)?);
    let operands = (0..count).map(|_| bits.variable(6)).collect::<Result<_>>()?;
    Ok(Record { code, operands, ..Record::default() })
}

fn abbreviated_record<'a>(bits: &mut Bits<'a>, abbreviation: &Abbreviation) -> Result<Record<'a>> {
    let mut record = Record { code: scalar(bits, abbreviation.0[0])?, ..Record::default() };
    let mut fields = &abbreviation.0[1..];
    loop {
        match *fields {
            [] => {}
            [Field::Array, Field::Fixed(8)] => {
                let count = bits.variable(6)?;
                record.byte_array = Some(bits.take(count.saturating_mul(8))?);
            }
            // An element must take some bits, or a short file could fill all memory.
            [Field::Array, element] if !matches!(element, Field::Literal(_)) => {
                for _ in 0..bits.variable(6)? {
                    record.operands.push(scalar(bits, element)?);
                }
            }
            [Field::Blob] => {
                let size = bits.variable(6)?;
                bits.align()?;
                let blob = bits.take(size.saturating_mul(8))?;
                record.blob = &blob.bytes[(blob.at / 8) as usize..(blob.end / 8) as usize];
                bits.align()?;
            }
            [field, ..] => {
                record.operands.push(scalar(bits, field)?);
                fields = &fields[1..];
                continue;
            }
        }
        return Ok(record);
    }
}

fn scalar(bits: &mut Bits, field: Field) -> Result<u64> {
    const LETTERS: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
    match field {
        Field::Literal(value) => Ok(value),
        Field::Fixed(width) => bits.fixed(width),
        Field::Variable(width) => bits.variable(width),
        Field::Letter => Ok(LETTERS[bits.fixed(6)? as usize].into()),
        Field::Array | Field::Blob => {
            Err(Error::malformed(WHAT, "an array or a blob is misplaced"))
        }
    }
}
