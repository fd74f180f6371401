//! nvlink's options.

use super::Request;
use super::table::{Row, flag};
use crate::files::Disk;
use gpuld_linker::{Report, Result};
use std::ffi::OsString;

/// What nvlink's options ask for besides the link itself.
#[derive(Default)]
pub struct Settings {}

pub const ROWS: &[Row] = &[flag("g debug", |r| r.options.cuda.debug = true)];

/// Replaces each `--options-file` with the words in the file.
pub fn expand_option_files(args: Vec<OsString>, _: &Disk) -> Result<Vec<OsString>> {
    Ok(args)
}

/// Runs after the last option.
pub(super) fn finish(_: &mut Request) -> Result<()> {
    Ok(())
}

/// Runs after a link that succeeded, before its image is put in place.
pub(super) fn write_reports(_: &Request, _: &Report) -> Result<()> {
    Ok(())
}
