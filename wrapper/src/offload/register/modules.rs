//! Registration as `nvcc -dlink` does it.
//!
//! Such an object has no constructor. Each module's own constructor calls a function that is named
//! after the module, with a callback that registers its kernels and variables. The last of these
//! calls registers the linked fat binary and runs all the callbacks.

use super::fatbin::{Fatbin, Runtime};
use super::library_modules::{self, LibraryModules};
use super::program::{Item, NULL, Program, Scope, Section, Step, Symbol, Variable, Width, local};
use gpuld_formats::Parts;
use gpuld_formats::embedded::nvcc;

/// See [`for_stub`].
pub const RECORD: &str = "gpuld_record_module";

const CALLBACK: Variable = Variable::A;
/// The descriptor of a module's own, unlinked fat binary.
const DESCRIPTOR: Variable = Variable::B;

/// Adds the fat binary and a function for each module. `modules` are the IDs of those that only the
/// program has. `then` runs after the registration.
pub fn register<'a>(
    program: &mut Program<'a>,
    contents: Parts<'a>,
    modules: &[&str],
    libraries: &LibraryModules,
    then: Vec<Step>,
) {
    let count = modules.len() + libraries.modules.len();
    // Nothing would ever call the registration, so the program need not have a runtime.
    if count == 0 {
        Fatbin::embed(program, Runtime::Cuda, contents, None);
        return;
    }
    let record = record_module(program, contents, count, then);
    for module in modules {
        // Referring to the descriptor also draws the module out of an archive, so its call will come.
        let descriptor = Scope::Imported.symbol(nvcc::descriptor_name(module));
        let body = vec![record.address().call([CALLBACK.get(), descriptor.address()])];
        program.function_of(Scope::Exported.symbol(nvcc::function_name(module)), &[CALLBACK], body);
    }
    library_modules::register(program, libraries, &record);
    mark_as_linked(program, modules.iter().copied().chain(libraries.ids()));
}

/// The part that nvcc's own stub lacks. [`RECORD`] has to pass a callback and a descriptor to that stub.
pub fn for_stub(libraries: &LibraryModules) -> Program<'static> {
    let mut program = Program::default();
    library_modules::register(&mut program, libraries, &Scope::Imported.symbol(RECORD));
    mark_as_linked(&mut program, libraries.ids());
    program
}

/// A later device link skips the modules that are marked like this.
fn mark_as_linked<'m>(program: &mut Program, modules: impl Iterator<Item = &'m str>) {
    let marks = modules.map(|module| Item::text(&format!("def {module}"))).collect();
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
    let finish =
        [fatbin.register(run_all), vec![fatbin.unregister_at_exit(program)], then].concat();
    let body = vec![
        Step::If(next.contents().equals(full.clone()), vec![Step::Return]),
        Step::Store { at: next.contents(), value: DESCRIPTOR.get().load(8, Width::Bytes8) },
        Step::Store { at: next.contents().plus(to_callbacks), value: CALLBACK.get() },
        next.set(next.contents().plus(8)),
        Step::If(next.contents().equals(full), finish),
    ];
    program.function_of(local("cuda.record"), &[CALLBACK, DESCRIPTOR], body)
}
