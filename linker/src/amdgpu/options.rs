use crate::resolve::Wrap;
use crate::script::Text;
use crate::script::ast::Sort;
use gpuld_formats::compress::Method;
use object::elf::{DynamicFlags, DynamicFlags1, SymbolVisibility};

/// The options that only an AMDGPU link has. They follow lld's, and so do their defaults.
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub kind: Kind,
    pub symbols: SymbolOptions,
    pub exports: ExportOptions,
    pub sections: SectionOptions,
    pub segments: SegmentOptions,
    pub dynamic: DynamicOptions,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    /// `ET_EXEC`, at fixed addresses.
    #[default]
    Static,
    Pie,
    Shared,
}

#[derive(Debug, Clone, Default)]
pub struct SymbolOptions {
    pub entry: Option<String>,
    /// `--undefined-glob`
    pub undefined_patterns: Vec<String>,
    pub wraps: Vec<Wrap>,
    pub ignore_dependent_libraries: bool,
    pub allow_multiple_definition: bool,
    /// Whether undefined symbols are reported; by default they are, but not in a shared object.
    pub report_undefined: Option<bool>,
    pub warn_undefined: bool,
    pub discard: Discard,
    /// `--strip-all`
    pub strip: bool,
    /// Of `__start_` and `__stop_` symbols; protected by default.
    pub start_stop_visibility: Option<SymbolVisibility>,
}

/// Which local symbols are left out.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Discard {
    /// Assembler labels in merged sections.
    #[default]
    MergedLabels,
    Labels,
    All,
    None,
}

#[derive(Debug, Clone, Default)]
pub struct ExportOptions {
    pub export_dynamic: bool,
    /// `--export-dynamic-symbol`
    pub patterns: Vec<String>,
    pub version_scripts: Vec<Text>,
    pub dynamic_lists: Vec<Text>,
    /// `--dynamic-list` binds all that it does not list; `--export-dynamic-symbol-list` does not.
    pub bind_unlisted: bool,
    /// Archives whose symbols are not exported, by file name, or `ALL`.
    pub excluded_libraries: Vec<String>,
    pub allow_undefined_version: bool,
    pub symbolic: Symbolic,
    /// Whether undefined symbols are left to the loader; by default only in a shared object.
    pub dynamic_undefined: Option<bool>,
}

/// Which exported definitions a shared object binds to itself (`-Bsymbolic...`).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Symbolic {
    #[default]
    None,
    All,
    Functions,
    NonWeak,
    NonWeakFunctions,
}

#[derive(Debug, Clone, Default)]
pub struct SectionOptions {
    /// `-z nostart-stop-gc`: a reference to `__start_x` keeps the sections named `x`.
    pub start_stop_keeps: bool,
    pub ignore_data_address_equality: bool,
    pub merging: Merging,
    pub strip_debug: bool,
    /// `-z dead-reloc-in-nonalloc`: section patterns, and what references to dead code become there.
    pub tombstones: Vec<(String, u64)>,
    pub compress_debug: Option<Method>,
    pub emit_relocations: bool,
    pub eh_frame_header: bool,
    pub build_id: Option<BuildId>,
    /// `--force-group-allocation`: dissolve section groups under `-r` too.
    pub dissolve_groups: bool,
    pub keep_text_prefixes: bool,
    pub unique_orphans: bool,
    /// Whether, and how gravely, to report sections that no script rule places.
    pub report_orphans: Option<crate::Severity>,
    pub sort: Option<Sort>,
    pub symbol_order: Option<Text>,
    pub quiet_symbol_order: bool,
}

/// `-O0`, `-O1` and `-O2`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Merging {
    None,
    #[default]
    Equal,
    /// A string may also share the end of a longer one.
    Tails,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum BuildId {
    /// A digest of the image, of this many bytes.
    Digest(usize),
    Fixed(Vec<u8>),
}

#[derive(Debug, Clone, Default)]
pub struct SegmentOptions {
    pub image_base: Option<u64>,
    pub section_starts: Vec<(String, u64)>,
    pub max_page_size: Option<u64>,
    pub common_page_size: Option<u64>,
    pub separation: Separation,
    pub paging: Paging,
    /// `--no-rosegment`: read-only data shares a segment with code.
    pub join_read_only: bool,
    pub no_relro: bool,
    pub stack: Stack,
    pub stack_size: u64,
    pub allow_overlaps: bool,
    pub interpreter: Option<String>,
}

/// Which segments start on a page of their own in the file.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Separation {
    #[default]
    None,
    Code,
    All,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Paging {
    #[default]
    Paged,
    /// `--nmagic`
    Unpaged,
    /// `--omagic`: unpaged, in one segment with every permission.
    OneSegment,
}

/// What `PT_GNU_STACK` says.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Stack {
    #[default]
    Plain,
    Executable,
    Absent,
}

#[derive(Debug, Clone, Default)]
pub struct DynamicOptions {
    pub soname: Option<String>,
    /// Names the base version of a file that has versions and no soname.
    pub output_name: String,
    pub run_paths: Vec<String>,
    /// `--disable-new-dtags`: `DT_RPATH` in place of `DT_RUNPATH`.
    pub old_run_path_tag: bool,
    pub no_gnu_hash: bool,
    pub no_sysv_hash: bool,
    pub init: Option<String>,
    pub fini: Option<String>,
    pub flags: DynamicFlags,
    pub flags_1: DynamicFlags1,
    /// `-z notext`: dynamic relocations may patch read-only sections.
    pub text_relocations: bool,
    /// `-z nocombreloc`
    pub unsorted: bool,
    /// `--apply-dynamic-relocs`: also store each addend in the place that it is for.
    pub store_addends: bool,
    /// `-z rodynamic`
    pub read_only: bool,
}
