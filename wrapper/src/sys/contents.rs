//! The cheapest way to get a file's bytes.
//!
//! A large file is mapped, and only the parts that are needed are ever touched. Thousands of small
//! ones are read side by side into huge pages: a mapping for each costs more than the copy, to set up,
//! to tear down, and in misses of the TLB during every pass over them.

use memmap2::{Advice, Mmap, MmapMut, MmapOptions};
use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read};

const LARGEST_COPIED: usize = 128 << 10;
/// What a thread reads before it is worth clearing a huge page.
const BEFORE_SHELF: usize = 256 << 10;
const SHELF_SIZE: usize = 16 << 20;
const CACHE_LINE: usize = 64;

thread_local! {
    /// The free end of the thread's shelf. Shelves are never unmapped: inputs last as long as the process.
    static SHELF: Cell<&'static mut [u8]> = Cell::default();
    static COPIED: Cell<usize> = const { Cell::new(0) };
}

pub enum Contents {
    Mapped(Mmap),
    Shelved(&'static [u8]),
    Owned(Vec<u8>),
}

impl Contents {
    pub fn read(mut file: File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        // Pipes and the files of /proc state no size.
        let size = if metadata.is_file() { metadata.len() as usize } else { 0 };
        if size > LARGEST_COPIED {
            // SAFETY: as in every linker, inputs must not change during the link. Our own outputs
            // replace a file by renaming, which leaves its mapping intact.
            #[allow(unsafe_code)]
            if let Ok(mapping) = unsafe { MmapOptions::new().len(size).map(&file) } {
                return Ok(Self::Mapped(mapping));
            }
        } else if size > 0 {
            return Self::copy(file, size);
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok(Self::Owned(bytes))
    }

    fn copy(mut file: File, size: usize) -> io::Result<Self> {
        if let Some(room) = shelve(size) {
            return file.read_exact(room).map(|()| Self::Shelved(room));
        }
        let mut bytes = vec![0; size];
        file.read_exact(&mut bytes).map(|()| Self::Owned(bytes))
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Mapped(bytes) => bytes,
            Self::Shelved(bytes) => bytes,
            Self::Owned(bytes) => bytes,
        }
    }
}

fn shelve(size: usize) -> Option<&'static mut [u8]> {
    if COPIED.replace(COPIED.get() + size) < BEFORE_SHELF {
        return None;
    }
    let (mut free, taken) = (SHELF.take(), size.next_multiple_of(CACHE_LINE));
    if free.len() < taken {
        let shelf = MmapMut::map_anon(SHELF_SIZE).ok()?;
        // Only advice: without huge pages the link is just slower.
        let _ = shelf.advise(Advice::HugePage);
        free = &mut Box::leak(Box::new(shelf))[..];
    }
    let (room, rest) = free.split_at_mut(taken);
    SHELF.set(rest);
    Some(&mut room[..size])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_keep_their_bytes_across_shelves() {
        let bytes: Vec<_> = (0..=LARGEST_COPIED).map(|at| (at % 251) as u8).collect();
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |size: usize| {
            std::fs::write(&file, &bytes[..size]).unwrap();
            (size, Contents::read(file.reopen().unwrap()).unwrap())
        };
        let count = (BEFORE_SHELF + SHELF_SIZE) / LARGEST_COPIED + 10;
        let all: Vec<_> = (0..count).map(|fewer| read(LARGEST_COPIED - fewer)).collect();
        assert!(matches!(all[..], [(_, Contents::Owned(_)), .., (_, Contents::Shelved(_))]));
        assert!(all.iter().all(|(size, contents)| contents.bytes() == &bytes[..*size]));
        assert!(matches!(read(bytes.len()), (_, Contents::Mapped(mapped)) if *mapped == bytes));
    }
}
