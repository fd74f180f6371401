//! Attribute records: the contents of `.nv.info`, `.nv.info.FUNCTION` and `.nv.compat`.
//!
//! A record is a format byte, an attribute byte and a half-word. The half-word is the value, or
//! in the sized format the length of a payload that follows, padded to four bytes.

use crate::{Error, Result};

pub const FORMAT_FLAG: u8 = 1;
pub const FORMAT_BYTE: u8 = 2;
pub const FORMAT_HALF: u8 = 3;
pub const FORMAT_SIZED: u8 = 4;

macro_rules! attributes {
    ($($name:ident = $code:literal,)*) => {
        $(pub const $name: u8 = $code;)*

        /// The name of an attribute of `.nv.info`, without the prefix `EIATTR_`.
        pub fn name(attribute: u8) -> Option<&'static str> {
            match attribute {
                $($code => Some(stringify!($name)),)*
                _ => None,
            }
        }
    };
}

attributes! {
    PAD = 0x01, IMAGE_SLOT = 0x02, JUMPTABLE_RELOCS = 0x03, CTAIDZ_USED = 0x04, MAX_THREADS = 0x05,
    IMAGE_OFFSET = 0x06, IMAGE_SIZE = 0x07, TEXTURE_NORMALIZED = 0x08, SAMPLER_INIT = 0x09,
    PARAM_CBANK = 0x0a, SMEM_PARAM_OFFSETS = 0x0b, CBANK_PARAM_OFFSETS = 0x0c, SYNC_STACK = 0x0d,
    TEXID_SAMPID_MAP = 0x0e, EXTERNS = 0x0f, REQNTID = 0x10, FRAME_SIZE = 0x11,
    MIN_STACK_SIZE = 0x12, SAMPLER_FORCE_UNNORMALIZED = 0x13, BINDLESS_IMAGE_OFFSETS = 0x14,
    BINDLESS_TEXTURE_BANK = 0x15, BINDLESS_SURFACE_BANK = 0x16, KPARAM_INFO = 0x17,
    SMEM_PARAM_SIZE = 0x18, CBANK_PARAM_SIZE = 0x19, QUERY_NUMATTRIB = 0x1a, MAXREG_COUNT = 0x1b,
    EXIT_INSTR_OFFSETS = 0x1c, S2RCTAID_INSTR_OFFSETS = 0x1d, CRS_STACK_SIZE = 0x1e,
    NEED_CNP_WRAPPER = 0x1f, NEED_CNP_PATCH = 0x20, EXPLICIT_CACHING = 0x21, ISTYPEP_USED = 0x22,
    MAX_STACK_SIZE = 0x23, SUQ_USED = 0x24, LD_CACHEMOD_INSTR_OFFSETS = 0x25,
    LOAD_CACHE_REQUEST = 0x26, ATOM_SYS_INSTR_OFFSETS = 0x27, COOP_GROUP_INSTR_OFFSETS = 0x28,
    COOP_GROUP_MASK_REGIDS = 0x29, SW1850030_WAR = 0x2a, WMMA_USED = 0x2b,
    HAS_PRE_V10_OBJECT = 0x2c, ATOMF16_EMUL_INSTR_OFFSETS = 0x2d,
    ATOM16_EMUL_INSTR_REG_MAP = 0x2e, REGCOUNT = 0x2f, SW2393858_WAR = 0x30,
    INT_WARP_WIDE_INSTR_OFFSETS = 0x31, SHARED_SCRATCH = 0x32, INDIRECT_BRANCH_TARGETS = 0x34,
    SW2861232_WAR = 0x35, SW_WAR = 0x36, CUDA_API_VERSION = 0x37, NUM_MBARRIERS = 0x38,
    MBARRIER_INSTR_OFFSETS = 0x39, COROUTINE_RESUME_ID_OFFSETS = 0x3a,
    SAM_REGION_STACK_SIZE = 0x3b, PER_REG_TARGET_PERF_STATS = 0x3c, CTA_PER_CLUSTER = 0x3d,
    EXPLICIT_CLUSTER = 0x3e, MAX_CLUSTER_RANK = 0x3f, INSTR_REG_MAP = 0x40,
    RESERVED_SMEM_USED = 0x41, RESERVED_SMEM_0_SIZE = 0x42, UCODE_SECTION_DATA = 0x43,
    UNUSED_LOAD_BYTE_OFFSET = 0x44, KPARAM_INFO_V2 = 0x45, SYSCALL_OFFSETS = 0x46,
    SW_WAR_MEMBAR_SYS_INSTR_OFFSETS = 0x47, GRAPHICS_GLOBAL_CBANK = 0x48, SHADER_TYPE = 0x49,
    VRC_CTA_INIT_COUNT = 0x4a, TOOLS_PATCH_FUNC = 0x4b, NUM_BARRIERS = 0x4c,
    TEXMODE_INDEPENDENT = 0x4d, PERF_STATISTICS = 0x4e, AT_ENTRY_FRAGMENTS = 0x4f,
    SPARSE_MMA_MASK = 0x50, TCGEN05_1CTA_USED = 0x51, TCGEN05_2CTA_USED = 0x52,
    GEN_ERRBAR_AT_EXIT = 0x53, REG_RECONFIG = 0x54, STACK_CANARY_TRAP_OFFSETS = 0x57,
    STUB_FUNCTION_KIND = 0x58, LOCAL_CTA_ASYNC_STORE_OFFSETS = 0x59,
    MERCURY_FINALIZER_OPTIONS = 0x5a, BLOCKS_ARE_CLUSTERS = 0x5b, SANITIZE = 0x5c,
    SYSCALLS_FALLBACK = 0x5d, CUDA_REQ = 0x5e, MERCURY_ISA_VERSION = 0x5f,
}

// Version 1 of `gpuld dump` shows the following by number, so `name` leaves them out.
pub const ANNOTATIONS: u8 = 0x55;
pub const CLUSTER_LAUNCH_CONTROL_USED: u8 = 0x62;
pub const MIN_PER_CTA_MEMORY_SIZE: u8 = 0x64;
pub const LANGUAGE: u8 = 0x66;
/// It has no public name. nvlink gives it to each function for sm_107, always as 0.
pub const ADDED_FOR_SM_107: u8 = 0x67;
pub const GRID_ATTRIBUTES: u8 = 0x68;
pub const NVSAL_SW_WAR: u8 = 0x6b;
pub const PREEXIT_USED: u8 = 0x6d;

/// Whether we know what a link does with an attribute of `.nv.info`. Each up to the last that
/// `cuobjdump` 13.5 names was given to a function in turn, to see what nvlink made of it.
#[inline]
pub fn is_known(attribute: u8) -> bool {
    (PAD..=PREEXIT_USED).contains(&attribute) && attribute != SAM_REGION_STACK_SIZE
}

/// The attributes of `.nv.compat`, which has a numbering of its own.
pub mod compat {
    pub const ISA_CLASS: u8 = 0x02;
    pub const INST_TENSORMAP: u8 = 0x03;
    pub const INST_TCGEN05_MMA: u8 = 0x05;
    pub const OPPORTUNISTIC_FINALIZATION: u8 = 0x06;
    pub const MERCURY_ISA_VERSION: u8 = 0x07;
    pub const ACCELERATOR_TARGET: u8 = 0x09;
    pub const CAN_FASTPATH_FINALIZE: u8 = 0x0b;
    pub const INTERNAL_TARGET: u8 = 0x0c;
    /// It has no public name, and values like those of `MERCURY_ISA_VERSION`.
    pub const SECOND_ISA_VERSION: u8 = 0x0d;
    pub const FINALIZER_VERSION: u8 = 0x0e;
    pub const MIN_FINALIZER_VERSION: u8 = 0x0f;

    pub fn is_known(attribute: u8) -> bool {
        (1..=MIN_FINALIZER_VERSION).contains(&attribute)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Record<'a> {
    pub format: u8,
    pub attribute: u8,
    /// The value, or the length of the payload.
    pub value: u16,
    pub payload: &'a [u8],
}

impl<'a> Record<'a> {
    /// A record that has no payload.
    pub const fn immediate(format: u8, attribute: u8, value: u16) -> Self {
        Self { format, attribute, value, payload: &[] }
    }

    /// The payload as little-endian words.
    #[inline]
    pub fn words(&self) -> impl ExactSizeIterator<Item = u32> + Clone + use<'a> {
        self.payload.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word))
    }

    /// How many of the payload's first words are symbol indices, in a record of `.nv.info`.
    #[inline]
    pub fn symbol_words(&self) -> usize {
        let words = self.payload.len() / 4;
        match self.attribute {
            EXTERNS | SYSCALLS_FALLBACK => words,
            IMAGE_SLOT
            | IMAGE_OFFSET
            | IMAGE_SIZE
            | TEXTURE_NORMALIZED
            | SAMPLER_INIT
            | SAMPLER_FORCE_UNNORMALIZED
            | BINDLESS_IMAGE_OFFSETS
            | KPARAM_INFO
            | KPARAM_INFO_V2
            | PARAM_CBANK
            | FRAME_SIZE
            | MIN_STACK_SIZE
            | MAX_STACK_SIZE
            | REGCOUNT
            | LOAD_CACHE_REQUEST
            | SAM_REGION_STACK_SIZE => words.min(1),
            _ => 0,
        }
    }

    /// The one number that most records state: the value, or the payload's last word.
    #[inline]
    pub fn number(&self) -> u32 {
        match self.format {
            FORMAT_SIZED => self.words().last().unwrap_or(0),
            _ => self.value.into(),
        }
    }

    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        let [low, high] = self.value.to_le_bytes();
        out.extend([self.format, self.attribute, low, high]);
        out.extend_from_slice(self.payload);
        out.extend_from_slice(&[0; 3][..self.payload.len().wrapping_neg() % 4]);
    }
}

/// Appends a sized record. Words beyond the 16,383 that fit go into further records.
pub fn write_words(out: &mut Vec<u8>, attribute: u8, words: &[u32]) {
    for words in words.chunks(usize::from(u16::MAX) / 4) {
        Record::immediate(FORMAT_SIZED, attribute, words.len() as u16 * 4).write(out);
        out.extend(words.iter().flat_map(|word| word.to_le_bytes()));
    }
}

/// The records of a section. After an error there are no more.
#[inline]
pub fn records(section: &[u8]) -> impl Iterator<Item = Result<Record<'_>>> {
    let mut rest = section;
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let offset = (section.len() - rest.len()) as u64;
        let record = split_record(std::mem::take(&mut rest)).map(|(record, after)| {
            rest = after;
            record
        });
        Some(record.ok_or(Error::Truncated { what: "an attribute record", offset }))
    })
}

#[inline]
fn split_record(bytes: &[u8]) -> Option<(Record<'_>, &[u8])> {
    let (&[format, attribute, low, high], rest) = bytes.split_first_chunk()?;
    let value = u16::from_le_bytes([low, high]);
    let length = if format == FORMAT_SIZED { value.into() } else { 0 };
    let record = Record { format, attribute, value, payload: rest.get(..length)? };
    Some((record, rest.get(length.next_multiple_of(4)..).unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_round_trip_and_stop_at_damage() {
        let mut bytes = Vec::new();
        Record::immediate(FORMAT_BYTE, NUM_BARRIERS, 6).write(&mut bytes);
        write_words(&mut bytes, REGCOUNT, &[9, 32]);
        let read: Vec<_> = records(&bytes).map(Result::unwrap).collect();
        assert_eq!((read[0].number(), read[1].number(), read[1].symbol_words()), (6, 32, 1));
        let cut: Vec<_> = records(&bytes[..bytes.len() - 1]).map(|r| r.is_ok()).collect();
        assert_eq!(cut, [true, false]);
    }
}
