//! Finds addresses in the machine code of a linked host file, which has no relocations for them.
//!
//! Nothing is disassembled: this looks for the few encodings that compilers use to form an address.
//! A chance match costs only some savings.

use object::elf::{self, Machine};

/// How many instructions after an `adrp` the rest of its address is looked for.
const ADRP_REACH: usize = 64;

/// How likely a match is to be a real address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Evidence {
    Strong,
    /// A plain number that a small program is unlikely to have by chance.
    Fair,
    /// Any large program has the like by chance.
    Weak,
}

/// Calls `found` with each instruction's address, and the address that it forms.
pub fn scan(
    machine: Machine,
    code: &[u8],
    address: u64,
    is_fixed: bool,
    found: &mut dyn FnMut(u64, u64, Evidence),
) {
    if machine == elf::EM_X86_64 {
        x86_64(code, address, is_fixed, found)
    } else {
        aarch64(code, address, found)
    }
}

fn x86_64(code: &[u8], address: u64, is_fixed: bool, found: &mut dyn FnMut(u64, u64, Evidence)) {
    for (index, window) in code.windows(7).enumerate() {
        let &[first, opcode, operand, a, b, c, d] = window else { continue };
        let site = address.wrapping_add(index as u64);
        let number = i64::from(i32::from_le_bytes([a, b, c, d]));
        // The operand is relative to the next instruction.
        if operand & 0xc7 == 0x05 {
            let evidence = match (first, opcode) {
                // `lea`, into a 64-bit register.
                (0x48 | 0x4c, 0x8d) => Some(Evidence::Strong),
                // `mov`, `movsxd`, `movzx` and `movsx`, from memory.
                (_, 0x8b | 0x63) | (0x0f, 0xb6 | 0xb7 | 0xbe | 0xbf) => Some(Evidence::Weak),
                _ => None,
            };
            if let Some(evidence) = evidence {
                found(site, site.wrapping_add(7).wrapping_add_signed(number), evidence);
            }
        }
        // A fixed address can be the immediate of almost any instruction.
        if is_fixed {
            let is_moved = ends_with_move(&code[..index + 3], number);
            found(site, number as u64, if is_moved { Evidence::Fair } else { Evidence::Weak });
        }
    }
}

/// Whether `code` ends with a `mov` that has `number` as its immediate, as far as one can tell.
fn ends_with_move(code: &[u8], number: i64) -> bool {
    // Into 64 bits of a register or of memory. The operand takes up to six bytes.
    let is_wide_move = |operand_size: usize| {
        let instruction = code.len().checked_sub(2 + operand_size).map(|start| &code[start..]);
        let Some(&[0x48..=0x4b, 0xc7, operand, ..]) = instruction else { return false };
        let (mode, has_index) = (operand >> 6, usize::from(operand & 7 == 4));
        let size = match mode {
            0 if operand & 7 == 5 => 5,
            0 => 1 + has_index,
            1 => 2 + has_index,
            2 => 5 + has_index,
            _ => 1,
        };
        operand & 0x38 == 0 && size == operand_size
    };
    // Into a 32-bit register. Its one byte is more often the operand of another instruction, so it
    // counts only after no such opcode, and for an aligned number that is not a round one.
    let is_narrow_move = match *code {
        [.., 0x80..=0x8d | 0xc6 | 0xc7, _] => false,
        [.., before, 0xb8..=0xbf] => {
            before & 0xc7 != 0x45 && (3..16).contains(&number.trailing_zeros())
        }
        _ => false,
    };
    is_narrow_move || (1..=6).any(is_wide_move)
}

fn aarch64(code: &[u8], address: u64, found: &mut dyn FnMut(u64, u64, Evidence)) {
    let words = code.as_chunks().0;
    let instructions = |start: usize| words[start..].iter().map(|&word| u32::from_le_bytes(word));
    let is_adrp = |instruction: u32| instruction & 0x9f00_0000 == 0x9000_0000;
    for (index, instruction) in instructions(0).enumerate() {
        let site = address.wrapping_add(4 * index as u64);
        let (register, low) = (instruction & 31, instruction >> 29 & 3);
        let distance = i64::from((instruction << 8) as i32 >> 13) << 2 | i64::from(low);
        // `adr`.
        if instruction & 0x9f00_0000 == 0x1000_0000 {
            found(site, site.wrapping_add_signed(distance), Evidence::Strong);
        }
        if is_adrp(instruction) {
            let page = (site & !0xfff).wrapping_add_signed(distance << 12);
            let following = instructions(index + 1).take(ADRP_REACH);
            let mut live = following.take_while(|&next| !is_adrp(next) || next & 31 != register);
            if let Some(offset) = live.find_map(|next| page_offset(next, register)) {
                found(site, page.wrapping_add(offset), Evidence::Strong);
            }
        }
    }
}

/// What an `add` or a load adds to the page in `register`.
fn page_offset(instruction: u32, register: u32) -> Option<u64> {
    let immediate = u64::from(instruction >> 10 & 0xfff);
    let is_vector = instruction & 0x0480_0000 == 0x0480_0000;
    match instruction {
        _ if instruction >> 5 & 31 != register => None,
        _ if instruction & 0xffc0_0000 == 0x9100_0000 => Some(immediate),
        _ if instruction & 0x3b00_0000 == 0x3900_0000 => {
            Some(immediate << if is_vector { 4 } else { instruction >> 30 })
        }
        _ => None,
    }
}
