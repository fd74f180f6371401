//! The cheapest way to get a file's bytes.
//!
//! A large file is mapped, and only the parts that are needed are ever touched. Thousands of small
//! ones are read side by side into an arena of huge pages: a mapping for each costs more than the
//! copy, to set up, to tear down, and in misses of the TLB during every pass over them.

use super::mapped::MappedInput;
use memmap2::{Advice, MmapOptions, MmapRaw};
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

const LARGEST_COPIED: usize = 128 << 10;
/// This much goes to the heap first, since a small link is over before a huge page is cleared.
const BEFORE_ARENA: usize = 512 << 10;
/// Only the pages that are used take memory. What does not fit goes to the heap.
const ARENA_SIZE: usize = 512 << 20;
const CACHE_LINE: usize = 64;

/// The bytes of a file that is not in the arena.
pub enum Contents {
    Mapped(MappedInput),
    Owned(Vec<u8>),
}

impl Contents {
    /// Pipes and the files of /proc state no size, and are read to their end.
    pub fn read(path: &Path, mut file: File, state: &Metadata) -> io::Result<Self> {
        if state.is_file()
            && state.len() > LARGEST_COPIED as u64
            && let Ok(mapping) = MappedInput::new(path, &file, state)
        {
            return Ok(Self::Mapped(mapping));
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map(|_| Self::Owned(bytes))
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Mapped(mapping) => mapping.bytes(),
            Self::Owned(bytes) => bytes,
        }
    }
}

/// Memory for small files, which is unmapped when this is dropped.
#[derive(Default)]
pub struct Arena {
    pages: OnceLock<Option<MmapRaw>>,
    requested: AtomicUsize,
}

impl Arena {
    /// Room for a file of this size, if the arena is the place for it.
    #[allow(clippy::mut_from_ref, unsafe_code)]
    pub fn allocate(&self, size: usize) -> Option<&mut [u8]> {
        let padded =
            (1..=LARGEST_COPIED).contains(&size).then(|| size.next_multiple_of(CACHE_LINE))?;
        let start =
            self.requested.fetch_add(padded, Ordering::Relaxed).checked_sub(BEFORE_ARENA)?;
        let map = || {
            let pages = MmapOptions::new().len(ARENA_SIZE).no_reserve_swap().map_anon().ok()?;
            // Only advice: without huge pages the link is just slower.
            let _ = pages.advise(Advice::HugePage);
            Some(pages.into())
        };
        let pages = self.pages.get_or_init(map).as_ref().filter(|_| start + size <= ARENA_SIZE)?;
        // SAFETY: the range lies within the mapping, which lives as long as `self`, and the counter
        // gives each range out only once.
        Some(unsafe { std::slice::from_raw_parts_mut(pages.as_mut_ptr().add(start), size) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arena_gives_out_disjoint_ranges_until_it_is_full() {
        let arena = Arena::default();
        assert!(arena.allocate(0).is_none() && arena.allocate(LARGEST_COPIED + 1).is_none());
        let requests = (BEFORE_ARENA + ARENA_SIZE) / LARGEST_COPIED + 10;
        let ranges: Vec<_> = (0..requests)
            .filter_map(|_| Some(arena.allocate(LARGEST_COPIED - 1)?.as_ptr_range()))
            .collect();
        assert_eq!(ranges.len(), ARENA_SIZE / LARGEST_COPIED);
        assert!(ranges.windows(2).all(|pair| pair[0].end <= pair[1].start));
    }
}
