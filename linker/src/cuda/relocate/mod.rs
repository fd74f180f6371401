//! Decides for each relocation whether the link applies it, leaves it to the driver, or drops it.
//!
//! Everything that can go wrong is found here, before the output is sized. Writing then only
//! copies bytes and stores [`Patch`]es.

pub mod capsule;
pub mod fixups;

use crate::base::workers::Workers;
use crate::cuda::analyse::{Analysis, outlives_layout, replaced};
use crate::cuda::place::debug::PrunedSections;
use crate::cuda::place::debug::describes_code;
use crate::cuda::place::{Address, Memory};
use crate::cuda::program::FunctionId;
use crate::cuda::program::roles::{Part, Role, Space, View};
use crate::cuda::program::scan::Unit;
use crate::cuda::unknown;
use crate::input::object::{Object, SectionId, SymbolRef};
use crate::report::describe::Describer;
use crate::{Code, Diagnostic, Errors, Result};
use capsule::place_in_capsule;
use fixups::{AllFixups, Fixups, OutputRelocation, Patch, RelocationTable};
use gpuld_formats::cuda::reloc::{self, Action};
use gpuld_formats::elf::{Place, Relocation};
use gpuld_formats::names::demangle;
use gpuld_formats::reloc::{Field, FieldError};
use std::cell::Cell;
use std::ops::Range;

enum Problem {
    UnknownType,
    Removed,
    WrongSpace,
    Field(FieldError),
    Capsule(gpuld_formats::Error),
}

struct Failure {
    section: SectionId,
    relocation: Relocation,
    problem: Problem,
}

pub fn plan(
    analysis: &Analysis,
    memory: &Memory,
    pruned: &PrunedSections,
    workers: &Workers,
    report: &mut crate::Report,
) -> Result<AllFixups> {
    let native = plan_view(analysis, memory, pruned, View::Native, workers)?;
    Ok(AllFixups { native, mercury: plan_mercury(analysis, memory, pruned, workers, report) })
}

/// The Mercury image is all or nothing: a stale one would run wrongly on another chip.
fn plan_mercury(
    analysis: &Analysis,
    memory: &Memory,
    pruned: &PrunedSections,
    workers: &Workers,
    report: &mut crate::Report,
) -> Option<Vec<Fixups>> {
    let program = &analysis.program;
    if !analysis.target.has_mercury_layout()
        || (!program.units.is_empty() && program.units.iter().all(|unit| unit.mercury.is_none()))
    {
        return None;
    }
    let is_whole = |(object, unit): (&Object, &Unit)| match &unit.mercury {
        Some(mercury) => object.file.blame(mercury.check_twins(object, &unit.roles)),
        None => Err(Diagnostic::error(
            Code::Unsupported,
            format!("{} has no Mercury image", object.file),
        )
        .file(&object.file)
        .into()),
    };
    let planned = program
        .objects()
        .try_for_each(is_whole)
        .and_then(|()| plan_view(analysis, memory, pruned, View::Mercury, workers));
    let warn = |errors: Errors| {
        let arch = analysis.target.arch;
        let mut warning = Diagnostic::warning(
            Code::Unsupported,
            "the Mercury image cannot be linked, and is left out",
        );
        for cause in errors.into_iter().take(1) {
            (warning.file, warning.notes) =
                (cause.file, [cause.message].into_iter().chain(cause.notes).collect());
        }
        report.warn(warning.help(format!("the machine code for {arch} is complete; link for each other chip of its family on its own")));
    };
    planned.map_err(warn).ok()
}

/// Returns the fixups by `FileId`.
fn plan_view(
    analysis: &Analysis,
    memory: &Memory,
    pruned: &PrunedSections,
    view: View,
    workers: &Workers,
) -> Result<Vec<Fixups>> {
    let _span = workers.span("relocate");
    let resolution = &analysis.program.resolution;
    let planned = workers.map(&resolution.objects, |object| {
        let mut planner = Planner {
            analysis,
            memory,
            pruned,
            view,
            object,
            fixups: Fixups::default(),
            failures: Vec::new(),
            addresses: vec![Cell::new(None); object.symbols.len() as usize],
        };
        planner.fixups.ends.reserve_exact(object.elf.section_count() as usize);
        (0..object.elf.section_count()).for_each(|section| planner.section(section));
        planner.fixups.listed.iter_mut().for_each(Vec::shrink_to_fit);
        planner.fixups.patches.shrink_to_fit();
        (planner.fixups, planner.failures)
    });
    let (fixups, failures): (Vec<_>, Vec<_>) = planned.into_iter().unzip();
    let mut describer = Describer::new(resolution);
    Errors(
        failures
            .into_iter()
            .flatten()
            .map(|failure| describe(analysis, &mut describer, failure))
            .collect(),
    )
    .check()?;
    Ok(fixups)
}

struct Planner<'p, 'a> {
    analysis: &'p Analysis<'a>,
    memory: &'p Memory<'a>,
    pruned: &'p PrunedSections,
    view: View,
    object: &'p Object<'a>,
    fixups: Fixups,
    failures: Vec<Failure>,
    /// By symbol: the last section that asked for its address, and the answer. A function names the
    /// same few symbols hundreds of times.
    addresses: Vec<Cell<Option<(u32, Address)>>>,
}

/// The section that is being relocated.
struct Site<'s> {
    /// The index of the native section.
    index: u32,
    /// Set for a debug section.
    debug_name: Option<&'s [u8]>,
    bytes: &'s [u8],
    /// Set for code.
    function: Option<FunctionId>,
    describes_code: bool,
    /// Its offsets count in a capsule's expansion, so its patches wait for [`place_in_capsule`].
    is_capsule: bool,
}

impl Planner<'_, '_> {
    fn section(&mut self, index: u32) {
        let (program, id) = (&self.analysis.program, self.object.section_id(index));
        let role = program.role(self.object.id, index);
        let stays = match role {
            Role::Own(copy, Part::Literals) if self.memory.literals.offsets.contains_key(&copy) => {
                true
            }
            Role::Own(function, Part::Code | Part::Literals | Part::Parameters) => {
                self.analysis.alive.contains(function)
            }
            Role::Merged(_) => self.memory.merged.piece_offsets.contains_key(&id),
            _ => false,
        };
        if let Some(section) =
            program.section_in(self.view, self.object.id, index).filter(|_| stays)
        {
            let function =
                if let Role::Own(function, Part::Code) = role { Some(function) } else { None };
            let is_debug = role == Role::Merged(Space::Debug);
            let debug_name = is_debug.then(|| self.object.elf.section(index).name());
            // nvlink mistakes a constant bank for such a section, and so leaves pointers in it null.
            let describes_code = match role {
                Role::Merged(Space::Constant(_)) => self.analysis.target.no_repair,
                _ => debug_name.is_some_and(describes_code),
            };
            let site = Site {
                index,
                debug_name,
                bytes: section.data(),
                function,
                describes_code,
                is_capsule: false,
            };
            let losers = if matches!(role, Role::Merged(_)) && !is_debug {
                self.losing_variables(index)
            } else {
                Vec::new()
            };
            let cuts = &self.analysis.cuts;
            let is_wanted = |relocation: &Relocation| {
                let loser =
                    losers.get(losers.partition_point(|loser| loser.end <= relocation.offset));
                loser.is_none_or(|loser| !loser.contains(&relocation.offset))
                    && cuts.moved(id, relocation.offset).is_some()
            };
            match (self.view, &program.unit(self.object.id).mercury, self.pruned.get(&id)) {
                (View::Mercury, Some(mercury), _) if function.is_some() => {
                    self.capsule(site, mercury.relocations(index).iter())
                }
                (View::Mercury, Some(mercury), _) => {
                    self.all(id, &site, mercury.relocations(index).iter().filter(is_wanted))
                }
                (_, _, Some(pruned)) => self.all(
                    id,
                    &Site { bytes: &pruned.bytes, ..site },
                    pruned.relocations.iter().copied(),
                ),
                _ => self.all(id, &site, self.object.relocations(index).filter(is_wanted)),
            }
        }
        self.fixups.end_section(self.analysis.cuts.of(id));
    }

    /// The places of the weak variables that keep their room in this section but are not used, in order.
    fn losing_variables(&self, section: u32) -> Vec<Range<u64>> {
        if self.object.relocation_sections(section).next().is_none() {
            return Vec::new();
        }
        let resolution = &self.analysis.program.resolution;
        let weak = self
            .object
            .symbols
            .iter()
            .filter(|symbol| symbol.is_weak() && symbol.place() == Place::Section(section));
        let losers = weak
            .filter(|symbol| resolution.winner(self.object, symbol.index()).file < self.object.id);
        let mut places: Vec<_> =
            losers.map(|symbol| symbol.value()..symbol.value() + symbol.size()).collect();
        places.sort_by_key(|place| place.end);
        places
    }

    fn all(
        &mut self,
        section: SectionId,
        site: &Site,
        relocations: impl Iterator<Item = Relocation>,
    ) {
        for relocation in relocations {
            if let Err(problem) = self.one(site, relocation) {
                // One error is enough for a section.
                return self.failures.push(Failure { section, relocation, problem });
            }
        }
    }

    /// To debug information a folded function is a removed one, since the code that stays has its own.
    fn target(&self, site: &Site, relocation: Relocation) -> SymbolRef {
        let Analysis { program, folds, .. } = self.analysis;
        let winner = program.winner(SymbolRef { file: self.object.id, index: relocation.symbol });
        if site.debug_name.is_some() { winner } else { folds.survivor(program, winner) }
    }

    fn address(&self, site: &Site, relocation: Relocation) -> Address {
        let known = &self.addresses[relocation.symbol as usize];
        if let Some((_, address)) = known.get().filter(|&(section, _)| section == site.index) {
            return address;
        }
        let target = self.target(site, relocation);
        let address = self.memory.address(self.analysis, self.view, target, site.function);
        known.set(Some((site.index, address)));
        address
    }

    fn one(&mut self, site: &Site, mut relocation: Relocation) -> std::result::Result<(), Problem> {
        let target = &self.analysis.target;
        let mut action = reloc::action(relocation.kind).ok_or(Problem::UnknownType)?;
        if let (Action::Unified(kind), false) = (action, target.relocatable) {
            (relocation.kind, action) = (kind, reloc::action(kind).ok_or(Problem::UnknownType)?);
        }
        if !site.is_capsule && relocation.offset >= site.bytes.len() as u64 {
            return Err(Problem::Field(FieldError::OutsideSection));
        }
        if site.describes_code && self.is_about_losing_copy(site, relocation) {
            return Ok(());
        }
        match (action, self.address(site, relocation)) {
            // A later link may add code that has to yield.
            (Action::Yield(_), _) if target.never_yields && target.keeps_constant_offsets() => {
                self.leave(site, relocation, action, 0)?
            }
            (Action::Yield(field), _) if target.never_yields => {
                self.patch(site, relocation.offset, field, relocation.addend.unwrap_or(0))?
            }
            (Action::Yield(_), _) | (_, Address::Unchanged) => {}
            (Action::ClearIfUnused(field), Address::Removed) => {
                self.patch(site, relocation.offset, field, 0)?
            }
            (Action::ClearIfUnused(_), _) => {}
            (_, Address::Removed)
                if site.debug_name.is_some() || self.may_dangle(site, relocation) => {}
            (_, Address::Removed) => return Err(Problem::Removed),
            (Action::Operand(field), Address::Constant { bank, offset }) => {
                self.apply(site, relocation, field, offset)?;
                self.patch(site, relocation.offset, reloc::bank_field(field), bank.into())?;
            }
            (Action::Operand(_), _) if !target.relocatable => {
                return Err(Problem::WrongSpace);
            }
            (
                Action::Address(field),
                Address::Constant { offset, .. }
                | Address::Shared(offset)
                | Address::Number(offset),
            ) => {
                self.apply(site, relocation, field, offset)?;
            }
            (_, Address::Shared(_)) => return Err(Problem::WrongSpace),
            (_, Address::Unknown { shift }) => self.leave(site, relocation, action, shift)?,
            (_, Address::Constant { offset, .. } | Address::Number(offset)) => {
                let is_section =
                    self.object.symbols.get(relocation.symbol).kind() == object::elf::STT_SECTION;
                self.leave(site, relocation, action, if is_section { offset } else { 0 })?;
            }
        }
        Ok(())
    }

    /// Whether the symbol is this object's copy of a weak function, and another has won.
    fn is_about_losing_copy(&self, site: &Site, relocation: Relocation) -> bool {
        let Analysis { program, calls, .. } = self.analysis;
        let copy =
            program.function_at(SymbolRef { file: self.object.id, index: relocation.symbol });
        copy.is_some_and(|copy| {
            let is_taken_back = |name| {
                program.chosen_copy(copy) != copy
                    && replaced::is_removed(self.analysis, copy, name, relocation.addend.is_some())
            };
            !calls.was_chosen[copy as usize] || site.debug_name.is_some_and(is_taken_back)
        })
    }

    /// Whether a removed function may be named here: in code that cannot run or, under
    /// `--no-repair`, wherever nvlink has overlooked that its address is taken.
    fn may_dangle(&self, site: &Site, relocation: Relocation) -> bool {
        let Analysis { program, alive, target, .. } = self.analysis;
        let symbol = program.symbol(self.target(site, relocation));
        let cannot_run = site.function.is_some_and(|function| !alive.reached[function as usize]);
        symbol.kind() == object::elf::STT_FUNC
            && (cannot_run || (target.no_repair && symbol.is_weak()))
    }

    fn patch(
        &mut self,
        site: &Site,
        offset: u64,
        field: Field,
        value: i64,
    ) -> std::result::Result<(), Problem> {
        if !site.is_capsule {
            field.admits(site.bytes.len(), offset, value).map_err(Problem::Field)?;
        }
        self.fixups.patches.push(Patch { offset: narrow(offset)?, field, value });
        Ok(())
    }

    fn apply(
        &mut self,
        site: &Site,
        relocation: Relocation,
        field: Field,
        target: u64,
    ) -> std::result::Result<(), Problem> {
        let addend = relocation
            .addend
            .map_or_else(|| field.read(site.bytes, relocation.offset), Ok)
            .map_err(Problem::Field)?;
        self.patch(site, relocation.offset, field, addend.wrapping_add_unsigned(target))?;
        if self.analysis.options.preserve_relocs
            && self.view == View::Native
            && let symbol = self.target(site, relocation)
            && outlives_layout(self.analysis, symbol)
        {
            let shift = self.memory.merged_offset(self.analysis, self.view, symbol).filter(|_| {
                self.object.symbols.get(relocation.symbol).kind() == object::elf::STT_SECTION
            });
            let addend = relocation
                .addend
                .unwrap_or(0)
                .wrapping_add_unsigned(shift.map_or(0, |place| place.offset[0]));
            self.list(relocation, RelocationTable::Resolved, addend)?;
        }
        Ok(())
    }

    fn leave(
        &mut self,
        site: &Site,
        relocation: Relocation,
        action: Action,
        shift: u64,
    ) -> std::result::Result<(), Problem> {
        match (relocation.addend, action) {
            (Some(addend), _) => {
                self.list(relocation, RelocationTable::Rela, addend.wrapping_add_unsigned(shift))
            }
            (None, _) if shift == 0 => self.list(relocation, RelocationTable::Rel, 0),
            (None, Action::Address(field) | Action::Operand(field)) => {
                self.apply(site, relocation, field, shift)?;
                self.list(relocation, RelocationTable::Rel, 0)
            }
            (None, _) => Err(Problem::WrongSpace),
        }
    }

    fn list(
        &mut self,
        relocation: Relocation,
        table: RelocationTable,
        addend: i64,
    ) -> std::result::Result<(), Problem> {
        let Relocation { offset, symbol, kind, .. } = relocation;
        let listed = OutputRelocation { offset: narrow(offset)?, kind, symbol, addend };
        self.fixups.listed[table as usize].push(listed);
        Ok(())
    }

    /// Relocates a function's Mercury code.
    fn capsule(&mut self, site: Site, relocations: impl Iterator<Item = Relocation>) {
        let index = site.index;
        let (section, expansion) =
            (self.object.section_id(index), Site { is_capsule: true, ..site });
        let mut applied = Vec::new();
        for relocation in relocations {
            let before = self.fixups.patches.len();
            self.all(section, &expansion, [relocation].into_iter());
            applied
                .extend(self.fixups.patches.drain(before..).map(|patch| (relocation, patch.value)));
        }
        let Some(&(first, _)) = applied.first() else { return };
        let has_offset = |relocation: &Relocation| {
            let is_known = matches!(
                self.address(&site, *relocation),
                Address::Constant { .. } | Address::Shared(_) | Address::Number(_)
            );
            is_known
                && matches!(
                    reloc::action(relocation.kind),
                    Some(Action::Address(_) | Action::Operand(_))
                )
        };
        let native = self.object.relocations(index).filter(has_offset).collect();
        let places =
            place_in_capsule(site.bytes, self.object.elf.section(index).size(), native, applied)
                .map_err(Problem::Capsule);
        let patched = places.and_then(|places| {
            places
                .into_iter()
                .try_for_each(|(offset, field, value)| self.patch(&site, offset, field, value))
        });
        self.failures.extend(patched.err().map(|problem| Failure {
            section,
            relocation: first,
            problem,
        }));
    }
}

fn narrow(offset: u64) -> std::result::Result<u32, Problem> {
    offset.try_into().map_err(|_| Problem::Field(FieldError::OutsideSection))
}

fn describe(analysis: &Analysis, describer: &mut Describer, failure: Failure) -> Diagnostic {
    let Failure { section, relocation, problem } = failure;
    let object = analysis.program.resolution.section(section).0;
    let name = object.symbol_name(relocation.symbol);
    let kind = reloc::name(relocation.kind)
        .map_or_else(|| format!("of type {}", relocation.kind), String::from);
    let subject = format!("relocation {kind} against {}", demangle(name));
    let error = |message: String| Diagnostic::error(Code::Relocation, message);
    let error = match problem {
        Problem::UnknownType => {
            unknown::explain(error(format!("unknown {subject}")), &object.file, object.file.bytes)
        }
        Problem::Removed => error(format!("{} is used, but is not in the output", demangle(name)))
            .help("take it out of the script's /DISCARD/, or discard its users too"),
        Problem::WrongSpace => error(format!("{subject} needs it in another memory space"))
            .help("declare it in the space where it is defined"),
        Problem::Field(cause) => error(format!("{subject} cannot be applied: {cause}")),
        Problem::Capsule(cause) => error(cause.to_string()),
    };
    error
        .symbol(name)
        .file(&object.file)
        .note(format!("in {}", describer.place(section, relocation.offset)))
}
