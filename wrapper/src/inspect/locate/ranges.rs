//! Finds which of many ranges overlap a given one.

use std::ops::Range;

pub struct Ranges<T> {
    /// By start, each with the farthest end of it and of those before it.
    items: Vec<(Range<u64>, u64, T)>,
}

impl<T: Copy + Ord> Ranges<T> {
    pub fn new(items: impl Iterator<Item = (Range<u64>, T)>) -> Self {
        let mut items = Vec::from_iter(items.map(|(range, item)| (range, 0, item)));
        items.sort_by_key(|(range, ..)| range.start);
        let mut farthest = 0;
        for (range, reach, _) in &mut items {
            farthest = range.end.max(farthest);
            *reach = farthest;
        }
        Self { items }
    }

    /// In the order of the items themselves.
    pub fn overlapping(&self, wanted: Range<u64>) -> Vec<T> {
        let before =
            &self.items[..self.items.partition_point(|(range, ..)| range.start < wanted.end)];
        let reaching = before.iter().rev().take_while(|(_, reach, _)| *reach > wanted.start);
        let found = reaching.filter(|(range, ..)| range.end > wanted.start && !range.is_empty());
        let mut found = Vec::from_iter(found.map(|&(.., item)| item));
        found.sort_unstable();
        found
    }

    pub fn containing(&self, point: u64) -> Vec<T> {
        self.overlapping(point..point.saturating_add(1))
    }
}

#[cfg(test)]
mod tests {
    use super::Ranges;

    #[test]
    fn finds_a_long_range_behind_short_ones() {
        let ranges = Ranges::new([20..30, 0..100, 10..20, 25..25].into_iter().zip(0..));
        assert_eq!(ranges.containing(20), [0, 1]);
        assert_eq!(ranges.containing(99), [1]);
        assert_eq!(ranges.overlapping(19..26), [0, 1, 2]);
        assert!(ranges.containing(100).is_empty());
    }
}
