//! A GPU device linker and offload wrapper for AMDGPU and NVIDIA code, from memory to memory.
//!
//! | Function | Takes | Gives |
//! |---|---|---|
//! | [`link`] | Relocatable AMDGPU objects or cubins, and archives of them | A code object or a cubin that a runtime can load |
//! | [`bundle`] | Linked code objects | An offload bundle, as the HIP runtime reads it |
//! | [`fatbin`] | Cubins and PTX | A fat binary, as the CUDA driver reads it |
//! | [`wrap`] | Host objects that clang has put device code in | The host object that registers that code, linked |
//! | [`dlink`] | Host objects from `nvcc -dc` | The same for those |
//! | [`slim`](slim()) | A finished library, program or wheel | A smaller one, and what was saved |
//! | [`inspect`](inspect()) | Any files with device code | Their images and kernels, with sizes and resources |
//! | [`check`] | Finished files, and a script with budgets | The assertions that fail, and the kernels that are over |
//! | [`locate`] | A file, and addresses or symbols | Their sections, symbols and source lines |
//!
//! No function prints, exits or keeps state, and without a [`Toolchain`] none opens a file or starts a
//! process. Any number of threads may call them at once. A call needs at most 256 KiB of the caller's
//! stack, and its threads have ended when it returns. The bytes of a result depend on the inputs and
//! options alone.
//!
//! ```
//! use gpuld::{Input, Options};
//!
//! # let kernel = include_bytes!("../examples/saxpy/kernel.o");
//! # let scale = include_bytes!("../examples/saxpy/scale.o");
//! let options = Options::new().flags(["--no-undefined", "--gc-sections"])?;
//! let inputs = [Input::new("kernel.o", kernel), Input::new("scale.o", scale)];
//! let output = gpuld::link(&inputs, &options)?;
//! assert!(output.bytes().starts_with(b"\x7fELF"));
//!
//! let error = gpuld::link(&inputs[..1], &options).unwrap_err();
//! assert_eq!(error.diagnostics()[0].code(), gpuld::Code::UndefinedSymbol);
//! assert_eq!(error.diagnostics()[0].symbol(), Some("scale"));
//! # Ok::<(), gpuld::Error>(())
//! ```

#![deny(missing_docs)]

mod api;
// For the executable and the generator of its manual. It is no part of the interface.
#[doc(hidden)]
pub mod cli;
mod driver;
mod flags;
mod inspect;
mod offload;
mod slim;
mod sys;
mod toolchain;

pub use api::{
    Diagnostic, Error, Input, Map, Options, Output, Toolchain, bundle, dlink, fatbin, link, wrap,
};
pub use api::{Inspection, Locations, Verdict, ViewOptions, check, inspect, locate, view};
pub use api::{SlimOptions, Slimmed, slim};
pub use gpuld_linker::{Code, Severity};
