//! Parses a command's arguments with clap, and prints the help if that is what they ask for.

use super::console;
use crate::flags::args::{expand_response_files, split, usage_error};
use gpuld_linker::{Files, Result};
use std::ffi::OsString;

/// Parses a command's arguments: response files, then single-dash long options, then clap.
/// Returns `None` if help or the version was asked for and has been printed.
pub fn parse<T: clap::Parser>(args: Vec<OsString>, files: &dyn Files) -> Result<Option<T>> {
    let Some(matches) = matches(T::command(), expand_response_files(args, files)?)? else {
        return Ok(None);
    };
    Ok(Some(T::from_arg_matches(&matches).map_err(usage_error)?))
}

/// As `parse`, for a caller that has read the response files and needs the options' order.
pub fn matches(command: clap::Command, args: Vec<OsString>) -> Result<Option<clap::ArgMatches>> {
    unless_help(split(command, args))
}

/// Prints the help or the version, if that is what clap has come back with.
pub fn unless_help<T>(parsed: clap::error::Result<T>) -> Result<Option<T>> {
    match parsed {
        Ok(parsed) => Ok(Some(parsed)),
        Err(error) if error.use_stderr() => Err(usage_error(error).into()),
        Err(help) => console::print(help.to_string()).map(|()| None),
    }
}
