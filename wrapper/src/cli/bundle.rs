use super::Invocation;
use gpuld_linker::{Code, Diagnostic, Result};

pub fn run(_: Invocation) -> Result<()> {
    Err(Diagnostic::error(Code::Unsupported, "this command is not written yet").into())
}
