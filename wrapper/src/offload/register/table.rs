//! The tables of kernels and variables that clang leaves in host objects.
//!
//! Each object adds its entries to a section, and the host linker joins them into one array. Up to
//! clang 19 each language has its own section; later ones share a section and use a longer entry.
//! Only the section's name tells which layout an object has.

use super::program::{Program, Scope, Section, Symbol, Value, Variable, Width};
use crate::offload::target::Language;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Separate(Language),
    Shared,
}

/// The fields of the entry that a variable points to.
pub struct Entry {
    pub address: Value,
    pub name: Value,
    /// Zero for a kernel.
    pub size: Value,
    pub flags: Value,
    /// A managed variable's alignment, or the dimensions of a surface or texture.
    pub data: Value,
    pub language: Option<Value>,
    /// The pointer through which the host reaches a managed variable.
    pub slot: Option<Value>,
}

impl Table {
    /// Clang's symbol for an entry is this and the name of its kernel or variable.
    pub const ENTRY_PREFIX: &'static [u8] = b".offloading.entry.";

    pub const ALL: [Self; 4] = [
        Self::Shared,
        Self::Separate(Language::OpenMp),
        Self::Separate(Language::Cuda),
        Self::Separate(Language::Hip),
    ];

    pub fn in_section(name: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|table| table.section(None).as_bytes() == name)
    }

    /// The section's name. A sealed object has sections of its own, which no later link adds to.
    pub fn section(self, seal: Option<u64>) -> std::borrow::Cow<'static, str> {
        let name = match self {
            Self::Shared => "llvm_offload_entries",
            Self::Separate(Language::OpenMp) => "omp_offloading_entries",
            Self::Separate(Language::Cuda) => "cuda_offloading_entries",
            Self::Separate(Language::Hip) => "hip_offloading_entries",
        };
        seal.map_or(name.into(), |seal| format!("{name}_{seal:016x}").into())
    }

    pub fn entry_size(self) -> i32 {
        if self == Self::Shared { 56 } else { 32 }
    }

    /// The registration code would misread the entries of a layout that it does not know.
    pub fn check(self, entries: &[u8]) -> gpuld_formats::Result<()> {
        const VERSION_1: [u8; 10] = *b"\0\0\0\0\0\0\0\0\x01\0";
        let size = self.entry_size() as usize;
        let is_known = |entry: &[u8]| {
            entry.len() == size && (self != Self::Shared || entry.starts_with(&VERSION_1))
        };
        if entries.chunks(size).all(is_known) {
            return Ok(());
        }
        let found = format!("{} has entries of an unknown size or version", self.section(None));
        Err(gpuld_formats::Error::unsupported("table of kernels and variables", found))
    }

    pub fn name_offset(self) -> u8 {
        if self == Self::Shared { 24 } else { 8 }
    }

    pub fn entry(self, pointer: Variable) -> Entry {
        let field = |offset, width| pointer.get().load(offset, width);
        let long = |offset| field(offset, Width::Bytes8);
        match self {
            Self::Shared => Entry {
                language: Some(field(10, Width::Bytes2)),
                flags: field(12, Width::Bytes4),
                address: long(16),
                name: long(self.name_offset()),
                size: long(32),
                data: field(40, Width::Bytes4),
                slot: Some(long(48)),
            },
            Self::Separate(_) => Entry {
                address: long(0),
                name: long(self.name_offset()),
                size: long(16),
                flags: field(24, Width::Bytes4),
                data: field(28, Width::Bytes4),
                language: None,
                slot: None,
            },
        }
    }

    /// Whether a section of separate HIP entries lists a managed variable. Such an entry lacks the
    /// slot, so it cannot be registered.
    pub fn lists_managed_variable(entries: &[u8]) -> bool {
        entries.as_chunks::<32>().0.iter().any(|entry| entry[24] & 7 == 1)
    }

    /// The start and the end of the joined table.
    pub fn bounds(self, program: &mut Program, seal: Option<u64>) -> [Symbol; 2] {
        let name = self.section(seal);
        program.markers.push(Section::writable(&*name));
        ["start", "stop"].map(|end| Scope::Linker.symbol(format!("__{end}_{name}")))
    }
}
