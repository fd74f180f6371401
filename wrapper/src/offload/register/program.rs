//! A very small language for registration code: functions of calls, tests and loops, and the data
//! that they hand to a runtime. It knows no processor; [`emit`](crate::offload::emit) compiles it.

use gpuld_formats::Parts;
use object::elf::{self, SectionFlags, SectionType};

/// All that goes into one registration object.
#[derive(Default)]
pub struct Program<'a> {
    pub functions: Vec<Function>,
    /// Functions to run before the program's own constructors, in this order.
    pub constructors: Vec<Symbol>,
    pub data: Vec<Data>,
    pub payloads: Vec<Payload<'a>>,
    /// Empty sections, which make the host linker define their bounds even if no input has them.
    pub markers: Vec<Section>,
    /// Symbols of other objects that `--gc-sections` must keep, if the link has them.
    pub roots: Vec<&'a [u8]>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Symbol {
    pub name: String,
    pub scope: Scope,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// Defined here and seen nowhere else.
    Local,
    /// Defined here for other objects. A second copy in another shared library does not replace it.
    Exported,
    /// Defined here for the other objects of this executable or shared library alone.
    Hidden,
    /// Defined by the host linker, for this executable or shared library alone.
    Linker,
    Imported,
    /// Imported, or null if nothing defines it.
    Optional,
}

impl Scope {
    pub fn symbol(self, name: impl Into<String>) -> Symbol {
        Symbol { name: name.into(), scope: self }
    }
}

impl Symbol {
    pub fn address(&self) -> Value {
        Value::Address(self.clone())
    }

    /// The pointer that is stored at the symbol.
    pub fn contents(&self) -> Value {
        self.address().load(0, Width::Bytes8)
    }

    pub fn set(&self, value: Value) -> Step {
        Step::Store { at: self.address(), value }
    }
}

pub struct Function {
    pub symbol: Symbol,
    /// The variables that receive the arguments.
    pub parameters: Vec<Variable>,
    pub body: Vec<Step>,
}

/// One of three 64-bit variables that every function has, and that survive its calls.
#[derive(Debug, Clone, Copy)]
pub enum Variable {
    A,
    B,
    C,
}

#[derive(Clone)]
pub enum Step {
    Set(Variable, Value),
    /// Stores 64 bits.
    Store {
        at: Value,
        value: Value,
    },
    /// Calls a C function with at most ten integers or pointers.
    Call {
        function: Value,
        arguments: Vec<Value>,
        result: Option<Variable>,
    },
    If(Test, Vec<Step>),
    While(Test, Vec<Step>),
    Return,
    ReturnWith(Value),
}

/// Calls an imported function and drops its result.
pub fn call(function: impl Into<String>, arguments: impl Into<Vec<Value>>) -> Step {
    Scope::Imported.symbol(function).address().call(arguments)
}

/// Prints a line on standard error. `format` is printf's.
pub fn print(program: &mut Program, format: &str, arguments: &[Value]) -> Step {
    let (standard_error, format) =
        (Value::Number(2), program.string(&format!("gpuld: {format}\n")));
    call("dprintf", [&[standard_error, format], arguments].concat())
}

/// Ends the process as the dynamic loader does when a library is amiss.
pub fn fail(program: &mut Program, format: &str, arguments: &[Value]) -> Vec<Step> {
    vec![
        print(program, &format!("error: {format}"), arguments),
        call("_exit", [Value::Number(127)]),
    ]
}

/// Runs `body` with `cursor` at each of the `count` records of `size` bytes that start at `first`.
pub fn for_each(
    cursor: Variable,
    first: &Symbol,
    [count, size]: [usize; 2],
    body: Vec<Step>,
) -> Vec<Step> {
    let end = first.address().plus((count * size) as i32);
    let advance = Step::Set(cursor, cursor.get().plus(size as i32));
    vec![
        Step::Set(cursor, first.address()),
        Step::While(cursor.get().differs_from(end), [body, vec![advance]].concat()),
    ]
}

#[derive(Clone)]
pub struct Test {
    pub left: Value,
    pub right: Value,
    /// Whether the test holds when the two are equal, or when they differ.
    pub equal: bool,
}

/// Each value is a chain of operations on one operand, so one register is enough to compute it.
#[derive(Clone)]
pub enum Value {
    Number(i32),
    Address(Symbol),
    Variable(Variable),
    /// An unsigned field at a small, naturally aligned offset.
    Load(Box<Value>, u8, Width),
    /// The lowest bit and the number of bits.
    Bits(Box<Value>, u8, u8),
    Plus(Box<Value>, i32),
    Times(Box<Value>, i32),
    /// To the right, by this many bits.
    Rotated(Box<Value>, u8),
    Sum(Box<Value>, Variable),
    Minus(Box<Value>, Variable),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Width {
    Bytes2 = 2,
    Bytes4 = 4,
    Bytes8 = 8,
}

pub const NULL: Value = Value::Number(0);

impl Variable {
    pub fn get(self) -> Value {
        Value::Variable(self)
    }

    /// The 64 bits at an offset from the address in the variable.
    pub fn field(self, offset: u8) -> Value {
        self.get().load(offset, Width::Bytes8)
    }

    pub fn set_field(self, offset: u8, value: Value) -> Step {
        Step::Store { at: self.get().plus(offset.into()), value }
    }
}

impl Value {
    pub fn load(self, offset: u8, width: Width) -> Self {
        Self::Load(self.into(), offset, width)
    }

    pub fn bits(self, lowest: u8, count: u8) -> Self {
        Self::Bits(self.into(), lowest, count)
    }

    pub fn plus(self, number: i32) -> Self {
        Self::Plus(self.into(), number)
    }

    pub fn times(self, number: i32) -> Self {
        Self::Times(self.into(), number)
    }

    pub fn rotated(self, bits: u8) -> Self {
        Self::Rotated(self.into(), bits)
    }

    pub fn sum(self, variable: Variable) -> Self {
        Self::Sum(self.into(), variable)
    }

    pub fn minus(self, variable: Variable) -> Self {
        Self::Minus(self.into(), variable)
    }

    pub fn equals(self, right: Self) -> Test {
        Test { left: self, right, equal: true }
    }

    pub fn differs_from(self, right: Self) -> Test {
        Test { left: self, right, equal: false }
    }

    pub fn call(self, arguments: impl Into<Vec<Self>>) -> Step {
        Step::Call { function: self, arguments: arguments.into(), result: None }
    }

    pub fn call_into(self, result: Variable, arguments: impl Into<Vec<Self>>) -> Step {
        Step::Call { function: self, arguments: arguments.into(), result: Some(result) }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Section {
    pub name: String,
    pub kind: SectionType,
    pub flags: SectionFlags,
    pub align: u64,
}

impl Section {
    pub fn read_only(name: impl Into<String>, align: u64) -> Self {
        Self { name: name.into(), kind: elf::SHT_PROGBITS, flags: elf::SHF_ALLOC, align }
    }

    pub fn writable(name: impl Into<String>) -> Self {
        Self { flags: elf::SHF_ALLOC | elf::SHF_WRITE, ..Self::read_only(name, 8) }
    }
}

pub struct Data {
    pub symbol: Symbol,
    pub section: Section,
    pub items: Vec<Item>,
}

pub enum Item {
    Bytes(Vec<u8>),
    /// The address of a symbol plus an offset.
    Pointer(Symbol, u64),
    /// From the item to a symbol of the same file, in 64 bits. The loader need not write to it.
    Distance(Symbol),
}

impl Item {
    pub fn word(value: u32) -> Self {
        Self::Bytes(value.to_le_bytes().into())
    }

    pub fn long(value: u64) -> Self {
        Self::Bytes(value.to_le_bytes().into())
    }

    pub fn nulls(count: usize) -> Self {
        Self::Bytes(vec![0; count * 8])
    }

    pub fn text(text: &str) -> Self {
        Self::Bytes([text.as_bytes(), &[0]].concat())
    }
}

/// Device code. It has a section to itself and may be anywhere in memory, so only data points to it.
pub struct Payload<'a> {
    pub symbol: Symbol,
    pub section: Section,
    pub contents: Parts<'a>,
}

impl<'a> Program<'a> {
    /// Adds a local function without parameters.
    pub fn function(&mut self, name: &str, body: Vec<Step>) -> Symbol {
        self.function_of(local(name), &[], body)
    }

    pub fn function_of(
        &mut self,
        symbol: Symbol,
        parameters: &[Variable],
        body: Vec<Step>,
    ) -> Symbol {
        self.functions.push(Function {
            symbol: symbol.clone(),
            parameters: parameters.into(),
            body,
        });
        symbol
    }

    pub fn constructor(&mut self, name: &str, body: Vec<Step>) {
        let symbol = self.function(name, body);
        self.constructors.push(symbol);
    }

    /// Returns the step that has `body` run at exit, or when the shared library is unloaded.
    pub fn at_exit(&mut self, name: &str, body: Vec<Step>) -> Step {
        call("atexit", [self.function(name, body).address()])
    }

    pub fn define(&mut self, name: &str, section: Section, items: Vec<Item>) -> Symbol {
        self.data.push(Data { symbol: local(name), section, items });
        local(name)
    }

    /// Adds data that holds addresses and never changes.
    pub fn table(&mut self, name: &str, items: Vec<Item>) -> Symbol {
        self.define(name, Section::writable(".data.rel.ro"), items)
    }

    pub fn variable(&mut self, name: &str, initial: Item) -> Symbol {
        self.define(name, Section::writable(".data"), vec![initial])
    }

    pub fn text(&mut self, text: &str) -> Symbol {
        let name = format!("string{}", self.data.len());
        self.define(&name, Section::read_only(".rodata", 1), vec![Item::text(text)])
    }

    pub fn string(&mut self, text: &str) -> Value {
        self.text(text).address()
    }

    pub fn payload(&mut self, name: &str, section: Section, contents: Parts<'a>) -> Symbol {
        self.payloads.push(Payload { symbol: local(name), section, contents });
        local(name)
    }
}

/// The address at which this executable or shared library starts.
pub fn file_start() -> Symbol {
    Scope::Linker.symbol("__ehdr_start")
}

pub fn local(name: &str) -> Symbol {
    Scope::Local.symbol(format!("gpuld.{name}"))
}
