//! nvcc's modules that lie in shared libraries, on top of the protocol in [`modules`](super::modules).
//!
//! The loader runs the libraries' constructors before the program's. Each module's call is checked
//! against the code that was linked, and then held back. The program's first constructor checks
//! that no module is missing, and passes the calls on.
//!
//! A module of a static library may have a copy in several shared libraries and in the program. It is
//! passed on once, and the callbacks of all its copies run.

use super::libraries::{check_cuda_runtime, is_in_program, keep_libraries, missing};
use super::program::{
    Item, NULL, Program, Scope, Section, Step, Symbol, Variable, fail, for_each, local, print,
};
use foldhash::HashSet;
use gpuld_formats::embedded::nvcc;

/// What the program's registration has to know of the libraries in its device link.
#[derive(Default)]
pub struct LibraryModules<'a> {
    pub modules: Vec<LibraryModule<'a>>,
    /// See [`keep_libraries`].
    pub anchors: Vec<String>,
}

pub struct LibraryModule<'a> {
    pub id: &'a str,
    /// The name of the first library that has it.
    pub library: String,
    pub fatbin: &'a [u8],
    /// How many libraries have it.
    pub copies: usize,
    /// If the host link may put a copy into the program: how to refer to that copy's descriptor.
    pub in_program: Option<Scope>,
}

impl LibraryModules<'_> {
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.modules.iter().map(|module| module.id)
    }
}

/// The fields of a module's record. `HEADER` is the word of a fatbin that holds its size.
const HEADER: u8 = 0;
const LENGTH: u8 = 8;
const DIGEST: u8 = 16;
const LIBRARY: u8 = 24;
const IN_PROGRAM: u8 = 32;
/// The descriptor, once a copy has called.
const ARRIVED: u8 = 40;
const RECORD_SIZE: usize = 48;

const CALLBACK: Variable = Variable::A;
const DESCRIPTOR: Variable = Variable::B;
const RECORD: Variable = Variable::C;

/// Each step of the digest can be undone, so a change in a single word always shows.
const MULTIPLIER: i32 = 0x9e37_79b1_u32 as i32;
const ROTATION: u8 = 29;

fn digest(words: &[[u8; 8]]) -> u64 {
    words.iter().fold(0, |digest, &word| {
        let mixed = u64::from_le_bytes(word).wrapping_sub(digest);
        mixed.wrapping_mul(i64::from(MULTIPLIER) as u64).rotate_right(ROTATION.into())
    })
}

/// `record` takes the callback and the descriptor of each module, once.
pub fn register(program: &mut Program, libraries: &LibraryModules, record: &Symbol) {
    let modules = &libraries.modules;
    if modules.is_empty() {
        return;
    }
    let calls = HeldCalls::new(program, modules);
    let pass_on = calls.pass_on(program, record);
    let hold = calls.hold(program, &pass_on);
    for (index, module) in modules.iter().enumerate() {
        let record = calls.records.address().plus((index * RECORD_SIZE) as i32);
        let body = vec![hold.address().call([CALLBACK.get(), DESCRIPTOR.get(), record])];
        let symbol = Scope::Exported.symbol(nvcc::function_name(module.id));
        program.function_of(symbol, &[CALLBACK, DESCRIPTOR], body);
    }
    // A descriptor that a record points to is an anchor already.
    let in_program = modules.iter().filter(|module| module.in_program.is_some());
    let in_records = HashSet::from_iter(in_program.map(|module| nvcc::descriptor_name(module.id)));
    let anchors = libraries.anchors.iter().filter(|&anchor| !in_records.contains(anchor));
    let mut start = calls.check_presence(program);
    start.extend(check_cuda_runtime(program, &calls.is_in_program));
    start.extend([keep_libraries(program, anchors), pass_on.address().call([])]);
    program.constructor("libraries.start", start);
}

struct HeldCalls {
    records: Symbol,
    count: usize,
    /// The callbacks so far, the place for the next, and how many there is room for.
    callbacks: Symbol,
    next: Symbol,
    capacity: usize,
    /// How many constructors of the program are still to come: ours, and those of its own copies.
    pending: Symbol,
    is_in_program: Symbol,
}

impl HeldCalls {
    fn new(program: &mut Program, modules: &[LibraryModule]) -> Self {
        let fields = modules.iter().flat_map(|module| fields(program, module)).collect();
        let capacity = modules.iter().map(|module| module.copies + 1).sum();
        let callbacks = program.variable("libraries.callbacks", Item::nulls(capacity));
        Self {
            records: program.define("libraries.records", Section::writable(".data"), fields),
            count: modules.len(),
            next: program.variable("libraries.next", Item::Pointer(callbacks.clone(), 0)),
            callbacks,
            capacity,
            pending: program.variable("libraries.pending", Item::long(1)),
            is_in_program: is_in_program(program),
        }
    }

    fn for_each_record(&self, body: Vec<Step>) -> Vec<Step> {
        for_each(RECORD, &self.records, [self.count, RECORD_SIZE], body)
    }

    /// The function that ends each constructor of the program. After the last, it passes all calls on.
    fn pass_on(&self, program: &mut Program, record: &Symbol) -> Symbol {
        let (handle, cursor) = (Variable::A, Variable::B);
        let run_one =
            vec![cursor.field(0).call([handle.get()]), Step::Set(cursor, cursor.get().plus(8))];
        // It stands in for the callback of every module, and leaves none for its next call.
        let run_all = vec![
            Step::Set(cursor, self.callbacks.address()),
            Step::While(cursor.get().differs_from(self.next.contents()), run_one),
            self.next.set(self.callbacks.address()),
        ];
        let run_all = program.function_of(local("libraries.run"), &[handle], run_all);
        let pass_one = record.address().call([run_all.address(), RECORD.field(ARRIVED)]);
        let body = vec![
            self.pending.set(self.pending.contents().plus(-1)),
            Step::If(self.pending.contents().equals(NULL), self.for_each_record(vec![pass_one])),
        ];
        program.function("libraries.pass_on", body)
    }

    /// The function that takes a module's call.
    fn hold(&self, program: &mut Program, pass_on: &Symbol) -> Symbol {
        let is_full =
            self.next.contents().equals(self.callbacks.address().plus(8 * self.capacity as i32));
        let unforeseen = "warning: a library that is not in this program's device link has a module \
                          of %s too; its kernels are not registered";
        let refuse = vec![print(program, unforeseen, &[RECORD.field(LIBRARY)]), Step::Return];
        let check = check(program).address().call([DESCRIPTOR.field(8), RECORD.get()]);
        let is_own = Variable::A;
        let body = vec![
            Step::If(self.pending.contents().equals(NULL), refuse.clone()),
            Step::If(is_full, refuse),
            Step::Store { at: self.next.contents(), value: CALLBACK.get() },
            self.next.set(self.next.contents().plus(8)),
            RECORD.set_field(ARRIVED, DESCRIPTOR.get()),
            self.is_in_program.address().call_into(is_own, [CALLBACK.get()]),
            Step::If(
                is_own.get().differs_from(NULL),
                vec![pass_on.address().call([]), Step::Return],
            ),
            // The loader may have bound a library's copy to the program's descriptor. That code cannot
            // be stale, and `gpuld slim` may have rewritten it.
            self.is_in_program.address().call_into(is_own, [DESCRIPTOR.get()]),
            Step::If(is_own.get().equals(NULL), vec![check]),
        ];
        program.function_of(local("libraries.hold"), &[CALLBACK, DESCRIPTOR, RECORD], body)
    }

    /// Each module has called from a library by now, or will call from the program.
    fn check_presence(&self, program: &mut Program) -> Vec<Step> {
        let is_own = Variable::A;
        let missing = missing(program, RECORD.field(LIBRARY));
        self.for_each_record(vec![
            self.is_in_program.address().call_into(is_own, [RECORD.field(IN_PROGRAM)]),
            self.pending.set(self.pending.contents().sum(is_own)),
            Step::If(RECORD.field(ARRIVED).sum(is_own).equals(NULL), missing),
        ])
    }
}

fn fields(program: &mut Program, module: &LibraryModule) -> [Item; 6] {
    let (words, _) = module.fatbin.as_chunks::<8>();
    let descriptor = module.in_program.map(|scope| scope.symbol(nvcc::descriptor_name(module.id)));
    [
        Item::Bytes(words[1].into()),
        Item::long(8 * words.len() as u64),
        Item::long(digest(words)),
        Item::Pointer(program.text(&module.library), 0),
        descriptor.map_or(Item::nulls(1), |descriptor| Item::Pointer(descriptor, 0)),
        Item::nulls(1),
    ]
}

/// The function that ends the process unless a fatbin is the one that a record describes.
fn check(program: &mut Program) -> Symbol {
    let (cursor, digest) = (Variable::A, Variable::B);
    let changed = "the device code of %s has changed since this program was linked; link it again";
    let changed = fail(program, changed, &[RECORD.field(LIBRARY)]);
    let end = program.variable("libraries.end", Item::nulls(1));
    let take_word = vec![
        Step::Set(digest, cursor.field(0).minus(digest).times(MULTIPLIER).rotated(ROTATION)),
        Step::Set(cursor, cursor.get().plus(8)),
    ];
    let body = vec![
        Step::If(cursor.field(8).differs_from(RECORD.field(HEADER)), changed.clone()),
        end.set(RECORD.field(LENGTH).sum(cursor)),
        Step::Set(digest, NULL),
        Step::While(cursor.get().differs_from(end.contents()), take_word),
        Step::If(digest.get().differs_from(RECORD.field(DIGEST)), changed),
    ];
    program.function_of(local("libraries.check"), &[cursor, RECORD], body)
}
