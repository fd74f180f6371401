//! What every step of slimming is given, and what it hands back.

use super::savings::Savings;
use crate::flags::compress_mode::Mode;
use crate::flags::slim::{Gpu, Options};
use gpuld_formats::compress::Effort;
use gpuld_formats::fatbin::Compression;
use gpuld_linker::base::workers::Workers;
use gpuld_linker::{Code, Diagnostic, Errors};
use std::sync::{Mutex, PoisonError};

#[derive(Clone, Copy)]
pub struct Run<'r> {
    pub options: &'r Options,
    pub workers: &'r Workers,
    /// Is told each time that some more bytes of the input have been dealt with.
    pub advance: &'r (dyn Fn(u64) + Sync),
    /// Held during the work on a large image.
    pub large_image: &'r Mutex<()>,
    pub is_in_wheel: bool,
}

impl Run<'_> {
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
        let lock = || self.large_image.lock().unwrap_or_else(PoisonError::into_inner);
        let _turn = effort.takes_threads(size).then(lock);
        work(self.workers.count())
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
