//! `gpuld wrap`, also as `clang-linker-wrapper`, and `gpuld dlink`.

use super::containers::bundle::compression_from_environment;
use super::{Invocation, args, console};
use crate::driver::targets::{Environment, Report};
use crate::driver::wrap::Request;
use crate::driver::{self, side_files};
use crate::flags::args::{expand_response_files, option_lookup};
use crate::flags::{self, args::expand_option_files};
use crate::offload::Compression;
use crate::offload::hostlink::line::{HostLine, partition};
use crate::sys::{Disk, write_through};
use crate::toolchain::Installed;
use clap::CommandFactory;
use gpuld_linker::{Code, Diagnostic, Result};
use std::path::{Path, PathBuf};

pub fn wrap(invocation: Invocation) -> Result<()> {
    let disk = invocation.disk;
    let words = expand_response_files(invocation.args, disk)?;
    let (own, host) = partition(words, option_lookup(flags::wrap::Options::command()));
    let Some(options) = args::parse::<flags::wrap::Options>(own, disk)? else { return Ok(()) };
    // With a host linker named, a build system is asking which one it is.
    if options.linker_path.is_none() && host.iter().any(|word| word == "--version") {
        return console::print(format!("gpuld {}\n", env!("CARGO_PKG_VERSION")));
    }
    let compression = options.compress.then(|| {
        let (version, level) = compression_from_environment();
        Compression { version, level: options.compression_level.unwrap_or(level) }
    });
    let request =
        Request { options, line: HostLine::parse(host), compression, ..Request::default() };
    let Request { options, line, .. } = &request;
    if line.items.is_empty() && !(request.runs_linker() && options.linker_path.is_some()) {
        let error = Diagnostic::error(Code::Usage, "no input files");
        return Err(error.help("gpuld wrap --help shows an example").into());
    }
    let rule = options.dependency_file.as_ref().filter(|_| !options.dry_run);
    conclude(driver::wrap::wrap(&request, environment(disk)))?;
    // Only the host linker has read these so far.
    line.side_files
        .iter()
        .filter(|_| rule.is_some())
        .try_for_each(|file| disk.open(file).map(drop))?;
    write_rule(rule, &line.output, disk)
}

pub fn dlink(invocation: Invocation) -> Result<()> {
    let disk = invocation.disk;
    let words = expand_response_files(expand_option_files(invocation.args, disk)?, disk)?;
    let words = flags::nvcc::own_words(words, option_lookup(flags::dlink::Options::command()))?;
    let Some(options) = args::parse::<flags::dlink::Options>(words, disk)? else { return Ok(()) };
    options.check()?;
    conclude(driver::dlink::dlink(&options, environment(disk)))?;
    let rule = options.dependency_file.as_ref().filter(|_| !options.dry_run);
    write_rule(rule, &options.output(), disk)
}

fn environment(disk: &Disk) -> Environment<'_> {
    Environment { files: disk, toolchain: &Installed, deliver: &console::write }
}

fn conclude(Report { warnings, result }: Report) -> Result<()> {
    console::report(&warnings);
    result
}

/// Lists every file that was read, for make.
fn write_rule(path: Option<&PathBuf>, output: &Path, disk: &Disk) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    write_through(path, &[&side_files::dependency_rule(output, &disk.paths())])
}
