//! What remains of a section that has lost some of its variables.

use crate::input::object::SectionId;
use std::ops::Range;

#[derive(Default)]
pub struct Cuts(pub(super) foldhash::HashMap<SectionId, Cut>);

impl Cuts {
    /// `None` for a section that stays whole.
    #[inline]
    pub fn of(&self, section: SectionId) -> Option<&Cut> {
        self.0.get(&section)
    }

    /// Where an offset into an input section has gone; `None` if that variable is removed.
    #[inline]
    pub fn moved(&self, section: SectionId, offset: u64) -> Option<u64> {
        self.of(section).map_or(Some(offset), |cut| cut.moved(offset))
    }
}

pub struct Cut {
    /// In order: a stretch of the input section, and its new start.
    kept: Vec<(Range<u64>, u64)>,
}

impl Cut {
    /// Moves the stretches together. An object does not say how a variable has to be aligned, so
    /// each stays as aligned as it happened to be, up to `align`, the alignment of the section.
    pub fn new(stretches: impl Iterator<Item = Range<u64>>, align: u64) -> Self {
        let mut cut = Self { kept: Vec::new() };
        for stretch in stretches {
            let align = 1 << (stretch.start | align.max(1)).trailing_zeros();
            cut.kept.push((stretch, cut.size().next_multiple_of(align)));
        }
        cut
    }

    pub fn size(&self) -> u64 {
        self.kept.last().map_or(0, |(stretch, start)| start + (stretch.end - stretch.start))
    }

    pub fn moved(&self, offset: u64) -> Option<u64> {
        let position = self.kept.partition_point(|(stretch, _)| stretch.end <= offset);
        let (stretch, start) = self.kept.get(position)?;
        Some(start + offset.checked_sub(stretch.start)?)
    }

    /// Copies what remains of the input section's `bytes` to the start of `out`.
    pub fn copy(&self, bytes: &[u8], out: &mut [u8]) {
        for (stretch, start) in &self.kept {
            let kept = &bytes[stretch.start as usize..stretch.end as usize];
            out[*start as usize..][..kept.len()].copy_from_slice(kept);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_keep_the_alignment_that_they_may_need() {
        let cut = Cut::new([3..4, 12..14, 64..80, 81..82].into_iter(), 16);
        let moved = [3, 4, 12, 13, 64, 80, 81, 82].map(|offset| cut.moved(offset));
        assert_eq!(moved, [Some(0), None, Some(4), Some(5), Some(16), None, Some(32), None]);
        assert_eq!(cut.size(), 33);
    }
}
