//! How many waves, or warps, of a kernel a GPU can keep in flight.
//!
//! A launch chooses the block size and may add shared memory, so an image gives only an upper
//! bound: the best over the block sizes that the kernel admits, with no dynamic shared memory.

use crate::amdgpu::hardware::{Family, Hardware};
use crate::cuda::Arch;
use std::ops::RangeInclusive;

const LARGEST_BLOCK: u32 = 1024;
const WARP_SIZE: u32 = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Occupancy {
    /// Warps for each multiprocessor on NVIDIA, and waves for each SIMD on AMDGPU.
    pub waves: u32,
    pub max_waves: u32,
    /// What keeps `waves` below `max_waves`.
    pub limit: Option<&'static str>,
}

/// The threads in a block, as far as a kernel's attributes decide them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum BlockSize {
    #[default]
    Any,
    AtMost(u32),
    Exactly(u32),
}

impl BlockSize {
    pub fn largest(self) -> Option<u32> {
        match self {
            Self::Any => None,
            Self::AtMost(threads) | Self::Exactly(threads) => Some(threads),
        }
    }

    fn in_waves(self, lanes: u32) -> RangeInclusive<u32> {
        let most = self.largest().unwrap_or(LARGEST_BLOCK).clamp(1, LARGEST_BLOCK).div_ceil(lanes);
        if matches!(self, Self::Exactly(_)) { most..=most } else { 1..=most }
    }
}

/// What a kernel takes.
#[derive(Debug, Clone, Copy)]
pub struct Needs {
    /// For each thread; on AMDGPU the VGPRs and AGPRs.
    pub registers: u32,
    /// Static bytes for each block, without what the hardware reserves.
    pub shared: u64,
    pub block_size: BlockSize,
}

/// One resource, and how many blocks of a given number of waves it has room for.
type Limit<'l> = (&'static str, &'l dyn Fn(u32) -> u32);

/// The most waves in flight over all block sizes, and the first of the limits that is reached then.
fn best(block_sizes: RangeInclusive<u32>, limits: &[Limit]) -> (u32, &'static str) {
    let in_flight = |waves: u32| {
        let room = limits.iter().map(|(name, blocks)| (blocks(waves).saturating_mul(waves), *name));
        room.min_by_key(|&(total, _)| total)
    };
    block_sizes.filter_map(in_flight).max_by_key(|&(total, _)| total).unwrap_or_default()
}

/// How many blocks that each take `size`, in steps of `granule`, fit in `room`.
fn fitting(room: u64, size: u64, granule: u64) -> u32 {
    (room / granule).checked_div(size.div_ceil(granule)).map_or(u32::MAX, |blocks| blocks as u32)
}

/// `None` for a chip whose limits we do not know. The figures agree with NVIDIA's
/// `cuda_occupancy.h` and `cuda::arch_traits` of CUDA 13.5.
pub fn of_cubin(arch: Arch, needs: Needs, barriers: u32) -> Option<Occupancy> {
    // A multiprocessor's warps, blocks, KiB of shared memory and, where they can run out, barriers.
    let (max_waves, max_blocks, shared, max_barriers): (u32, u32, u64, _) = match arch.sm {
        50 | 60 => (64, 32, 64, None),
        52 | 61 | 70 => (64, 32, 96, None),
        75 => (32, 16, 64, None),
        80 => (64, 32, 164, None),
        86 | 88 => (48, 16, 100, None),
        87 => (48, 16, 164, None),
        89 => (48, 24, 100, None),
        90 | 100 => (64, 32, 228, Some(64)),
        103 => (64, 32, 228, Some(32)),
        107 => (32, 16, 228, Some(16)),
        101 | 110 => (48, 24, 228, Some(24)),
        120 | 121 => (48, 24, 100, Some(24)),
        _ => return None,
    };
    // The 65,536 registers are split among the schedulers, and a warp gets them in steps of 256.
    let schedulers = if arch.sm == 60 { 2 } else { 4 };
    let per_warp = u64::from(needs.registers.max(1)) * u64::from(WARP_SIZE);
    let by_registers = fitting(65536 / u64::from(schedulers), per_warp, 256) * schedulers;
    let (reserved, granule) = if arch.sm >= 80 { (1024, 128) } else { (0, 256) };
    let by_shared = fitting(shared << 10, needs.shared.saturating_add(reserved), granule);
    let by_barriers = max_barriers.and_then(|most: u32| most.checked_div(barriers));
    let limits: [Limit; 4] = [
        ("registers", &|waves| by_registers / waves),
        ("shared", &|_| by_shared),
        ("block-size", &|waves| max_blocks.min(max_waves / waves)),
        ("barriers", &|_| by_barriers.unwrap_or(u32::MAX)),
    ];
    let (waves, limit) = best(needs.block_size.in_waves(WARP_SIZE), &limits);
    Some(Occupancy { waves, max_waves, limit: (waves < max_waves).then_some(limit) })
}

/// The figures agree with those that clang 22 reports, but for its not rounding LDS up to the
/// descriptor's steps.
pub fn of_code_object(
    hardware: Hardware,
    needs: Needs,
    sgprs: u32,
    lanes: u32,
    wgp_mode: bool,
) -> Occupancy {
    let max_waves = match hardware.family {
        _ if hardware.has_unified_registers() => 8,
        Family::Gfx101 => 20,
        family if family > Family::Gfx101 => 16,
        _ => 10,
    };
    let by_sgprs = match hardware.family {
        _ if !hardware.allocates_sgprs() => max_waves,
        Family::Gfx6 | Family::Gfx7 => fitting(512, sgprs.max(1).into(), 8),
        _ => fitting(800, sgprs.max(1).into(), 1),
    };
    let (file, step) = hardware.vgpr_file(lanes);
    let by_vgprs = fitting(file.into(), needs.registers.max(1).into(), step.into());
    // A workgroup processor has the SIMDs, LDS and barriers of two compute units.
    let simds = hardware.simds(wgp_mode);
    let units =
        if hardware.allocates_sgprs() || hardware.family == Family::Gfx125 { 1 } else { simds / 2 };
    let granule = match hardware.family {
        Family::Gfx6 => 256,
        Family::Gfx950 => 1280,
        Family::Gfx125 => 2048,
        _ => 512,
    };
    let by_lds = fitting(hardware.lds_limit() * u64::from(units), needs.shared, granule);
    let barriers = |waves| if waves == 1 { u32::MAX } else { 16 * units };
    let limits: [Limit; 4] = [
        ("registers", &|waves| by_vgprs * simds / waves),
        ("sgprs", &|waves| by_sgprs * simds / waves),
        ("shared", &|_| by_lds),
        ("block-size", &|waves| barriers(waves).min(max_waves * simds / waves)),
    ];
    let (waves, limit) = best(needs.block_size.in_waves(lanes), &limits);
    let waves = waves.div_ceil(simds);
    Occupancy { waves, max_waves, limit: (waves < max_waves).then_some(limit) }
}
