use crate::toolchain::Named;
use std::path::PathBuf;

/// The compilers that a call may run, for inputs that are not machine code yet. No other program is
/// looked for, and an input that needs another is an error.
///
/// A compiler works in a temporary folder, which is gone when the call returns. What it prints comes
/// back as a diagnostic with the code [`Tool`](crate::Code::Tool).
///
/// ```
/// use gpuld::{Options, Toolchain};
///
/// let toolchain = Toolchain::new().cuda("/usr/local/cuda").llvm("/opt/rocm/llvm/bin/llvm-lto2");
/// let options = Options::new().toolchain(toolchain);
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Toolchain(pub(super) Named);

impl Toolchain {
    /// No compilers.
    pub fn new() -> Self {
        Self::default()
    }

    /// The `llvm-lto2` or `clang` that compiles LLVM bitcode. A bare name is looked up on `PATH`.
    pub fn llvm(self, program: impl Into<PathBuf>) -> Self {
        Self(Named { llvm: Some(program.into()), ..self.0 })
    }

    /// The CUDA toolkit whose `bin/ptxas` compiles PTX, and whose `bin/nvlink` optimizes LTO IR.
    pub fn cuda(self, folder: impl Into<PathBuf>) -> Self {
        Self(Named { toolkit: Some(folder.into()), ..self.0 })
    }

    /// The path of the `ptxas` that compiles PTX, in place of the toolkit's.
    pub fn ptxas(self, program: impl Into<PathBuf>) -> Self {
        Self(Named { ptxas: Some(program.into()), ..self.0 })
    }
}
