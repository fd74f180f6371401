//! Mapped inputs, and what happens if another process cuts one short.
//!
//! Reading a page past the new end raises `SIGBUS`, and the rest of the last page reads as zeros. So
//! each mapping is on a list, by which the signal's handler names the file and [`check`] finds the zeros.

use super::interrupt;
use gpuld_linker::{Code, Diagnostic};
use memmap2::{Mmap, MmapOptions};
use nix::libc::{c_int, c_void, siginfo_t};
use nix::sys::signal::{self, SaFlags, SigAction, SigHandler, SigSet, Signal};
use rustix::mm::{Advice, madvise};
use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// By the address of the mapping: the file's name, and its state when it was mapped.
type Mappings = BTreeMap<usize, (PathBuf, Metadata)>;

static MAPPINGS: Mutex<Mappings> = Mutex::new(BTreeMap::new());
static REPORT: OnceLock<fn(Diagnostic)> = OnceLock::new();

pub struct MappedInput(Mmap);

impl MappedInput {
    pub fn new(path: &Path, file: &File, state: &Metadata) -> io::Result<Self> {
        // SAFETY: as in every linker, inputs must not change during the link. Our own outputs
        // replace a file by renaming, which leaves its mapping intact.
        #[allow(unsafe_code)]
        let mapping = unsafe { MmapOptions::new().len(state.len() as usize).map(file)? };
        mappings().insert(mapping.as_ptr().addr(), (path.into(), state.clone()));
        Ok(Self(mapping))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for MappedInput {
    fn drop(&mut self) {
        mappings().remove(&self.0.as_ptr().addr());
    }
}

fn mappings() -> MutexGuard<'static, Mappings> {
    MAPPINGS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes the inputs' pages out of the process. They stay in the system's cache, and come back when
/// they are read.
pub fn release_pages() {
    for (&start, (_, state)) in mappings().iter() {
        let start = std::ptr::without_provenance_mut(start);
        // SAFETY: a mapping on the list is alive, and is a file's and read-only, so no byte changes.
        #[allow(unsafe_code)]
        let _ = unsafe { madvise(start, state.len() as usize, Advice::LinuxDontNeed) };
    }
}

/// Fails if a mapped input is shorter than it was. One that was replaced or removed is still whole.
pub fn check() -> Result<(), Diagnostic> {
    let has_shrunk = |(path, old): &&(PathBuf, Metadata)| {
        fs::metadata(path).is_ok_and(|now| {
            (now.dev(), now.ino()) == (old.dev(), old.ino()) && now.len() < old.len()
        })
    };
    mappings().values().find(has_shrunk).map_or(Ok(()), |(path, _)| Err(shrunk(path)))
}

fn shrunk(path: &Path) -> Diagnostic {
    Diagnostic::error(Code::Io, format!("{} shrank while it was being read", path.display()))
        .file(path.display())
        .help("another job of the build may be writing it; if none is, its disk has failed")
}

/// From now on, a read past the end of a mapped input calls `report` and exits with status 1.
#[allow(unsafe_code)]
pub fn report_shrinking(report: fn(Diagnostic)) {
    REPORT.get_or_init(|| report);
    let handler = SigHandler::SigAction(on_bus_error);
    // SAFETY: the handler goes on only if its own thread has faulted in an input. No code reads an
    // input while it holds the allocator's lock, the list's or that of `interrupt`.
    let _ = unsafe {
        signal::sigaction(
            Signal::SIGBUS,
            &SigAction::new(handler, SaFlags::empty(), SigSet::empty()),
        )
    };
}

#[allow(unsafe_code)]
extern "C" fn on_bus_error(number: c_int, details: *mut siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes valid details. A positive code means a fault, which has an address.
    let fault = unsafe { ((*details).si_code > 0).then(|| (*details).si_addr().addr()) };
    if let Some(address) = fault
        // Other threads that fault wait for this lock, so the error is reported once.
        && let mappings = mappings()
        && let Some((start, (path, state))) = mappings.range(..=address).next_back()
        && address - start < state.len() as usize
    {
        REPORT.get().inspect(|report| report(shrunk(path)));
        interrupt::tidy_up_and(|| signal_hook::low_level::exit(1));
    }
    let _ = signal_hook::low_level::emulate_default_handler(number);
}
