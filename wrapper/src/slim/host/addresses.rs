//! Every address that a linked host file holds: in dynamic relocations, in data and in code.

use super::code::{self, Evidence};
use gpuld_formats::Result;
use gpuld_formats::elf::Elf;
use gpuld_formats::elf::loaded::Loaded;
use object::LittleEndian as LE;
use object::elf::{self, Machine};

/// The relocation types of a host processor that store a whole address.
#[derive(Clone, Copy)]
pub struct PointerTypes {
    pub absolute: u32,
    relative: u32,
}

impl PointerTypes {
    pub fn of(machine: Machine) -> Option<Self> {
        let (absolute, relative) = match machine {
            elf::EM_X86_64 => (elf::R_X86_64_64, elf::R_X86_64_RELATIVE),
            elf::EM_AARCH64 => (elf::R_AARCH64_ABS64, elf::R_AARCH64_RELATIVE),
            _ => return None,
        };
        Some(Self { absolute: absolute.0, relative: relative.0 })
    }
}

/// `site` holds `target`. Both are addresses.
pub struct Found<'a> {
    pub site: u64,
    pub target: u64,
    pub how: How<'a>,
}

pub enum How<'a> {
    /// As a 64-bit word. The addend, if there is one, and the symbol's value add up to the target.
    Pointer {
        addend: Option<&'a [u8]>,
        symbol: Option<u64>,
        evidence: Evidence,
    },
    OtherRelocation,
    Code(Evidence),
}

/// The pointers alone.
pub fn pointers<'a>(
    file: &Elf<'a>,
    loaded: &Loaded<'a>,
    types: PointerTypes,
    visit: &mut dyn FnMut(Found<'a>),
) -> Result<()> {
    let (symbols, _) = loaded.symbols()?;
    for entry in loaded.relocations()? {
        let (site, info) = (entry.r_offset.get(LE), entry.r_info.get(LE));
        let symbol = symbols.get((info >> 32) as usize);
        let value = symbol.filter(|symbol| symbol.st_shndx.get(LE) != elf::SHN_UNDEF);
        let value = value.map(|symbol| symbol.st_value.get(LE));
        let addend = Some(object::pod::bytes_of(&entry.r_addend));
        let pointer = |symbol| How::Pointer { addend, symbol, evidence: Evidence::Strong };
        let how = match info as u32 {
            kind if kind == types.relative => pointer(None),
            kind if kind == types.absolute && value.is_some() => pointer(value),
            _ => How::OtherRelocation,
        };
        let target = value.unwrap_or(0).wrapping_add_signed(entry.r_addend.get(LE));
        visit(Found { site, target, how });
    }
    let mut word = |site, target, evidence| {
        visit(Found { site, target, how: How::Pointer { addend: None, symbol: None, evidence } })
    };
    for site in loaded.packed_relocations()? {
        word(site, loaded.word(site).unwrap_or(0), Evidence::Strong);
    }
    // A program at a fixed address has no relocations for its pointers, so any word may be one.
    if file.header().e_type == elf::ET_EXEC {
        for (address, data) in contents(file, loaded, false) {
            let is_writable =
                loaded.segment_at(address).is_some_and(|it| it.p_flags.contains(elf::PF_W));
            let skipped = address.wrapping_neg() as usize % 8;
            let words = data.get(skipped..).unwrap_or_default().as_chunks().0;
            for (offset, &bytes) in (skipped..).step_by(8).zip(words) {
                if !is_end_of_text(&data[..offset], bytes) {
                    let (site, value) =
                        (address.wrapping_add(offset as u64), u64::from_le_bytes(bytes));
                    word(site, value, evidence_of_word(value, is_writable));
                }
            }
        }
    }
    Ok(())
}

/// Constant tables are full of numbers, such as libstdc++'s primes, and any data has round sizes.
fn evidence_of_word(value: u64, is_writable: bool) -> Evidence {
    match value.trailing_zeros() {
        ..3 if !is_writable => Evidence::Weak,
        16.. => Evidence::Weak,
        _ => Evidence::Fair,
    }
}

/// The last letters of a string and the padding after them look like a low address.
fn is_end_of_text(before: &[u8], word: [u8; 8]) -> bool {
    let is_letter = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let (letters, padding) = word.split_at(word.iter().take_while(|byte| is_letter(byte)).count());
    before.last().is_some_and(is_letter)
        && letters.len() >= 3
        && padding.iter().all(|&byte| byte == 0)
}

/// The addresses that instructions form.
pub fn in_code<'a>(file: &Elf<'a>, loaded: &Loaded<'a>, visit: &mut dyn FnMut(Found<'a>)) {
    let (machine, is_fixed) = (file.header().e_machine, file.header().e_type == elf::ET_EXEC);
    for (address, code) in contents(file, loaded, true) {
        code::scan(machine, code, address, is_fixed, &mut |site, target, evidence| {
            visit(Found { site, target, how: How::Code(evidence) })
        });
    }
}

/// The program's code or its data, with their addresses. Without sections, a segment of code may
/// hold data as well.
fn contents<'a>(file: &Elf<'a>, loaded: &Loaded<'a>, is_code: bool) -> Vec<(u64, &'a [u8])> {
    if file.section_count() == 0 {
        let segments = loaded.segments.iter();
        let wanted = segments.filter(|segment| !is_code || segment.p_flags.contains(elf::PF_X));
        return wanted
            .filter_map(|segment| Some((segment.p_vaddr, loaded.from(segment.p_vaddr)?)))
            .collect();
    }
    let wanted = file.sections().filter(|section| {
        section.kind() == elf::SHT_PROGBITS
            && section.has(elf::SHF_ALLOC)
            && section.has(elf::SHF_EXECINSTR) == is_code
            // These hold only distances, which look like addresses by chance.
            && !section.name_starts_with(b".eh_frame")
            && !section.name_starts_with(b".gcc_except_table")
    });
    wanted.map(|section| (section.address(), section.data())).collect()
}
