//! One pass over an object: its functions, and the role of each of its sections.
//!
//! All indices and records that later phases follow are checked here.

use super::mercury::Mercury;
use super::roles::{Function, Part, Role, Space};
use crate::cuda::attributes::{self, check_records, malformed, records, unknown_type};
use crate::cuda::symbol_kinds::{is_image, is_reserved_shared, is_shared};
use crate::input::extract::GlobalId;
use crate::input::object::Object;
use gpuld_formats::cuda::{self, callgraph, note, nvinfo};
use gpuld_formats::elf::{Place, Section, Symbol, notes};
use gpuld_formats::{Error, Result};
use object::elf;

pub struct Variable {
    pub global: Option<GlobalId>,
    pub section: u32,
    pub is_weak: bool,
}

#[derive(Default)]
pub struct Unit<'a> {
    /// By section index.
    pub roles: Vec<Role>,
    pub functions: Vec<Function<'a>>,
    /// A function's number, and a shared variable or texture that its code refers to.
    pub uses: Vec<(u32, u32)>,
    /// The symbols of shared variables, reserved ones too, and of textures.
    pub placed_per_kernel: Vec<u32>,
    /// The index of `.nv.global`.
    pub zeroes: Option<u32>,
    /// The variables that the object defines, in any memory space.
    pub variables: Vec<Variable>,
    /// The index of `.nv.info`, or 0.
    pub info: u32,
    pub call_graph: &'a [u8],
    pub prototypes: &'a [u8],
    pub compat: &'a [u8],
    pub tool_notes: &'a [u8],
    pub target_note: Option<note::Target<'a>>,
    pub virtual_sm: u16,
    pub mercury: Option<Mercury<'a>>,
}

pub fn scan<'a>(object: &Object<'a>) -> Result<Unit<'a>> {
    let roles = vec![Role::Table; object.elf.section_count() as usize];
    let mut unit = Unit { roles, virtual_sm: note::virtual_sm(&object.elf), ..Unit::default() };
    let native = || object.elf.sections().skip(1).filter(|section| !section.has(cuda::SHF_MERCURY));
    let is_code = |section: &Section| section.has(elf::SHF_EXECINSTR);
    native().filter(is_code).try_for_each(|code| unit.add_function(object, code))?;
    for section in native().filter(|section| !is_code(section)) {
        unit.classify(object, section)?;
    }
    unit.check_symbols(object)?;
    unit.check_call_graph(object)?;
    unit.read_module_info(object);
    unit.list_variables(object);
    unit.find_uses(object);
    unit.mercury = Mercury::scan(object, &unit.roles, &unit.functions, unit.info)?;
    Ok(unit)
}

impl<'a> Unit<'a> {
    /// The number of the function in whose code a symbol lies.
    pub fn function_at(&self, symbol: Symbol) -> Option<u32> {
        let Place::Section(section) = symbol.place() else { return None };
        let Role::Own(function, Part::Code) = self.roles[section as usize] else { return None };
        Some(function)
    }

    /// The indices of the sections of global and constant variables.
    pub fn data_sections(&self) -> impl Iterator<Item = u32> {
        let is_data = |role| matches!(role, Role::Merged(space) if space.is_data());
        (0..).zip(&self.roles).filter_map(move |(index, &role)| is_data(role).then_some(index))
    }

    fn add_function(&mut self, object: &Object<'a>, code: Section) -> Result<()> {
        // Before sm_90 the top byte holds the register count.
        let symbol = object.symbols.try_get(code.info() & 0xff_ffff)?;
        let is_inside = symbol.place() == Place::Section(code.index());
        if !is_inside || symbol.kind() != elf::STT_FUNC || !code.has_bytes() {
            return Err(malformed(code, "does not hold the function that it names"));
        }
        self.roles[code.index() as usize] = Role::Own(self.functions.len() as u32, Part::Code);
        self.functions.push(Function {
            file: object.id,
            symbol: symbol.index(),
            name: symbol.name(),
            is_local: symbol.is_local(),
            is_kernel: symbol.other().0 & cuda::STO_KERNEL != 0,
            registers: code.info() >> 24,
            frame: 0,
            old_barriers: ((code.flags() & cuda::SHF_BARRIERS).0 >> cuda::SHF_BARRIERS_SHIFT) as u8,
            sections: [code.index(), 0, 0, 0, 0],
        });
        Ok(())
    }

    fn classify(&mut self, object: &Object<'a>, section: Section<'a>) -> Result<()> {
        let (kind, has_owner) = (section.kind(), section.info() != 0);
        if kind == cuda::SHT_INFO {
            check_records(section, object.symbols.len())?;
        }
        self.roles[section.index() as usize] = match (kind, cuda::constant_bank(kind)) {
            (cuda::SHT_INFO, _) if has_owner => self.own(section, Part::Info)?,
            (cuda::SHT_SHARED, _) if has_owner => self.own(section, Part::Shared)?,
            (cuda::SHT_SHARED, _) => Role::SharedPool,
            (_, Some(0)) => self.own(section, Part::Parameters)?,
            (_, Some(2)) => self.own(section, Part::Literals)?,
            (_, Some(bank)) if !has_owner => Role::Merged(Space::Constant(bank)),
            (cuda::SHT_GLOBAL | cuda::SHT_GLOBAL_INIT, _) => Role::Merged(Space::Global),
            (cuda::SHT_RESERVED_SHARED, _) => Role::Merged(Space::ReservedShared),
            (elf::SHT_PROGBITS, _) if !section.has(elf::SHF_ALLOC) => Role::Merged(Space::Debug),
            _ => return self.read_table(section),
        };
        Ok(())
    }

    fn own(&mut self, section: Section, part: Part) -> Result<Role> {
        match self.roles.get(section.info() as usize) {
            Some(&Role::Own(function, Part::Code))
                if self.functions[function as usize].section(part).is_none() =>
            {
                self.functions[function as usize].sections[part as usize] = section.index();
                Ok(Role::Own(function, part))
            }
            _ => Err(malformed(section, "belongs to no function, or to one that has its like")),
        }
    }

    fn read_table(&mut self, section: Section<'a>) -> Result<()> {
        match section.kind() {
            cuda::SHT_INFO => self.info = section.index(),
            cuda::SHT_CALLGRAPH => self.call_graph = section.data(),
            cuda::SHT_PROTOTYPE => self.prototypes = section.data(),
            cuda::SHT_COMPAT => {
                check_records(section, u32::MAX)?;
                self.compat = section.data();
            }
            elf::SHT_NOTE if section.has(note::SHF_TOOLS) => self.tool_notes = section.data(),
            elf::SHT_NOTE if section.has(note::SHF_TARGET) => {
                let note = notes(section.data(), 4)?.into_iter().find_map(note::Target::parse);
                self.target_note = Some(note.ok_or_else(|| malformed(section, "is cut short"))?);
            }
            elf::SHT_SYMTAB | elf::SHT_SYMTAB_SHNDX | elf::SHT_STRTAB => {}
            elf::SHT_REL | elf::SHT_RELA => {}
            cuda::SHT_RESOLVED_RELA | cuda::SHT_RELOCATION_ACTIONS => {}
            _ => return Err(unknown_type(section)),
        }
        Ok(())
    }

    /// A variable has to lie within its section or, if shared, state a possible alignment.
    fn check_symbols(&self, object: &Object) -> Result<()> {
        const LARGEST: u64 = 1 << 40;
        let is_aligned =
            |symbol: Symbol| symbol.value() <= 1 << 16 && symbol.value().max(1).is_power_of_two();
        let is_sound = |symbol: Symbol| match symbol.place() {
            _ if symbol.size() > LARGEST => false,
            Place::Section(index) => match self.roles[index as usize] {
                Role::SharedPool
                | Role::Own(_, Part::Shared)
                | Role::Merged(Space::ReservedShared) => {
                    let has_space = symbol.other().0 & cuda::STO_SPACE != 0;
                    is_aligned(symbol) && (symbol.kind() == elf::STT_SECTION || has_space)
                }
                Role::Table | Role::Own(_, Part::Info) => symbol.kind() == elf::STT_SECTION,
                _ if is_shared(symbol) => false,
                _ => symbol.value() <= object.elf.section(index).size().min(LARGEST),
            },
            Place::Common => is_aligned(symbol) && !symbol.is_local() && !is_shared(symbol),
            Place::Undefined => !is_shared(symbol) || symbol.size() != 0 || is_aligned(symbol),
            Place::Absolute => true,
            Place::Special(_) => false,
        };
        if let Some(symbol) = object.symbols.iter().find(|&symbol| !is_sound(symbol)) {
            let problem = format!("symbol {} has an impossible place", symbol.index());
            return Err(Error::malformed("symbol table", problem));
        }
        Ok(())
    }

    fn check_call_graph(&self, object: &Object) -> Result<()> {
        let check = |index| match object.symbols.try_get(index)?.kind() {
            elf::STT_FUNC => Ok(()),
            _ => Err(Error::malformed("call graph", format!("symbol {index} is not a function"))),
        };
        for (part, [from, to]) in callgraph::entries(self.call_graph)? {
            check(from)?;
            if part.targets_symbols() {
                check(to)?;
            }
        }
        callgraph::pairs(self.prototypes)?.try_for_each(|[function, _]| check(function))
    }

    fn read_module_info(&mut self, object: &Object) {
        for record in records(object.elf.section(self.info).data()) {
            let subject = attributes::symbols(record).next().map(|index| object.symbols.get(index));
            let Some(function) = subject.and_then(|symbol| self.function_at(symbol)) else {
                continue;
            };
            match record.attribute {
                nvinfo::REGCOUNT => self.functions[function as usize].registers = record.number(),
                nvinfo::FRAME_SIZE => self.functions[function as usize].frame = record.number(),
                _ => {}
            }
        }
    }

    fn list_variables(&mut self, object: &Object) {
        let zeroes = object.elf.sections().find(|section| section.kind() == cuda::SHT_GLOBAL);
        self.zeroes = zeroes.map(|section| section.index());
        for symbol in object.symbols.iter() {
            if is_shared(symbol) || is_reserved_shared(symbol) || is_image(symbol) {
                self.placed_per_kernel.push(symbol.index());
            }
            if let (cuda::STT_VARIABLE, Place::Section(section)) = (symbol.kind(), symbol.place()) {
                let global = object.global(symbol.index());
                self.variables.push(Variable { global, section, is_weak: symbol.is_weak() });
            }
        }
    }

    fn find_uses(&mut self, object: &Object) {
        let is_placed_per_kernel = |symbol| is_shared(symbol) || is_image(symbol);
        for (number, function) in self.functions.iter().enumerate() {
            let symbols =
                object.relocations(function.sections[0]).map(|relocation| relocation.symbol);
            let used = symbols.filter(|&symbol| is_placed_per_kernel(object.symbols.get(symbol)));
            self.uses.extend(used.map(|symbol| (number as u32, symbol)));
        }
        self.uses.dedup();
    }
}
