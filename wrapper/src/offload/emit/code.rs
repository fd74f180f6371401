//! Lowers functions to the few kinds of instruction that a host has to encode.

use crate::offload::register::program::{Function, Scope, Step, Symbol, Test, Value, Width};
use object::elf::{GnuPropertyType, RelocationType};

/// A register by the number that the host's instructions use.
pub type Register = u8;

/// All that differs between hosts.
pub struct Abi {
    pub architecture: object::Architecture,
    pub arguments: &'static [Register],
    pub result: Register,
    /// The homes of the variables: [`Instruction::Enter`] saves them and calls preserve them.
    pub variables: [Register; 3],
    /// Free for any use, and none of the above.
    pub scratch: [Register; 2],
    /// The relocation of a 64-bit address in data.
    pub pointer: RelocationType,
    /// The relocation of a 64-bit distance in data.
    pub distance: RelocationType,
    /// The control-flow protections that the code keeps to. A linker turns one off for the whole
    /// program if a single object does not claim it.
    pub protections: (GnuPropertyType, u32),
    pub encode: for<'p> fn(Instruction<'p>, &mut Code<'p>),
    /// Makes the jump that ends `code` lead to an offset in the same section.
    pub aim: fn(code: &mut [u8], target: usize),
}

/// An instruction with one register changes it in place.
#[derive(Clone, Copy)]
pub enum Instruction<'p> {
    Enter,
    Return,
    Number(Register, i32),
    /// The address of a symbol in the same executable or shared library.
    NearAddress(Register, &'p Symbol),
    /// The address of any symbol, from the global offset table.
    FarAddress(Register, &'p Symbol),
    Copy {
        to: Register,
        from: Register,
    },
    Load(Register, u8, Width),
    Store {
        at: Register,
        value: Register,
    },
    Bits {
        of: Register,
        lowest: u8,
        count: u8,
    },
    Add(Register, i32),
    Multiply(Register, i32),
    RotateRight(Register, u8),
    Sum {
        to: Register,
        value: Register,
    },
    Subtract {
        from: Register,
        value: Register,
    },
    /// Passes an argument for which no register is left; `index` is below four.
    Pass {
        index: u8,
        value: Register,
    },
    Call(&'p Symbol),
    CallRegister(Register),
    Jump,
    JumpIf {
        left: Register,
        right: Register,
        equal: bool,
    },
}

#[derive(Default)]
pub struct Code<'p> {
    pub bytes: Vec<u8>,
    pub references: Vec<Reference<'p>>,
}

pub struct Reference<'p> {
    pub offset: usize,
    pub symbol: &'p Symbol,
    pub kind: RelocationType,
    pub addend: i64,
}

impl<'p> Code<'p> {
    /// Relocates the bytes that come next.
    pub fn refer(&mut self, symbol: &'p Symbol, kind: RelocationType, addend: i64) {
        self.references.push(Reference { offset: self.bytes.len(), symbol, kind, addend });
    }
}

pub fn compile<'p>(function: &'p Function, abi: &Abi) -> Code<'p> {
    let mut compiler = Compiler { abi, code: Code::default() };
    compiler.emit(Instruction::Enter);
    for (&variable, &from) in function.parameters.iter().zip(abi.arguments) {
        compiler.emit(Instruction::Copy { to: abi.variables[variable as usize], from });
    }
    compiler.steps(&function.body);
    compiler.emit(Instruction::Return);
    compiler.code
}

struct Compiler<'a, 'p> {
    abi: &'a Abi,
    code: Code<'p>,
}

impl<'p> Compiler<'_, 'p> {
    /// Returns the offset after the instruction.
    fn emit(&mut self, instruction: Instruction<'p>) -> usize {
        (self.abi.encode)(instruction, &mut self.code);
        self.code.bytes.len()
    }

    fn aim(&mut self, jump: usize, target: usize) {
        (self.abi.aim)(&mut self.code.bytes[..jump], target);
    }

    fn steps(&mut self, steps: &'p [Step]) {
        steps.iter().for_each(|step| self.step(step));
    }

    fn step(&mut self, step: &'p Step) {
        let Abi { variables, scratch, result: from, .. } = *self.abi;
        match step {
            // The value may use the variable more than once.
            Step::Set(variable, value) => {
                self.value(scratch[0], value);
                self.emit(Instruction::Copy {
                    to: variables[*variable as usize],
                    from: scratch[0],
                });
            }
            Step::Store { at, value } => {
                self.value(scratch[0], at);
                self.value(scratch[1], value);
                self.emit(Instruction::Store { at: scratch[0], value: scratch[1] });
            }
            Step::Call { function, arguments, result } => {
                self.call(function, arguments);
                if let Some(variable) = result {
                    self.emit(Instruction::Copy { to: variables[*variable as usize], from });
                }
            }
            Step::If(test, body) | Step::While(test, body) => {
                let top = self.code.bytes.len();
                let skip = self.jump_unless(test);
                self.steps(body);
                if let Step::While(..) = step {
                    let repeat = self.emit(Instruction::Jump);
                    self.aim(repeat, top);
                }
                self.aim(skip, self.code.bytes.len());
            }
            Step::Return => _ = self.emit(Instruction::Return),
            Step::ReturnWith(value) => {
                self.value(from, value);
                self.emit(Instruction::Return);
            }
        }
    }

    fn jump_unless(&mut self, test: &'p Test) -> usize {
        let [left, right] = self.abi.scratch;
        self.value(left, &test.left);
        self.value(right, &test.right);
        self.emit(Instruction::JumpIf { left, right, equal: !test.equal })
    }

    fn call(&mut self, function: &'p Value, arguments: &'p [Value]) {
        let (registers, scratch) = (self.abi.arguments, self.abi.scratch[0]);
        for (argument, &register) in arguments.iter().zip(registers) {
            self.value(register, argument);
        }
        for (index, argument) in (0..).zip(arguments.iter().skip(registers.len())) {
            self.value(scratch, argument);
            self.emit(Instruction::Pass { index, value: scratch });
        }
        match function {
            Value::Address(symbol) if symbol.scope != Scope::Optional => {
                self.emit(Instruction::Call(symbol))
            }
            _ => {
                self.value(scratch, function);
                self.emit(Instruction::CallRegister(scratch))
            }
        };
    }

    fn value(&mut self, to: Register, value: &'p Value) {
        let variables = self.abi.variables;
        let (operand, instruction) = match value {
            Value::Number(number) => (None, Instruction::Number(to, *number)),
            Value::Address(symbol) => match symbol.scope {
                Scope::Local | Scope::Linker => (None, Instruction::NearAddress(to, symbol)),
                _ => (None, Instruction::FarAddress(to, symbol)),
            },
            &Value::Variable(from) => {
                (None, Instruction::Copy { to, from: variables[from as usize] })
            }
            Value::Load(base, offset, width) => {
                (Some(base), Instruction::Load(to, *offset, *width))
            }
            &Value::Bits(ref whole, lowest, count) => {
                (Some(whole), Instruction::Bits { of: to, lowest, count })
            }
            Value::Plus(base, number) => (Some(base), Instruction::Add(to, *number)),
            Value::Times(base, number) => (Some(base), Instruction::Multiply(to, *number)),
            Value::Rotated(base, bits) => (Some(base), Instruction::RotateRight(to, *bits)),
            Value::Sum(base, other) => {
                (Some(base), Instruction::Sum { to, value: variables[*other as usize] })
            }
            Value::Minus(base, other) => {
                (Some(base), Instruction::Subtract { from: to, value: variables[*other as usize] })
            }
        };
        if let Some(operand) = operand {
            self.value(to, operand);
        }
        self.emit(instruction);
    }
}
