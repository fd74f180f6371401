//! Page-locks host sections from start-up, or from a call of the program's, to exit.
//!
//! A section is pinned as one range, so its variables share pages. The range is exact: if it took
//! in part of a neighbour, the runtime would refuse to copy that neighbour.

use super::fatbin::Runtime;
use super::program::{
    Item, NULL, Program, Scope, Section, Step, Symbol, Value, Variable, Width, call, print,
};
use crate::offload::hostlink::symbols::is_shared_library;
use gpuld_formats::{FileKind, elf::Elf};
use gpuld_linker::input::InputFile;
use gpuld_linker::{Code, Diagnostic, Result};
use object::elf::{SHF_ALLOC, SHF_TLS, SHF_WRITE};
use std::collections::BTreeSet;

/// Output sections that take in every section whose name extends theirs.
const MERGED: [&str; 4] = [".bss", ".data", ".rodata", ".text"];

/// What the program calls if it chooses the moment.
const ON_CALL: &str = "gpuld_pin_sections";
/// `cudaHostRegisterReadOnly` and `hipHostRegisterReadOnly`. Without it, a runtime maps the pages for
/// writing, which fails for a read-only section.
const READ_ONLY: i32 = 0x08;

const START: Variable = Variable::A;
const SIZE: Variable = Variable::B;
const STATUS: Variable = Variable::C;

/// Whether linkers define `__start_` and `__stop_` symbols for a section of this name.
pub fn has_bounds(section: &str) -> bool {
    !section.starts_with(|c: char| c.is_ascii_digit())
        && section.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The symbols that GNU ld defines for the address and the size of a section of any name.
pub fn measures(section: &str) -> [String; 2] {
    [format!(".startof.{section}"), format!(".sizeof.{section}")]
}

/// Describes the sections to pin as `files` have them. The start of each is aligned to `align` if the
/// registration object is the first to have it.
pub fn sections(
    names: &[String],
    align: u64,
    files: &[InputFile],
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<Section>> {
    BTreeSet::from_iter(names)
        .into_iter()
        .map(|name| section(name, align, files, warnings))
        .collect()
}

fn section(
    name: &str,
    align: u64,
    files: &[InputFile],
    warnings: &mut Vec<Diagnostic>,
) -> Result<Section> {
    let refuse = |reason: &str| {
        let error =
            Diagnostic::error(Code::Usage, format!("cannot pin section '{name}': {reason}"));
        Err(error.help("put the variables in a section with a plain name, such as pinned").into())
    };
    if name.is_empty() || name.contains('\0') {
        return refuse("that is no name");
    }
    if let Some(whole) = MERGED.iter().find(|whole| name.starts_with(&format!("{whole}."))) {
        return refuse(&format!("the host linker makes it a part of {whole}"));
    }
    let section = Section { align, ..Section::writable(name) };
    let find = |file: &InputFile| {
        let found = Elf::parse(file.bytes).ok()?.section_by_name(name.as_bytes())?;
        Some((found.kind(), found.flags()))
    };
    // The output section is writable if any of its parts is.
    let parts = files.iter().filter(|file| !is_shared_library(file)).filter_map(find);
    match parts.reduce(|(kind, flags), (_, more)| (kind, flags | more)) {
        Some((_, flags)) if flags & (SHF_ALLOC | SHF_TLS) != SHF_ALLOC => {
            refuse("it is thread-local or not loaded")
        }
        Some((kind, flags)) => {
            Ok(Section { kind, flags: flags & (SHF_ALLOC | SHF_WRITE), ..section })
        }
        None => {
            if files.iter().all(|file| file.kind != FileKind::Bitcode) {
                let message = format!("--pin: no input has a section '{name}'");
                warnings.push(Diagnostic::warning(Code::Usage, message));
            }
            Ok(section)
        }
    }
}

/// Returns the steps that pin `sections` at start-up, each through the first of `runtimes` that the
/// program has. With `is_on_call` there are none, and the program gets a function instead.
pub fn pin_all(
    program: &mut Program,
    sections: &[Section],
    runtimes: &[Runtime],
    is_on_call: bool,
) -> Vec<Step> {
    let pins =
        Vec::from_iter(sections.iter().map(|section| pin(program, section, runtimes).address()));
    if !is_on_call {
        return pins.into_iter().map(|pin| pin.call([])).collect();
    }
    let [is_done, failures] =
        ["pin-done", "pin-failures"].map(|name| program.variable(name, Item::nulls(1)));
    let mut steps = vec![is_done.set(Value::Number(1))];
    for pin in pins {
        steps.extend([pin.call_into(STATUS, []), failures.set(failures.contents().sum(STATUS))]);
    }
    let body = vec![
        Step::If(is_done.contents().equals(NULL), steps),
        Step::ReturnWith(failures.contents()),
    ];
    program.function_of(Scope::Hidden.symbol(ON_CALL), &[], body);
    Vec::new()
}

/// Adds a function that pins one section, and returns 1 if it cannot.
fn pin(program: &mut Program, section: &Section, runtimes: &[Runtime]) -> Symbol {
    program.markers.push(section.clone());
    let pin = Pin::new(program, &section.name);
    let flags = if section.flags & SHF_WRITE == SHF_WRITE { 0 } else { READ_ONLY };
    let mut body = pin.measure();
    body.push(Step::If(SIZE.get().equals(NULL), vec![Step::ReturnWith(NULL)]));
    body.extend(runtimes.iter().map(|&runtime| pin.through_runtime(program, runtime, flags)));
    body.extend(pin.through_kernel(program));
    body.push(Step::ReturnWith(Value::Number(1)));
    program.function(&format!("pin.{}", section.name), body)
}

struct Pin<'s> {
    section: &'s str,
    /// The start, and the end or the size. They are data, since a size is no address for code.
    extent: Symbol,
}

impl<'s> Pin<'s> {
    fn new(program: &mut Program, section: &'s str) -> Self {
        let symbols = if has_bounds(section) {
            ["start", "stop"].map(|end| Scope::Linker.symbol(format!("__{end}_{section}")))
        } else {
            measures(section).map(|name| Scope::Linker.symbol(name))
        };
        let items = symbols.map(|symbol| Item::Pointer(symbol, 0)).into();
        Self { section, extent: program.table(&format!("extent.{section}"), items) }
    }

    fn measure(&self) -> Vec<Step> {
        let second = self.extent.address().load(8, Width::Bytes8);
        let size = if has_bounds(self.section) { second.minus(START) } else { second };
        vec![Step::Set(START, self.extent.contents()), Step::Set(SIZE, size)]
    }

    fn through_runtime(&self, program: &mut Program, runtime: Runtime, flags: i32) -> Step {
        let prefix = runtime.prefix();
        let [lock, unlock, clear_error] = ["HostRegister", "HostUnregister", "GetLastError"]
            .map(|name| Scope::Optional.symbol(format!("{prefix}{name}")).address());
        let if_present = |function: Value, arguments: Vec<Value>| {
            Step::If(function.clone().differs_from(NULL), vec![function.call(arguments)])
        };
        let release = if_present(unlock, vec![self.extent.contents()]);
        let steps = vec![
            lock.clone().call_into(STATUS, [START.get(), SIZE.get(), Value::Number(flags)]),
            self.finish_if_locked(program, prefix, release),
            self.warn(program, &format!("{prefix}HostRegister returned %d; trying mlock")),
            // Otherwise the program's first check of the runtime's error would find this one.
            if_present(clear_error, Vec::new()),
        ];
        Step::If(lock.differs_from(NULL), steps)
    }

    fn through_kernel(&self, program: &mut Program) -> [Step; 3] {
        let lock = Scope::Imported.symbol("mlock").address();
        [
            lock.call_into(STATUS, [START.get(), SIZE.get()]),
            self.finish_if_locked(program, "mlock", call("munlock", [START.get(), SIZE.get()])),
            self.warn(program, "mlock: %m"),
        ]
    }

    fn finish_if_locked(&self, program: &mut Program, way: &str, release: Step) -> Step {
        let body = [self.measure(), vec![release]].concat();
        let at_exit = program.at_exit(&format!("unpin.{way}.{}", self.section), body);
        Step::If(STATUS.get().bits(0, 32).equals(NULL), vec![at_exit, Step::ReturnWith(NULL)])
    }

    fn warn(&self, program: &mut Program, reason: &str) -> Step {
        let section = program.string(self.section);
        print(
            program,
            &format!("warning: cannot pin section %s: {reason}"),
            &[section, STATUS.get()],
        )
    }
}
