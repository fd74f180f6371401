//! The second phase of the output: every symbol is defined, and it is known how each is bound.

use super::sections::contents::Contents;
use super::sections::eh_frame::EhFrame;
use super::sections::pieces::{Sections, Table};
use super::sections::places::Fate;
use crate::input::extract::GlobalId;
use crate::input::object::Object;
use crate::report::map;
use crate::resolve::Location;
use crate::script::eval::Anchor;
use crate::{Result, layout};
use std::ops::Deref;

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

#[derive(Debug, Clone, Copy)]
pub struct BoundSymbol {
    pub binding: Binding,
    /// It belongs in the symbol tables.
    pub is_present: bool,
}

/// The contents can still be read. Only the linker's own tables and the addresses can change.
pub struct Bound<'a> {
    contents: Contents<'a>,
    pub eh_frame: EhFrame,
    /// By `GlobalId`.
    pub globals: Vec<BoundSymbol>,
}

impl<'a> Deref for Bound<'a> {
    type Target = Contents<'a>;

    fn deref(&self) -> &Contents<'a> {
        &self.contents
    }
}

impl<'a> Bound<'a> {
    /// Defines the last symbols, and settles how each is bound. `kernels` are for a script's budgets.
    pub fn new(mut contents: Contents<'a>, eh_frame: EhFrame, kernels: &[map::Kernel]) -> Self {
        let (config, _span) = (contents.config, contents.workers.span("bind symbols"));
        if !config.relocatable {
            let Contents { resolution, definitions, sections, .. } = &mut contents;
            let dynamic = sections.output_of(Table::Dynamic);
            definitions.markers.declare_bounds(resolution, &sections.layout, dynamic, config);
        }
        if !config.script.is_empty() {
            // A trial layout shows which script symbols are absolute; its errors mean nothing yet.
            // lld's trial has one round, so it takes an alias of a later symbol for absolute and
            // leaves out its relocations.
            let trial = if config.repair { layout::assign } else { layout::try_once };
            let _ = contents.walk(trial, 0, kernels);
        }
        let bind = |index| bind(&contents, GlobalId(index as u32));
        let globals = contents.workers.map_indices(contents.resolution.globals.len(), bind);
        Self { contents, eh_frame, globals }
    }

    pub fn sections_mut(&mut self) -> &mut Sections<'a> {
        &mut self.contents.sections
    }

    pub fn set_header_address(&mut self, address: u64) {
        self.contents.definitions.markers.header_address = address;
    }

    /// Gives every piece and script symbol an address.
    pub fn assign(&mut self, headers_size: u64, kernels: &[map::Kernel]) -> Result<()> {
        self.contents.walk(layout::assign, headers_size, kernels)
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
}

fn bind(contents: &Contents, id: GlobalId) -> BoundSymbol {
    let Contents { config, resolution, exports, .. } = contents;
    let (global, value) = (resolution.global(id), contents.current_value(id));
    let binding = match (global.location, value.map(|value| value.anchor)) {
        (Location::Undefined, _) => Binding::Undefined,
        (Location::Special { .. }, _) | (_, Some(Anchor::Absolute)) => Binding::Absolute,
        (_, Some(_)) => Binding::Relative,
        (_, None) => Binding::Discarded,
    };
    let is_present = match global.location {
        Location::Undefined => global.symbol.is_some() && contents.kept.is_used(id),
        Location::Special { .. } => config.relocatable,
        Location::Common { .. } if config.relocatable && config.repair => true,
        _ => value.is_some(),
    };
    let is_absolute = binding == Binding::Absolute;
    let is_preemptible =
        is_present && exports.is_preemptible(resolution, id, contents.symbol_type(id), is_absolute);
    BoundSymbol { binding: if is_preemptible { Binding::Preemptible } else { binding }, is_present }
}
