//! A file with some of its ranges replaced or cut out. All else stays borrowed, byte for byte.

use crate::{Error, Parts, Result};
use std::collections::BTreeMap;
use std::ops::Range;

/// Every offset given to it is one in the old file.
pub struct Splice<'a> {
    bytes: &'a [u8],
    /// By where each range starts: where it ends, and what takes its place.
    edits: BTreeMap<u64, (u64, Parts<'a>)>,
}

/// Tells where an offset of the old file lies in the new one.
pub struct Shifts {
    /// The end of each range whose size changes, and how much has been lost up to there.
    losses: Vec<(u64, i64)>,
}

impl<'a> Splice<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, edits: BTreeMap::new() }
    }

    /// An earlier edit with the same start is undone.
    pub fn replace(&mut self, range: Range<u64>, contents: impl Into<Parts<'a>>) {
        if !range.is_empty() {
            self.edits.insert(range.start, (range.end, contents.into()));
        }
    }

    pub fn overwrite(&mut self, offset: u64, contents: impl Into<Parts<'a>>) {
        let contents = contents.into();
        self.replace(offset..offset.saturating_add(contents.size()), contents);
    }

    pub fn set_word(&mut self, offset: u64, value: u64) {
        self.overwrite(offset, value.to_le_bytes().to_vec());
    }

    /// The bytes of a range with the edits that start in it, which no longer apply to the file.
    pub fn take(&mut self, range: Range<u64>) -> Result<Parts<'a>> {
        let mut edits = self.edits.split_off(&range.start);
        self.edits.append(&mut edits.split_off(&range.end));
        Self { bytes: self.bytes, edits }.finish_range(range)
    }

    /// The ranges that are replaced or cut, in order.
    pub fn edited(&self) -> impl Iterator<Item = Range<u64>> {
        self.edits.iter().map(|(&start, &(end, _))| start..end)
    }

    pub fn shifts(&self) -> Shifts {
        let mut lost = 0;
        let losses = self.edits.iter().filter_map(|(&start, (end, contents))| {
            let loss = (end - start).wrapping_sub(contents.size()) as i64;
            lost = loss.wrapping_add(lost);
            (loss != 0).then_some((*end, lost))
        });
        Shifts { losses: losses.collect() }
    }

    pub fn finish(self) -> Result<Parts<'a>> {
        let size = self.bytes.len() as u64;
        self.finish_range(0..size)
    }

    fn finish_range(self, range: Range<u64>) -> Result<Parts<'a>> {
        let between = |start: u64, end: u64| {
            let part = self.bytes.get(start as usize..end as usize);
            part.ok_or_else(|| Error::malformed("file", format!("two parts overlap at {end:#x}")))
        };
        let (mut parts, mut done) = (Parts::default(), range.start);
        for (start, (end, contents)) in self.edits {
            parts.push(between(done, start)?);
            parts.append(contents);
            done = end;
        }
        parts.push(between(done, range.end)?);
        Ok(parts)
    }
}

impl Shifts {
    pub fn apply(&self, offset: u64) -> u64 {
        let before = &self.losses[..self.losses.partition_point(|&(end, _)| end <= offset)];
        offset.wrapping_sub(before.last().map_or(0, |&(_, lost)| lost as u64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_follow_their_bytes() {
        let mut splice = Splice::new(b"0123456789");
        splice.replace(1..4, &b"x"[..]);
        splice.overwrite(5, &b"y"[..]);
        splice.replace(7..8, &b""[..]);
        assert_eq!([0, 4, 6, 8].map(|offset| splice.shifts().apply(offset)), [0, 2, 4, 5]);
        assert_eq!(&*splice.take(4..7).unwrap().join(), b"4y6");
        assert_eq!(&*splice.finish().unwrap().join(), b"0x45689");
    }

    #[test]
    fn edits_that_overlap_are_an_error() {
        let mut splice = Splice::new(b"0123456789");
        splice.replace(1..4, &b""[..]);
        splice.overwrite(3, &b"y"[..]);
        assert!(splice.finish().is_err());
    }
}
