//! Source positions from DWARF, in objects and in linked files.
//!
//! A place is a section and an offset in it, because objects and cubins give every section the
//! address 0. Debug information only ever adds detail to a message, so a damaged part of it
//! answers nothing rather than failing.

mod cubin_lines;
mod sections;
mod variables;

use crate::elf::Elf;
use cubin_lines::CubinLines;
use sections::Addresses;
use std::cell::OnceCell;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

/// `addr2line` recurses once for each function that is inlined in another.
const MAX_DEPTH: isize = 1000;

type Reader = gimli::EndianArcSlice<gimli::LittleEndian>;

/// A place in a source file. A line or column of 0 means that the compiler gave none.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Position {
    pub file: String,
    pub line: u32,
    pub column: u32,
}

/// `file:line`.
impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// One function that an instruction belongs to. Inlining gives an instruction several.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    /// The name as the linker sees it, if the debug information holds one.
    pub function: Option<Vec<u8>>,
    pub position: Option<Position>,
}

pub struct SourceMap {
    dwarf: Arc<gimli::Dwarf<Reader>>,
    addresses: Addresses,
    units: OnceCell<Option<addr2line::Context<Reader>>>,
    cubin_lines: Option<CubinLines>,
    variables: OnceCell<HashMap<Vec<u8>, Position>>,
}

impl SourceMap {
    /// `None` if the file has no line table that can be read.
    pub fn new(file: &Elf) -> Option<Self> {
        file.section_by_name(b".debug_line")?;
        let addresses = Addresses::of(file);
        let dwarf = Arc::new(sections::load(file, &addresses).ok()?);
        let is_cubin = file.header().e_machine == object::elf::EM_CUDA;
        Some(Self {
            units: OnceCell::new(),
            cubin_lines: is_cubin.then(|| CubinLines::read(&dwarf)),
            variables: OnceCell::new(),
            addresses,
            dwarf,
        })
    }

    /// `file:line` of the code at `offset` in the section with this index.
    pub fn line(&self, section: u32, offset: u64) -> Option<String> {
        let mut positions =
            self.frames(section, offset).into_iter().flat_map(|frame| frame.position);
        Some(positions.find(|position| position.line != 0)?.to_string())
    }

    /// `file:line` of the definition of the variable with this symbol name.
    pub fn variable(&self, name: &[u8]) -> Option<String> {
        self.variable_position(name).map(Position::to_string)
    }

    pub fn variable_position(&self, name: &[u8]) -> Option<&Position> {
        self.variables.get_or_init(|| variables::read(&self.dwarf)).get(name)
    }

    /// The functions that the code at this place belongs to, from the innermost inlined one to the
    /// one that has a symbol.
    pub fn frames(&self, section: u32, offset: u64) -> Vec<Frame> {
        let Some(address) = self.addresses.at(section, offset) else { return Vec::new() };
        let described = self.frames_in_units(address);
        let Some(lines) = &self.cubin_lines else { return described };
        // With `-lineinfo` a cubin's line table records the inlining; with `-G` its units do.
        let mut frames = lines.frames(address);
        if let ([only], [innermost, callers @ ..]) = (&mut frames[..], &described[..]) {
            only.function.clone_from(&innermost.function);
            frames.extend_from_slice(callers);
        }
        frames
    }

    fn frames_in_units(&self, address: u64) -> Vec<Frame> {
        let units = self.units.get_or_init(|| {
            let is_shallow = !nests_too_deep(&self.dwarf);
            is_shallow.then(|| addr2line::Context::from_arc_dwarf(self.dwarf.clone()).ok())?
        });
        let found = units.as_ref().map(|units| units.find_frames(address).skip_all_loads());
        let Some(Ok(mut found)) = found else { return Vec::new() };
        let position = |at: addr2line::Location| {
            let (line, column) = (at.line.unwrap_or(0), at.column.unwrap_or(0));
            Some(Position { file: at.file?.to_owned(), line, column })
        };
        std::iter::from_fn(|| found.next().ok()?)
            .map(|frame| Frame {
                function: frame.function.map(|function| function.name.to_vec()),
                position: frame.location.and_then(position),
            })
            .collect()
    }
}

/// A unit is read as far as it is sound, which is as far as `addr2line` gets.
fn nests_too_deep(dwarf: &gimli::Dwarf<Reader>) -> bool {
    let check = |header: gimli::UnitHeader<Reader>| -> gimli::Result<bool> {
        let abbreviations = dwarf.abbreviations(&header)?;
        let mut entries = header.entries_raw(&abbreviations, None)?;
        while !entries.is_empty() && entries.next_depth() <= MAX_DEPTH {
            if let Some(entry) = entries.read_abbreviation()? {
                entries.skip_attributes(entry.attributes())?;
            }
        }
        Ok(entries.next_depth() > MAX_DEPTH)
    };
    let mut headers = dwarf.units();
    std::iter::from_fn(|| headers.next().ok()?).any(|header| check(header) == Ok(true))
}

/// Joins the parts of a source file's path. An absolute part replaces those before it.
fn source_path(parts: impl IntoIterator<Item = Reader>) -> String {
    let parts = parts.into_iter().map(|part| String::from_utf8_lossy(&part).into_owned());
    parts.collect::<std::path::PathBuf>().to_string_lossy().into_owned()
}
