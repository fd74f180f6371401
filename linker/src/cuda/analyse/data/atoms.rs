//! Splitting an object's sections of data at its variables, and which of those the host may use.

use crate::cuda::analyse::live::Retained;
use crate::cuda::program::Program;
use crate::cuda::program::roles::{Role, Space};
use crate::cuda::select::modules::is_device_runtime;
use crate::cuda::select::names::Names;
use crate::input::object::{Object, SectionId, SymbolRef};
use foldhash::{HashMap, HashSet};
use gpuld_formats::cuda;
use gpuld_formats::elf::{Place, Section, Symbol};
use object::elf;
use std::ops::Range;

/// A stretch of a section that stays or goes as a whole: a variable, or several that overlap.
pub struct Atom {
    pub section: SectionId,
    pub range: Range<u64>,
    /// The first variable in it; `None` if it is a whole section.
    pub variable: Option<SymbolRef>,
    /// Why it stays even if no device code can reach it.
    pub reason: Option<&'static str>,
}

/// Decides which variables stay for the sake of the host, the command line or a script.
pub struct Roots<'r> {
    pub retained: &'r Retained<'r>,
    /// The names of `-u` and those that the script reads.
    pub named: HashSet<&'r [u8]>,
    /// `--variables-used`
    pub listed: Names,
    /// The variables that the host code uses, if it is known to use no others.
    pub used_by_host: Option<&'r Names>,
}

impl Roots<'_> {
    /// The atoms of an object, by section and then by offset.
    pub fn split(&self, program: &Program, object: &Object) -> Vec<Atom> {
        let mut symbols: HashMap<u32, Vec<Symbol>> =
            program.unit(object.id).data_sections().map(|index| (index, Vec::new())).collect();
        if symbols.is_empty() {
            return Vec::new();
        }
        let mut is_referred_to = vec![false; object.symbols.len() as usize];
        for section in 0..object.elf.section_count() {
            let relocations = program.all_relocations(object.id, section);
            relocations.for_each(|relocation| is_referred_to[relocation.symbol as usize] = true);
        }
        for symbol in object.symbols.iter() {
            if let Place::Section(index) = symbol.place()
                && (symbol.kind() != elf::STT_SECTION || is_referred_to[symbol.index() as usize])
            {
                symbols.entry(index).and_modify(|symbols| symbols.push(symbol));
            }
        }
        let of_section = |index: u32| {
            let symbols = symbols.remove(&index).unwrap_or_default();
            let whole = |reason| {
                let section = object.section_id(index);
                vec![Atom { section, range: 0..u64::MAX, variable: None, reason: Some(reason) }]
            };
            self.split_section(program, object, object.elf.section(index), symbols)
                .unwrap_or_else(whole)
        };
        program.unit(object.id).data_sections().flat_map(of_section).collect()
    }

    /// Fails with the reason for which the section stays whole.
    fn split_section(
        &self,
        program: &Program,
        object: &Object,
        section: Section,
        mut symbols: Vec<Symbol>,
    ) -> Result<Vec<Atom>, &'static str> {
        const UNCLEAR: &str = "has contents or users that belong to no one variable";
        let (id, role) =
            (object.section_id(section.index()), program.role(object.id, section.index()));
        if self.retained.sections.contains(&id) {
            return Err("the script keeps whole");
        }
        let is_variable = |symbol: &Symbol| {
            symbol.kind() == cuda::STT_VARIABLE
                && (1..=section.size().saturating_sub(symbol.value())).contains(&symbol.size())
        };
        let is_for_users = matches!(role, Role::Merged(Space::Global | Space::Constant(3)));
        if !is_for_users || !symbols.iter().all(is_variable) {
            return Err(UNCLEAR);
        }
        symbols.sort_by_key(Symbol::value);
        let mut atoms: Vec<Atom> = Vec::new();
        for symbol in symbols {
            let variable = SymbolRef { file: object.id, index: symbol.index() };
            let reason = (program.winner(variable) == variable)
                .then(|| self.reason(object, symbol))
                .flatten();
            let range = symbol.value()..symbol.value() + symbol.size();
            match atoms.last_mut().filter(|last| range.start < last.range.end) {
                Some(last) => {
                    last.range.end = last.range.end.max(range.end);
                    last.reason = last.reason.or(reason);
                }
                None => atoms.push(Atom { section: id, range, variable: Some(variable), reason }),
            }
        }
        let ends = [0].into_iter().chain(atoms.iter().map(|atom| atom.range.end));
        let starts = atoms.iter().map(|atom| atom.range.start).chain([section.size()]);
        let is_padding = |(start, end): (u64, u64)| {
            let gap = section.data().get(start as usize..end as usize);
            gap.is_none_or(|gap| gap.iter().all(|&byte| byte == 0))
        };
        let mut relocations = program.all_relocations(object.id, section.index());
        let is_covered = ends.zip(starts).all(is_padding)
            && relocations.all(|relocation| find(&atoms, id, relocation.offset).is_some());
        if is_covered { Ok(atoms) } else { Err(UNCLEAR) }
    }

    fn reason(&self, object: &Object, variable: Symbol) -> Option<&'static str> {
        let name = variable.name();
        // nvcc registers a `static` variable under such a name. clang makes it global.
        let is_visible = !variable.is_local() || name.starts_with(b"__nv_static_");
        let is_for_runtime = is_device_runtime(&object.file)
            || name.starts_with(b"__init_array_")
            || name.starts_with(b"__fini_array_");
        match self.used_by_host {
            _ if self.named.contains(name) => Some("is named by -u or by the script"),
            _ if self.listed.include(name) => Some("is named by --variables-used"),
            _ if variable.other().0 & cuda::STO_MANAGED != 0 => Some("is a managed variable"),
            _ if !is_visible => None,
            _ if is_for_runtime => Some("the runtime may look up"),
            Some(used) => used.include(name).then_some("the host code uses"),
            None => Some("the host may register or look up"),
        }
    }
}

/// The position of the atom that holds an offset into a section. `atoms` are in order.
pub fn find(atoms: &[Atom], section: SectionId, offset: u64) -> Option<usize> {
    let position =
        atoms.partition_point(|atom| (atom.section, atom.range.end) <= (section, offset));
    let atom = atoms.get(position)?;
    (atom.section == section && atom.range.contains(&offset)).then_some(position)
}
