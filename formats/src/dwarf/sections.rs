//! The debug sections, decompressed and with their relocations applied.

use super::Reader;
use crate::elf::{Elf, Place, Relocations, Section, SymbolTable};
use crate::reloc::{Field, Range};
use crate::{Result, amdgpu};
use object::elf::{self, Machine};
use std::borrow::Cow;

/// The address by which the loaded debug information knows each allocated section.
pub struct Addresses {
    starts: Vec<Option<u64>>,
    /// Whether the addresses are made up here, because the file's own are all 0.
    are_invented: bool,
}

impl Addresses {
    pub fn of(file: &Elf) -> Self {
        let header = file.header();
        let are_invented = header.e_type == elf::ET_REL || header.e_machine == elf::EM_CUDA;
        let start = |section: Section| match are_invented {
            true => u64::from(section.index()) << 32,
            false => section.address(),
        };
        let starts =
            file.sections().map(|section| section.has(elf::SHF_ALLOC).then(|| start(section)));
        Self { starts: starts.collect(), are_invented }
    }

    pub fn at(&self, section: u32, offset: u64) -> Option<u64> {
        // addr2line looks at the range that ends one past the address.
        let start = (*self.starts.get(section as usize)?)?;
        start.checked_add(offset).filter(|&address| address != u64::MAX)
    }
}

pub fn load(file: &Elf, addresses: &Addresses) -> Result<gimli::Dwarf<Reader>> {
    let symbols = file.symbols(elf::SHT_SYMTAB)?;
    gimli::Dwarf::load(|id| {
        // Sections of the same name in groups hold type units, which describe no code.
        let name = id.name().as_bytes();
        let is_wanted = |section: &Section| section.name() == name && !section.has(elf::SHF_GROUP);
        let mut bytes = Cow::default();
        if let Some(section) = file.sections().find(is_wanted) {
            bytes = section.decompressed()?.0;
            if addresses.are_invented {
                relocate(file, section, bytes.to_mut(), &symbols, addresses)?;
            }
        }
        Ok(Reader::new(bytes.into(), gimli::LittleEndian))
    })
}

fn relocate(
    file: &Elf,
    section: Section,
    bytes: &mut [u8],
    symbols: &SymbolTable,
    addresses: &Addresses,
) -> Result<()> {
    let machine = file.header().e_machine;
    let applies = |table: &Section| {
        matches!(table.kind(), elf::SHT_REL | elf::SHT_RELA) && table.info() == section.index()
    };
    for table in file.sections().filter(applies) {
        for relocation in Relocations::parse(table, symbols.len())?.iter() {
            let Some(width) = address_width(machine, relocation.kind) else { continue };
            let field = Field::new(0, width, Range::Wraps);
            let Ok(stored) = field.read(bytes, relocation.offset) else { continue };
            let symbol = symbols.get(relocation.symbol);
            let address = match symbol.place() {
                Place::Section(index) => addresses.at(index, symbol.value()),
                _ => None,
            };
            let target = address.unwrap_or(symbol.value()) as i64;
            let value = target.wrapping_add(relocation.addend.unwrap_or(stored));
            // The field was just read, and it takes any value.
            let _ = field.write(bytes, relocation.offset, value);
        }
    }
    Ok(())
}

/// The size in bits of a relocation that stores a plain address or offset.
fn address_width(machine: Machine, kind: u32) -> Option<u8> {
    const CUDA_32: u32 = 1;
    const CUDA_64: u32 = 2;
    const X86_64_64: u32 = elf::R_X86_64_64.0;
    const X86_64_32: u32 = elf::R_X86_64_32.0;
    const AARCH64_64: u32 = elf::R_AARCH64_ABS64.0;
    const AARCH64_32: u32 = elf::R_AARCH64_ABS32.0;
    match (machine, kind) {
        (elf::EM_AMDGPU, amdgpu::reloc::ABS32)
        | (elf::EM_CUDA, CUDA_32)
        | (elf::EM_X86_64, X86_64_32)
        | (elf::EM_AARCH64, AARCH64_32) => Some(32),
        (elf::EM_AMDGPU, amdgpu::reloc::ABS64)
        | (elf::EM_CUDA, CUDA_64)
        | (elf::EM_X86_64, X86_64_64)
        | (elf::EM_AARCH64, AARCH64_64) => Some(64),
        _ => None,
    }
}
