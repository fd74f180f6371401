//! A module's symbols as an ELF object, so that a linker can resolve them as it does any other's.

use super::{Bitcode, TABLE};
use crate::{Error, Result};
use object::write::{Comdat, Object, Symbol, SymbolSection};
use object::{Architecture, BinaryFormat, ComdatKind, Endianness, SectionKind};
use object::{SymbolFlags, SymbolKind, SymbolScope, elf};
use std::collections::HashMap;

impl Bitcode<'_> {
    /// An object with no contents, whose global symbols are those of the module, in the same order.
    /// A symbol of a COMDAT group lies in an empty section of that group; any other is absolute.
    pub fn stub_object(&self) -> Result<Vec<u8>> {
        let mut stub = Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
        let mut groups = HashMap::new();
        for symbol in &self.symbols {
            if symbol.name.contains(&0) || symbol.comdat.is_some_and(|name| name.contains(&0)) {
                return Err(Error::malformed(TABLE, "a name holds a NUL"));
            }
            let section = match symbol.comdat {
                _ if !symbol.is_defined() => SymbolSection::Undefined,
                _ if symbol.is_common() => SymbolSection::Common,
                Some(name) => *groups.entry(name).or_insert_with(|| add_group(&mut stub, name)),
                None => SymbolSection::Absolute,
            };
            let binding = if symbol.is_weak() { elf::STB_WEAK } else { elf::STB_GLOBAL };
            let flags = SymbolFlags::Elf {
                st_info: elf::SymbolInfo::new(binding, elf::STT_NOTYPE),
                st_other: elf::SymbolOther(symbol.visibility().0),
            };
            // A common symbol's size is not read. It counts as the largest, so that the compiler
            // keeps it and the real sizes are compared afterwards.
            let size = if symbol.is_common() { u64::MAX } else { 0 };
            stub.add_symbol(Symbol {
                size,
                section,
                flags,
                scope: SymbolScope::Dynamic,
                ..local(symbol.name)
            });
        }
        stub.write().map_err(|error| Error::malformed(TABLE, error))
    }
}

fn add_group(stub: &mut Object, signature: &[u8]) -> SymbolSection {
    let section = stub.add_section(Vec::new(), b"bitcode".into(), SectionKind::Text);
    let symbol = stub.add_symbol(local(signature));
    stub.add_comdat(Comdat { kind: ComdatKind::Any, symbol, sections: vec![section] });
    SymbolSection::Section(section)
}

fn local(name: &[u8]) -> Symbol {
    Symbol {
        name: name.into(),
        value: 0,
        size: 0,
        kind: SymbolKind::Label,
        scope: SymbolScope::Compilation,
        weak: false,
        section: SymbolSection::Absolute,
        flags: SymbolFlags::None,
    }
}
