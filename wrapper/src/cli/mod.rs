//! The one executable: it picks a command by its own name or by its first argument.

mod args;
mod compile_flags;
mod console;
mod containers;
#[cfg(fuzzing)]
pub mod fuzzing;
mod link;
mod offload;
mod script;
mod shims;
mod slim;
mod stand_in;
mod view;

use crate::flags::{dlink, wrap};
use crate::sys::{Disk, heap, interrupt, mapped};
use clap::CommandFactory;
use containers::{bundle, fatbin, package};
use gpuld_linker::{Code, Diagnostic, Errors, Result};
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;
use view::{check, diff, dump, extract, inspect, locate};

const ABOUT: &str = "A GPU device linker and offload wrapper";
const EXAMPLE: &str = "Example:\n  gpuld link -shared a.o b.o -o kernels.hsaco";

/// The words that a command was started with.
struct Invocation {
    /// The tool that we stand in for, such as `nvlink`; `None` under our own name.
    alias: Option<&'static str>,
    /// The arguments after the command's name, with response files still unread.
    args: Vec<OsString>,
    /// For all that a link reads.
    disk: &'static Disk,
}

struct Command {
    name: &'static str,
    /// The tools that it replaces, and whose names it answers to.
    aliases: &'static [&'static str],
    summary: &'static str,
    run: fn(Invocation) -> Result<()>,
    definition: fn() -> clap::Command,
}

#[rustfmt::skip]
const COMMANDS: &[Command] = &[
    Command { name: "link", aliases: &["ld.lld", "lld", "amdgcn-amdhsa-ld.lld", "nvlink", "clang-nvlink-wrapper"], run: link::run,
              definition: crate::flags::link::command, summary: "Link AMDGPU or NVIDIA device code" },
    Command { name: "wrap", aliases: &["clang-linker-wrapper"], run: offload::wrap,
              definition: wrap::Options::command, summary: "Link the device code of host objects, register it, and run the host linker" },
    Command { name: "dlink", aliases: &[], run: offload::dlink,
              definition: dlink::Options::command, summary: "Do what nvcc -dlink does, without a toolkit" },
    Command { name: "bundle", aliases: &["clang-offload-bundler"], run: bundle::run,
              definition: bundle::Options::command, summary: "Make, list and open offload bundles" },
    Command { name: "fatbin", aliases: &["fatbinary"], run: fatbin::run,
              definition: fatbin::Options::command, summary: "Make a CUDA fat binary" },
    Command { name: "package", aliases: &["llvm-offload-binary", "clang-offload-packager"], run: package::run,
              definition: package::Options::command, summary: "Make and open offload binaries" },
    Command { name: "slim", aliases: &[], run: slim::run,
              definition: slim::Args::command, summary: "Make a library, program, archive or wheel shorter" },
    Command { name: "shims", aliases: &[], run: shims::run,
              definition: shims::Options::command, summary: "Fill a folder with links under the replaced tools' names, for clang -B" },
    Command { name: "flags", aliases: &[], run: compile_flags::run,
              definition: compile_flags::Arguments::command, summary: "Print a compiler's options for separate compilation on AMDGPU" },
    Command { name: "inspect", aliases: &[], run: inspect::run,
              definition: inspect::Args::command, summary: "List the images, kernels and sizes in any file" },
    Command { name: "extract", aliases: &[], run: extract::run,
              definition: extract::Args::command, summary: "Take the device images out of any file" },
    Command { name: "dump", aliases: &[], run: dump::run,
              definition: dump::Args::command, summary: "Print a device file as canonical text" },
    Command { name: "diff", aliases: &[], run: diff::run,
              definition: diff::Args::command, summary: "Compare two device files by meaning" },
    Command { name: "check", aliases: &[], run: check::run,
              definition: check::Args::command, summary: "Apply a script's budgets to any finished file" },
    Command { name: "where", aliases: &[], run: locate::run,
              definition: locate::Args::command, summary: "Turn an address into a section, a symbol and a source line" },
    Command { name: "script", aliases: &[], run: script::run,
              definition: script::Arguments::command, summary: "Print the default linker script" },
];

pub fn main() -> ExitCode {
    heap::keep_freed_memory();
    interrupt::own_signals();
    interrupt::hear_from_children();
    mapped::report_shrinking(|error| console::report(&[error]));
    // An input that has shrunk looks damaged, so that cause comes first.
    let blame = |errors| mapped::check().err().map_or(errors, Errors::from);
    match dispatch(std::env::args_os()).map_err(blame) {
        Ok(()) => ExitCode::SUCCESS,
        Err(errors) => {
            console::report(&errors.0);
            ExitCode::FAILURE
        }
    }
}

fn dispatch(mut words: std::env::ArgsOs) -> Result<()> {
    let program = words.next().unwrap_or_default();
    let program = Path::new(&program).file_name().unwrap_or_default().to_string_lossy();
    // Distributions install tools under names like `ld.lld-22`.
    let program = program.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches('-');
    // The process ends with the command, which unmaps the inputs faster than we could.
    let disk = &*Box::leak(Box::default());
    let run = |command: &Command, alias, args| {
        stand_in::run(command.name, command.run, Invocation { alias, args, disk })
    };
    for command in COMMANDS {
        if let Some(&alias) = command.aliases.iter().find(|&&alias| alias == program) {
            return run(command, Some(alias), words.collect());
        }
    }
    let name = words.next().unwrap_or_default();
    match &*name.to_string_lossy() {
        "-h" | "--help" | "help" => console::print(usage()),
        "-V" | "--version" => console::print(format!("gpuld {}\n", env!("CARGO_PKG_VERSION"))),
        "" => Err(Diagnostic::error(Code::Usage, "no command given").note(usage()).into()),
        name => match COMMANDS.iter().find(|command| command.name == name) {
            Some(command) => run(command, None, words.collect()),
            None => Err(Diagnostic::error(Code::Usage, format!("unknown command '{name}'"))
                .help("gpuld --help lists the commands")
                .into()),
        },
    }
}

/// All commands as one tree, from which the man pages and the shell completions are generated.
pub fn definition() -> clap::Command {
    let commands = COMMANDS
        .iter()
        .map(|command| (command.definition)().name(command.name).about(command.summary));
    clap::Command::new("gpuld")
        .version(env!("CARGO_PKG_VERSION"))
        .about(ABOUT)
        .after_help(EXAMPLE)
        .subcommand_required(true)
        .disable_help_subcommand(true)
        .subcommands(commands)
}

fn usage() -> String {
    let commands: String = COMMANDS
        .iter()
        .map(|command| format!("  {:<9}{}\n", command.name, command.summary))
        .collect();
    format!("{ABOUT}\n\nUsage: gpuld COMMAND [OPTIONS]\n\nCommands:\n{commands}\n{EXAMPLE}\n")
}
