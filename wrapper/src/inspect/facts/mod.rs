//! What a device file means, as sorted lines of text: the ground of `dump` and `diff`.
//!
//! Every index and string offset is replaced by what it names, and everything that only follows
//! from the order of tables is left out. `docs/inspect.md` lists what counts. The text is a format
//! that users keep snapshots of: a change to it raises [`VERSION`].

mod amdgpu;
mod cubin;
mod hash_tables;
mod metadata;
mod names;
mod tables;

use gpuld_formats::Result;
use gpuld_formats::elf::Elf;
use names::Names;
use std::borrow::Cow;
use std::fmt;

pub const VERSION: u32 = 1;

/// Contents up to this size are spelt out; larger ones are given by a digest.
const MAX_SPELT_BYTES: usize = 32;

/// What counts in a comparison, beyond the default.
#[derive(Clone, Copy, Default)]
pub struct Scope {
    /// Also count the order of sections and symbols
    pub order: bool,
    /// Leave out the scoreboard bits of NVIDIA instructions, which nvlink reassigns from sm_100
    pub no_scoreboards: bool,
    /// Leave out a cubin's Mercury image
    pub no_mercury: bool,
    /// Whether the names within one attribute are sorted. Version 1 of the dump has them as stored.
    pub sorts_lists: bool,
}

/// A part of the file, such as a section, and all that is known of it.
#[derive(Default)]
pub struct Subject<'a> {
    /// What the part is called in any file that has it.
    pub title: String,
    pub summary: String,
    /// Sorted by the number, then by the text.
    pub lines: Vec<(u64, String)>,
    pub contents: Cow<'a, [u8]>,
    /// Subjects are sorted by this, then by title.
    rank: Rank,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    #[default]
    Header,
    Segment(usize),
    Loaded(u64),
    Unloaded,
    Note,
    Order,
}

impl Subject<'_> {
    fn new(rank: Rank, title: impl ToString, summary: impl ToString) -> Self {
        Self { rank, title: title.to_string(), summary: summary.to_string(), ..Self::default() }
    }

    fn add(&mut self, line: impl ToString) {
        self.add_at(0, line);
    }

    fn add_at(&mut self, position: u64, line: impl ToString) {
        self.lines.push((position, line.to_string()));
    }
}

impl fmt::Display for Subject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", format!("{} {}", self.title, self.summary).trim_end())?;
        if !self.contents.is_empty() {
            writeln!(f, "  {}", Bytes(&self.contents))?;
        }
        self.lines.iter().try_for_each(|(_, line)| writeln!(f, "  {line}"))
    }
}

/// The subjects of an ELF image, in an order that does not depend on the file's.
pub fn read<'a>(bytes: &'a [u8], scope: Scope) -> Result<Vec<Subject<'a>>> {
    let file = Elf::parse(bytes)?;
    let names = Names::new(&file)?;
    let mut subjects = match file.header().e_machine {
        object::elf::EM_CUDA => cubin::read(&file, &names, scope)?,
        _ => amdgpu::read(&file, &names)?,
    };
    if scope.order {
        subjects.extend(names.order(|section| cubin::counts(section, scope)));
    }
    names.spell(&mut subjects);
    subjects.iter_mut().for_each(|subject| subject.lines.sort_unstable());
    subjects.sort_by(|a, b| (a.rank, &a.title, &a.summary).cmp(&(b.rank, &b.title, &b.summary)));
    Ok(subjects)
}

/// An image that we cannot look into, such as bitcode.
pub fn opaque(bytes: &[u8]) -> Subject<'_> {
    let subject = Subject::new(Rank::Header, "contents", format!("size={:#x}", bytes.len()));
    Subject { contents: bytes.into(), ..subject }
}

/// Any number of bytes in one short line.
struct Bytes<'a>(&'a [u8]);

impl fmt::Display for Bytes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.iter().all(|&byte| byte == 0) {
            f.write_str("zeros")
        } else if self.0.len() <= MAX_SPELT_BYTES {
            write!(f, "bytes {}", Hex(self.0))
        } else {
            write!(f, "xxh3 {:016x}", twox_hash::XxHash3_64::oneshot(self.0))
        }
    }
}

/// Bytes in file order, in groups of four.
pub struct Hex<'a>(pub &'a [u8]);

impl fmt::Display for Hex<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(at, byte)| {
            write!(f, "{}{byte:02x}", if at % 4 == 0 && at > 0 { " " } else { "" })
        })
    }
}

/// An ELF constant's name without its prefix, or else its number.
fn constant(name: Option<&str>, number: impl fmt::LowerHex) -> String {
    let name = name.and_then(|name| name.split_once('_'));
    name.map_or_else(|| format!("{number:#x}"), |(_, name)| name.to_owned())
}
