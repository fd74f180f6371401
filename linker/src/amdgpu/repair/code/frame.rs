//! The size of a function's frame, under LLVM's calling convention.
//!
//! The stack grows upward from s32. A kernel starts by setting s32 to the size of its own frame,
//! and a function that calls adds its frame's size to s32, so both state their size. A leaf leaves
//! s32 alone and uses the memory above it: its size shows only in its accesses (see `stack_access`).

use super::stack_access::Accesses;
use super::usage::{Certainty, Convention, Frame, Mode, STACK_POINTER};
use gpuld_formats::amdgpu::hardware::Family;
use gpuld_formats::amdgpu::isa::{File, Instruction, Op};

const FRAME_POINTER: u32 = 33;
const BASE_POINTER: u32 = 34;
/// The compiler adds one word to every frame, in which to save a register in an emergency.
const EMERGENCY_SLOT: u32 = 4;

/// What an instruction does to the stack pointer.
enum Change {
    Set(u32),
    Grow(u32),
    Restore,
    Unknown,
}

/// `users` are the indices of the instructions that name the stack pointer.
pub fn measure(
    instructions: &[Instruction],
    users: &[usize],
    convention: Convention,
    mode: Mode,
) -> Frame {
    let is_kernel = matches!(convention, Convention::Kernel { .. });
    let mut stated = None;
    let mut dynamic = false;
    let mut readers = users;
    for (position, &index) in users.iter().enumerate() {
        match (change(&instructions[index]), is_kernel, stated) {
            (None, ..) | (Some(Change::Restore), false, _) => {}
            (Some(Change::Set(size)), true, None) | (Some(Change::Grow(size)), false, None) => {
                stated = Some(size / mode.stack_scale);
                readers = &users[position + 1..];
                dynamic |= !is_kernel && instructions[..index].iter().any(Instruction::is_branch);
            }
            _ => dynamic = true,
        }
    }
    // An epilogue is all that follows in most functions that state their size.
    let reads = readers.iter().any(|&index| change(&instructions[index]).is_none());
    let reach = if reads {
        let start = users.len() - readers.len();
        let from = start.checked_sub(1).map_or(0, |last| users[last] + 1);
        Accesses::of(&instructions[from..], mode)
    } else {
        Accesses::default()
    };
    let certainty = match stated {
        _ if dynamic => Certainty::Dynamic,
        None if reach.estimated || is_kernel => Certainty::Estimated,
        _ => Certainty::Exact,
    };
    match stated {
        Some(size) => Frame { size, arguments: reach.bytes, certainty },
        None => Frame { size: leaf_size(reach.bytes, mode), arguments: 0, certainty },
    }
}

/// The emergency slot follows the frame's objects, where no access shows it, unless an
/// instruction's offset field could not reach it there; then it comes first.
fn leaf_size(accessed: u32, mode: Mode) -> u32 {
    let largest_offset = match mode.hardware.family {
        Family::Gfx12 | Family::Gfx125 => 0x7f_ffff,
        Family::Gfx101 | Family::Gfx103 if mode.stack_scale == 1 => 2047,
        _ => 4095,
    };
    let words = accessed.next_multiple_of(4);
    if (1..=largest_offset + EMERGENCY_SLOT).contains(&words) {
        words + EMERGENCY_SLOT
    } else {
        words
    }
}

fn change(instruction: &Instruction) -> Option<Change> {
    let scalar = |index| {
        instruction
            .register(index)
            .filter(|span| span.file == File::Scalar && span.count == 1)
            .map(|span| span.first)
    };
    let grow = |by: i64| u32::try_from(by).map_or(Change::Restore, Change::Grow);
    let set = |to: i64| u32::try_from(to).map_or(Change::Unknown, Change::Set);
    let writes = instruction
        .spans()
        .any(|(span, written)| written && span.covers(File::Scalar, STACK_POINTER));
    Some(match (instruction.op(), scalar(1)) {
        (Op::AddShort, _) => grow(instruction.short_constant()),
        _ if !writes => return None,
        (Op::Add, Some(STACK_POINTER)) => instruction.constant(2).map_or(Change::Unknown, grow),
        (Op::Move, Some(FRAME_POINTER | BASE_POINTER)) => Change::Restore,
        (Op::Move, _) => instruction.constant(1).map_or(Change::Unknown, set),
        (Op::MoveShort, _) => set(instruction.short_constant()),
        _ => Change::Unknown,
    })
}
