//! What a cubin states about the needs of its kernels.

use super::{SHT_INFO, STO_KERNEL, nvinfo};
use crate::Result;
use crate::elf::{Elf, Place};
use crate::occupancy::BlockSize;
use object::elf;
use std::collections::HashMap;

/// The kind of an annotation that `cuobjdump -elf` calls `SpillRefill`.
const SPILL_OR_REFILL: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Kernel<'a> {
    pub name: &'a [u8],
    pub code_size: u64,
    pub registers: u32,
    /// Bytes per thread; `None` if a recursion makes it unknown. In an object, the kernel's own frame.
    pub stack: Option<u32>,
    /// Static shared memory. In a linked cubin from sm_90 on it includes the 1 KiB that is reserved.
    pub shared: u64,
    pub barriers: u32,
    /// The size of the parameters.
    pub parameters: u32,
    pub block_size: BlockSize,
    /// The instructions of its own that spill a register or refill one, if the compiler marked any.
    pub spills: Option<u32>,
}

/// The kernels that a cubin defines, in symbol order.
pub fn kernels<'a>(cubin: &Elf<'a>) -> Result<Vec<Kernel<'a>>> {
    let mut kernels = Vec::new();
    let (mut by_symbol, mut by_code) = (HashMap::new(), HashMap::new());
    for symbol in cubin.symbols(elf::SHT_SYMTAB)?.iter() {
        if let (elf::STT_FUNC, Place::Section(code)) = (symbol.kind(), symbol.place())
            && symbol.other().0 & STO_KERNEL != 0
        {
            by_symbol.insert(symbol.index(), kernels.len());
            by_code.insert(code, kernels.len());
            let (name, code_size) = (symbol.name(), symbol.size());
            kernels.push(Kernel { name, code_size, stack: Some(0), ..Kernel::default() });
        }
    }
    for section in cubin.sections() {
        let owner = by_code.get(&section.info());
        if let Some(&owner) = owner.filter(|_| section.name().starts_with(b".nv.shared.")) {
            kernels[owner].shared = section.size();
        }
        for record in nvinfo::records(if section.kind() == SHT_INFO { section.data() } else { &[] })
        {
            let record = record?;
            let subject = owner.or_else(|| by_symbol.get(&record.words().next()?));
            if let Some(&subject) = subject {
                kernels[subject].note(record);
            }
        }
    }
    Ok(kernels)
}

impl Kernel<'_> {
    fn note(&mut self, record: nvinfo::Record) {
        let number = record.number();
        let threads = || record.words().fold(1, u32::saturating_mul);
        match record.attribute {
            nvinfo::REGCOUNT => self.registers = number,
            nvinfo::MIN_STACK_SIZE if number == u32::MAX => self.stack = None,
            nvinfo::FRAME_SIZE | nvinfo::MIN_STACK_SIZE => {
                self.stack = self.stack.map(|stack| stack.max(number));
            }
            nvinfo::NUM_BARRIERS => self.barriers = number,
            nvinfo::CBANK_PARAM_SIZE => self.parameters = number,
            nvinfo::REQNTID => self.block_size = BlockSize::Exactly(threads()),
            nvinfo::MAX_THREADS if self.block_size == BlockSize::Any => {
                self.block_size = BlockSize::AtMost(threads());
            }
            // Each annotation is a kind and an instruction's offset.
            nvinfo::ANNOTATIONS => {
                let kinds = record.words().step_by(2);
                let marked = kinds.filter(|&kind| kind == SPILL_OR_REFILL).count() as u32;
                self.spills = Some(self.spills.unwrap_or(0).saturating_add(marked));
            }
            _ => {}
        }
    }
}
