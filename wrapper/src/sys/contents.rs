//! The cheapest way to get a file's bytes.
//!
//! A large file is mapped, and only the parts that are needed are ever touched. Thousands of small
//! ones are read side by side into an arena of huge pages: a mapping for each costs more than the
//! copy, to set up, to tear down, and in misses of the TLB during every pass over them.

use super::mapped::MappedInput;
use super::pages::HUGE_PAGE;
use memmap2::{Advice, MmapOptions, MmapRaw};
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread::{self, ThreadId};

const LARGEST_COPIED: usize = 128 << 10;
/// This much goes to the heap first, since a small link is over before a huge page is cleared.
const BEFORE_ARENA: usize = 512 << 10;
/// Only the pages that are used take memory. What does not fit goes to the heap.
const ARENA_SIZE: usize = 512 << 20;
/// Threads that fill the same huge page would each clear one for it, and all but one in vain. So
/// they are spread over this many pages.
const LANES: usize = 4;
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
    supply: Mutex<Supply>,
}

#[derive(Default)]
struct Supply {
    requested: usize,
    /// The end of the pages that lanes have taken.
    taken: usize,
    /// What each lane has left of its page.
    lanes: [Range<usize>; LANES],
    /// Each thread's lane follows from its position here.
    threads: Vec<ThreadId>,
}

impl Supply {
    /// The offset of `size` bytes that nobody else has, which may lie beyond the arena.
    fn take(&mut self, size: usize) -> Option<usize> {
        self.requested += size;
        if self.requested <= BEFORE_ARENA {
            return None;
        }
        let thread = thread::current().id();
        let position =
            self.threads.iter().position(|&other| other == thread).unwrap_or_else(|| {
                self.threads.push(thread);
                self.threads.len() - 1
            });
        let lane = &mut self.lanes[position % LANES];
        if lane.len() < size {
            *lane = self.taken..self.taken + HUGE_PAGE;
            self.taken = lane.end;
        }
        lane.start += size;
        Some(lane.start - size)
    }
}

impl Arena {
    /// Room for a file of this size, if the arena is the place for it.
    #[allow(clippy::mut_from_ref, unsafe_code)]
    pub fn allocate(&self, size: usize) -> Option<&mut [u8]> {
        let padded =
            (1..=LARGEST_COPIED).contains(&size).then(|| size.next_multiple_of(CACHE_LINE))?;
        let start = self.supply.lock().unwrap_or_else(PoisonError::into_inner).take(padded)?;
        let map = || {
            let pages = MmapOptions::new().len(ARENA_SIZE).no_reserve_swap().map_anon().ok()?;
            // Only advice: without huge pages the link is just slower.
            let _ = pages.advise(Advice::HugePage);
            Some(pages.into())
        };
        let pages = self.pages.get_or_init(map).as_ref().filter(|_| start + size <= ARENA_SIZE)?;
        // SAFETY: the range lies within the mapping, which lives as long as `self`, and the supply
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
        let address = |room: &mut [u8]| room.as_ptr().addr()..room.as_ptr().addr() + room.len();
        let fill = || {
            Vec::from_iter(
                (0..requests).filter_map(|_| arena.allocate(LARGEST_COPIED - 1).map(address)),
            )
        };
        let mut ranges = thread::scope(|scope| {
            [scope.spawn(fill), scope.spawn(fill)].map(|thread| thread.join().unwrap())
        })
        .concat();
        ranges.sort_by_key(|range| range.start);
        assert_eq!(ranges.len(), ARENA_SIZE / LARGEST_COPIED);
        assert!(ranges.windows(2).all(|pair| pair[0].end <= pair[1].start));
    }
}
