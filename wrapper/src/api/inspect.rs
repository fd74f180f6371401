use super::view_options::search_all;
use super::{Diagnostic, Error, Input, ViewOptions, on_own_stack};
use crate::flags::view::Inspect;
use crate::inspect::images::Reader;
use crate::inspect::report::{FileReport, Report};
use std::fmt;

/// Lists the device images in files of any kind, with their kernels, resources and sizes, as
/// `gpuld inspect FLAGS INPUTS` does.
///
/// ```
/// # let cubin = include_bytes!("../../examples/saxpy/kernel.cubin");
/// let inputs = [gpuld::Input::new("kernel.cubin", cubin)];
/// let inspection = gpuld::inspect(&inputs, &gpuld::ViewOptions::new())?;
/// let image = &inspection.files()[0].images[0];
/// assert_eq!((&*image.target, &*image.kernels[0].name), ("sm_80", "saxpy"));
/// # Ok::<(), gpuld::Error>(())
/// ```
pub fn inspect(inputs: &[Input], options: &ViewOptions) -> Result<Inspection, Error> {
    let run = || {
        let flags: Inspect = options.parse()?;
        let reader = Reader::new(&options.files, flags.threads.limit);
        Report::of(search_all(inputs, &reader)?, &flags, &reader)
    };
    let mut report = on_own_stack(run).map_err(Error::new)?;
    Ok(Inspection { diagnostics: report.warnings.drain(..).map(Diagnostic).collect(), report })
}

/// What [`inspect`] has found. It displays as the command's text.
#[derive(Debug, Clone)]
pub struct Inspection {
    report: Report,
    diagnostics: Vec<Diagnostic>,
}

impl Inspection {
    /// One for each input, with the images and kernels that the flags ask for.
    pub fn files(&self) -> &[FileReport] {
        &self.report.files
    }

    /// The warnings.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    /// What the command writes under `--json`.
    pub fn to_json(&self) -> String {
        self.report.json()
    }

    /// What the command writes under `--html`.
    pub fn to_html(&self) -> String {
        self.report.html()
    }
}

impl fmt::Display for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.report.fmt(f)
    }
}
