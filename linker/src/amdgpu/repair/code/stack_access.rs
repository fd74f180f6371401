//! How far above the stack pointer some code reaches.
//!
//! Constants and offsets from the stack pointer are followed through one walk over the code, which
//! ignores branches. That is exact for spills and other accesses at fixed offsets. For an array
//! that is indexed at run time it gives an estimate only, since its size is nowhere in the code.

use super::usage::{Mode, STACK_POINTER};
use gpuld_formats::amdgpu::hardware::Family;
use gpuld_formats::amdgpu::isa::{File, Instruction, Op, Span};

/// A wider mask is more likely a conversion than the bound of an index.
const LARGEST_INDEX_MASK: i64 = 0x3fff;
/// No processor has this much stack for one lane.
const LARGEST_OFFSET: i64 = 1 << 21;
const SCALAR_SLOTS: usize = 128;

#[derive(Default)]
pub struct Accesses {
    pub bytes: u32,
    /// Some address was not known, so the code may reach further.
    pub estimated: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    Unknown,
    /// Written in the instruction itself.
    Immediate(i64),
    Constant(i64),
    AtMost(i64),
    /// The stack pointer plus an offset, both in units of `1 / scale` bytes for each lane.
    Stack {
        offset: i64,
        scale: i64,
    },
}

impl Value {
    fn is_stack(self) -> bool {
        matches!(self, Self::Stack { .. })
    }
}

struct Walk {
    /// Of the SGPRs and then the VGPRs.
    values: [Value; SCALAR_SLOTS + 256],
    family: Family,
    has_branches: bool,
    /// The end of the farthest access.
    accessed: i64,
    /// The farthest address that was made, accessed or not.
    formed: i64,
    estimated: bool,
}

impl Accesses {
    pub fn of(instructions: &[Instruction], mode: Mode) -> Self {
        let mut walk = Walk {
            values: [Value::Unknown; SCALAR_SLOTS + 256],
            family: mode.hardware.family,
            has_branches: instructions.iter().any(Instruction::is_branch),
            accessed: 0,
            formed: 0,
            estimated: false,
        };
        for instruction in instructions {
            walk.values[STACK_POINTER as usize] =
                Value::Stack { offset: 0, scale: mode.stack_scale.into() };
            walk.step(instruction);
        }
        let bytes = if walk.estimated { walk.accessed.max(walk.formed + 4) } else { walk.accessed };
        Self { bytes: bytes as u32, estimated: walk.estimated }
    }
}

impl Walk {
    fn step(&mut self, instruction: &Instruction) {
        let [first, second, third] = [1, 2, 3].map(|index| self.operand(instruction, index));
        let is_scalar = instruction.register(0).is_some_and(|span| span.file == File::Scalar);
        let result = match instruction.op() {
            Op::Buffer | Op::Scratch | Op::Flat => return self.access(instruction),
            Op::Move => first,
            Op::MoveShort => Value::Constant(instruction.short_constant()),
            Op::AddShort => self
                .add(self.operand(instruction, 0), Value::Immediate(instruction.short_constant())),
            Op::Add => {
                // A carry is one more result, and `v_add3_u32` has one more source.
                let sources = instruction
                    .form
                    .operands
                    .iter()
                    .enumerate()
                    .filter(|(_, operand)| !operand.written);
                let values: Vec<_> =
                    sources.map(|(index, _)| self.operand(instruction, index)).collect();
                values
                    .into_iter()
                    .reduce(|sum, value| self.add(sum, value))
                    .unwrap_or(Value::Unknown)
            }
            Op::And => self.mask(first, second),
            Op::ShiftRight if is_scalar => self.unscale(first, second),
            Op::ShiftRight => self.unscale(second, first),
            Op::ShiftLeft => self.shift_left(second, first),
            Op::ShiftAdd => {
                let shifted = self.shift_left(first, second);
                self.add(shifted, third)
            }
            Op::Dual => return self.dual(instruction),
            _ => return self.other(instruction),
        };
        // A pointer that a loop steps on is in a VGPR, or is computed from more than the stack pointer.
        let from_stack_pointer =
            instruction.spans().any(|(span, _)| span.covers(File::Scalar, STACK_POINTER));
        self.estimated |=
            self.has_branches && result.is_stack() && !(is_scalar && from_stack_pointer);
        self.forget_results(instruction);
        if let Some(span) = instruction.register(0) {
            self.assign(span, result);
        }
    }

    /// Two vector instructions in one. Only moves and additions are followed.
    fn dual(&mut self, instruction: &Instruction) {
        const MOVE: u32 = 8;
        const ADD: u32 = 16;
        let vector = |first| Span { file: File::Vector, first, count: 1 };
        let x = instruction.bits(56, 8);
        let y = instruction.bits(49, 7) << 1 | (!x & 1);
        let halves = [(instruction.bits(22, 4), 0, x), (instruction.bits(17, 5), 32, y)];
        let results = halves.map(|(opcode, at, result)| {
            let first = match instruction.bits(at, 9) {
                number @ 0..128 => self.values[number as usize],
                number @ 256.. => self.value(vector(number - 256)),
                constant => {
                    instruction.source_constant(constant).map_or(Value::Unknown, Value::Immediate)
                }
            };
            let second = self.value(vector(instruction.bits(at + 9, 8)));
            let value = match opcode {
                MOVE => first,
                ADD => self.add(first, second),
                _ => self.lose(&[first, second]),
            };
            self.estimated |= self.has_branches && value.is_stack();
            (vector(result), value)
        });
        results.into_iter().for_each(|(span, value)| self.assign(span, value));
    }

    /// Any operand may be a result too, and what it held must not pass for a stack address later.
    fn other(&mut self, instruction: &Instruction) {
        for (span, written) in instruction.spans() {
            if !written && self.value(span).is_stack() {
                self.estimated = true;
                self.assign(span, Value::Unknown);
            }
        }
        self.forget_results(instruction);
    }

    fn access(&mut self, instruction: &Instruction) {
        const RESOURCE_SIZE: u32 = 4;
        let parts =
            (1..instruction.form.operands.len()).filter_map(|index| instruction.register(index));
        let parts = parts.filter(|span| {
            span.file != File::Scalar || span.count < RESOURCE_SIZE && span.first < 106
        });
        let mut address = Value::Immediate(self.displacement(instruction));
        for span in parts {
            let part = match self.value(span) {
                Value::Stack { offset, scale } => Value::Stack { offset: offset / scale, scale: 1 },
                other => other,
            };
            address = self.add(address, part);
        }
        let Some((data, loaded)) = instruction.spans().next() else { return };
        if let Value::Stack { offset, .. } = address {
            self.accessed = self.accessed.max((offset & !3) + 4 * i64::from(data.count));
        }
        if loaded {
            self.forget_results(instruction);
        } else {
            (data.first..data.end())
                .for_each(|first| _ = self.lose(&[self.value(Span { first, ..data })]));
        }
    }

    /// The offset that a memory instruction holds.
    fn displacement(&self, instruction: &Instruction) -> i64 {
        match (instruction.op(), self.family) {
            (_, Family::Gfx12 | Family::Gfx125) => instruction.signed_bits(72, 24),
            (Op::Buffer, _) => instruction.bits(0, 12).into(),
            (_, Family::Gfx101 | Family::Gfx103) => instruction.signed_bits(0, 12),
            _ => instruction.signed_bits(0, 13),
        }
    }

    fn add(&mut self, a: Value, b: Value) -> Value {
        use Value::*;
        match (a, b) {
            (Stack { offset, scale }, other) | (other, Stack { offset, scale }) => {
                let (by, exact) = match other {
                    Immediate(by) => (by, true),
                    Constant(by) => (by, !self.has_branches),
                    AtMost(by) => (by, false),
                    Unknown | Stack { .. } => (0, false),
                };
                let plausible = ((offset + by) / scale).abs() < LARGEST_OFFSET;
                self.estimated |= !exact || !plausible;
                Stack { offset: if plausible { offset + by } else { offset }, scale }
            }
            (Unknown, _) | (_, Unknown) => Unknown,
            (Immediate(a) | Constant(a), Immediate(b) | Constant(b)) => {
                Constant((a + b) as i32 as i64)
            }
            (Immediate(a) | Constant(a) | AtMost(a), Immediate(b) | Constant(b) | AtMost(b)) => {
                AtMost((a + b) as i32 as i64)
            }
        }
    }

    fn mask(&mut self, a: Value, b: Value) -> Value {
        match (a, b) {
            (Value::Stack { .. }, _) | (_, Value::Stack { .. }) => self.lose(&[a, b]),
            (Value::Immediate(mask @ 0..=LARGEST_INDEX_MASK), _)
            | (_, Value::Immediate(mask @ 0..=LARGEST_INDEX_MASK)) => Value::AtMost(mask),
            _ => Value::Unknown,
        }
    }

    fn shift_left(&mut self, value: Value, by: Value) -> Value {
        match (value, by) {
            (Value::AtMost(most @ 0..=LARGEST_INDEX_MASK), Value::Immediate(by @ 0..8)) => {
                Value::AtMost(most << by)
            }
            _ => self.lose(&[value, by]),
        }
    }

    /// The shift that turns a wave's offset into a lane's.
    fn unscale(&mut self, value: Value, by: Value) -> Value {
        match (value, by) {
            (Value::Stack { offset, scale }, Value::Immediate(by @ 0..8)) if scale == 1 << by => {
                Value::Stack { offset: offset / scale, scale: 1 }
            }
            _ => self.lose(&[value, by]),
        }
    }

    /// The result of an operation that is not followed.
    fn lose(&mut self, sources: &[Value]) -> Value {
        self.estimated |= sources.iter().any(|value| value.is_stack());
        Value::Unknown
    }

    fn operand(&self, instruction: &Instruction, index: usize) -> Value {
        match instruction.register(index) {
            Some(span) => self.value(span),
            None => instruction.constant(index).map_or(Value::Unknown, Value::Immediate),
        }
    }

    fn value(&self, span: Span) -> Value {
        slot(span.file, span.first).map_or(Value::Unknown, |slot| self.values[slot])
    }

    fn assign(&mut self, span: Span, value: Value) {
        let Some(slot) = slot(span.file, span.first) else { return };
        if let Value::Stack { offset, scale } = value {
            self.formed = self.formed.max(offset / scale);
        }
        self.values[slot] = match value {
            Value::Immediate(constant) => Value::Constant(constant),
            other => other,
        };
    }

    fn forget_results(&mut self, instruction: &Instruction) {
        for (span, _) in instruction.spans().filter(|&(_, written)| written) {
            for slot in (span.first..span.end()).filter_map(|number| slot(span.file, number)) {
                self.values[slot] = Value::Unknown;
            }
        }
    }
}

fn slot(file: File, number: u32) -> Option<usize> {
    match (file, number as usize) {
        (File::Scalar, number @ 0..SCALAR_SLOTS) => Some(number),
        (File::Vector, number @ 0..256) => Some(SCALAR_SLOTS + number),
        _ => None,
    }
}
