//! `gpuld-manual SHARE` fills a `share` folder with man pages and shell completions, made from the
//! definitions that the commands parse their arguments with.

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

/// Where each shell looks.
const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/gpuld"),
    (Shell::Fish, "fish/vendor_completions.d/gpuld.fish"),
    (Shell::Zsh, "zsh/site-functions/_gpuld"),
];

fn main() -> io::Result<()> {
    let share = std::env::args_os().nth(1).map(PathBuf::from);
    let share = share.ok_or_else(|| io::Error::other("usage: gpuld-manual SHARE"))?;
    let mut gpuld = gpuld::cli::definition();
    gpuld.build();
    let source = format!("gpuld {}", gpuld.get_version().unwrap_or_default());
    for command in [&gpuld].into_iter().chain(gpuld.get_subcommands()) {
        write_page(command, &source, &share.join("man/man1"))?;
    }
    for (shell, path) in COMPLETIONS {
        clap_complete::generate(shell, &mut gpuld, "gpuld", &mut create(&share.join(path))?);
    }
    Ok(())
}

fn write_page(command: &Command, source: &str, folder: &Path) -> io::Result<()> {
    // The generator would run the lines of the examples together, so they are set here.
    let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let page = Man::new(command.clone().after_help(None::<&str>)).source(source).manual("gpuld");
    let mut file = create(&folder.join(page.get_filename()))?;
    page.render(&mut file)?;

    let mut section = Roff::new();
    section.control("SH", ["EXAMPLES"]).control("nf", []);
    for line in examples.lines().filter(|line| !["Example:", "Examples:"].contains(line)) {
        section.text([roman(line.trim_start())]);
    }
    section.control("fi", []).to_writer(&mut file)
}

fn create(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create(path)
}
