//! Writes a program as C++, for the stub that nvcc has the host compiler compile.
//!
//! Every value is an integer of 64 bits. Symbols get names of our own and their real ones as
//! assembler labels, so that they cannot clash with the declarations in the stub's headers.

use crate::offload::register::program::{
    Data, Function, Item, Program, Scope, Step, Symbol, Test, Value, Variable,
};
use foldhash::HashMap;

/// The pragma keeps the user's warning options from applying to this text.
const PROLOGUE: &str = "#pragma GCC system_header\ntypedef unsigned long gpuld_word;\n";

/// The program must have no payloads, markers, roots or distances.
pub fn source(program: &Program) -> String {
    let mut writer = Writer::default();
    let mut declarations = String::new();
    for Function { symbol, .. } in &program.functions {
        declarations += &writer.declare_function(symbol, program.constructors.contains(symbol));
    }
    // Data refers only to the data before it.
    let data = String::from_iter(program.data.iter().map(|data| writer.data(data)));
    let functions = String::from_iter(program.functions.iter().map(|code| writer.function(code)));
    [PROLOGUE, &writer.imports, &declarations, &data, &functions].concat()
}

#[derive(Default)]
struct Writer {
    /// Each symbol's name in the source.
    names: HashMap<String, String>,
    imports: String,
}

impl Writer {
    fn define(&mut self, symbol: &Symbol) -> String {
        let name = format!("gpuld_{}", self.names.len());
        self.names.entry(symbol.name.clone()).or_insert(name).clone()
    }

    /// Declares a symbol of another object when it is first used.
    fn name(&mut self, symbol: &Symbol, is_function: bool) -> String {
        if let Some(name) = self.names.get(&symbol.name) {
            return name.clone();
        }
        let (name, label) = (self.define(symbol), label(symbol));
        let declarator =
            if is_function { format!("gpuld_word {name}(...)") } else { format!("char {name}[]") };
        self.imports += &format!("extern {declarator}{label};\n");
        name
    }

    fn declare_function(&mut self, symbol: &Symbol, is_constructor: bool) -> String {
        let (name, label) = (self.define(symbol), label(symbol));
        let storage = if symbol.scope == Scope::Local { "static" } else { "extern" };
        let attribute = if is_constructor { " __attribute__((constructor(101)))" } else { "" };
        format!(
            "{storage} gpuld_word {name}(gpuld_word, gpuld_word, gpuld_word){label}{attribute};\n"
        )
    }

    fn data(&mut self, Data { symbol, section, items }: &Data) -> String {
        let is_text = section.align == 1;
        let mut values = Vec::new();
        for item in items {
            match item {
                Item::Bytes(bytes) if is_text => values.extend(bytes.iter().map(u8::to_string)),
                Item::Bytes(bytes) => {
                    let words = bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
                    values.extend(words.map(|word| format!("{word:#x}ul")));
                }
                Item::Pointer(to, offset) => {
                    values.push(format!("(gpuld_word)&{} + {offset}", self.name(to, false)));
                }
                Item::Distance(_) => unreachable!("C++ has no constant for a distance"),
            }
        }
        let kind = if is_text { "const unsigned char" } else { "volatile gpuld_word" };
        let place = match section.name.starts_with('.') {
            true => String::new(),
            false => format!(" __attribute__((used, aligned(1), section(\"{}\")))", section.name),
        };
        format!("static {kind} {}[]{place} = {{{}}};\n", self.define(symbol), values.join(", "))
    }

    fn function(&mut self, function: &Function) -> String {
        let name = self.define(&function.symbol);
        let mut text =
            format!("gpuld_word {name}(gpuld_word p0, gpuld_word p1, gpuld_word p2) {{\n");
        text += "gpuld_word A = 0, B = 0, C = 0;\n";
        for (index, &parameter) in function.parameters.iter().enumerate() {
            text += &format!("{} = p{index};\n", variable(parameter));
        }
        text + &self.steps(&function.body) + "return 0;\n}\n"
    }

    fn steps(&mut self, steps: &[Step]) -> String {
        steps.iter().map(|step| self.step(step) + "\n").collect()
    }

    fn step(&mut self, step: &Step) -> String {
        match step {
            Step::Set(to, value) => format!("{} = {};", variable(*to), self.value(value)),
            Step::Store { at, value } => {
                format!("*(volatile gpuld_word *){} = {};", self.value(at), self.value(value))
            }
            Step::Call { function, arguments, result } => {
                let result = result.map_or(String::new(), |to| format!("{} = ", variable(to)));
                format!("{result}{};", self.call(function, arguments))
            }
            Step::If(test, body) => format!("if ({}) {{\n{}}}", self.test(test), self.steps(body)),
            Step::While(test, body) => {
                format!("while ({}) {{\n{}}}", self.test(test), self.steps(body))
            }
            Step::Return => "return 0;".into(),
            Step::ReturnWith(value) => format!("return {};", self.value(value)),
        }
    }

    fn call(&mut self, function: &Value, arguments: &[Value]) -> String {
        let mut arguments = Vec::from_iter(arguments.iter().map(|argument| self.value(argument)));
        let function = match function {
            Value::Address(symbol) if symbol.scope == Scope::Imported => self.name(symbol, true),
            Value::Address(symbol) => {
                arguments.resize(3, "0".into());
                self.name(symbol, true)
            }
            pointer => format!("((gpuld_word (*)(...)){})", self.value(pointer)),
        };
        format!("{function}({})", arguments.join(", "))
    }

    fn test(&mut self, Test { left, right, equal }: &Test) -> String {
        format!("{} {} {}", self.value(left), if *equal { "==" } else { "!=" }, self.value(right))
    }

    fn value(&mut self, value: &Value) -> String {
        let text = match value {
            Value::Number(number) => format!("(gpuld_word){number}"),
            // Of other objects, code names only functions. Link-time optimisation insists on the kind.
            Value::Address(symbol) => {
                format!("(gpuld_word)&{}", self.name(symbol, symbol.scope != Scope::Linker))
            }
            Value::Variable(name) => return variable(*name),
            Value::Load(base, offset, width) => {
                let bits = 8 * *width as u8;
                format!(
                    "(gpuld_word)*(volatile __UINT{bits}_TYPE__ *)({} + {offset})",
                    self.value(base)
                )
            }
            Value::Bits(whole, lowest, count) => {
                format!("{} >> {lowest} & ~0ul >> {}", self.value(whole), 64 - count)
            }
            Value::Plus(base, number) => format!("{} + {number}", self.value(base)),
            Value::Times(base, number) => format!("{} * {number}", self.value(base)),
            Value::Rotated(base, bits) => {
                format!("{0} >> {bits} | {0} << {1}", self.value(base), 64 - bits)
            }
            Value::Sum(base, other) => format!("{} + {}", self.value(base), variable(*other)),
            Value::Minus(base, other) => format!("{} - {}", self.value(base), variable(*other)),
        };
        format!("({text})")
    }
}

fn variable(variable: Variable) -> String {
    format!("{variable:?}")
}

/// What follows a declarator to give the symbol its name and its scope.
fn label(symbol: &Symbol) -> String {
    let attribute = match symbol.scope {
        Scope::Local => return String::new(),
        Scope::Exported => "visibility(\"protected\")",
        Scope::Hidden | Scope::Linker => "visibility(\"hidden\")",
        Scope::Imported => "visibility(\"default\")",
        Scope::Optional => "visibility(\"default\"), weak",
    };
    format!(" __asm__(\"{}\") __attribute__(({attribute}))", symbol.name)
}
