//! What is at a place, as text and as JSON.

use crate::inspect::images::Image;
use crate::inspect::text::json_line;
use gpuld_linker::Errors;
use gpuld_linker::base::text::Escaped;
use serde::Serialize;
use std::fmt;

/// What is at one place.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Answer {
    /// The file or device that a process has mapped there.
    pub mapping: Option<String>,
    /// The image, unless the place is in host code or the image is the whole file.
    pub image: Option<ImageName>,
    /// The section, the symbol and the source line.
    #[serde(flatten)]
    pub place: Place,
    /// Why no more can be said.
    pub note: Option<String>,
    /// What lies there if the place is a host's copy of a device image.
    pub embedded: Option<Box<Answer>>,
}

/// One of a file's images.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ImageName {
    /// Its place among the file's images, from 0.
    pub index: usize,
    /// Such as `gfx90a:xnack+` or `sm_80`.
    pub target: String,
    #[serde(skip)]
    description: String,
}

impl ImageName {
    pub(crate) fn of(image: &Image) -> Self {
        Self { index: image.index, target: image.target.clone(), description: image.describe() }
    }
}

/// A place in an ELF file.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Place {
    /// As the file has it, without a load base. Objects and cubins have none.
    pub address: Option<u64>,
    /// The section that holds it.
    pub section: Option<Offset>,
    /// The smallest symbol that covers it.
    pub symbol: Option<Offset>,
    /// The innermost inlined function first. A variable has one frame, for its definition.
    pub frames: Vec<Frame>,
}

/// A distance from the start of a section or a symbol.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Offset {
    /// As the file spells it.
    pub name: String,
    /// A symbol's name as people read it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub demangled: Option<String>,
    /// In bytes.
    pub offset: u64,
}

/// A function and a position in its source.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Frame {
    /// Demangled.
    pub function: Option<String>,
    /// The source file, as the compiler named it.
    pub file: Option<String>,
    /// 0 if the compiler gave none.
    pub line: u32,
    /// 0 if the compiler gave none.
    pub column: u32,
}

impl Answer {
    pub(crate) fn note(note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..Self::default() }
    }

    /// Stands for a question that has no answer.
    pub(crate) fn failure(errors: &Errors) -> Self {
        Self::note(&errors.0[0].message)
    }

    pub(crate) fn text(&self, query: &str) -> String {
        format!("{}: {self}", Escaped::text(query))
    }

    /// One line.
    pub(crate) fn json(&self, query: &str) -> String {
        #[derive(Serialize)]
        struct Line<'a> {
            query: &'a str,
            #[serde(flatten)]
            answer: &'a Answer,
        }
        json_line(Line { query, answer: self })
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Place { address, section, symbol, frames } = &self.place;
        let place = section.iter().chain(symbol).rev().map(Offset::to_string);
        let mut parts =
            Vec::from_iter(section.is_some().then(|| Vec::from_iter(place).join(" in ")));
        parts.extend(address.map(|address| format!("address {address:#x}")));
        parts.extend(self.mapping.clone());
        parts.extend(self.image.iter().map(|image| image.description.clone()));
        parts.extend(self.note.clone());
        writeln!(f, "{}", Escaped::text(&parts.join(", ")))?;
        for (depth, frame) in frames.iter().enumerate() {
            let lead = if depth == 0 { "" } else { "inlined into " };
            writeln!(f, "  {lead}{}", Escaped::text(&frame.to_string()))?;
        }
        self.embedded.iter().try_for_each(|inner| write!(f, "  holds {inner}"))
    }
}

impl fmt::Display for Offset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}+{:#x}", self.demangled.as_ref().unwrap_or(&self.name), self.offset)
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [function, file] =
            [&self.function, &self.file].map(|name| name.as_deref().unwrap_or("??"));
        write!(f, "{function} at {file}:{}", self.line)?;
        if self.column != 0 { write!(f, ":{}", self.column) } else { Ok(()) }
    }
}
