//! What is at a place, as text and as JSON.

use crate::inspect::images::Image;
use gpuld_linker::base::text::Escaped;
use serde::Serialize;
use std::fmt;

/// Rises when a field of the JSON goes or changes its meaning.
const VERSION: u32 = 1;

#[derive(Default, Serialize)]
pub struct Answer {
    /// The file or device that a process has mapped there.
    pub mapping: Option<String>,
    pub image: Option<ImageName>,
    #[serde(flatten)]
    pub place: Place,
    /// Why no more can be said.
    pub note: Option<String>,
    /// What lies there if the place is a host's copy of a device image.
    pub embedded: Option<Box<Answer>>,
}

#[derive(Serialize)]
pub struct ImageName {
    index: usize,
    target: String,
    #[serde(skip)]
    description: String,
}

impl ImageName {
    pub fn of(image: &Image) -> Self {
        Self { index: image.index, target: image.target.clone(), description: image.describe() }
    }
}

#[derive(Default, Serialize)]
pub struct Place {
    /// As the file has it, without a load base. Objects and cubins have none.
    pub address: Option<u64>,
    pub section: Option<Offset>,
    pub symbol: Option<Offset>,
    /// The innermost inlined function first. A variable has one frame, for its definition.
    pub frames: Vec<Frame>,
}

#[derive(Serialize)]
pub struct Offset {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub demangled: Option<String>,
    pub offset: u64,
}

#[derive(Serialize)]
pub struct Frame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: u32,
    pub column: u32,
}

impl Answer {
    pub fn note(note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..Self::default() }
    }

    pub fn text(&self, query: &str) -> String {
        format!("{}: {self}", Escaped::text(query))
    }

    /// One line.
    pub fn json(&self, query: &str) -> String {
        #[derive(Serialize)]
        struct Line<'a> {
            version: u32,
            query: &'a str,
            #[serde(flatten)]
            answer: &'a Answer,
        }
        let line = Line { version: VERSION, query, answer: self };
        serde_json::to_string(&line).expect("every key is a string") + "\n"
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
