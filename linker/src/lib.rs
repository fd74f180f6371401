//! The AMDGPU and cubin linkers. There is no command line, printing, exit or global state here:
//! bytes come from [`Files`] and a [`Codegen`], go to an [`Output`], and all
//! that is to be said is in the [`Report`].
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
pub use input::codegen::Codegen;
pub use input::{Extraction, Files, Input, Source};
pub use options::{Icf, Options};
pub use report::Report;
pub use report::explain::Explain;

use base::workers::Workers;
use input::{LoadOptions, Loaded, Vendor};

/// Links device code of either vendor. `output` holds an image only if the report has not
/// [failed](Report::failed).
pub fn link(
    inputs: &[Input],
    options: &Options,
    files: &dyn Files,
    codegen: &dyn Codegen,
    output: &mut dyn Output,
) -> Report {
    let mut report = Report::default();
    let workers = Workers::new(options.threads);
    let linked = load(inputs, options, files, &workers).and_then(|loaded| {
        workers.expect(loaded.files.iter().map(|file| file.bytes.len()).sum());
        report.vendor = Some(loaded.vendor);
        report.output_name.clone_from(&loaded.script.output);
        workers.enter(|| match loaded.vendor {
            Vendor::Amdgpu => amdgpu::link(loaded, options, codegen, &workers, output, &mut report),
            Vendor::Cuda => cuda::link(loaded, options, codegen, &workers, output, &mut report),
        })
    });
    if let Err(errors) = linked {
        report.diagnostics.extend(errors);
    }
    report.spans = workers.into_spans();
    report
}

/// The first step of a link: opens every input and reads every script.
pub fn load<'a>(
    inputs: &'a [Input<'a>],
    options: &Options,
    files: &'a dyn Files,
    workers: &Workers,
) -> Result<Loaded<'a>> {
    let options = LoadOptions {
        vendor: options.vendor.or(options.cuda.arch.map(|_| Vendor::Cuda)),
        library_paths: &options.library_paths,
        definitions: &options.definitions,
        adds_dependent_libraries: !options.relocatable
            && !options.amdgpu.symbols.ignore_dependent_libraries,
    };
    input::load(inputs, &options, files, workers)
}
