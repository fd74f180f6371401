//! The output as it takes shape, and what each symbol is in it.

use super::collect::Collected;
use super::config::Config;
use super::eh_frame::EhFrame;
use super::exports::Exports;
use super::markers::Definitions;
use super::repair;
use super::sections::{Fate, Sections, value_at};
use crate::base::workers::Workers;
use crate::graph::gc::Live;
use crate::input::extract::GlobalId;
use crate::input::object::{Object, SectionId, SymbolRef, split_version};
use crate::layout::{self, Layout, OutputId, PieceId, Setting};
use crate::report::map;
use crate::resolve::{Global, Location, Resolution};
use crate::script::eval::{Anchor, Sizes, Value};
use crate::{Diagnostic, Errors, Result};
use gpuld_formats::amdgpu::target_id::TargetId;
use object::elf::{self, SymbolType};
use object::write::elf::FileHeader;

/// How a reference to a symbol is satisfied.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Binding {
    /// By an address in the image.
    Relative,
    /// By a number that is the same wherever the image is loaded.
    Absolute,
    /// By the loader.
    Preemptible,
    /// By 0, where that is allowed.
    Undefined,
    /// Not at all: its section is not in the output.
    Discarded,
}

/// A global symbol in the output.
#[derive(Debug, Clone, Copy)]
pub struct Bound {
    pub binding: Binding,
    /// It belongs in the symbol tables.
    pub is_present: bool,
    /// `None` until addresses are assigned, and for ever if it has no definition here.
    pub value: Option<Value>,
}

#[derive(Default)]
pub struct Kernels {
    /// Empty unless the map or a budget needs them.
    pub records: Vec<map::Kernel>,
    /// Held back until all symbols are known to be defined, as a missing callee would cause one.
    pub warnings: Vec<Diagnostic>,
    /// Held back until the map is made.
    pub limit_errors: Errors,
}

pub struct Image<'a> {
    pub config: &'a Config<'a>,
    pub workers: &'a Workers,
    pub header: FileHeader,
    pub resolution: Resolution<'a>,
    pub sections: Sections<'a>,
    pub definitions: Definitions<'a>,
    pub exports: Exports<'a>,
    pub eh_frame: EhFrame,
    /// By `GlobalId`, from `bind_symbols` on.
    pub globals: Vec<Bound>,
    /// By `OutputId`, once the sections are arranged; 0 for one that is left out.
    pub section_indices: Vec<u32>,
    /// With the piece that holds it.
    pub note: Option<(PieceId, repair::MergedNote<'a>)>,
    lds_offsets: foldhash::HashMap<SymbolRef, u32>,
    may_have_versions: bool,
}

impl<'a> Image<'a> {
    pub fn new(
        config: &'a Config<'a>,
        header: FileHeader,
        resolution: Resolution<'a>,
        sections: Sections<'a>,
        definitions: Definitions<'a>,
        exports: Exports<'a>,
        workers: &'a Workers,
    ) -> Self {
        let (eh_frame, globals, section_indices, note, lds_offsets) = Default::default();
        Self {
            may_have_versions: resolution.objects.iter().any(|object| object.may_have_versions),
            config,
            workers,
            header,
            resolution,
            sections,
            definitions,
            exports,
            eh_frame,
            globals,
            section_indices,
            note,
            lds_offsets,
        }
    }

    pub fn layout(&self) -> &Layout<'a> {
        &self.sections.layout
    }

    pub fn target(&self) -> TargetId {
        TargetId::from_flags(self.header.e_flags.0)
    }

    /// Gives each kernel what its callees need, by rewriting descriptors and metadata.
    pub fn repair(&mut self, live: &Live) -> Result<Kernels> {
        let config = self.config;
        let link = repair::Link {
            resolution: &self.resolution,
            live,
            script: config.script,
            target: self.target(),
            abi_version: self.header.abi_version,
            is_exported: &|id| !self.exports.is_local(&self.resolution, id),
            wants_records: config.explain.map || config.script.has_budgets(),
            workers: self.workers,
        };
        if config.relocatable || !config.repair {
            let records = if link.wants_records { repair::declared(&link)? } else { Vec::new() };
            if config.repair {
                repair::relocatable_info(&self.resolution)?
                    .into_iter()
                    .for_each(|(id, bytes)| self.replace(id, bytes));
            }
            return Ok(Kernels { records, ..Kernels::default() });
        }
        let repairs = repair::repair(&link)?;
        for (section, offset, descriptor) in repairs.descriptors {
            let Some((piece, offset)) = self.sections.places.find(section, offset) else {
                continue;
            };
            let bytes = self.sections.contents[piece.0 as usize].to_mut();
            let bytes = bytes.iter_mut().skip(offset as usize);
            bytes.zip(descriptor.0).for_each(|(byte, patched)| *byte = patched);
        }
        if let Some(note) = repairs.note {
            note.sections.iter().for_each(|&id| self.replace(id, Vec::new()));
            if let Fate::Piece(piece) = self.sections.places.fates[note.sections[0].index()] {
                self.sections.layout[piece].size = note.size as u64;
                self.note = Some((piece, note));
            }
        }
        self.lds_offsets = repairs.lds_offsets;

        Ok(Kernels {
            records: repairs.kernels,
            warnings: repairs.warnings,
            limit_errors: repairs.limit_errors,
        })
    }

    fn replace(&mut self, section: SectionId, bytes: Vec<u8>) {
        if let Fate::Piece(piece) = self.sections.places.fates[section.index()] {
            self.sections.set(piece, bytes);
        }
    }

    /// Defines the last symbols, and settles how each is bound.
    pub fn bind_symbols(&mut self, collected: &Collected, kernels: &[map::Kernel]) {
        let _span = self.workers.span("bind symbols");
        if !self.config.relocatable {
            self.definitions.markers.declare_bounds(
                &mut self.resolution,
                &self.sections,
                self.config,
            );
        }
        if !self.config.script.is_empty() {
            // A trial shows which script symbols are absolute; its errors mean nothing yet. lld's has one
            // round, so it takes an alias of a later symbol for absolute and leaves out its relocations.
            let _ = self.walk(
                if self.config.repair { layout::assign } else { layout::try_once },
                0,
                kernels,
            );
        }
        self.globals = self.workers.map_indices(self.resolution.globals.len(), |index| {
            let id = GlobalId(index as u32);
            let global = self.resolution.global(id);
            let value = self.current_value(id);
            let binding = match (global.location, value) {
                (Location::Undefined, _) => Binding::Undefined,
                (Location::Special { .. }, _)
                | (_, Some(Value { anchor: Anchor::Absolute, .. })) => Binding::Absolute,
                (_, Some(_)) => Binding::Relative,
                (_, None) => Binding::Discarded,
            };
            let is_present = match global.location {
                Location::Undefined => global.symbol.is_some() && collected.is_used(id),
                Location::Special { .. } => self.config.relocatable,
                Location::Common { .. } if self.config.relocatable && self.config.repair => true,
                _ => value.is_some(),
            };
            let is_absolute = binding == Binding::Absolute;
            let is_preemptible = is_present
                && self.exports.is_preemptible(
                    &self.resolution,
                    id,
                    self.symbol_type(id),
                    is_absolute,
                );
            Bound {
                binding: if is_preemptible { Binding::Preemptible } else { binding },
                is_present,
                value: None,
            }
        });
    }

    /// Gives every piece and script symbol an address.
    pub fn assign(&mut self, headers_size: u64, kernels: &[map::Kernel]) -> Result<()> {
        self.walk(layout::assign, headers_size, kernels)
    }

    fn walk(
        &mut self,
        walk: layout::Walker,
        headers_size: u64,
        kernels: &[map::Kernel],
    ) -> Result<()> {
        let config = self.config;
        let (places, markers) = (&self.sections.places, &self.definitions.markers);
        let value_of = |layout: &Layout, id, global: &Global| match global.location {
            Location::Absolute(number) => Some(Value::absolute(number)),
            Location::Linker => markers.value(id, layout),
            location => {
                let kind = global.info.st_type();
                Some(Value { kind, ..value_at(layout, places.of_global(id, location)?)? })
            }
        };
        let follows_headers = !config.script.replaces_layout && !config.relocatable;
        let setting = Setting {
            script: config.script,
            resolution: &self.resolution,
            origin: config.image_base().wrapping_add(if follows_headers {
                headers_size
            } else {
                0
            }),
            sizes: Sizes {
                headers: headers_size,
                max_page: config.max_page,
                common_page: config.common_page,
            },
            kernels,
            value_of: &value_of,
        };
        walk(&mut self.sections.layout, &mut self.definitions.script, &setting)
    }

    /// Records each global's value, once addresses are final.
    pub fn fix_values(&mut self) {
        let values = self
            .workers
            .map_indices(self.globals.len(), |index| self.current_value(GlobalId(index as u32)));
        self.globals.iter_mut().zip(values).for_each(|(global, value)| global.value = value);
    }

    fn current_value(&self, id: GlobalId) -> Option<Value> {
        match self.resolution.global(id).location {
            Location::Absolute(number) => Some(Value::absolute(number)),
            Location::Linker => {
                self.script_value(id).or_else(|| self.definitions.markers.value(id, self.layout()))
            }
            location => value_at(self.layout(), self.sections.places.of_global(id, location)?),
        }
    }

    /// A global's name in the output, where a version is no part of it.
    #[inline]
    pub fn name(&self, id: GlobalId) -> &'a [u8] {
        match self.resolution.global(id).symbol {
            Some(symbol) if self.may_have_versions => {
                let spelling = Some(self.resolution.symbol(symbol).name())
                    .filter(|_| self.resolution.global(id).is_defined());
                let name = self.resolution.name(id);
                if self.config.relocatable {
                    spelling.filter(|it| it.starts_with(name)).unwrap_or(name)
                } else {
                    split_version(name).0
                }
            }
            _ => self.resolution.name(id),
        }
    }

    fn script_value(&self, id: GlobalId) -> Option<Value> {
        self.definitions.script.get(self.resolution.name(id)).map(|symbol| symbol.value)
    }

    #[inline]
    pub fn symbol_type(&self, id: GlobalId) -> SymbolType {
        match self.resolution.global(id) {
            Global { location: Location::Linker, .. } => {
                self.script_value(id).map_or(elf::STT_NOTYPE, |value| value.kind)
            }
            global => global.info.st_type(),
        }
    }

    /// How a reference to one of an object's symbols is satisfied.
    #[inline(always)]
    pub fn binding(&self, object: &Object, symbol: u32) -> Binding {
        if let Some(id) = object.global(symbol) {
            return self.globals[id.index()].binding;
        }
        match self.resolution.locate(object, symbol) {
            Location::Section { section, .. }
                if self.sections.places.fates[section.index()] == Fate::Dropped =>
            {
                Binding::Discarded
            }
            Location::Section { .. } => Binding::Relative,
            Location::Undefined if symbol != 0 => Binding::Discarded,
            _ => Binding::Absolute,
        }
    }

    /// S + A for one of an object's symbols; `None` if it has no value in this image.
    #[inline]
    pub fn value(&self, object: &Object, symbol: u32, addend: i64) -> Option<Value> {
        let plus = |value: Value, addend| Value {
            number: value.number.wrapping_add_signed(addend),
            ..value
        };
        if let Some(value) = object.global(symbol).and_then(|id| self.globals[id.index()].value) {
            return Some(plus(value, addend));
        }
        let (location, addend) = self.resolution.locate_plus(object, symbol, addend);
        let value = match location {
            Location::Section { section, offset } => {
                value_at(self.layout(), self.sections.places.find(section, offset)?)?
            }
            Location::Absolute(number) => Value::absolute(number),
            Location::Special { .. } => {
                let offset = self.lds_offsets.get(&self.resolution.winner(object, symbol));
                Value::absolute(offset.map_or(0, |&offset| offset.into()))
            }
            _ => return None,
        };
        Some(plus(value, addend))
    }

    pub fn section_index(&self, id: OutputId) -> u32 {
        self.section_indices[id.0 as usize]
    }
}
