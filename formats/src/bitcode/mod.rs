//! What a linker needs from LLVM bitcode, without reading any IR.
//!
//! After the module, LLVM writes a symbol table for linkers and a string table, each as the one
//! blob of a block. The symbol table is made of 32-bit words. Its version is 3 in LLVM 13 to 22, and
//! 4 in LLVM 23, which widens a field that we do not read.

mod embedded;
mod stream;
mod stub;

pub use embedded::section_contents;

use crate::record::Record;
use crate::{Error, Result};
use object::elf::{self, SymbolVisibility};
use scroll::{IOread, IOwrite, SizeWith};

const MODULE_BLOCK: u64 = 8;
const STRING_TABLE_BLOCK: u64 = 23;
const SYMBOL_TABLE_BLOCK: u64 = 25;
/// The record of a module that declares or defines a function.
const FUNCTION: u64 = 8;
const TABLE: &str = "the bitcode's symbol table";

/// Bytes of the string table, or records of the symbol table.
#[derive(IOread, IOwrite, SizeWith, Clone, Copy)]
struct Span {
    offset: u32,
    count: u32,
}

#[derive(IOread, IOwrite, SizeWith)]
struct Header {
    version: u32,
    producer: Span,
    modules: Span,
    comdats: Span,
    symbols: Span,
    rare_fields: Span,
    triple: Span,
    source: Span,
}

#[derive(IOread, IOwrite, SizeWith)]
struct RawComdat {
    name: Span,
    selection: u32,
}

#[derive(IOread, IOwrite, SizeWith)]
struct RawSymbol {
    name: Span,
    name_in_ir: Span,
    comdat: u32,
    flags: u32,
}

#[derive(Debug, Clone)]
pub struct Bitcode<'a> {
    /// The version of the LLVM that wrote the file, such as `22.1.8`, perhaps with more after it.
    pub producer: &'a str,
    pub triple: &'a str,
    /// The source file's name.
    pub source: &'a [u8],
    /// The symbols that take part in resolution, in the order in which LLVM's LTO expects them.
    pub symbols: Vec<Symbol<'a>>,
}

#[derive(Debug, Clone, Copy)]
pub struct Symbol<'a> {
    pub name: &'a [u8],
    /// The group in which only one file's copy is kept.
    pub comdat: Option<&'a [u8]>,
    flags: u32,
}

impl Symbol<'_> {
    const UNDEFINED: u32 = 1 << 3;
    const WEAK: u32 = 1 << 4;
    const COMMON: u32 = 1 << 5;
    const USED: u32 = 1 << 7;
    const MAY_OMIT: u32 = 1 << 9;
    const GLOBAL: u32 = 1 << 10;
    /// Names like `llvm.used`, which never reach an object file.
    const INTERNAL_TO_LLVM: u32 = 1 << 11;
    const FUNCTION: u32 = 1 << 13;

    pub fn is_defined(&self) -> bool {
        self.flags & Self::UNDEFINED == 0
    }

    pub fn is_weak(&self) -> bool {
        self.flags & Self::WEAK != 0
    }

    pub fn is_common(&self) -> bool {
        self.flags & Self::COMMON != 0
    }

    /// Whether it must be kept though nothing refers to it, as `__attribute__((used))` asks.
    pub fn is_used(&self) -> bool {
        self.flags & Self::USED != 0
    }

    /// Whether it need not be exported: an inline function whose address does not matter.
    pub fn may_omit(&self) -> bool {
        self.flags & Self::MAY_OMIT != 0
    }

    pub fn is_function(&self) -> bool {
        self.flags & Self::FUNCTION != 0
    }

    pub fn visibility(&self) -> SymbolVisibility {
        match self.flags & 3 {
            1 => elf::STV_HIDDEN,
            2 => elf::STV_PROTECTED,
            _ => elf::STV_DEFAULT,
        }
    }
}

impl<'a> Bitcode<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let strings = table(bytes, STRING_TABLE_BLOCK)?;
        let table = table(bytes, SYMBOL_TABLE_BLOCK)?;
        let header = Header::read(table, 0, TABLE)?;
        if !(3..=4).contains(&header.version) {
            return Err(Error::unsupported(
                "version of the bitcode's symbol table",
                header.version,
            ));
        }
        let string = |span: Span| {
            Error::slice(strings, span.offset.into(), span.count.into(), "a name in the bitcode")
        };
        let text =
            |span| str::from_utf8(string(span)?).map_err(|error| Error::malformed(TABLE, error));
        let comdats: Vec<RawComdat> = records(table, header.comdats)?.collect();
        let mut symbols = Vec::new();
        for raw in records::<RawSymbol>(table, header.symbols)? {
            if raw.flags & (Symbol::GLOBAL | Symbol::INTERNAL_TO_LLVM) == Symbol::GLOBAL {
                let comdat = comdats.get(raw.comdat as usize).and_then(RawComdat::deduplicated);
                let comdat = comdat.map(string).transpose()?;
                symbols.push(Symbol { name: string(raw.name)?, comdat, flags: raw.flags });
            }
        }
        Ok(Self {
            producer: text(header.producer)?,
            triple: text(header.triple)?,
            source: string(header.source)?,
            symbols,
        })
    }

    /// The producer's major version. No older LLVM can read the file.
    pub fn llvm_version(&self) -> Option<u32> {
        self.producer.split('.').next()?.parse().ok()
    }
}

/// The names of the kernels that a file defines. NVPTX code shows them only from LLVM 20 on.
pub fn kernels(bytes: &[u8]) -> Result<Vec<&[u8]>> {
    const PTX_KERNEL: u64 = 71;
    const AMDGPU_KERNEL: u64 = 91;
    const HAS_BODY: u64 = 0;
    let strings = table(bytes, STRING_TABLE_BLOCK)?;
    let mut names = Vec::new();
    for mut module in stream::blocks(bytes)?.into_iter().filter(|block| block.id == MODULE_BLOCK) {
        while let Some(record) = module.next_record()? {
            if let (FUNCTION, &[name, size, _type, PTX_KERNEL | AMDGPU_KERNEL, HAS_BODY, ..]) =
                (record.code, &record.operands[..])
            {
                names.push(Error::slice(strings, name, size, "a name in the bitcode")?);
            }
        }
    }
    Ok(names)
}

/// Whether the file was compiled for ThinLTO, which gives its module a summary of this kind.
pub fn is_thin(bytes: &[u8]) -> Result<bool> {
    const THIN_SUMMARY_BLOCK: u64 = 20;
    for mut module in stream::blocks(bytes)?.into_iter().filter(|block| block.id == MODULE_BLOCK) {
        while let Some(item) = module.next_item()? {
            if matches!(item, stream::Item::Block(block) if block.id == THIN_SUMMARY_BLOCK) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

impl RawComdat {
    fn deduplicated(&self) -> Option<Span> {
        const KEEP_ALL_COPIES: u32 = 3;
        (self.selection != KEEP_ALL_COPIES).then_some(self.name)
    }
}

fn records<T: Record>(table: &[u8], span: Span) -> Result<impl Iterator<Item = T>> {
    T::read_table(table, span.offset.into(), span.count.into(), TABLE)
}

/// The symbol table or the string table.
fn table(bytes: &[u8], block_id: u64) -> Result<&[u8]> {
    let blocks = stream::blocks(bytes)?;
    // Every file ends with its string table, so one without it was cut between two blocks.
    if blocks.last().is_none_or(|block| block.id != STRING_TABLE_BLOCK) {
        let offset = bytes.len() as u64;
        return Err(Error::Truncated { what: "the bitcode's string table", offset });
    }
    match blocks.into_iter().find(|block| block.id == block_id) {
        Some(mut block) => Ok(block.next_record()?.unwrap_or_default().blob),
        None => Err(Error::unsupported(
            stream::WHAT,
            "it has no symbol table; write it again with a target triple and a data layout, \
             by an LLVM that was built for that target",
        )),
    }
}
