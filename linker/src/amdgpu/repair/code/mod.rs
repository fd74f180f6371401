//! Reads from machine code what objects before LLVM 23 do not record: the registers, calls and
//! frame of a function.
//!
//! An answer that may be too low says so. What the code does not tell shows as a
//! [`Usage::bound`] above [`Usage::registers`], a [`Certainty`] other than exact, or an indirect call.

mod calls;
mod frame;
mod lds_access;
mod registers;
mod stack_access;
mod usage;

pub use usage::*;

use gpuld_formats::amdgpu::hardware::Registers;
use gpuld_formats::amdgpu::isa::{Decoder, Instruction};

/// A call passes the launch's pointers and ids on in these, even where no instruction names them.
const HIDDEN_ARGUMENT_SGPRS: u32 = 16;

pub struct Analyzer {
    mode: Mode,
    decoder: Option<Decoder>,
    /// Whether [`LdsAccess::takes_address`] is wanted.
    pub follows_lds_addresses: bool,
}

impl Analyzer {
    pub fn new(mode: Mode) -> Self {
        Self {
            mode,
            decoder: Decoder::new(mode.hardware.family, mode.lanes),
            follows_lds_addresses: true,
        }
    }

    /// A quick search, without decoding, for a word that may be a call.
    pub fn may_call(&self, code: &[u8]) -> bool {
        self.decoder.as_ref().is_none_or(|decoder| decoder.may_call(code))
    }

    /// The instructions as far as they can be read, and the offset of the first that cannot.
    fn decode<'c>(&self, code: &'c [u8]) -> (Vec<Instruction<'c>>, Result<(), u32>) {
        let mut instructions = Vec::with_capacity(code.len() / 4);
        let decoder = self.decoder.as_ref().filter(|_| u32::try_from(code.len()).is_ok());
        let decoded = decoder.map_or(Err(0), |decoder| decoder.decode(code, &mut instructions));
        (instructions, decoded)
    }

    /// Finds only what a function's record does not state.
    pub fn beyond_record(&self, code: &[u8], convention: Convention) -> (HiddenReads, LdsAccess) {
        let ((instructions, decoded), family) = (self.decode(code), self.mode.hardware.family);
        let hidden = calls::hidden_reads(&instructions, convention, family);
        (
            decoded.map_or(HiddenReads::UNKNOWN, |()| hidden),
            lds_access::scan(&instructions, convention, family, self.follows_lds_addresses),
        )
    }

    /// Analyzes one function. `references` are sorted by offset.
    pub fn usage(&self, code: &[u8], references: &[Reference], convention: Convention) -> Usage {
        let (instructions, decoded) = self.decode(code);
        let family = self.mode.hardware.family;
        let mut named = match convention {
            Convention::Kernel { wants_registers: false, .. } => {
                registers::scan_stack_only(&instructions)
            }
            _ => registers::scan(&instructions, self.mode.hardware),
        };
        let frame = match convention {
            Convention::Gcc => Frame::default(),
            _ => frame::measure(&instructions, &named.stack_users, convention, self.mode),
        };
        let calls = calls::trace(&instructions, references, convention, family);
        let has_calls = calls.indirect || calls.callees.iter().any(|callee| callee.called);
        if has_calls && convention == Convention::Function {
            let passed_on = Registers { sgprs: HIDDEN_ARGUMENT_SGPRS, ..Registers::default() };
            (named.certain, named.bound) =
                (named.certain.union(passed_on), named.bound.union(passed_on));
        }
        let usage = Usage {
            registers: named.certain,
            bound: named.bound,
            frame,
            callees: calls.callees,
            calls_indirectly: calls.indirect,
            falls_through: calls.falls_through,
            lds: lds_access::scan(&instructions, convention, family, self.follows_lds_addresses),
            hidden: calls.hidden,
            unreadable: None,
        };
        match decoded {
            Ok(()) => usage,
            Err(offset) => Usage {
                bound: self.mode.hardware.addressable(),
                frame: Frame { certainty: Certainty::Estimated, ..frame },
                calls_indirectly: true,
                hidden: usage.hidden.union(HiddenReads::UNKNOWN),
                lds: LdsAccess { touches: true, takes_address: true, ..usage.lds },
                unreadable: Some(offset),
                ..usage
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use gpuld_formats::amdgpu::hardware::Hardware;
    use gpuld_formats::amdgpu::target_id::TargetId;
    use proptest::prelude::*;

    const GET_PC: u32 = 0xbe84_4700; // s_getpc_b64 s[4:5]
    const ADD_LITERAL: u32 = 0x8004_ff04; // s_add_u32 s4, s4, literal
    const CALL: u32 = 0xbe9e_4904; // s_swappc_b64 s[30:31], s[4:5]
    const RETURN: u32 = 0xbe80_481e; // s_setpc_b64 s[30:31]
    const SKIP_ONE: u32 = 0xbfa1_0001; // s_cbranch_scc0 1
    const OVERWRITE: u32 = 0xbe84_0106; // s_mov_b64 s[4:5], s[6:7]
    const TO_VGPR: u32 = 0x7e00_0204; // v_mov_b32 v0, s4

    fn usage(processor: &str, words: &[u32]) -> Usage {
        let hardware = Hardware::of(TargetId::parse(processor).unwrap()).unwrap();
        let code: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        Analyzer::new(Mode { hardware, lanes: 32, stack_scale: 1 }).usage(
            &code,
            &[],
            Convention::Function,
        )
    }

    /// Makes the address 0x104, runs `middle`, and calls through the same registers.
    fn calls(middle: &[u32]) -> (bool, bool) {
        let usage =
            usage("gfx1100", &[&[GET_PC, ADD_LITERAL, 0x100], middle, &[CALL, RETURN]].concat());
        let [Callee { target: Target::Offset(0x104), called: true, escapes }] = usage.callees[..]
        else {
            panic!("{usage:?}");
        };
        (usage.calls_indirectly, escapes)
    }

    #[test]
    fn a_call_is_direct_only_if_every_path_has_the_address() {
        assert_eq!(calls(&[]), (false, false));
        assert_eq!(calls(&[SKIP_ONE, OVERWRITE]), (true, false));
    }

    #[test]
    fn an_address_that_is_copied_to_a_vgpr_escapes() {
        assert!(calls(&[TO_VGPR]).1);
    }

    #[test]
    fn only_an_index_that_picks_a_register_to_write_widens_the_bound() {
        const READ: u32 = 0x7e00_8703; // v_movrels_b32 v0, v3
        const WRITE: u32 = 0x7e06_8500; // v_movreld_b32 v3, v0
        assert_eq!(usage("gfx1100", &[READ, RETURN]).bound.vgprs, 4);
        assert_eq!(usage("gfx1100", &[WRITE, RETURN]).bound.vgprs, 35);

        const INDEX_SOURCE: u32 = 0xbf11_0100; // s_set_gpr_idx_on s0, gpr_idx(SRC0)
        const INDEX_RESULT: u32 = 0xbf11_0800; // s_set_gpr_idx_on s0, gpr_idx(DST)
        const MOVE: u32 = 0x7e06_0300; // v_mov_b32 v3, v0
        assert_eq!(usage("gfx900", &[INDEX_SOURCE, MOVE]).bound.vgprs, 4);
        assert_eq!(usage("gfx900", &[INDEX_RESULT, MOVE]).bound.vgprs, 35);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_words_give_a_bound_that_covers_the_registers(
            processor in prop::sample::select(&["gfx700", "gfx90a", "gfx1100", "gfx1250"][..]),
            words in prop::collection::vec(any::<u32>().prop_map(|word| word & 0xbfff_ffff), 0..40),
        ) {
            let usage = usage(processor, &words);
            prop_assert!(usage.unreadable.is_some() || usage.bound.union(usage.registers) == usage.bound);
            prop_assert!(usage.unreadable.is_none() || usage.bound.vgprs >= 256);
        }
    }
}
