//! Arrays of constructors and destructors, and `__start_` and `__stop_` symbols. nvlink makes neither.
//!
//! PTX has no named sections, so clang turns each entry of `.init_array` into a pointer called
//! `__init_array_object_FUNCTION_HASH_PRIORITY`. Its kernel `nvptx$device$init` calls whatever lies
//! between the pointers `__init_array_start` and `__init_array_end`. We build that array and set the
//! two. They stay writable and the entries stay, so a runtime that builds its own array still works.

use crate::cuda::program::Program;
use crate::cuda::program::roles::{Role, Space};
use crate::input::extract::GlobalId;
use crate::input::object::SymbolRef;
use crate::layout::OutputSection;
use crate::resolve::{Location, Resolution};
use crate::{Code, Diagnostic, Result};
use gpuld_formats::elf::Place;

pub const POINTER_SIZE: u64 = 8;

/// The functions' addresses, followed by the two pointers to their start and end.
pub struct Array {
    /// `__init_array` or `__fini_array`.
    pub name: &'static str,
    pub functions: Vec<SymbolRef>,
    pub bounds: [GlobalId; 2],
}

impl Array {
    pub fn section_name(&self) -> &'static [u8] {
        if self.name == "__init_array" { b".init_array" } else { b".fini_array" }
    }

    /// The size without the two pointers.
    pub fn length(&self) -> u64 {
        self.functions.len() as u64 * POINTER_SIZE
    }

    pub fn size(&self) -> u64 {
        self.length() + 2 * POINTER_SIZE
    }
}

/// Builds each array that has entries, and takes over the names of its bounds.
pub fn arrays(program: &mut Program) -> Result<Vec<Array>> {
    const NAMES: [[&str; 4]; 2] = [
        ["__init_array", "__init_array_object_", "__init_array_start", "__init_array_end"],
        ["__fini_array", "__fini_array_object_", "__fini_array_start", "__fini_array_end"],
    ];
    let mut arrays = Vec::new();
    for [name, prefix, start, end] in NAMES {
        let resolution = &program.resolution;
        let mut entries = Vec::new();
        for id in
            resolution.global_ids().filter(|&id| resolution.name(id).starts_with(prefix.as_bytes()))
        {
            let defined =
                resolution.global(id).symbol.filter(|&symbol| program.home(symbol).is_some());
            entries.extend(defined.map(|symbol| entry(program, symbol)).transpose()?);
        }
        let is_taken = |name: &str| {
            resolution.find(name.as_bytes()).is_some_and(|id| !is_free_pointer(program, id))
        };
        if entries.is_empty() || is_taken(start) || is_taken(end) {
            continue;
        }
        entries.sort_by_key(|&(priority, _)| priority);
        let functions = entries.into_iter().map(|(_, function)| function).collect();
        let bounds = [start, end].map(|name| program.resolution.define(name.as_bytes()));
        arrays.push(Array { name, functions, bounds });
    }
    Ok(arrays)
}

/// Whether a name is undefined or a null pointer, and not something that the program or a script has set.
fn is_free_pointer(program: &Program, id: GlobalId) -> bool {
    match program.resolution.global(id).location {
        Location::Undefined | Location::Common { .. } => true,
        Location::Section { section, offset } => {
            let (object, section) = program.resolution.section(section);
            let pointer = section.data().iter().skip(offset as usize).take(POINTER_SIZE as usize);
            let mut relocations = object.relocations(section.index());
            program.role(object.id, section.index()) == Role::Merged(Space::Global)
                && pointer.copied().all(|byte| byte == 0)
                && relocations.all(|relocation| relocation.offset != offset)
        }
        _ => false,
    }
}

/// An entry's priority and function.
fn entry(program: &Program, pointer: SymbolRef) -> Result<(u32, SymbolRef)> {
    let (object, symbol) = (program.object(pointer.file), program.symbol(pointer));
    let read = || {
        let Place::Section(section) = symbol.place() else { return None };
        let suffix = symbol.name().rsplit(|&byte| byte == b'_').next()?;
        let priority = std::str::from_utf8(suffix).ok()?.parse().ok()?;
        let relocation =
            object.relocations(section).find(|relocation| relocation.offset == symbol.value())?;
        Some((priority, program.resolution.winner(object, relocation.symbol)))
    };
    read().ok_or_else(|| {
        let pointer = program.describe(pointer);
        let message = format!("{pointer} is not a function pointer whose name ends in a priority");
        let error = Diagnostic::error(Code::BadInput, message).symbol(symbol.name());
        error.file(&object.file).help("rename it, or link with --no-repair").into()
    })
}

/// A symbol for one end of a section.
pub struct Bound<'a> {
    pub symbol: GlobalId,
    pub section: &'a [u8],
    pub is_end: bool,
}

impl Bound<'_> {
    pub fn address(&self, section: &OutputSection) -> u64 {
        if self.is_end { section.end() } else { section.address }
    }
}

/// Takes over the undefined names `__start_NAME` and `__stop_NAME` of the sections that exist.
pub fn bounds<'a>(
    resolution: &mut Resolution<'a>,
    exists: impl Fn(&[u8]) -> bool,
) -> Vec<Bound<'a>> {
    let bound = |symbol: GlobalId| {
        let name = resolution.name(symbol);
        let stop = name.strip_prefix(b"__stop_");
        let section = stop.or(name.strip_prefix(b"__start_"))?;
        exists(section).then_some(Bound { symbol, section, is_end: stop.is_some() })
    };
    let undefined = resolution.global_ids().filter(|&id| !resolution.global(id).is_defined());
    let bounds: Vec<_> = undefined.filter_map(bound).collect();
    bounds.iter().for_each(|bound| _ = resolution.define(resolution.name(bound.symbol)));
    bounds
}
