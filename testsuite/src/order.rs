//! The order of a cubin's sections, symbols and table entries, which a dump leaves out.
//!
//! NVIDIA does not say whether its driver depends on that order, so gpuld keeps nvlink's.
//! `table_order` in `tools/cubin_compare.py` writes the same text for nvlink's output.

use object::LittleEndian;
use object::elf::{FileHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader};
use sha1::{Digest, Sha1};

const SYMBOL_TABLES: [&str; 2] = [".symtab", ".nv.merc.symtab"];
const ENTRY_TABLES: [&str; 4] = [".rel", ".nv.info", ".nv.callgraph", ".nv.prototype"];

/// A line for each section and each symbol. A table of other entries has a digest of its bytes.
pub fn table_order(cubin: &[u8]) -> String {
    let endian = LittleEndian;
    let header = FileHeader64::<LittleEndian>::parse(cubin).unwrap();
    let sections = header.sections(endian, cubin).unwrap();
    let mut text = String::new();
    for section in sections.iter().skip(1) {
        let name = String::from_utf8_lossy(sections.section_name(endian, section).unwrap());
        let bytes = || section.data(endian, cubin).unwrap();
        text += &name;
        if SYMBOL_TABLES.contains(&&*name) {
            let names = sections.strings(endian, cubin, section.link(endian)).unwrap();
            let symbols = object::pod::slice_from_all_bytes::<Sym64<LittleEndian>>(bytes());
            for symbol in &symbols.unwrap()[1..] {
                let name = names.get(symbol.st_name.get(endian)).unwrap();
                text += &format!("\n  {}", String::from_utf8_lossy(name));
            }
        } else if is_entry_table(&name) {
            let digest = u32::from_be_bytes(Sha1::digest(bytes())[..4].try_into().unwrap());
            text += &format!(" {digest:08x}");
        }
        text += "\n";
    }
    text
}

/// From sm_100 nvlink generates line tables anew, with their relocations in an order of its own.
fn is_entry_table(name: &str) -> bool {
    let name = name.strip_prefix(".nv.merc").unwrap_or(name);
    ENTRY_TABLES.iter().any(|start| name.starts_with(start)) && !name.contains("debug_line")
}
