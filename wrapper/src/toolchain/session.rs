//! The compiler steps of one link: whether each has to run, and where its messages go.

use super::cache::Cache;
use super::step::{Failure, Files, Made, Step};
use crate::flags::link::{CodegenOptions, Request, not_in_memory};
use crate::sys::write_file;
use gpuld_linker::base::path::joined;
use gpuld_linker::base::workers::Workers;
use gpuld_linker::{Code, Diagnostic, Errors, Result};
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

pub type Outcome = std::result::Result<Made, Failure>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    /// The environment has a say, and the compilers' messages are printed.
    Command,
    /// Only the options count, and the compilers' messages become diagnostics.
    Library,
}

pub struct Session {
    pub request: Request,
    pub caller: Caller,
    /// It is set up by the first step, since most links have none.
    cache: OnceLock<Option<Cache>>,
    warnings: Mutex<Vec<Diagnostic>>,
}

impl Session {
    pub fn new(request: Request, caller: Caller) -> Self {
        Self { request, caller, cache: OnceLock::new(), warnings: Mutex::default() }
    }

    pub fn options(&self) -> &CodegenOptions {
        &self.request.codegen
    }

    /// The library runs only the programs that it was given.
    pub fn may_run(&self, named: &Option<PathBuf>) -> bool {
        self.caller == Caller::Command || named.is_some()
    }

    /// The error for a program of the CUDA toolkit that was not found. `otherwise` is the way without it.
    pub fn not_found(&self, message: String, program: &str, otherwise: &str) -> Diagnostic {
        let way = match self.caller {
            Caller::Command => format!("pass --cuda-path=DIR or put NVIDIA's {program} on PATH"),
            Caller::Library => format!("give the toolchain a toolkit that has bin/{program}"),
        };
        let CodegenOptions { ptxas, toolkit, .. } = self.options();
        let named = ptxas.as_ref().filter(|_| program == "ptxas").or(toolkit.as_ref());
        let notes = named.map(|path| format!("it is not at {}", path.display()));
        let error = Diagnostic::error(Code::Tool, message).help(format!("{way}, or {otherwise}"));
        notes.into_iter().fold(error, Diagnostic::note)
    }

    /// How many threads or processes may work at once. Make's jobserver has had its say in that.
    pub fn threads(&self) -> NonZeroUsize {
        let cores = || std::thread::available_parallelism().ok();
        self.request.options.threads.or_else(cores).unwrap_or(NonZeroUsize::MIN)
    }

    pub fn cache(&self) -> Option<&Cache> {
        let open = || {
            let mut options = self.options().cache.clone();
            if self.caller == Caller::Command {
                self.warnings().extend(options.fill_in(|name| std::env::var_os(name)));
            }
            Cache::new(options)
        };
        self.cache.get_or_init(open).as_ref()
    }

    pub fn run(&self, step: &Step) -> Result<Files> {
        self.conclude(step, self.outcome(step))
    }

    /// As `run`, for a step that has to write `name`.
    pub fn run_for(&self, step: &Step, name: &str) -> Result<Vec<u8>> {
        take(self.run(step)?, name, step)
    }

    /// As `run_for`, side by side. The messages come in the order of the steps.
    pub fn run_all(&self, steps: &[Step], name: &str) -> Result<Vec<Vec<u8>>> {
        let workers = Workers::new(Some(self.threads()));
        let outcomes = workers.map_slow(steps, |step| self.outcome(step));
        let finish = |(step, outcome)| take(self.conclude(step, outcome)?, name, step);
        Errors::gather(steps.iter().zip(outcomes).map(finish))
    }

    pub fn outcome(&self, step: &Step) -> Outcome {
        self.cached(step, || self.execute(step))
    }

    /// What the cache has for `step`, or else what `make` gives.
    pub fn cached(&self, step: &Step, make: impl FnOnce() -> Outcome) -> Outcome {
        let Some(entry) = self.cache().and_then(|cache| cache.entry(step)) else { return make() };
        let Some(made) = entry.load() else { return make().inspect(|made| entry.store(made)) };
        if self.options().verbose {
            print(format!("cached: {}\n", step.tool.program().display()).as_bytes());
        }
        Ok(made)
    }

    pub fn execute(&self, step: &Step) -> Outcome {
        if self.options().verbose {
            step.tool.show();
        }
        step.execute()
    }

    /// Passes the step's messages on.
    pub fn conclude(&self, step: &Step, outcome: Outcome) -> Result<Files> {
        let (Ok(Made { messages, .. }) | Err(Failure { messages, .. })) = &outcome;
        let mut kept = String::new();
        match self.caller {
            Caller::Command => print(messages),
            Caller::Library => kept = String::from_utf8_lossy(messages).into_owned(),
        }
        let mut lines = kept.lines().filter(|line| !line.trim().is_empty());
        let files = match outcome {
            Ok(made) => made.files,
            Err(failure) => return Err(lines.fold(*failure.error, Diagnostic::note).into()),
        };
        if let Some(first) = lines.next() {
            let warning = lines.fold(Diagnostic::warning(Code::Tool, first), Diagnostic::note);
            self.warnings().push(warning.note(format!("from {}", step.tool.program().display())));
        }
        Ok(files)
    }

    /// Keeps an intermediate file, under the output's name and `ending`.
    pub fn save(&self, ending: &str, bytes: &[u8]) -> Result<()> {
        match self.caller {
            Caller::Command => write_file(joined(self.request.output(), ending).as_ref(), &[bytes]),
            // Its flags refuse the other ways to ask for one.
            Caller::Library => Err(not_in_memory("plugin-opt", "writes a file").into()),
        }
    }

    /// Trims the cache, and returns the warnings in an order that threads have no part in.
    pub fn close(&self) -> Vec<Diagnostic> {
        let mut warnings = std::mem::take(&mut *self.warnings());
        warnings.sort_by_cached_key(Diagnostic::to_string);
        warnings.extend(self.cache.get().and_then(|cache| cache.as_ref()?.close()));
        warnings
    }

    fn warnings(&self) -> MutexGuard<'_, Vec<Diagnostic>> {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn take(mut files: Files, name: &str, step: &Step) -> Result<Vec<u8>> {
    Ok(files.swap_remove(name).ok_or_else(|| step.tool.failure("wrote nothing"))?)
}

fn print(text: &[u8]) {
    // If standard error is closed there is nobody left to tell.
    let _ = std::io::stderr().write_all(text);
}
