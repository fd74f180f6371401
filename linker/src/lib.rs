//! The AMDGPU and cubin linkers. There is no command line, printing, exit or global state here:
//! bytes come from [`Files`], go to an [`Output`], and all that is to be said is in the [`Report`].
//!
//! This crate is a part of `gpuld` and promises no stable interface of its own.

pub mod amdgpu;
pub mod base;
pub mod cuda;
pub mod graph;
pub mod input;
pub mod layout;
mod options;
pub mod report;
pub mod resolve;
pub mod script;

pub use base::diagnostics::{Code, Diagnostic, Errors, Result, Severity};
pub use base::output::{Output, Release};
pub use input::{Extraction, Files, Input, NoFiles, Source};
pub use options::{Explain, Options};
pub use report::Report;

use base::workers::Workers;
use input::{Loaded, Vendor};

/// Links device code of either vendor. `output` holds an image only if the report has not
/// [failed](Report::failed).
pub fn link(
    inputs: &[Input],
    options: &Options,
    files: &dyn Files,
    output: &mut dyn Output,
) -> Report {
    link_loaded(|workers| input::load(inputs, options, files, workers), options, output)
}

/// As [`link`], for a caller that has more to do to the inputs, such as compiling their bitcode.
pub fn link_loaded<'a>(
    load: impl FnOnce(&Workers) -> Result<Loaded<'a>>,
    options: &Options,
    output: &mut dyn Output,
) -> Report {
    let mut report = Report::default();
    let workers = Workers::new(options.threads);
    let linked = load(&workers).and_then(|loaded| {
        workers.expect(loaded.files.iter().map(|file| file.bytes.len()).sum());
        report.output_name.clone_from(&loaded.script.output);
        workers.enter(|| match loaded.vendor {
            Vendor::Amdgpu => amdgpu::link(loaded, options, &workers, output, &mut report),
            Vendor::Cuda => cuda::link(loaded, options, &workers, output, &mut report),
        })
    });
    if let Err(errors) = linked {
        report.diagnostics.extend(errors);
    }
    report.spans = workers.into_spans();
    report
}
