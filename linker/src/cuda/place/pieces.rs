//! The pieces of a cubin link, and the sections that a script or the default rules give them to.
//!
//! The driver knows a cubin's sections by their names, so a script's sections do not appear in the
//! file. Each is a stretch of one address space, and each address space is one [`Container`].

use super::constructors::{Array, Bound};
use crate::base::workers::Workers;
use crate::cuda::analyse::Analysis;
use crate::cuda::analyse::live::{Retained, Retention};
use crate::cuda::program::roles::{Part, Role, Space};
use crate::cuda::program::scan::{Unit, Variable};
use crate::cuda::program::{FunctionId, Program};
use crate::cuda::symbol_kinds::is_shared;
use crate::input::object::{SectionId, SymbolRef};
use crate::layout::{Home, Layout, Origin, OutputId, Piece, PieceId, Rules, Step};
use crate::layout::{Item, OutputSection};
use crate::resolve::Location;
use crate::script::{Script, shown};
use crate::{Code, Diagnostic, Errors, Result};
use gpuld_formats::cuda;
use gpuld_formats::elf::{Place, Symbol};
use indexmap::IndexSet;
use object::elf::{self, SectionFlags};
use std::borrow::Cow;

pub const DEFAULT_SCRIPT: &str = include_str!("default.ld");

pub const GLOBAL_FLAGS: SectionFlags = SectionFlags(elf::SHF_ALLOC.0 | elf::SHF_WRITE.0);

/// What a piece is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Content {
    Section(SectionId, Space),
    Code(FunctionId),
    Common(SymbolRef),
    SharedVariable(SymbolRef),
    /// An index into the arrays of constructors and destructors.
    Array(usize),
}

/// Something with a location counter of its own.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Container<'a> {
    /// A section of the file, by name.
    Section(Space, Cow<'a, [u8]>),
    /// Shared memory: that of all kernels or, for a section named after one, of that kernel.
    Shared(Option<OutputId>),
    /// Functions, which have no addresses.
    Code(OutputId),
}

pub struct Placement<'a> {
    pub layout: Layout<'a>,
    /// By `PieceId`.
    pub contents: Vec<Content>,
    /// By [`crate::layout::OutputSection::space`].
    pub containers: IndexSet<Container<'a>>,
    pub retained: Retained<'a>,
}

/// What the pieces are made from, besides the objects.
pub struct Sources<'s, 'a> {
    pub script: &'a Script,
    pub defaults: &'a Script,
    pub arrays: &'s [Array],
    /// Keeps the names that are made up for pieces.
    pub names: &'a elsa::FrozenVec<Vec<u8>>,
    pub options: &'s crate::Options,
}

impl<'a> Placement<'a> {
    pub fn new(
        program: &Program<'a>,
        sources: &Sources<'_, 'a>,
        workers: &Workers,
    ) -> Result<Self> {
        let _span = workers.span("place");
        let rules = Rules::new(sources.script, sources.defaults, &program.resolution.objects, true);
        let (mut pieces, mut contents) = list_pieces(program, sources);
        if !sources.script.is_empty() {
            for (piece, symbol) in shared_variables(program, &rules, sources.names, workers) {
                pieces.push(piece);
                contents.push(Content::SharedVariable(symbol));
            }
        }
        let mut placed = rules.place(pieces, None, workers);
        // Arrays and commons come last among the pieces, as they do in the default script.
        for id in placed.orphans {
            if !matches!(contents[id.0 as usize], Content::SharedVariable(_)) {
                let piece = &placed.layout[id];
                let name = rules.default_name(piece).unwrap_or(piece.name);
                placed.layout.adopt(id, Home::Shared(name.into()));
            }
        }
        let functions = vec![Retention::IfReachable; program.functions.len()];
        let retained = Retained { functions, ..Retained::default() };
        let mut placement =
            Self { layout: placed.layout, contents, containers: IndexSet::new(), retained };
        placement.apply_keep_and_discard(&rules, &placed.discarded, sources.script)?;
        placement.insert(sources.script)?;
        placement.find_containers(sources.script)?;
        Ok(placement)
    }

    pub fn pieces(&self) -> impl Iterator<Item = (PieceId, Content)> + Clone {
        (0..).map(PieceId).zip(self.contents.iter().copied())
    }

    pub fn container(&self, section: OutputId) -> Option<&Container<'a>> {
        self.containers.get_index(self.layout[section].space?)
    }

    /// Whether there is a section of this name that a pointer can point into.
    pub fn holds_data(&self, name: &[u8]) -> bool {
        match self.layout.find(name).and_then(|id| self.container(id)) {
            Some(Container::Section(space, _)) => space.is_data(),
            other => matches!(other, Some(Container::Shared(_))),
        }
    }

    /// Keeps the symbols that a script reads. A section with assignments or with symbols for its bounds
    /// may be read by offset, so no variable is taken out of it either.
    pub fn retain_for(&mut self, symbols: Vec<&'a [u8]>, bounds: &[Bound]) {
        self.retained.symbols = symbols;
        let is_read_by_offset = |section: &&OutputSection| {
            section.rule.is_some_and(|rule| rule.statements().next().is_some())
                || bounds.iter().any(|bound| *bound.section == *section.name)
        };
        let sections = self.layout.sections.iter().filter(is_read_by_offset);
        for piece in sections.flat_map(OutputSection::pieces) {
            if let Content::Section(id, _) = self.contents[piece.0 as usize] {
                self.retained.sections.insert(id);
            }
        }
    }

    /// Takes out the functions and variables that do not stay, and the shared variables of such kernels.
    pub fn remove_dead(&mut self, Analysis { program, alive, cuts, .. }: &Analysis) {
        for (piece, content) in self.layout.pieces.iter_mut().zip(&self.contents) {
            if let Content::Section(id, _) = content {
                piece.size = cuts.of(*id).map_or(piece.size, |cut| cut.size());
            }
        }
        let is_dead = |content| match content {
            Content::Section(id, _) => cuts.of(id).is_some_and(|cut| cut.size() == 0),
            Content::Code(function) => !alive.contains(function),
            Content::SharedVariable(symbol) => {
                matches!(program.home(symbol), Some(Role::Own(kernel, _)) if !alive.contains(kernel))
            }
            _ => false,
        };
        let dead = self.pieces().filter(|&(_, content)| is_dead(content));
        self.layout.remove_pieces(dead.map(|(id, _)| id).collect());
    }

    fn apply_keep_and_discard(
        &mut self,
        rules: &Rules,
        discarded: &[PieceId],
        script: &Script,
    ) -> Result<()> {
        for (piece, content) in
            self.layout.pieces.iter().zip(&self.contents).filter(|_| rules.has_keep())
        {
            match *content {
                _ if !rules.keeps(piece) => {}
                Content::Code(function) => {
                    self.retained.functions[function as usize] = Retention::Keep
                }
                Content::Section(id, _) => _ = self.retained.sections.insert(id),
                _ => {}
            }
        }
        for &id in discarded {
            match (self.contents[id.0 as usize], script.sections().find(|rule| rule.is_discard())) {
                (Content::Code(function), _) => {
                    self.retained.functions[function as usize] = Retention::Discard
                }
                (Content::SharedVariable(_), Some(rule)) => {
                    let message = format!("cannot discard {}", shown(self.layout[id].name));
                    let help = "a shared variable takes room only in the kernels that use it";
                    return Err(script.error(rule.span, message).help(help).into());
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Carries out `INSERT`.
    fn insert(&mut self, script: &Script) -> Result<()> {
        for insertion in &script.insertions {
            let Layout { sections, steps, .. } = &mut self.layout;
            let name_of = |step: &Step| match step {
                Step::Section(id) => Some(&*sections[id.0 as usize].name),
                _ => None,
            };
            let is_inserted =
                |step: &mut Step| insertion.sections.iter().any(|name| name_of(step) == Some(name));
            let inserted: Vec<_> = steps.extract_if(.., is_inserted).collect();
            let anchor =
                steps.iter().position(|step| name_of(step) == Some(&insertion.anchor.name));
            let missing =
                || script.error(insertion.anchor.span, "there is no such section to insert at");
            let at = anchor.ok_or_else(missing)? + usize::from(insertion.after);
            steps.splice(at..at, inserted);
        }
        Ok(())
    }

    fn find_containers(&mut self, script: &Script) -> Result<()> {
        let mut errors = Errors::default();
        for id in self.layout.order().collect::<Vec<_>>() {
            let Some(container) = errors.keep(self.choose_container(id, script)) else { continue };
            let align =
                self.layout[id].pieces().map(|piece| self.layout[piece].align).fold(1, u64::max);
            let has_pieces = self.layout[id].pieces().next().is_some();
            let section = &mut self.layout[id];
            (section.input_align, section.had_pieces) = (align, has_pieces);
            section.space = Some(self.containers.insert_full(container).0);
            if let Some(region) = section.rule.and_then(|rule| rule.region.as_ref()) {
                let missing = || script.error(region.span, "there is no such memory region");
                section.region = errors.keep(script.region(&region.name).ok_or_else(missing));
            }
        }
        errors.check()
    }

    /// A section's address space is that of its pieces, which must agree with each other and with its name.
    fn choose_container(&self, id: OutputId, script: &Script) -> Result<Container<'a>> {
        let section = &self.layout[id];
        let memory_of = |piece: PieceId| Memory::of(self.contents[piece.0 as usize]);
        let mut pieces = section.pieces().map(|piece| (&self.layout[piece], memory_of(piece)));
        let named = Memory::named(&section.name).filter(|_| section.rule.is_some());
        let memory =
            named.or_else(|| Some(pieces.clone().next()?.1)).unwrap_or(Memory::Data(Space::Global));
        let fail = |message: String, help: &str| match section.rule {
            Some(rule) => Err(script.error(rule.span, message).help(help).into()),
            None => Err(Diagnostic::error(Code::Layout, message).help(help).into()),
        };
        let name = || shown(&section.name);
        if let Some((piece, other)) = pieces.clone().find(|&(_, other)| other != memory) {
            let message = format!("{} is {other}, but {} is {memory}", shown(piece.name), name());
            let help = "each kind of memory has instructions of its own, so a link cannot move things between them";
            return fail(message, help);
        }
        let has_values =
            pieces.any(|(piece, _)| piece.kind == cuda::SHT_GLOBAL_INIT) || writes_bytes(section);
        let is_noload = section.rule.is_some_and(|rule| rule.kind == Some(elf::SHT_NOBITS));
        if has_values && (*section.name == *b".nv.global" || is_noload) {
            let message =
                format!("{} has no bytes in the file, so it cannot hold initial values", name());
            return fail(message, "put them in .nv.global.init");
        }
        let keeps_name = section.rule.is_none() || named.is_some();
        Ok(match memory {
            Memory::Code => Container::Code(id),
            Memory::Shared => {
                Container::Shared(section.name.starts_with(b".nv.shared.").then_some(id))
            }
            Memory::Data(space) if keeps_name || space == Space::Debug => {
                Container::Section(space, section.name.clone())
            }
            Memory::Data(space @ Space::Constant(bank)) => {
                Container::Section(space, format!(".nv.constant{bank}").into_bytes().into())
            }
            Memory::Data(space) if has_values => {
                Container::Section(space, b".nv.global.init".into())
            }
            Memory::Data(space) => Container::Section(space, b".nv.global".into()),
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Memory {
    Data(Space),
    Shared,
    Code,
}

impl Memory {
    fn of(content: Content) -> Self {
        match content {
            Content::Section(_, space) => Self::Data(space),
            Content::Common(_) | Content::Array(_) => Self::Data(Space::Global),
            Content::SharedVariable(_) => Self::Shared,
            Content::Code(_) => Self::Code,
        }
    }

    fn named(name: &[u8]) -> Option<Self> {
        match name {
            b".nv.global" | b".nv.global.init" => Some(Self::Data(Space::Global)),
            b".nv.constant3" => Some(Self::Data(Space::Constant(3))),
            _ if name.starts_with(b".nv.shared") => Some(Self::Shared),
            _ => (name == b".text" || name.starts_with(b".text.")).then_some(Self::Code),
        }
    }
}

impl std::fmt::Display for Memory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Data(Space::Global) => f.write_str("global memory"),
            Self::Data(Space::Constant(bank)) => write!(f, "constant bank {bank}"),
            Self::Data(Space::Debug) => f.write_str("debug information"),
            Self::Data(Space::ReservedShared) | Self::Shared => f.write_str("shared memory"),
            Self::Code => f.write_str("code"),
        }
    }
}

/// Code has no offsets, so it is listed only if a script or the map will look at it.
fn list_pieces<'a>(program: &Program<'a>, sources: &Sources) -> (Vec<Piece<'a>>, Vec<Content>) {
    let options = sources.options;
    let with_code = !sources.script.is_empty() || options.explain.map;
    let with_debug = !(options.cuda.debug && options.cuda.suppress_debug_info);
    let mut listed = Vec::new();
    let mut is_defined = vec![false; program.resolution.globals.len()];
    for (object, unit) in program.objects() {
        let redundant = redundant_zeroes(unit, &mut is_defined);
        for (id, section) in object.sections() {
            let content = match program.role(object.id, section.index()) {
                Role::Merged(Space::ReservedShared) => continue,
                Role::Merged(_) if redundant == Some(section.index()) => continue,
                Role::Merged(space) if space != Space::Debug || with_debug => {
                    Content::Section(id, space)
                }
                Role::Own(function, Part::Code) if with_code => Content::Code(function),
                _ => continue,
            };
            listed.push((Piece::input(object.id, id, section), content));
        }
    }
    for (index, array) in sources.arrays.iter().enumerate() {
        let piece = Piece::made(0, array.section_name(), cuda::SHT_GLOBAL_INIT, GLOBAL_FLAGS, 8);
        listed.push((Piece { size: array.size(), ..piece }, Content::Array(index)));
    }
    let is_common = |symbol: Symbol| symbol.place() == Place::Common;
    let commons = program.resolution.globals.iter().filter(|_| !options.relocatable);
    for global in commons.rev() {
        let (Some(symbol), Location::Common { align }) = (global.symbol, global.location) else {
            continue;
        };
        // nvlink takes the alignment of the first declaration even if a later one needs more.
        let first = Some(program.symbol(program.first_mention(symbol)))
            .filter(|&declaration| options.no_repair && is_common(declaration));
        let align = first.map_or(align, |declaration| declaration.value()).max(1);
        let piece = Piece::made(0, b"COMMON", cuda::SHT_GLOBAL, GLOBAL_FLAGS, align);
        let (file, size) = (Some(symbol.file), program.symbol(symbol).size());
        listed.push((Piece { file, size, ..piece }, Content::Common(symbol)));
    }
    listed.into_iter().unzip()
}

/// The object's `.nv.global`, if it holds only weak variables that earlier objects have defined.
/// Elsewhere a losing copy keeps its room.
fn redundant_zeroes(unit: &Unit, is_defined: &mut [bool]) -> Option<u32> {
    let (mut has_loser, mut has_other) = (false, false);
    for &Variable { global, section, is_weak } in &unit.variables {
        let was_defined =
            global.is_some_and(|id| std::mem::replace(&mut is_defined[id.index()], true));
        if Some(section) == unit.zeroes {
            *if was_defined && is_weak { &mut has_loser } else { &mut has_other } = true;
        }
    }
    unit.zeroes.filter(|_| has_loser && !has_other)
}

/// A piece for each shared variable. A rule finds it as `.nv.shared.VARIABLE`, or else by the name
/// of the input section that lists it.
fn shared_variables<'a>(
    program: &Program<'a>,
    rules: &Rules<'a>,
    names: &'a elsa::FrozenVec<Vec<u8>>,
    workers: &Workers,
) -> Vec<(Piece<'a>, SymbolRef)> {
    let piece = |symbol: SymbolRef| {
        let Location::Section { section, .. } = program.locate(symbol) else { return None };
        let variable = program.symbol(symbol);
        let name = names.push_get([b".nv.shared.", variable.name()].concat());
        let whole = Piece::input(symbol.file, section, program.resolution.section(section).1);
        let (size, align) = (variable.size(), variable.value().max(1));
        Some((Piece { name, size, align, ..whole }, symbol))
    };
    let mut variables: Vec<_> =
        program.placed_per_kernel(is_shared).into_iter().filter_map(piece).collect();
    let pieces = variables.iter().map(|(piece, _)| piece.clone()).collect();
    for id in rules.place(pieces, None, workers).orphans {
        let piece = &mut variables[id.0 as usize].0;
        if let Origin::Input(section) = piece.origin {
            piece.name = program.resolution.section(section).1.name();
        }
    }
    variables
}

/// Whether a script puts bytes of its own into the section.
pub fn writes_bytes(section: &OutputSection) -> bool {
    section.rule.is_some_and(|rule| rule.fill.is_some())
        || section.items.iter().any(|item| matches!(item, Item::Data { .. }))
}
