//! The options of one link, checked, with their defaults worked out.

use super::{
    DynamicOptions, ExportOptions, Kind, Paging, SectionOptions, SegmentOptions, SymbolOptions,
};
use crate::script::Script;
use crate::{Code, Diagnostic, Explain, Icf, Result};

const PAGE_SIZE: u64 = 0x1000;
const STATIC_IMAGE_BASE: u64 = 0x10000;

pub struct Config<'a> {
    pub script: &'a Script,
    pub undefined: &'a [String],
    pub gc_sections: bool,
    pub icf: Icf,
    pub keep_unique: &'a [String],
    pub explain: &'a Explain,
    pub symbols: &'a SymbolOptions,
    pub exports: &'a ExportOptions,
    pub sections: &'a SectionOptions,
    pub segments: &'a SegmentOptions,
    pub dynamic: &'a DynamicOptions,
    pub kind: Kind,
    pub relocatable: bool,
    pub repair: bool,
    pub max_page: u64,
    pub common_page: u64,
}

impl<'a> Config<'a> {
    pub fn new(options: &'a crate::Options, script: &'a Script) -> Result<Self> {
        let super::Options { kind, symbols, exports, sections, segments, dynamic } =
            &options.amdgpu;
        let relocatable = options.relocatable;
        let conflicts = [
            (relocatable && *kind == Kind::Shared, "-r and -shared"),
            (relocatable && *kind == Kind::Pie, "-r and -pie"),
            (relocatable && options.icf != Icf::None, "-r and --icf"),
            (relocatable && exports.export_dynamic, "-r and --export-dynamic"),
            (
                !relocatable && symbols.strip && sections.emit_relocations,
                "--strip-all and --emit-relocs",
            ),
        ];
        if let Some((_, pair)) = conflicts.iter().find(|(conflicts, _)| *conflicts) {
            return Err(
                Diagnostic::error(Code::Usage, format!("{pair} may not be used together")).into()
            );
        }
        let max_page = if segments.paging == Paging::Paged {
            segments.max_page_size.unwrap_or(PAGE_SIZE)
        } else {
            1
        };
        Ok(Self {
            script,
            undefined: &options.undefined,
            gc_sections: options.gc_sections,
            icf: options.icf,
            keep_unique: &options.keep_unique,
            explain: &options.explain,
            symbols,
            exports,
            sections,
            segments,
            dynamic,
            kind: *kind,
            relocatable,
            repair: !options.no_repair,
            max_page,
            common_page: segments.common_page_size.unwrap_or(PAGE_SIZE).min(max_page),
        })
    }

    /// Whether the image can be loaded anywhere. Such an image has dynamic tables.
    pub fn is_pic(&self) -> bool {
        self.kind != Kind::Static
    }

    pub fn is_shared(&self) -> bool {
        self.kind == Kind::Shared
    }

    pub fn copies_relocations(&self) -> bool {
        self.relocatable || self.sections.emit_relocations
    }

    pub fn keeps_groups(&self) -> bool {
        self.relocatable && !self.sections.dissolve_groups
    }

    pub fn strips_symbols(&self) -> bool {
        self.symbols.strip && !self.relocatable
    }

    pub fn reports_undefined(&self) -> bool {
        self.symbols.report_undefined.unwrap_or(!self.is_shared())
    }

    pub fn has_relro(&self) -> bool {
        !self.segments.no_relro && self.segments.paging == Paging::Paged
    }

    pub fn image_base(&self) -> u64 {
        let is_from_zero = self.is_pic() || self.relocatable || self.script.replaces_layout;
        self.segments.image_base.unwrap_or(if is_from_zero { 0 } else { STATIC_IMAGE_BASE })
    }

    /// The entry symbol, if the command line or a script names one.
    pub fn named_entry(&self) -> Option<&'a [u8]> {
        self.symbols.entry.as_deref().map(str::as_bytes).or(self.script.entry.as_deref())
    }

    pub fn entry(&self) -> Option<&'a [u8]> {
        self.named_entry().or((!self.relocatable).then_some(b"_start"))
    }

    /// The functions that `DT_INIT` and `DT_FINI` name.
    pub fn init_and_fini(&self) -> [&'a [u8]; 2] {
        [
            self.dynamic.init.as_deref().unwrap_or("_init"),
            self.dynamic.fini.as_deref().unwrap_or("_fini"),
        ]
        .map(str::as_bytes)
    }
}
