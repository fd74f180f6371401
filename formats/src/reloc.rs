//! A bit field that a relocation fills. Each target's table names one per relocation type, and
//! one checked routine writes them all.

/// Which values a field may be given.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Range {
    /// Any: the bits above the field are dropped on purpose.
    Wraps,
    Signed,
    Unsigned,
    /// Either reading of the bits is allowed.
    SignedOrUnsigned,
}

/// `width` bits that start `bit` bits into little-endian bytes and hold `value >> shift`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Field {
    pub bit: u8,
    pub width: u8,
    pub shift: u8,
    pub range: Range,
}

/// Why a value could not be stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum FieldError {
    #[error("it lies outside its section")]
    OutsideSection,
    #[error("{value} is not in [{min}, {max}]")]
    OutOfRange { value: i64, min: i128, max: i128 },
    #[error("{value:#x} is not a multiple of {align}")]
    Misaligned { value: i64, align: u64 },
}

impl Field {
    pub const fn new(bit: u8, width: u8, range: Range) -> Self {
        Self { bit, width, shift: 0, range }
    }

    /// The field stores the value without its low `shift` bits. Unless the field wraps, those bits
    /// must be zero.
    pub const fn shifted(self, shift: u8) -> Self {
        Self { shift, ..self }
    }

    /// Stores `value` in the field that belongs to the place `offset` of `bytes`.
    #[inline]
    pub fn write(self, bytes: &mut [u8], offset: u64, value: i64) -> Result<(), FieldError> {
        self.check(value)?;
        let span = self.span(offset).and_then(|span| bytes.get_mut(span));
        let span = span.ok_or(FieldError::OutsideSection)?;
        let stored = (value >> self.shift) as u64;
        match (self.bit % 8, self.width) {
            (0, 32) => span.copy_from_slice(&(stored as u32).to_le_bytes()),
            (0, 64) => span.copy_from_slice(&stored.to_le_bytes()),
            (low, _) => {
                let (mask, stored) = (self.mask() << low, u128::from(stored) << low);
                let parts = mask.to_le_bytes().into_iter().zip(stored.to_le_bytes());
                for (byte, (mask, stored)) in span.iter_mut().zip(parts) {
                    *byte = *byte & !mask | stored & mask;
                }
            }
        }
        Ok(())
    }

    /// Whether [`write`](Self::write) would succeed, in a section of `size` bytes.
    #[inline]
    pub fn admits(self, size: usize, offset: u64, value: i64) -> Result<(), FieldError> {
        self.check(value)?;
        self.span(offset)
            .filter(|span| span.end <= size)
            .map(drop)
            .ok_or(FieldError::OutsideSection)
    }

    /// The value that the field holds now: the addend of a relocation that carries none.
    pub fn read(self, bytes: &[u8], offset: u64) -> Result<i64, FieldError> {
        let span = self.span(offset).and_then(|span| bytes.get(span));
        let stored = ((load(span.ok_or(FieldError::OutsideSection)?) >> (self.bit % 8))
            & self.mask()) as i64;
        let spare = if self.range == Range::Signed { 64 - self.width } else { 0 };
        Ok(((stored << spare) >> spare) << self.shift)
    }

    #[inline]
    fn check(self, value: i64) -> Result<(), FieldError> {
        if self.range == Range::Wraps {
            return Ok(());
        }
        let half = 1i128 << (self.width + self.shift - 1);
        let min = if self.range == Range::Unsigned { 0 } else { -half };
        let max = if self.range == Range::Signed { half - 1 } else { 2 * half - 1 };
        if !(min..=max).contains(&i128::from(value)) {
            return Err(FieldError::OutOfRange { value, min, max });
        }
        let align = 1u64 << self.shift;
        if value as u64 & (align - 1) != 0 {
            return Err(FieldError::Misaligned { value, align });
        }
        Ok(())
    }

    #[inline]
    fn span(self, offset: u64) -> Option<std::ops::Range<usize>> {
        let start = usize::try_from(offset).ok()?.checked_add(usize::from(self.bit / 8))?;
        Some(start..start.checked_add(usize::from((self.bit % 8 + self.width).div_ceil(8)))?)
    }

    fn mask(self) -> u128 {
        (1 << self.width) - 1
    }
}

fn load(span: &[u8]) -> u128 {
    span.iter().rev().fold(0, |word, &byte| word << 8 | u128::from(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leaves_neighbouring_bits_alone() {
        let field = Field::new(38, 16, Range::Unsigned);
        let mut bytes = [0xff; 8];
        field.write(&mut bytes, 0, 0x1234).unwrap();
        assert_eq!(u64::from_le_bytes(bytes), !(0xffff << 38) | 0x1234 << 38);
        assert_eq!(field.read(&bytes, 0), Ok(0x1234));
    }

    #[test]
    fn checks_range_alignment_and_place() {
        let field = Field::new(0, 16, Range::Signed).shifted(2);
        let mut bytes = [0; 2];
        assert_eq!(field.write(&mut bytes, 0, -0x20000), Ok(()));
        assert_eq!(field.read(&bytes, 0), Ok(-0x20000));
        assert!(matches!(field.write(&mut bytes, 0, 0x20000), Err(FieldError::OutOfRange { .. })));
        assert!(matches!(field.write(&mut bytes, 0, 2), Err(FieldError::Misaligned { .. })));
        assert_eq!(field.write(&mut bytes, u64::MAX, 0), Err(FieldError::OutsideSection));
    }
}
