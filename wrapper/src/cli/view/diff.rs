use super::shared::{ScopeOptions, conclude};
use crate::cli::{Invocation, args, console};
use crate::flags::view::{Choice, Names};
use crate::inspect::changes::{Changes, MARKDOWN_ROWS};
use crate::inspect::diff;
use crate::inspect::images::{self, File, Reader};
use crate::inspect::report::FileReport;
use crate::sys::Disk;
use gpuld_linker::Result;
use gpuld_linker::base::text::Escaped;
use std::path::PathBuf;

const EXAMPLES: &str = "Examples:
  gpuld diff old.cubin new.cubin
  gpuld diff --resources --markdown old/libk.so new/libk.so";

/// Compare the device code of two files by meaning; exit with 0 if equal, 1 if not, 2 on trouble
#[derive(clap::Parser)]
#[command(name = "gpuld diff", after_help = EXAMPLES)]
#[command(group = clap::ArgGroup::new("of-resources").args(["json", "markdown", "name", "top"]).multiple(true).requires("resources"))]
pub struct Args {
    /// A code object or a cubin, or any file that holds some. What only it has is marked -
    a: PathBuf,
    /// Another. What only it has is marked +
    b: PathBuf,
    #[command(flatten)]
    scope: ScopeOptions,
    #[command(flatten)]
    choice: Choice,
    /// Show which kernels came, went, or changed in registers, stack, shared memory, spills or size
    #[arg(long, conflicts_with_all = ["order", "no_scoreboards", "no_mercury"])]
    resources: bool,
    /// Write those as JSON
    #[arg(long)]
    json: bool,
    /// Write those as Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    #[command(flatten)]
    names: Names,
    /// Only the first N of those kernels; Markdown has 100 unless told otherwise
    #[arg(long, value_name = "N")]
    top: Option<usize>,
}

pub fn run(invocation: Invocation) -> Result<()> {
    conclude(are_equal(invocation))
}

fn are_equal(invocation: Invocation) -> Result<bool> {
    let disk = Disk::default();
    let Some(args) = args::parse::<Args>(invocation.args, &disk)? else { return Ok(true) };
    let reader = Reader::new(&disk, None);
    let mut files = [reader.open(&args.a)?.required()?, reader.open(&args.b)?.required()?];
    images::choose(&mut files, &args.choice)?;
    if args.resources {
        return have_equal_resources(&files, &args, &reader);
    }
    let text = diff::text(&files[0].images, &files[1].images, args.scope.get(), &reader.workers)?;
    if !text.is_empty() {
        let [a, b] = files.map(|file| Escaped::text(file.path.as_os_str().as_encoded_bytes()));
        console::print(format!("--- {a}\n+++ {b}\n{text}"))?;
    }
    Ok(text.is_empty())
}

fn have_equal_resources([old, new]: &[File; 2], args: &Args, reader: &Reader) -> Result<bool> {
    console::report(&[old.warnings(), new.warnings()].concat());
    let (old, new) = (FileReport::of(old, &reader.workers)?, FileReport::of(new, &reader.workers)?);
    let mut changes = Changes::between(&old, &new, &args.names);
    changes.truncate(args.top.unwrap_or(if args.markdown { MARKDOWN_ROWS } else { usize::MAX }));
    console::print(match (args.json, args.markdown) {
        (true, _) => changes.json(),
        (_, true) => changes.markdown(),
        _ => changes.to_string(),
    })?;
    Ok(changes.is_empty())
}
