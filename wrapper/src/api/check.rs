use super::view_options::search_all;
use super::{Diagnostic, Error, Input, ViewOptions, on_own_stack};
use crate::flags::view::Check;
use crate::inspect::check::{self, Budgets, Failure};
use crate::inspect::images::Reader;
use std::fmt;

/// Applies the assertions of a linker script to finished files, as `gpuld check FLAGS INPUTS` does.
///
/// An assertion that fails is a part of the [`Verdict`]. One that cannot be applied is an error.
///
/// ```
/// use gpuld::{Input, Options, ViewOptions};
///
/// # let kernel = include_bytes!("../../examples/saxpy/kernel.cubin");
/// # let scale = include_bytes!("../../examples/saxpy/scale.cubin");
/// # let image = gpuld::link(&[Input::new("a", kernel), Input::new("b", scale)], &Options::new())?;
/// let script = r#"ASSERT(KERNEL_REGISTERS(*) <= 4, "too many registers")"#;
/// let options = ViewOptions::new().file("budgets.ld", script).flags(["-T", "budgets.ld"]);
/// let verdict = gpuld::check(&[Input::new("saxpy.cubin", image.bytes())], &options)?;
/// assert!(!verdict.passed());
/// assert_eq!(verdict.failures()[0].kernels[0].name, "saxpy");
/// # Ok::<(), gpuld::Error>(())
/// ```
pub fn check(inputs: &[Input], options: &ViewOptions) -> Result<Verdict, Error> {
    let run = || {
        let flags: Check = options.parse()?;
        let reader = Reader::new(&options.files, flags.threads.limit);
        let budgets = Budgets::read(&flags.scripts, &flags.library_paths, &reader)?;
        check::Verdict::of(search_all(inputs, &reader)?, &budgets, &flags.choice, &reader)
    };
    let mut verdict = on_own_stack(run).map_err(Error::new)?;
    Ok(Verdict { diagnostics: verdict.warnings.drain(..).map(Diagnostic).collect(), verdict })
}

/// What [`check`](check()) has found. It displays as the command's text.
#[derive(Debug, Clone)]
#[must_use = "a broken budget is no error, so ask whether it has passed"]
pub struct Verdict {
    verdict: check::Verdict,
    diagnostics: Vec<Diagnostic>,
}

impl Verdict {
    /// Whether every assertion holds.
    pub fn passed(&self) -> bool {
        self.verdict.passed
    }

    /// The assertions that do not, in the order of the script.
    pub fn failures(&self) -> &[Failure] {
        &self.verdict.failures
    }

    /// The warnings, which name what could not be checked everywhere.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    /// What the command writes under `--json`.
    pub fn to_json(&self) -> String {
        self.verdict.json()
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.verdict.fmt(f)
    }
}
