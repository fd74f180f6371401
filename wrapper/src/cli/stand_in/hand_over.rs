//! Leaving a command to the real tool, by becoming that tool.

use super::call::Call;
use crate::cli::console;
use crate::sys::process;
use gpuld_linker::base::text::Escaped;
use gpuld_linker::{Code, Diagnostic, Errors, Result, Severity};
use std::env;
use std::process::Command;

/// Is in the line that tells of a hand-over.
pub const NOTICE: &str = "handing over to";
/// Set for the real tool while a link is verified, since it may call the shims in its turn.
pub const ALWAYS_FORWARD: &str = "GPULD_FORWARD";

/// Returns only if the call is gpuld's business. A host link is not: it reaches us under lld's name
/// with `clang -B shims -fuse-ld=lld`, and compiler drivers always tell one by naming an emulation.
pub fn forward(call: &Call) -> Result<()> {
    let Some(alias) = call.alias else { return Ok(()) };
    let emulation =
        call.words.windows(2).rfind(|pair| pair[0] == "-m").map(|pair| pair[1].to_string_lossy());
    let is_host =
        |name: &str| name != "elf64_amdgpu" && (name.starts_with("elf") || name.contains("linux"));
    let reason = match emulation.filter(|name| ["ld.lld", "lld"].contains(&alias) && is_host(name))
    {
        Some(emulation) => format!("-m {emulation} asks for a host link"),
        None if env::var_os(ALWAYS_FORWARD).is_some() => "a link is being verified".into(),
        None => return Ok(()),
    };
    let Some(real) = call.real_program() else {
        let error =
            Diagnostic::error(Code::Tool, format!("{reason}, and no real {alias} was found"));
        return Err(error
            .help("put it on PATH, or name the host's lld with clang's --ld-path")
            .into());
    };
    Err(process::exec(Command::new(real).args(&call.args)).into())
}

/// Hands over if all that went wrong is that gpuld does not know something. Otherwise it returns the
/// errors, with the reason if there was one against a hand-over.
pub fn on_failure(call: &Call, mut errors: Errors) -> Errors {
    let mut failures: Vec<_> =
        errors.0.iter_mut().filter(|error| error.severity == Severity::Error).collect();
    let is_unknown = failures.iter().all(|error| error.is_unknown);
    let Some(first) = failures.first_mut().filter(|_| is_unknown && call.alias.is_some()) else {
        return errors;
    };
    let Some(real) = call.real_program() else { return errors };
    let obstacle = if env::var_os("GPULD_STRICT")
        .is_some_and(|value| !value.is_empty() && value != "0")
    {
        "GPULD_STRICT is set".into()
    } else if let Some(option) = call.own_option() {
        format!("{} would be lost", option.display())
    } else {
        let cause = Escaped::text(&first.message);
        console::trace(format!("gpuld: note: {cause}; {NOTICE} {}\n", real.display()).as_bytes());
        return process::exec(Command::new(real).args(&call.args)).into();
    };
    first.notes.push(format!("this is not left to {}, as {obstacle}", real.display()));
    errors
}
