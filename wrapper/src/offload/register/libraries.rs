//! What a program with waiting libraries does at start-up, whichever compiler they are from.

use super::program::{
    Item, NULL, Program, Scope, Step, Symbol, Value, Variable, call, fail, file_start, local, print,
};

/// The steps that end the process, since it lacks the device code of the library `name`.
pub fn missing(program: &mut Program, name: Value) -> Vec<Step> {
    let message = "%s is not loaded, or its device code is not the one that this program was linked \
        with, or another device link has taken it; link the program again, with --no-as-needed before \
        the library";
    fail(program, message, &[name])
}

/// A step that does nothing, but makes `--as-needed` keep the libraries that define `anchors`. It
/// refers to them by calls, which the loader looks up only if it has to bind everything at once.
pub fn keep_libraries<'s>(
    program: &mut Program,
    anchors: impl Iterator<Item = &'s String>,
) -> Step {
    let never = program.variable("never", Item::nulls(1)).contents().differs_from(NULL);
    Step::If(never, anchors.map(|anchor| call(anchor, [])).collect())
}

/// The steps that warn if the program has the static CUDA runtime, and the process the shared one too.
/// The static one hides its symbols, so the libraries call the other, which has not seen the image.
pub fn check_cuda_runtime(program: &mut Program, is_in_program: &Symbol) -> Vec<Step> {
    const FUNCTION: &str = "__cudaRegisterFunction";
    let (is_static, exported) = (Variable::A, Variable::B);
    let (own, dlsym) = (Scope::Imported.symbol(FUNCTION), Scope::Optional.symbol("dlsym"));
    let warning = "warning: this program has the static CUDA runtime and its libraries have the shared \
        one, so their kernels may not launch; link it with -lcudart or nvcc -cudart shared";
    let warn =
        Step::If(exported.get().differs_from(own.address()), vec![print(program, warning, &[])]);
    let compare = vec![
        dlsym.address().call_into(exported, [NULL, program.string(FUNCTION)]),
        Step::If(exported.get().differs_from(NULL), vec![warn]),
    ];
    let if_possible = Step::If(dlsym.address().differs_from(NULL), compare);
    vec![
        is_in_program.address().call_into(is_static, [own.address()]),
        Step::If(is_static.get().differs_from(NULL), vec![if_possible]),
    ]
}

/// The function that returns 1 for an address in the file that has the device link, and else 0.
pub fn is_in_program(program: &mut Program) -> Symbol {
    let address = Variable::A;
    let lies_above = |symbol: Symbol| symbol.address().minus(address).bits(63, 1);
    let body = vec![
        Step::If(
            lies_above(Scope::Linker.symbol("_end")).differs_from(NULL),
            vec![Step::ReturnWith(NULL)],
        ),
        Step::ReturnWith(lies_above(file_start())),
    ];
    program.function_of(local("libraries.is_in_program"), &[address], body)
}
