//! The first phase of the output: it is known what each section holds, but not how symbols are bound.

use super::pieces::Sections;
use super::places::{Fate, value_at};
use crate::Result;
use crate::amdgpu::config::Config;
use crate::amdgpu::select::exports::Exports;
use crate::amdgpu::select::gc::Kept;
use crate::amdgpu::select::markers::Definitions;
use crate::base::workers::Workers;
use crate::input::extract::GlobalId;
use crate::input::object::{SectionId, split_version};
use crate::layout::{self, Layout, Setting};
use crate::report::map;
use crate::resolve::{Global, Location, Resolution};
use crate::script::eval::{Sizes, Value};
use gpuld_formats::amdgpu::target_id::TargetId;
use object::elf::{self, SymbolType};
use object::write::elf::FileHeader;

/// Passes that add, change or remove pieces take this type, so none of them can run after symbols
/// have been bound.
pub struct Contents<'a> {
    pub config: &'a Config<'a>,
    pub workers: &'a Workers,
    pub header: FileHeader,
    pub resolution: Resolution<'a>,
    pub definitions: Definitions<'a>,
    pub exports: Exports<'a>,
    pub kept: Kept,
    pub sections: Sections<'a>,
    pub may_have_versions: bool,
}

impl<'a> Contents<'a> {
    pub fn layout(&self) -> &Layout<'a> {
        &self.sections.layout
    }

    #[inline]
    pub fn fate(&self, section: SectionId) -> Fate {
        self.sections.places.fates[section.index()]
    }

    pub fn target(&self) -> TargetId {
        TargetId::from_flags(self.header.e_flags.0)
    }

    /// Gives every piece and script symbol an address, by one of the walks of [`crate::layout`].
    pub fn walk(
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
        let origin =
            config.image_base().wrapping_add(if follows_headers { headers_size } else { 0 });
        let Config { script, max_page, common_page, .. } = *config;
        let sizes = Sizes { headers: headers_size, max_page, common_page };
        let (resolution, value_of) = (&self.resolution, &value_of);
        let setting = Setting { script, resolution, origin, sizes, kernels, value_of };
        walk(&mut self.sections.layout, &mut self.definitions.script, &setting)
    }

    /// A global's value, by the addresses assigned so far.
    pub fn current_value(&self, id: GlobalId) -> Option<Value> {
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
                    spelling.filter(|spelling| spelling.starts_with(name)).unwrap_or(name)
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
}
