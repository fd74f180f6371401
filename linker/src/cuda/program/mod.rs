//! The linked objects as one program, with dense numbers for its functions and symbols.

pub mod mercury;
pub mod roles;
pub mod scan;

use crate::base::workers::Workers;
use crate::cuda::attributes::records;
use crate::cuda::unknown;
use crate::input::extract::GlobalId;
use crate::input::object::{FileId, Object, SectionId, SymbolRef};
use crate::resolve::{Location, Resolution};
use crate::{Errors, Report, Result, Severity};
use gpuld_formats::cuda::note::Toolkit;
use gpuld_formats::cuda::nvinfo::Record;
use gpuld_formats::elf::{Place, Relocation, Section, Symbol};
use gpuld_formats::names::demangle;
use roles::{Function, Part, Role, View};
use scan::Unit;
use std::ops::{Index, IndexMut};

/// A function of any object, losing weak copies included. It is also its node in the call graph.
pub type FunctionId = u32;

pub struct Program<'a> {
    pub resolution: Resolution<'a>,
    /// By `FileId`. Their functions have moved to `functions`.
    pub units: Vec<Unit<'a>>,
    pub functions: Vec<Function<'a>>,
    /// The newest release that the objects' notes name. Those of CUDA 12 name none.
    pub toolkit: Option<Toolkit>,
    first_function: Vec<FunctionId>,
    /// By `FileId` and symbol index.
    meanings: Vec<Vec<Meaning>>,
}

/// The facts about a symbol that nearly every phase needs. Looking them up would touch memory all
/// over the inputs, so they are gathered once.
#[derive(Clone, Copy)]
struct Meaning {
    winner: SymbolRef,
    first_mention: SymbolRef,
    home: Option<Role>,
}

impl<'a> Program<'a> {
    pub fn scan(
        resolution: Resolution<'a>,
        workers: &Workers,
        report: &mut Report,
    ) -> Result<Self> {
        let _span = workers.span("scan");
        let scan = |object: &Object<'a>| unknown::blame(object, scan::scan(object));
        let (units, first_mentions) =
            workers.join(|| workers.map(&resolution.objects, scan), || first_mentions(&resolution));
        let mut units = Errors::gather(units)?;
        let unknown = workers.map(&resolution.objects, unknown::find).into_iter().flatten();
        let (errors, warnings): (_, Vec<_>) =
            unknown.partition(|found| found.severity == Severity::Error);
        report.diagnostics.extend(warnings);
        Errors(errors).check()?;
        let mut functions = Vec::with_capacity(units.iter().map(|unit| unit.functions.len()).sum());
        let mut first_function = Vec::with_capacity(units.len());
        for unit in &mut units {
            first_function.push(functions.len() as FunctionId);
            functions.extend(std::mem::take(&mut unit.functions));
        }
        let toolkit = units.iter().filter_map(|unit| unit.target_note?.toolkit()).max();
        let mut program =
            Self { resolution, units, functions, toolkit, first_function, meanings: Vec::new() };
        program.meanings = workers.map(&program.resolution.objects, |object| {
            let meaning = |symbol| program.meaning_of(object, symbol, &first_mentions);
            object.symbols.iter().map(meaning).collect()
        });
        Ok(program)
    }

    fn meaning_of(
        &self,
        object: &Object,
        symbol: Symbol,
        first_mentions: &[Option<SymbolRef>],
    ) -> Meaning {
        let first_mention = object.global(symbol.index()).and_then(|id| first_mentions[id.index()]);
        Meaning {
            winner: self.resolution.winner(object, symbol.index()),
            first_mention: first_mention
                .unwrap_or(SymbolRef { file: object.id, index: symbol.index() }),
            home: match symbol.place() {
                Place::Section(section) => Some(self.role(object.id, section)),
                _ => None,
            },
        }
    }

    #[inline]
    fn meaning(&self, symbol: SymbolRef) -> &Meaning {
        &self.meanings[symbol.file.index()][symbol.index as usize]
    }

    pub fn objects(&self) -> impl DoubleEndedIterator<Item = (&Object<'a>, &Unit<'a>)> + Clone {
        self.resolution.objects.iter().zip(&self.units)
    }

    #[inline]
    pub fn object(&self, file: FileId) -> &Object<'a> {
        self.resolution.object(file)
    }

    #[inline]
    pub fn unit(&self, file: FileId) -> &Unit<'a> {
        &self.units[file.index()]
    }

    #[inline]
    pub fn function(&self, id: FunctionId) -> &Function<'a> {
        &self.functions[id as usize]
    }

    pub fn function_ids(&self) -> std::ops::Range<FunctionId> {
        0..self.functions.len() as FunctionId
    }

    #[inline]
    pub fn symbol(&self, symbol: SymbolRef) -> Symbol<'a> {
        self.resolution.symbol(symbol)
    }

    /// A symbol as one of the views has it.
    #[inline]
    pub fn symbol_in(&self, view: View, symbol: SymbolRef) -> Symbol<'a> {
        match (view, &self.unit(symbol.file).mercury) {
            (View::Mercury, Some(mercury)) if symbol.index < mercury.symbols.len() => {
                mercury.symbols.get(symbol.index)
            }
            _ => self.symbol(symbol),
        }
    }

    /// A section, or its twin if the view is Mercury's.
    #[inline]
    pub fn section_in(&self, view: View, file: FileId, index: u32) -> Option<Section<'a>> {
        let index = match view {
            View::Native => index,
            View::Mercury => self.unit(file).mercury.as_ref()?.twin(index)?,
        };
        Some(self.object(file).elf.section(index))
    }

    /// The bytes of [`section_in`](Self::section_in), which are empty if there is no such section.
    #[inline]
    pub fn bytes_in(&self, view: View, file: FileId, index: u32) -> &'a [u8] {
        self.section_in(view, file, index).map_or(&[], |section| section.data())
    }

    /// The relocations of a section, and then those of its Mercury twin.
    pub fn all_relocations(&self, file: FileId, section: u32) -> impl Iterator<Item = Relocation> {
        let twins = self.unit(file).mercury.as_ref().map(|mercury| mercury.relocations(section));
        self.object(file).relocations(section).chain(twins.unwrap_or_default().iter())
    }

    /// A section's role. A function is given by its [`FunctionId`], not by its number in the object.
    #[inline]
    pub fn role(&self, file: FileId, section: u32) -> Role {
        match self.unit(file).roles[section as usize] {
            Role::Own(number, part) => Role::Own(self.function_id(file, number), part),
            other => other,
        }
    }

    #[inline]
    pub fn function_id(&self, file: FileId, number: u32) -> FunctionId {
        self.first_function[file.index()] + number
    }

    /// The role of the section in which a symbol lies.
    #[inline]
    pub fn home(&self, symbol: SymbolRef) -> Option<Role> {
        self.meaning(symbol).home
    }

    /// The function in whose code a symbol lies, without regard to resolution.
    #[inline]
    pub fn function_at(&self, symbol: SymbolRef) -> Option<FunctionId> {
        let Some(Role::Own(function, Part::Code)) = self.home(symbol) else { return None };
        Some(function)
    }

    #[inline]
    pub fn symbol_of(&self, id: FunctionId) -> SymbolRef {
        SymbolRef { file: self.function(id).file, index: self.function(id).symbol }
    }

    #[inline]
    pub fn winner(&self, symbol: SymbolRef) -> SymbolRef {
        self.meaning(symbol).winner
    }

    /// The global name that a symbol refers to, unless the symbol is local.
    #[inline]
    pub fn global(&self, symbol: SymbolRef) -> Option<GlobalId> {
        self.object(symbol.file).global(symbol.index)
    }

    /// The symbol that resolution chose for a global name.
    pub fn find(&self, name: &[u8]) -> Option<SymbolRef> {
        self.resolution.global(self.resolution.find(name)?).symbol
    }

    /// The functions that resolution chose for these names, if any.
    pub fn functions_named(&self, names: &[String]) -> impl Iterator<Item = FunctionId> {
        names.iter().filter_map(|name| self.function_at(self.find(name.as_bytes())?))
    }

    /// Where a symbol's name first occurs. nvlink's orders follow this, not the definitions.
    #[inline]
    pub fn first_mention(&self, symbol: SymbolRef) -> SymbolRef {
        self.meaning(symbol).first_mention
    }

    /// Whether a symbol stands among the globals of the output. Before CUDA 13.5, weak definitions
    /// stand among the locals.
    pub fn is_listed_as_global(&self, symbol: SymbolRef) -> bool {
        let first = self.symbol(self.first_mention(symbol));
        let is_weak_definition = first.is_weak() && first.place() != Place::Undefined;
        !first.is_local() && (!is_weak_definition || self.toolkit >= Some(Toolkit::CUDA_13_5))
    }

    /// Orders symbols of one type as the output's table does.
    pub fn symbol_rank(&self, symbol: SymbolRef) -> (bool, SymbolRef) {
        (self.is_listed_as_global(symbol), self.first_mention(symbol))
    }

    /// The resolved symbols of the shared variables and textures that pass `wanted`. Each occurs
    /// once, in the order in which the objects first mention their names.
    pub fn placed_per_kernel(&self, wanted: impl Fn(Symbol) -> bool) -> Vec<SymbolRef> {
        let mentions = self.objects().flat_map(|(object, unit)| {
            unit.placed_per_kernel.iter().map(|&index| SymbolRef { file: object.id, index })
        });
        self.once_each(mentions.filter(|&mention| wanted(self.symbol(mention)))).collect()
    }

    /// Resolves those of `mentions` that are the first of their name.
    pub fn once_each(
        &self,
        mentions: impl Iterator<Item = SymbolRef>,
    ) -> impl Iterator<Item = SymbolRef> {
        mentions
            .filter(|&mention| self.first_mention(mention) == mention)
            .map(|mention| self.winner(mention))
    }

    /// What a symbol stands for, which the linker or a script may have changed.
    pub fn locate(&self, symbol: SymbolRef) -> Location {
        self.resolution.locate(self.object(symbol.file), symbol.index)
    }

    /// The sections of the shared variables that belong to no kernel.
    pub fn shared_pools(&self) -> impl Iterator<Item = Section<'a>> {
        let sections =
            self.objects().flat_map(|(object, unit)| object.elf.sections().zip(&unit.roles));
        sections.filter(|&(_, &role)| role == Role::SharedPool).map(|(section, _)| section)
    }

    /// Pairs of a live function and a shared variable or texture that its code refers to.
    pub fn uses<'p>(
        &'p self,
        is_live: &'p [bool],
    ) -> impl Iterator<Item = (FunctionId, SymbolRef)> + Clone + 'p {
        let of_object = move |(object, unit): (&'p Object, &'p Unit)| {
            unit.uses.iter().filter_map(move |&(number, index)| {
                let user = self.function_id(object.id, number);
                let used = SymbolRef { file: object.id, index };
                is_live[user as usize].then(|| (user, self.winner(used)))
            })
        };
        self.objects().flat_map(of_object)
    }

    /// The copy of a function that resolution chose.
    #[inline]
    pub fn chosen_copy(&self, id: FunctionId) -> FunctionId {
        self.function_at(self.winner(self.symbol_of(id))).unwrap_or(id)
    }

    #[inline]
    pub fn code(&self, id: FunctionId) -> SectionId {
        let function = self.function(id);
        self.object(function.file).section_id(function.section(Part::Code).unwrap_or_default())
    }

    #[inline]
    pub fn part_in(&self, view: View, id: FunctionId, part: Part) -> Option<Section<'a>> {
        self.section_in(view, self.function(id).file, self.function(id).section(part)?)
    }

    /// The records of a function's own `.nv.info`.
    pub fn attributes(&self, view: View, id: FunctionId) -> impl Iterator<Item = Record<'a>> {
        records(self.part_in(view, id, Part::Info).map_or(&[], |section| section.data()))
    }

    #[inline]
    pub fn name(&self, id: FunctionId) -> &'a [u8] {
        self.function(id).name
    }

    /// Such as `add(int, int) (b.cubin)`.
    pub fn describe(&self, symbol: SymbolRef) -> String {
        format!("{} ({})", demangle(self.symbol(symbol).name()), self.object(symbol.file).file)
    }

    pub fn per_symbol<T: Clone>(&self, initial: T) -> PerSymbol<T> {
        let mut count = 0;
        let start = |object: &Object| {
            count += object.symbols.len() as usize;
            count - object.symbols.len() as usize
        };
        let starts = self.resolution.objects.iter().map(start).collect();
        PerSymbol { starts, values: vec![initial; count] }
    }
}

/// By `GlobalId`.
fn first_mentions(resolution: &Resolution) -> Vec<Option<SymbolRef>> {
    let mut first_mentions = vec![None; resolution.globals.len()];
    for object in &resolution.objects {
        for index in 0..object.symbols.len() {
            if let Some(id) = object.global(index) {
                first_mentions[id.index()].get_or_insert(SymbolRef { file: object.id, index });
            }
        }
    }
    first_mentions
}

/// A side table with a value for each entry of each object's symbol table.
pub struct PerSymbol<T> {
    starts: Vec<usize>,
    values: Vec<T>,
}

impl<T> Index<SymbolRef> for PerSymbol<T> {
    type Output = T;

    #[inline]
    fn index(&self, symbol: SymbolRef) -> &T {
        &self.values[self.starts[symbol.file.index()] + symbol.index as usize]
    }
}

impl<T> IndexMut<SymbolRef> for PerSymbol<T> {
    #[inline]
    fn index_mut(&mut self, symbol: SymbolRef) -> &mut T {
        &mut self.values[self.starts[symbol.file.index()] + symbol.index as usize]
    }
}
