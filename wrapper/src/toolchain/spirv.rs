//! Has the user's clang make HIP's portable image, which the runtime compiles for whichever GPU it finds.

use crate::sys::process::{Scratch, Tool};
use gpuld_linker::{Diagnostic, Result};
use std::ffi::OsString;
use std::path::Path;

pub fn link(
    clang: &Path,
    modules: &[&[u8]],
    options: &[OsString],
    is_verbose: bool,
) -> Result<Vec<u8>> {
    let scratch = Scratch::new()?;
    let (mut tool, output) = (Tool::new("the compiler", clang), scratch.path("image.spv"));
    tool.args([
        "--no-default-config",
        "-Qunused-arguments",
        "--target=spirv64-amd-amdhsa",
        "-march=amdgcnspirv",
    ]);
    for (index, module) in modules.iter().enumerate() {
        tool.arg(scratch.write(format!("{index}.o"), &[module])?);
    }
    tool.args(options).arg("-o").arg(&output);
    if is_verbose {
        tool.show();
    }
    tool.run()?;
    Ok(std::fs::read(&output)
        .map_err(|error| Diagnostic::io("read", "the compiler's output".as_ref(), error))?)
}
