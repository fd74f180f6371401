//! The options for bitcode inputs, and their way to the code generator.

use super::Request;
use super::table::{Row, valued};
use crate::files::Disk;
use gpuld_linker::{Result, input::Loaded};

#[derive(Default)]
pub struct Settings {}

pub const ROWS: &[Row] = &[
    valued("plugin-opt mllvm lto-partitions", "OPTION", |_, _| Ok(())),
    super::table::flag("lto-O0 lto-O1 lto-O2 lto-O3 lto-CGO0 lto-CGO1 lto-CGO2 lto-CGO3", |_| {}),
];

/// The inputs with their bitcode compiled.
pub(super) fn lower<'a>(_: &Request, loaded: Loaded<'a>, _: &'a Disk) -> Result<Loaded<'a>> {
    Ok(loaded)
}
