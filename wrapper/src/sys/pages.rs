//! Memory for a linked image that is not written to a file at once.

use gpuld_linker::Output;
use memmap2::{Advice, MmapMut};
use std::io;

/// From this size, filling an image is dominated by page faults unless its pages are huge ones.
pub(super) const HUGE_PAGE: usize = 2 << 20;

pub enum Pages {
    Small(Vec<u8>),
    Large(MmapMut),
}

impl AsRef<[u8]> for Pages {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Small(bytes) => bytes,
            Self::Large(bytes) => bytes,
        }
    }
}

impl Output for Pages {
    fn allocate(&mut self, size: usize) -> io::Result<&mut [u8]> {
        if size >= HUGE_PAGE {
            let pages = MmapMut::map_anon(size)?;
            // Only advice: without huge pages the link is just slower.
            let _ = pages.advise(Advice::HugePage);
            *self = Self::Large(pages);
        }
        match self {
            Self::Small(bytes) => bytes.allocate(size),
            Self::Large(bytes) => Ok(bytes),
        }
    }
}
