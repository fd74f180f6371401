//! Reads from machine code what objects before LLVM 23 do not record: the registers, calls and
//! frame of a function.
//!
//! The answer is never too low in silence. What the code does not tell shows as a
//! [`Usage::bound`] above [`Usage::registers`], a [`Certainty`] other than exact, or an indirect call.

mod calls;
mod decoder;
mod encoding;
mod frame;
mod reach;
mod registers;
mod steps;
#[rustfmt::skip]
mod tables;

use super::hardware::{Hardware, Registers};
use decoder::Decoder;

/// A call passes the launch's pointers and ids on in these, even where no instruction names them.
const HIDDEN_ARGUMENT_SGPRS: u32 = 16;

/// What code cannot say about itself, and the kernels that call it do.
#[derive(Debug, Clone, Copy)]
pub struct Mode {
    pub hardware: Hardware,
    pub lanes: u32,
    /// The stack pointer's step for one byte in each lane: the wave size where the stack is
    /// reached through a buffer, and 1 where it is reached by scratch instructions.
    pub stack_scale: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Convention {
    /// Unless they are wanted, its own registers are left out, which saves most of the time.
    Kernel {
        wants_registers: bool,
    },
    Function,
    /// GCC returns through other registers, and its kernels reserve one fixed stack for all calls.
    Gcc,
}

/// A relocation in a function's code. Those for the high half of an address are left out.
#[derive(Debug, Clone, Copy)]
pub struct Reference {
    /// From the start of the function.
    pub offset: u32,
    /// The caller's own number for the function that it names; `None` for data.
    pub function: Option<u32>,
    pub through_got: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    /// A [`Reference::function`].
    Relocated(u32),
    /// From the start of the function: within one section the assembler leaves no relocation.
    Offset(i64),
}

impl Target {
    fn offset(self) -> Option<i64> {
        match self {
            Self::Offset(offset) => Some(offset),
            Self::Relocated(_) => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Callee {
    pub target: Target,
    pub called: bool,
    /// Its address may be kept or passed on, for an indirect call anywhere.
    pub escapes: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Certainty {
    #[default]
    Exact,
    /// The code does not state the size, which may be larger.
    Estimated,
    /// The frame grows at run time.
    Dynamic,
}

/// In bytes for each lane.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Frame {
    pub size: u32,
    /// Written above the frame for a callee, which need not read it all.
    pub arguments: u32,
    pub certainty: Certainty,
}

#[derive(Debug, Clone, Default)]
pub struct Usage {
    /// Those that instructions name.
    pub registers: Registers,
    /// All that the function can possibly touch.
    pub bound: Registers,
    pub frame: Frame,
    pub callees: Vec<Callee>,
    pub calls_indirectly: bool,
    /// Execution can run past the last instruction.
    pub falls_through: bool,
    pub accesses_lds: bool,
    /// The offset of an instruction that could not be read. The rest is then a safe bound.
    pub unreadable: Option<u32>,
}

impl Usage {
    /// Of code for an unknown processor, which may call all that it refers to.
    pub fn unknown(references: &[Reference]) -> Self {
        let callee = |id| Callee { target: Target::Relocated(id), called: false, escapes: true };
        Self {
            frame: Frame { certainty: Certainty::Estimated, ..Frame::default() },
            callees: references.iter().filter_map(|it| it.function.map(callee)).collect(),
            calls_indirectly: true,
            unreadable: Some(0),
            ..Self::default()
        }
    }
}

pub struct Analyzer {
    mode: Mode,
    decoder: Option<Decoder>,
}

impl Analyzer {
    pub fn new(mode: Mode) -> Self {
        Self { mode, decoder: Decoder::new(mode.hardware.family, mode.lanes) }
    }

    /// A quick search, without decoding, for a word that may be a call.
    pub fn may_call(&self, code: &[u8]) -> bool {
        self.decoder.as_ref().is_none_or(|decoder| decoder.may_call(code))
    }

    /// Analyzes one function. `references` are sorted by offset.
    pub fn usage(&self, code: &[u8], references: &[Reference], convention: Convention) -> Usage {
        let mut instructions = Vec::with_capacity(code.len() / 4);
        let decoded = match &self.decoder {
            Some(decoder) if u32::try_from(code.len()).is_ok() => {
                decoder.decode(code, &mut instructions)
            }
            _ => Err(0),
        };
        let mut named = match convention {
            Convention::Kernel { wants_registers: false } => {
                registers::scan_stack_only(&instructions)
            }
            _ => registers::scan(&instructions, self.mode.hardware),
        };
        let (return_address, frame) = match convention {
            Convention::Gcc => (18, Frame::default()),
            _ => (30, frame::measure(&instructions, &named.stack_users, convention, self.mode)),
        };
        let calls = calls::trace(&instructions, references, return_address);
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
            accesses_lds: named.accesses_lds,
            unreadable: None,
        };
        match decoded {
            Ok(()) => usage,
            Err(offset) => Usage {
                bound: self.mode.hardware.addressable(),
                frame: Frame { certainty: Certainty::Estimated, ..frame },
                calls_indirectly: true,
                unreadable: Some(offset),
                ..usage
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::amdgpu::target_id::TargetId;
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
        fn the_quick_set_of_sgprs_has_all_that_an_instruction_names(
            words in prop::collection::vec(any::<[u8; 20]>(), 100),
        ) {
            for &(family, _) in tables::FAMILIES {
                let (decoder, mut instructions) = (Decoder::new(family, 64).unwrap(), Vec::new());
                words.iter().for_each(|code| _ = decoder.decode(code, &mut instructions));
                for instruction in instructions {
                    let spans = instruction.spans().filter(|(it, _)| it.file == decoder::File::Scalar);
                    let mut numbers = spans.flat_map(|(span, _)| span.first..span.end());
                    prop_assert!(numbers.all(|it| instruction.names(it)), "{instruction:?}");
                }
            }
        }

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
