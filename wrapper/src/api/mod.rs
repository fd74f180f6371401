//! The library's interface. Its types are opaque, so that all behind them is free to change. The
//! exception is [`view`], whose fields are promised anyway as those of the commands' JSON.

mod check;
mod diagnostic;
mod dlink;
mod inspect;
mod locate;
mod map;
mod options;
mod output;
mod pack;
mod slim;
mod stack;
mod toolchain;
pub mod view;
mod view_options;
mod wrap;

pub use check::{Verdict, check};
pub use diagnostic::{Diagnostic, Error};
pub use dlink::dlink;
pub use inspect::{Inspection, inspect};
pub use locate::{Locations, locate};
pub use map::Map;
pub use options::Options;
pub use output::Output;
pub use pack::{bundle, fatbin};
pub use slim::{SlimOptions, Slimmed, slim};
pub use toolchain::Toolchain;
pub use view_options::ViewOptions;
pub use wrap::wrap;

use crate::driver;
use gpuld_linker::Source;
use stack::on_own_stack;
use std::fmt;

/// The contents of a file. Its kind is told from the bytes.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    name: &'a str,
    bytes: &'a [u8],
}

impl<'a> Input<'a> {
    /// `name` is what diagnostics and the map call this input. The bytes need no alignment.
    pub fn new(name: &'a str, bytes: &'a [u8]) -> Self {
        Self { name, bytes }
    }

    fn source(&self) -> Source<'a> {
        Source::Bytes { name: self.name.to_owned(), bytes: self.bytes }
    }
}

impl fmt::Debug for Input<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Input").field("name", &self.name).field("size", &self.bytes.len()).finish()
    }
}

/// Links device code, as `gpuld link -shared FLAGS INPUTS` does. The inputs decide the vendor and
/// the processor.
///
/// They may be AMDGPU objects; cubins, fat binaries and objects from `nvcc -dc`; archives of these;
/// and linker scripts. LLVM bitcode, PTX and NVIDIA's LTO IR need a [`Toolchain`].
pub fn link(inputs: &[Input], options: &Options) -> Result<Output, Error> {
    on_own_stack(|| {
        let request = options.request();
        let following = inputs.iter().map(|input| gpuld_linker::Input {
            source: input.source(),
            extraction: request.extraction,
        });
        let inputs: Vec<_> = request.inputs.iter().cloned().chain(following).collect();
        require_any(&inputs).map_err(Error::new)?;
        let mut image = Vec::new();
        let report =
            driver::link::link(&request, &inputs, &options.files, &options.toolchain.0, &mut image)
                .report;
        Output::conclude(image, report.diagnostics, report.map)
    })
}

fn require_any<T>(inputs: &[T]) -> gpuld_linker::Result<()> {
    let error = || gpuld_linker::Diagnostic::error(crate::Code::Usage, "no inputs").into();
    if inputs.is_empty() { Err(error()) } else { Ok(()) }
}
