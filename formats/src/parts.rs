//! A file as a list of pieces, so that a container can be laid out without copying its images.

use std::borrow::Cow;

#[derive(Debug, Clone, Default)]
pub struct Parts<'a> {
    pieces: Vec<Cow<'a, [u8]>>,
    size: u64,
}

impl<'a> Parts<'a> {
    /// The length of all pieces together.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Adds a borrowed slice or an owned vector.
    pub fn push(&mut self, piece: impl Into<Cow<'a, [u8]>>) {
        let piece = piece.into();
        if !piece.is_empty() {
            self.size += piece.len() as u64;
            self.pieces.push(piece);
        }
    }

    pub fn append(&mut self, other: Parts<'a>) {
        self.size += other.size;
        self.pieces.extend(other.pieces);
    }

    /// Adds zeros up to the next multiple of `align`.
    pub fn align(&mut self, align: u64) {
        self.push(vec![0; (self.size.next_multiple_of(align.max(1)) - self.size) as usize]);
    }

    /// The pieces in order, ready to be written one after the other.
    pub fn slices(&self) -> Vec<&[u8]> {
        self.pieces.iter().map(|piece| &**piece).collect()
    }

    /// The whole file in one buffer; a single piece is not copied.
    pub fn join(mut self) -> Cow<'a, [u8]> {
        if self.pieces.len() == 1 { self.pieces.remove(0) } else { self.pieces.concat().into() }
    }

    /// As [`join`](Self::join), for a file too large to be held twice. Owned pieces are freed as they
    /// are copied, and `copied` is told of each step.
    pub fn join_in_steps(mut self, step: usize, copied: impl Fn(u64)) -> Vec<u8> {
        // Zeroed pages take no memory until they are written. Only a vector's end can be given back.
        let mut whole = vec![0; self.size as usize];
        let mut end = whole.len();
        while let Some(mut piece) = self.pieces.pop() {
            while !piece.is_empty() {
                let (rest, size) = (piece.len().saturating_sub(step), piece.len().min(step));
                end -= size;
                whole[end..][..size].copy_from_slice(&piece[rest..]);
                match &mut piece {
                    Cow::Borrowed(bytes) => *bytes = &bytes[..rest],
                    Cow::Owned(bytes) => {
                        bytes.truncate(rest);
                        bytes.shrink_to_fit();
                    }
                }
                copied(size as u64);
            }
        }
        whole
    }

    /// Adds a fixed-size little-endian record.
    pub(crate) fn push_record(&mut self, record: impl crate::record::Record) {
        self.push(record.to_bytes());
    }
}

impl<'a, T: Into<Cow<'a, [u8]>>> From<T> for Parts<'a> {
    fn from(piece: T) -> Self {
        let mut parts = Self::default();
        parts.push(piece);
        parts
    }
}
