//! The order in which nvlink leaves things that compare equal.
//!
//! Offsets in shared memory depend on it, so any other sort would give other instructions. This
//! model was fitted to nvlink's output on random programs.

/// Which half of a merge wins a tie.
#[derive(Clone, Copy, PartialEq)]
pub enum Tie {
    Even,
    Odd,
}

/// A merge sort that deals the items into an even and an odd half, reversing each.
pub fn deal_sort<T: Copy, K: Ord>(items: &[T], tie: Tie, key: &impl Fn(T) -> K) -> Vec<T> {
    if items.len() < 2 {
        return items.to_vec();
    }
    let half = |first| {
        deal_sort(&items.iter().copied().skip(first).step_by(2).rev().collect::<Vec<_>>(), tie, key)
    };
    let mut merged =
        if tie == Tie::Even { [half(0), half(1)].concat() } else { [half(1), half(0)].concat() };
    // A stable sort of two sorted runs is their merge.
    merged.sort_by_key(|&item| key(item));
    merged
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sorts_and_shuffles_ties_as_nvlink_does() {
        assert_eq!(deal_sort(&[3, 1, 2], Tie::Odd, &|item| item), [1, 2, 3]);
        assert_eq!(deal_sort(&[0, 1, 2, 3, 4, 5], Tie::Even, &|_| ()), [0, 4, 2, 1, 5, 3]);
        assert_eq!(deal_sort(&[0, 1, 2, 3, 4, 5], Tie::Odd, &|_| ()), [3, 5, 1, 2, 4, 0]);
    }
}
