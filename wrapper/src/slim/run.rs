//! What every step of slimming is given, and what it hands back.

use super::savings::Savings;
use crate::flags::compress_mode::Mode;
use crate::flags::slim::{Gpu, Options};
use gpuld_formats::compress::Effort;
use gpuld_formats::fatbin::Compression;
use gpuld_formats::{Parts, wheel};
use gpuld_linker::base::workers::Workers;
use gpuld_linker::{Code, Diagnostic, Errors};
use std::hash::Hasher;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use twox_hash::XxHash3_64;

/// Memory is released each time that this many more bytes have been read.
const STEP: usize = 8 << 20;

/// What the caller does on the side. `()` does nothing.
pub trait Observer: Sync {
    /// Is told the name of the file in work, how many of its bytes are done, and how many it has.
    fn progress(&self, _name: &str, _done: u64, _total: u64) {}

    /// What has been read of the input, and what has been freed, is not needed again soon.
    fn release_memory(&self) {}
}

impl Observer for () {}

/// What all threads of a run keep track of.
#[derive(Default)]
pub struct Shared {
    /// Held during the work on a large image.
    large_image: Mutex<()>,
    bytes_read: AtomicU64,
}

#[derive(Clone, Copy)]
pub struct Run<'r> {
    pub options: &'r Options,
    pub workers: &'r Workers,
    pub observer: &'r dyn Observer,
    /// Is told each time that some more bytes of the file in work have been dealt with.
    pub advance: &'r (dyn Fn(u64) + Sync),
    pub shared: &'r Shared,
    pub is_in_wheel: bool,
}

impl<'r> Run<'r> {
    pub fn new(
        input: &[u8],
        options: &'r Options,
        workers: &'r Workers,
        shared: &'r Shared,
    ) -> Self {
        let is_in_wheel = wheel::is_wheel(input);
        Self { options, workers, observer: &(), advance: &|_| {}, shared, is_in_wheel }
    }

    /// `None` if the compression is to stay as it is.
    pub fn compression(&self) -> Option<Compression> {
        match self.options.compress_mode {
            None | Some(Mode::Default) => Some(Compression::Zstd(Effort::Compact)),
            Some(mode) => mode.method(),
        }
    }

    /// Calls `work` with the number of threads that it may use for `size` bytes. Large images take
    /// turns, each on all threads, since each needs memory for zstd's whole window. `work` must not
    /// use the workers.
    pub fn compressing<T>(&self, effort: Effort, size: u64, work: impl FnOnce(usize) -> T) -> T {
        let lock = || self.shared.large_image.lock().unwrap_or_else(PoisonError::into_inner);
        let _turn = effort.takes_threads(size).then(lock);
        work(self.workers.count())
    }

    /// Every long pass over the input reports here, so that the input and the output are never both
    /// in memory as a whole.
    pub fn has_read(&self, size: u64) {
        let before = self.shared.bytes_read.fetch_add(size, Ordering::Relaxed);
        if before / STEP as u64 != before.wrapping_add(size) / STEP as u64 {
            self.observer.release_memory();
        }
    }

    pub fn join(&self, parts: Parts) -> Vec<u8> {
        parts.join_in_steps(STEP, |size| self.has_read(size))
    }

    /// `old` is a part of the input.
    pub fn starts_with(&self, new: &[u8], old: &[u8]) -> bool {
        let is_same = |(new, old): (&[u8], &[u8])| {
            self.has_read(old.len() as u64);
            new.starts_with(old)
        };
        new.len() >= old.len() && new.chunks(STEP).zip(old.chunks(STEP)).all(is_same)
    }

    pub fn hash(&self, pieces: &[&[u8]]) -> u64 {
        let mut hasher = XxHash3_64::new();
        for step in pieces.iter().flat_map(|piece| piece.chunks(STEP)) {
            hasher.write(step);
            self.has_read(step.len() as u64);
        }
        hasher.finish()
    }

    /// The SM numbers of `--arch`.
    pub fn nvidia_gpus(&self) -> impl Iterator<Item = u16> + Clone {
        let number = |gpu: &Gpu| if let Gpu::Nvidia(sm) = gpu { Some(*sm) } else { None };
        self.options.arch.iter().filter_map(number)
    }

    /// The target IDs of `--arch`.
    pub fn amd_gpus(&self) -> impl Iterator<Item = &str> + Clone {
        self.options.arch.iter().filter_map(|gpu| match gpu {
            Gpu::Amd(target_id) => Some(target_id.as_str()),
            Gpu::Nvidia(_) => None,
        })
    }
}

/// What a step has to tell, besides the new bytes.
#[derive(Default)]
pub struct Notes {
    pub savings: Savings,
    pub warnings: Vec<Diagnostic>,
    pub has_nvidia_code: bool,
    pub has_amd_code: bool,
    /// Whether some code got no zstd only since its runtime may not read it.
    pub is_zstd_withheld: bool,
    /// The device code in ordinary data that no warning has named yet. An archive gets just one.
    pub size_in_data: u64,
}

impl Notes {
    pub fn warn(&mut self, message: impl Into<String>) {
        self.warnings.push(Diagnostic::warning(Code::Unsupported, message));
    }

    /// Warns that the part leaves these GPUs with nothing, unless there are none.
    pub fn lacks(&mut self, gpus: impl IntoIterator<Item = Gpu>) {
        let names = indexmap::IndexSet::<_>::from_iter(gpus.into_iter().map(|gpu| gpu.to_string()));
        if !names.is_empty() {
            let message = format!("no code for {}", Vec::from_iter(names).join(", "));
            let warning = Diagnostic::warning(Code::TargetMismatch, message);
            self.warnings.push(warning.note("its kernels cannot be launched there"));
        }
    }

    /// Starts each warning with the name of the part that it is about.
    pub fn about(mut self, name: impl std::fmt::Display) -> Self {
        for warning in &mut self.warnings {
            warning.message = format!("{name}: {}", warning.message);
        }
        self
    }

    pub fn merge(&mut self, other: Self) {
        self.savings.merge(&other.savings);
        self.warnings.extend(other.warnings);
        self.has_nvidia_code |= other.has_nvidia_code;
        self.has_amd_code |= other.has_amd_code;
        self.is_zstd_withheld |= other.is_zstd_withheld;
        self.size_in_data += other.size_in_data;
    }
}

pub type Result<T> = std::result::Result<T, Failure>;

pub enum Failure {
    Input(gpuld_formats::Error),
    /// The output did not read back as it was meant to. It says what differed.
    Mismatch(&'static str),
}

impl From<gpuld_formats::Error> for Failure {
    fn from(error: gpuld_formats::Error) -> Self {
        Self::Input(error)
    }
}

impl Failure {
    pub fn blame(self, file: &str) -> Errors {
        match self {
            Self::Input(error) => Diagnostic::bad_input(file, error).into(),
            Self::Mismatch(what) => {
                let message = format!("{file}: {what} of the result did not read back as written");
                let error = Diagnostic::error(Code::Internal, message).file(file);
                error.help("unless the file is damaged, this is a defect of gpuld").into()
            }
        }
    }
}

/// One check of the output as it is read back.
pub fn confirm(is_right: bool, what: &'static str) -> Result<()> {
    if is_right { Ok(()) } else { Err(Failure::Mismatch(what)) }
}
