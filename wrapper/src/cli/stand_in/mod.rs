//! Running a command in another tool's place, so that a build that worked with that tool still works.
//!
//! What gpuld does not know is handed over to the real tool, and with `GPULD_VERIFY` each link is
//! compared with the real tool's. All commands go through here, so none of them knows of either.

mod call;
mod hand_over;
mod reproduce;
mod trial;
mod verify;

use super::Invocation;
use call::Call;
use gpuld_linker::Result;

pub fn run(
    command: &'static str,
    run: fn(Invocation) -> Result<()>,
    invocation: Invocation,
) -> Result<()> {
    let Invocation { alias, args, disk } = invocation;
    let mut call = Call::new(command, alias, args, disk)?;
    hand_over::forward(&call)?;
    let archive = reproduce::take_option(&mut call);
    if verify::verify(&call)? && archive.is_none() {
        return Ok(());
    }
    let result = run(Invocation { alias, args: call.args.clone(), disk });
    if let Some(archive) = archive {
        // A link that fails is the one most worth reproducing.
        return result.and(reproduce::write(&archive, &call, disk));
    }
    result.map_err(|errors| hand_over::on_failure(&call, errors))
}
