//! NVIDIA cubins.

use object::elf::SectionType;

/// Whether a cubin section of this type has a size but no bytes in the file.
pub fn occupies_no_file_space(kind: SectionType) -> bool {
    matches!(kind.0, 0x7000_0007 | 0x7000_0009 | 0x7000_000a | 0x7000_0015)
}
