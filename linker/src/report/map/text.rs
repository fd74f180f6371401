//! The map as text for people. Programs should read the JSON form.

use super::model::{Map, Resource, Symbol};
use crate::base::text::Escaped;
use gpuld_formats::names::demangle;
use std::fmt::{self, Display, Formatter};

impl Display for Map {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "Target: {}\n", Escaped::text(&self.target))?;
        writeln!(f, "{:>16} {:>8} {:>5} Out     In      Symbol", "Address", "Size", "Align")?;
        for section in &self.sections {
            let (address, size, align) = (section.address, section.size, section.align);
            let space = if section.space == "image" {
                String::new()
            } else {
                format!(" [space: {}]", section.space)
            };
            writeln!(
                f,
                "{address:16x} {size:8x} {align:5} {}{space}",
                Escaped::text(&section.name)
            )?;
            for piece in &section.pieces {
                let (address, size, align) = (piece.address, piece.size, piece.align);
                let file = Escaped::text(piece.file.as_deref().unwrap_or("<linker>"));
                let name = Escaped::text(&piece.name);
                writeln!(f, "{address:16x} {size:8x} {align:5}         {file}:({name})")?;
                piece.symbols.iter().try_for_each(|symbol| symbol.fmt(f))?;
            }
        }
        if !self.symbols.is_empty() {
            writeln!(f, "\nOther symbols:")?;
            self.symbols.iter().try_for_each(|symbol| symbol.fmt(f))?;
        }
        for kernel in &self.kernels {
            writeln!(f, "\nKernel {} in {}", Names(&kernel.name), Escaped::text(&kernel.file))?;
            kernel.resources.iter().try_for_each(|resource| writeln!(f, "  {resource}"))?;
        }
        Ok(())
    }
}

impl Display for Symbol {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:16x} {:8x} {:21} {}", self.address, self.size, "", Names(&self.name))
    }
}

/// Such as `registers 98, raised from 32, set by mix`.
impl Display for Resource {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.value)?;
        if self.value > self.declared {
            write!(f, ", raised from {}", self.declared)?;
        }
        for (index, callee) in self.set_by.iter().enumerate() {
            write!(
                f,
                "{}{}",
                if index == 0 { ", set by " } else { " -> " },
                Escaped::text(&demangle(callee.as_bytes()))
            )?;
        }
        self.note.iter().try_for_each(|note| write!(f, " ({})", Escaped::text(note)))
    }
}

/// The readable name, and the mangled one too, so that a search for either finds the line.
struct Names<'a>(&'a str);

impl Display for Names<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let readable = demangle(self.0.as_bytes());
        Escaped::text(&readable).fmt(f)?;
        if readable == self.0 { Ok(()) } else { write!(f, " [{}]", Escaped::text(self.0)) }
    }
}
