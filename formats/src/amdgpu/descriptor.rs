//! The kernel descriptor: the 64 bytes from which the hardware sets up each wave of a kernel.
//!
//! Register counts are stored in granules, less one, so reading one gives an upper bound; the
//! metadata has the exact figure.

use super::hardware::Hardware;
use crate::{Error, Result};

pub const SIZE: usize = 64;
/// What a kernel's name is followed by in its descriptor's symbol.
pub const SUFFIX: &[u8] = b".kd";
/// Where the distance to the kernel's code is, and so its one relocation.
pub const ENTRY_OFFSET: u64 = 16;

const LDS_SIZE: Bits = Bits::new(0, 0, 32);
const STACK_SIZE: Bits = Bits::new(4, 0, 32);
const KERNARG_SIZE: Bits = Bits::new(8, 0, 32);
const ACCUM_OFFSET: Bits = Bits::new(44, 0, 6);
const VGPR_GRANULES: Bits = Bits::new(48, 0, 6);
const SGPR_GRANULES: Bits = Bits::new(48, 6, 4);
const WGP_MODE: Bits = Bits::new(48, 29, 1);
const SCRATCH_ENABLED: Bits = Bits::new(52, 0, 1);
const HAS_STACK_BUFFER: Bits = Bits::new(56, 0, 1);
const HAS_DISPATCH_POINTER: Bits = Bits::new(56, 1, 1);
const HAS_QUEUE_POINTER: Bits = Bits::new(56, 2, 1);
const HAS_KERNARG_POINTER: Bits = Bits::new(56, 3, 1);
const HAS_FLAT_SCRATCH: Bits = Bits::new(56, 5, 1);
const WAVE32: Bits = Bits::new(56, 10, 1);
const DYNAMIC_STACK: Bits = Bits::new(56, 11, 1);

const SGPR_GRANULE: u32 = 8;
const ACCUM_GRANULE: u32 = 4;

/// A field within the 32-bit word at `offset`.
#[derive(Clone, Copy)]
struct Bits {
    offset: usize,
    shift: u32,
    mask: u32,
}

impl Bits {
    const fn new(offset: usize, shift: u32, width: u32) -> Self {
        Self { offset, shift, mask: u32::MAX >> (32 - width) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Descriptor(pub [u8; SIZE]);

impl Descriptor {
    /// The descriptor at `offset` in a section's bytes.
    pub fn parse(bytes: &[u8], offset: u64) -> Result<Self> {
        let mut descriptor = Self([0; SIZE]);
        descriptor.0.copy_from_slice(Error::slice(
            bytes,
            offset,
            SIZE as u64,
            "a kernel descriptor",
        )?);
        Ok(descriptor)
    }

    /// Bytes of LDS for each workgroup, without what a launch adds.
    pub fn lds_size(&self) -> u32 {
        self.get(LDS_SIZE)
    }

    /// Bytes of scratch for each lane.
    pub fn stack_size(&self) -> u32 {
        self.get(STACK_SIZE)
    }

    pub fn kernarg_size(&self) -> u32 {
        self.get(KERNARG_SIZE)
    }

    /// The kernel's address minus the descriptor's.
    pub fn entry(&self) -> i64 {
        let at = ENTRY_OFFSET as usize;
        i64::from(self.word(at + 4)) << 32 | i64::from(self.word(at))
    }

    /// The wave size: 32 or 64.
    pub fn lanes(&self) -> u32 {
        if self.get(WAVE32) == 1 { 32 } else { 64 }
    }

    pub fn wgp_mode(&self) -> bool {
        self.get(WGP_MODE) == 1
    }

    /// Whether [`Self::stack_size`] is only a lower bound, so that the runtime's stack limit applies.
    pub fn dynamic_stack(&self) -> bool {
        self.get(DYNAMIC_STACK) == 1
    }

    /// Whether the kernel reaches its stack by scratch instructions, rather than through a buffer.
    pub fn has_flat_stack(&self, hardware: Hardware) -> bool {
        hardware.has_flat_stack() || self.get(HAS_FLAT_SCRATCH) > self.get(HAS_STACK_BUFFER)
    }

    /// Whether the kernel is given the means to set up flat scratch.
    pub fn has_flat_scratch(&self) -> bool {
        self.get(HAS_FLAT_SCRATCH) == 1
    }

    /// The SGPR in which the kernel finds the address of its arguments, if it asks for that.
    pub fn kernarg_sgpr(&self) -> Option<u32> {
        let before = [(HAS_STACK_BUFFER, 4), (HAS_DISPATCH_POINTER, 2), (HAS_QUEUE_POINTER, 2)];
        let first = before.iter().map(|&(bit, count)| self.get(bit) * count).sum();
        (self.get(HAS_KERNARG_POINTER) == 1).then_some(first)
    }

    /// The VGPRs granted, AGPRs included.
    pub fn vgprs(&self, hardware: Hardware) -> u32 {
        (self.get(VGPR_GRANULES) + 1) * hardware.vgpr_granule(self.lanes())
    }

    /// The SGPRs granted, on processors that allocate them.
    pub fn sgprs(&self, hardware: Hardware) -> Option<u32> {
        hardware.allocates_sgprs().then(|| (self.get(SGPR_GRANULES) + 1) * SGPR_GRANULE)
    }

    /// Where the AGPRs start, on processors that keep them after the VGPRs.
    pub fn accum_offset(&self, hardware: Hardware) -> Option<u32> {
        hardware.has_unified_registers().then(|| (self.get(ACCUM_OFFSET) + 1) * ACCUM_GRANULE)
    }

    pub fn set_lds_size(&mut self, bytes: u32) {
        self.set(LDS_SIZE, bytes);
    }

    /// Also switches scratch on if there is any stack.
    pub fn set_stack(&mut self, bytes: u32, dynamic: bool) {
        self.set(STACK_SIZE, bytes);
        self.set(DYNAMIC_STACK, dynamic.into());
        self.raise(SCRATCH_ENABLED, (bytes > 0 || dynamic).into());
    }

    /// Grants at least `total` registers, of which at least `vgprs` come before the AGPRs.
    pub fn raise_vgprs(&mut self, hardware: Hardware, vgprs: u32, total: u32) {
        self.raise(VGPR_GRANULES, granules(total, hardware.vgpr_granule(self.lanes())));
        if hardware.has_unified_registers() {
            self.raise(ACCUM_OFFSET, granules(vgprs, ACCUM_GRANULE));
        }
    }

    pub fn raise_sgprs(&mut self, hardware: Hardware, total: u32) {
        if hardware.allocates_sgprs() {
            self.raise(SGPR_GRANULES, granules(total, SGPR_GRANULE));
        }
    }

    fn word(&self, offset: usize) -> u32 {
        u32::from_le_bytes(std::array::from_fn(|byte| self.0[offset + byte]))
    }

    fn get(&self, bits: Bits) -> u32 {
        self.word(bits.offset) >> bits.shift & bits.mask
    }

    /// A value too large for the field saturates; the caller reports the limit that it breaks.
    fn set(&mut self, bits: Bits, value: u32) {
        let others = self.word(bits.offset) & !(bits.mask << bits.shift);
        let word = others | value.min(bits.mask) << bits.shift;
        self.0[bits.offset..bits.offset + 4].copy_from_slice(&word.to_le_bytes());
    }

    fn raise(&mut self, bits: Bits, value: u32) {
        self.set(bits, self.get(bits).max(value));
    }
}

fn granules(registers: u32, granule: u32) -> u32 {
    registers.max(1).div_ceil(granule) - 1
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::amdgpu::target_id::TargetId;

    #[test]
    fn raising_rounds_up_and_never_lowers() {
        let gfx90a = Hardware::of(TargetId::parse("gfx90a").unwrap()).unwrap();
        let mut descriptor = Descriptor([0; SIZE]);
        descriptor.raise_vgprs(gfx90a, 118, 128);
        descriptor.raise_vgprs(gfx90a, 4, 8);
        descriptor.raise_sgprs(gfx90a, 42);
        assert_eq!((descriptor.word(44), descriptor.word(48)), (29, 5 << 6 | 15));
        assert_eq!(descriptor.accum_offset(gfx90a), Some(120));
        assert_eq!((descriptor.vgprs(gfx90a), descriptor.sgprs(gfx90a)), (128, Some(48)));
    }

    #[test]
    fn a_stack_switches_scratch_on() {
        let mut descriptor = Descriptor([0; SIZE]);
        descriptor.set_stack(0, false);
        assert_eq!(descriptor.get(SCRATCH_ENABLED), 0);
        descriptor.set_stack(516, false);
        assert!(descriptor.get(SCRATCH_ENABLED) == 1 && !descriptor.dynamic_stack());
        assert_eq!(descriptor.stack_size(), 516);
    }
}
