//! The viewers' options, as far as the commands and the library share them.

use gpuld_linker::base::glob::Glob;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;

// Which of a file's images a command works on.
#[derive(clap::Args, Default)]
pub struct Choice {
    /// Only the image with this number in the list of `gpuld inspect`
    #[arg(long, value_name = "N")]
    pub image: Option<usize>,
    /// Only the images for these targets, such as gfx90a, sm_80,sm_90 or 'gfx11*'
    #[arg(long, value_name = "TARGETS", value_delimiter = ',')]
    pub arch: Vec<String>,
}

impl Choice {
    pub fn is_made(&self) -> bool {
        self.image.is_some() || !self.arch.is_empty()
    }
}

#[derive(clap::Args, Default)]
pub struct Names {
    /// Only kernels and symbols with this in their mangled or demangled name; * and ? are wildcards
    #[arg(long, value_name = "TEXT", value_parser = anywhere)]
    name: Vec<Glob>,
}

fn anywhere(text: &str) -> Result<Glob, std::convert::Infallible> {
    // Brackets are a part of C++ names, as in `operator[]`, so they are no wildcards here.
    let text = text.replace('\\', r"\\").replace('[', r"\[");
    Ok(Glob::new(format!("*{text}*").as_bytes()))
}

impl Names {
    pub fn is_given(&self) -> bool {
        !self.name.is_empty()
    }

    pub fn admit(&self, mangled: &str, demangled: &str) -> bool {
        let matches = |pattern: &Glob| {
            pattern.matches(mangled.as_bytes()) || pattern.matches(demangled.as_bytes())
        };
        !self.is_given() || self.name.iter().any(matches)
    }
}

#[derive(clap::Args, Default)]
pub struct Threads {
    /// Use at most this many threads
    #[arg(long = "threads", value_name = "N")]
    pub limit: Option<NonZeroUsize>,
}

#[derive(clap::Parser, Default)]
pub struct Inspect {
    /// One screen: sizes by target and kind, the largest templates, duplicates, what slim would save
    #[arg(long)]
    pub summary: bool,
    /// Only the first N kernels of all; with --summary, the rows of each table
    #[arg(long, value_name = "N")]
    pub top: Option<NonZeroUsize>,
    /// Which kernels come first: those with the most of this, or with the lowest occupancy
    #[arg(long, value_name = "KEY", default_value = "code", conflicts_with = "summary")]
    pub sort: Sort,
    #[command(flatten)]
    pub choice: Choice,
    #[command(flatten)]
    pub names: Names,
    #[command(flatten)]
    pub threads: Threads,
}

#[derive(Debug, Clone, Copy, Default, clap::ValueEnum)]
pub enum Sort {
    #[default]
    Code,
    Registers,
    Stack,
    Shared,
    Spills,
    Occupancy,
}

#[derive(clap::Parser)]
pub struct Check {
    /// A linker script whose ASSERTs are applied; give it again for more
    #[arg(short = 'T', long = "script", value_name = "FILE", required = true)]
    pub scripts: Vec<PathBuf>,
    /// Also look in this folder for scripts
    #[arg(short = 'L', long = "library-path", value_name = "DIR")]
    pub library_paths: Vec<PathBuf>,
    #[command(flatten)]
    pub choice: Choice,
    #[command(flatten)]
    pub threads: Threads,
}

#[derive(clap::Parser, Default)]
pub struct Locate {
    /// Where the file or one of its symbols was loaded; in a cubin it places one section
    #[arg(long, visible_alias = "load-base", value_name = "[SYMBOL=]ADDRESS")]
    pub base: Vec<Base>,
    #[command(flatten)]
    pub choice: Choice,
    #[command(flatten)]
    pub threads: Threads,
}

/// Hexadecimal after `0x` or when padded with zeros, as nm and readelf print it. Otherwise decimal.
pub fn number(text: &str) -> Option<u64> {
    let text = text.trim();
    let padded = Some(text).filter(|text| text.starts_with('0'));
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")).or(padded) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Where a file was loaded, or where one of its symbols or sections was.
#[derive(Clone)]
pub struct Base {
    pub name: Option<String>,
    pub address: u64,
}

impl FromStr for Base {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, address) =
            text.rsplit_once('=').map_or((None, text), |(name, rest)| (Some(name), rest));
        let address =
            number(address).ok_or("an address is decimal, or hexadecimal after 0x or 0")?;
        Ok(Self { name: name.map(str::to_owned), address })
    }
}
