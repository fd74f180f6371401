//! The section types, flags and symbol types that cubins add to ELF.

use object::elf::{SectionFlags, SectionType, SymbolType};

pub const SHT_INFO: SectionType = SectionType(0x7000_0000);
pub const SHT_CALLGRAPH: SectionType = SectionType(0x7000_0001);
pub const SHT_PROTOTYPE: SectionType = SectionType(0x7000_0002);
/// Relocations that were applied, kept by `--preserve-relocs`.
pub const SHT_RESOLVED_RELA: SectionType = SectionType(0x7000_0003);
pub const SHT_GLOBAL: SectionType = SectionType(0x7000_0007);
pub const SHT_GLOBAL_INIT: SectionType = SectionType(0x7000_0008);
pub const SHT_LOCAL: SectionType = SectionType(0x7000_0009);
pub const SHT_SHARED: SectionType = SectionType(0x7000_000a);
pub const SHT_RELOCATION_ACTIONS: SectionType = SectionType(0x7000_000b);
pub const SHT_RESERVED_SHARED: SectionType = SectionType(0x7000_0015);
/// A function's code in the Mercury image.
pub const SHT_CAPSULE: SectionType = SectionType(0x7000_0016);
/// Constant bank 0. The other banks have the types that follow.
pub const SHT_CONSTANT0: SectionType = SectionType(0x7000_0064);
/// Mercury's table of texture and surface slots, which in machine code end constant bank 0.
pub const SHT_MERCURY_IMAGE_SLOTS: SectionType = SectionType(0x7000_0079);
/// Mercury's constant bank 3.
pub const SHT_MERCURY_CONSTANTS: SectionType = SectionType(0x7000_007c);
pub const SHT_MERCURY_RELA: SectionType = SectionType(0x7000_0082);
pub const SHT_MERCURY_INFO: SectionType = SectionType(0x7000_0083);
/// Mercury's constant bank 2.
pub const SHT_MERCURY_LITERALS: SectionType = SectionType(0x7000_0084);
pub const SHT_MERCURY_SYMTAB: SectionType = SectionType(0x7000_0085);
pub const SHT_COMPAT: SectionType = SectionType(0x7000_0086);
/// From CUDA 13.5 the Mercury image has a call graph and prototypes of its own.
pub const SHT_MERCURY_CALLGRAPH: SectionType = SectionType(0x7000_008a);
pub const SHT_MERCURY_PROTOTYPE: SectionType = SectionType(0x7000_008b);

/// Marks the sections of the Mercury image, a second encoding of the program from sm_100 on.
pub const SHF_MERCURY: SectionFlags = SectionFlags(0x1000_0000);

/// In ABI 7 a function's number of barriers is in its section's flags, and not in an attribute.
pub const SHF_BARRIERS: SectionFlags = SectionFlags(0x7f << SHF_BARRIERS_SHIFT);
pub const SHF_BARRIERS_SHIFT: u32 = 20;

pub const STT_TEXTURE: SymbolType = SymbolType(10);
pub const STT_SAMPLER: SymbolType = SymbolType(11);
pub const STT_SURFACE: SymbolType = SymbolType(12);
/// A variable in an object. Its address space is in `st_other`.
pub const STT_VARIABLE: SymbolType = SymbolType(13);

/// The bit of `st_other` that marks a symbol of the compiler's own, which a link drops.
pub const STO_INTERNAL: u8 = 0x01;
/// The bit of `st_other` that marks a kernel.
pub const STO_KERNEL: u8 = 0x10;
/// The bit of `st_other` that marks a `__managed__` variable.
pub const STO_MANAGED: u8 = 0x04;
/// The bits of `st_other` that hold a variable's address space.
pub const STO_SPACE: u8 = 0xe0;
pub const STO_GLOBAL: u8 = 0x20;
pub const STO_SHARED: u8 = 0x40;
pub const STO_CONSTANT: u8 = 0x80;
pub const STO_RESERVED_SHARED: u8 = 0xa0;

/// Whether a cubin section of this type has a size but no bytes in the file.
pub fn occupies_no_file_space(kind: SectionType) -> bool {
    matches!(kind, SHT_GLOBAL | SHT_LOCAL | SHT_SHARED | SHT_RESERVED_SHARED)
}

/// The constant bank that a section of this type holds in an object.
pub fn constant_bank(kind: SectionType) -> Option<u8> {
    kind.0.checked_sub(SHT_CONSTANT0.0).filter(|&bank| bank < 18).map(|bank| bank as u8)
}
