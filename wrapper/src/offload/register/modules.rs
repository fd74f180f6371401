//! Registration as `nvcc -dlink` does it.
//!
//! Such an object has no constructor. Each module's own constructor calls a function that is named
//! after the module, with a callback that registers its kernels and variables. The last of these
//! calls registers the linked fat binary and runs all the callbacks.

use super::fatbin::{Fatbin, Runtime};
use super::program::{
    Function, Item, NULL, Program, Scope, Section, Step, Symbol, Variable, Width, local,
};
use gpuld_formats::Parts;

const CALLBACK: Variable = Variable::A;
/// The descriptor of a module's own, unlinked fat binary.
const DESCRIPTOR: Variable = Variable::B;

/// Adds the fat binary and a function for each of `modules`. `then` runs after the registration.
pub fn register<'a>(
    program: &mut Program<'a>,
    contents: Parts<'a>,
    modules: &[String],
    then: Vec<Step>,
) {
    // Nothing would ever call the registration, so the program need not have a runtime.
    if modules.is_empty() {
        Fatbin::embed(program, Runtime::Cuda, contents, None);
        return;
    }
    let record = record_module(program, contents, modules.len(), then);
    for module in modules {
        // Referring to the descriptor also draws the module out of an archive, so its call will come.
        let descriptor = Scope::Imported.symbol(format!("__fatbinwrap{module}"));
        program.functions.push(Function {
            symbol: Scope::Exported.symbol(format!("__cudaRegisterLinkedBinary{module}")),
            parameters: vec![CALLBACK],
            body: vec![record.address().call([CALLBACK.get(), descriptor.address()])],
        });
    }
    // A later device link skips the modules that are marked like this.
    let marks = modules.iter().map(|module| Item::text(&format!("def {module}"))).collect();
    program.define("cuda.modules", Section::read_only("__nv_module_id", 1), marks);
}

fn record_module<'a>(
    program: &mut Program<'a>,
    contents: Parts<'a>,
    count: usize,
    then: Vec<Step>,
) -> Symbol {
    // Two lists that each end with a null: the modules' fat binaries, then their callbacks.
    let lists = program.variable("cuda.prelinked", Item::nulls(2 * (count + 1)));
    let full = lists.address().plus(8 * count as i32);
    let to_callbacks = 8 * (count as i32 + 1);
    let next = program.variable("cuda.next", Item::Pointer(lists.clone(), 0));
    let fatbin = Fatbin::embed(program, Runtime::Cuda, contents, Some(lists.clone()));

    let cursor = Variable::C;
    let callback = || cursor.get().load(0, Width::Bytes8);
    let run_one = vec![callback().call([fatbin.handle()]), Step::Set(cursor, cursor.get().plus(8))];
    let run_all = vec![
        Step::Set(cursor, lists.address().plus(to_callbacks)),
        Step::While(callback().differs_from(NULL), run_one),
    ];
    let finish = [fatbin.register(program, run_all), then].concat();
    let body = vec![
        Step::If(next.contents().equals(full.clone()), vec![Step::Return]),
        Step::Store { at: next.contents(), value: DESCRIPTOR.get().load(8, Width::Bytes8) },
        Step::Store { at: next.contents().plus(to_callbacks), value: CALLBACK.get() },
        Step::Store { at: next.address(), value: next.contents().plus(8) },
        Step::If(next.contents().equals(full), finish),
    ];
    let symbol = local("cuda.record");
    let parameters = vec![CALLBACK, DESCRIPTOR];
    program.functions.push(Function { symbol: symbol.clone(), parameters, body });
    symbol
}
