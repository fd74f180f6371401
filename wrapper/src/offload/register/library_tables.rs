//! clang's entry tables that lie in shared libraries whose device code the program has linked.
//!
//! Such a library has a note with the digest of its device code and the place of a list of its
//! tables. The program finds the note among the loaded files, so it needs no symbol that a version
//! script could hide. It registers all tables at once, as soon as the first library's constructor
//! asks for that, since a runtime takes no more entries for an image that it has loaded.

use super::fatbin::{Fatbin, Runtime};
use super::libraries::{check_cuda_runtime, is_in_program, keep_libraries, missing};
use super::program::{
    Item, NULL, Program, Scope, Section, Step, Symbol, Value, Variable, Width, call, file_start,
    for_each, local, print,
};
use super::table::Table;
use crate::offload::target::Language;
use gpuld_formats::Parts;
use gpuld_formats::elf::Note;
use object::elf;
use std::collections::BTreeSet;
use twox_hash::XxHash3_64;

pub const CODE_SECTION: &str = ".gpuld.unlinked";
pub const NOTE_SECTION: &str = ".note.gpuld";
pub const NOTE_OWNER: &[u8] = b"gpuld";
/// The version of all that is described here.
pub const NOTE_KIND: u32 = 1;
/// The note ends with two distances, to the list of tables and to the start of the file. Their
/// difference stays true if a tool such as patchelf moves the note.
const DISTANCES: usize = 16;

/// The function that every program with such libraries exports. A library calls the one for its digest
/// if that is there, since a process may have several device links.
pub const ANY_PROGRAM: &str = "__gpuld_register_libraries";

/// How the name of a library's anchor starts. The rest stays the same when its code changes.
pub const ANCHORS: &str = "__gpuld_library_";

/// A library's list has a word that is set once a program has taken it, and then the bounds of these.
const TABLES: [Table; 3] =
    [Table::Shared, Table::Separate(Language::Cuda), Table::Separate(Language::Hip)];

/// The fields of the program's record of a library. `KEY` is the note without its distances.
const LIST: u8 = 0;
const NAME: u8 = 8;
const KEY: u8 = 16;
const KEY_SIZE: usize = 28;
const RECORD_SIZE: usize = 48;

pub struct LibraryTables {
    pub name: String,
    pub digest: u64,
    /// See [`keep_libraries`].
    pub anchor: Option<String>,
}

pub fn function_name(digest: u64) -> String {
    format!("{ANY_PROGRAM}_{digest:016x}")
}

fn key(digest: u64) -> Vec<u8> {
    let (mut note, description) =
        (Vec::new(), [&digest.to_le_bytes()[..], &[0; DISTANCES]].concat());
    Note { owner: NOTE_OWNER, kind: NOTE_KIND, description: &description }.write(&mut note);
    note.truncate(KEY_SIZE);
    note
}

/// The library's side: its unlinked `code`, its note, and the constructor that asks for registration.
pub fn offer<'a>(
    program: &mut Program<'a>,
    code: Parts<'a>,
    name: &str,
    digest: u64,
    tables: &BTreeSet<Table>,
) {
    let mut list = vec![Item::nulls(1)];
    for table in TABLES {
        match tables.contains(&table) {
            true => list.extend(table.bounds(program, None).map(|bound| Item::Pointer(bound, 0))),
            false => list.push(Item::nulls(2)),
        }
    }
    // Nothing reads this pointer, but `--gc-sections` follows it.
    list.push(Item::Pointer(
        program.payload("unlinked", Section::read_only(CODE_SECTION, 8), code),
        0,
    ));
    let list = program.define("tables", Section::writable(".data"), list);
    let note =
        vec![Item::Bytes(key(digest)), Item::Distance(list.clone()), Item::Distance(file_start())];
    program.define(
        "note",
        Section { kind: elf::SHT_NOTE, ..Section::read_only(NOTE_SECTION, 4) },
        note,
    );
    // An anchor for programs, even if the library exports nothing else.
    let anchor = format!("{ANCHORS}{:016x}", XxHash3_64::oneshot(name.as_bytes()));
    program.function_of(Scope::Exported.symbol(anchor), &[], Vec::new());

    let unless_taken = |step| Step::If(list.contents().equals(NULL), vec![step]);
    let ask = |name: String| {
        let function = Scope::Optional.symbol(name).address();
        unless_taken(Step::If(function.clone().differs_from(NULL), vec![function.call([])]))
    };
    let warning = format!(
        "warning: the kernels of %s are not registered: link the program with it through gpuld wrap, \
         and let the program export {ANY_PROGRAM}*"
    );
    let name = program.string(name);
    let warning = unless_taken(print(program, &warning, &[name]));
    program
        .constructor("offer", vec![ask(function_name(digest)), ask(ANY_PROGRAM.into()), warning]);
}

/// The program's side.
pub struct Libraries<'l> {
    libraries: &'l [LibraryTables],
    records: Symbol,
}

impl<'l> Libraries<'l> {
    /// `None` if there are no libraries.
    pub fn new(program: &mut Program, libraries: &'l [LibraryTables]) -> Option<Self> {
        libraries.first()?;
        let fields = libraries.iter().flat_map(|library| {
            let mut key = key(library.digest);
            key.resize(RECORD_SIZE - usize::from(KEY), 0);
            [Item::nulls(1), Item::Pointer(program.text(&library.name), 0), Item::Bytes(key)]
        });
        let fields = fields.collect();
        let records = program.define("libraries.records", Section::writable(".data"), fields);
        Some(Self { libraries, records })
    }

    fn for_each(&self, record: Variable, body: Vec<Step>) -> Vec<Step> {
        for_each(record, &self.records, [self.libraries.len(), RECORD_SIZE], body)
    }

    /// The steps that register the libraries' entries with a fat binary.
    pub fn entries(&self, program: &mut Program, fatbin: &Fatbin) -> Vec<Step> {
        let language =
            if fatbin.runtime() == Runtime::Hip { Language::Hip } else { Language::Cuda };
        let record = Variable::B;
        let tables = (0..).zip(TABLES);
        let tables = tables
            .filter(|&(_, table)| [Table::Shared, Table::Separate(language)].contains(&table));
        let loops = tables.flat_map(|(index, table): (u8, _)| {
            let bounds = [8, 16].map(|at| record.field(LIST).load(at + 16 * index, Width::Bytes8));
            fatbin.register_table(table, bounds)
        });
        let mut steps = self.for_each(record, loops.collect());
        if language == Language::Cuda {
            let is_in_program = is_in_program(program);
            steps.extend(check_cuda_runtime(program, &is_in_program));
        }
        steps
    }

    /// Returns the step that finds the libraries and runs `registration`, unless one of them has had
    /// that done already.
    pub fn once(&self, program: &mut Program, registration: Vec<Step>) -> Step {
        let (record, is_done) = (Variable::B, program.variable("libraries.done", Item::nulls(1)));
        let sought = program.variable("libraries.sought", Item::nulls(1));
        let missing = missing(program, record.field(NAME));
        let find = vec![
            sought.set(record.get()),
            call("dl_iterate_phdr", [search_file(program, &sought).address(), NULL]),
            Step::If(record.field(LIST).equals(NULL), missing),
        ];
        let anchors = self.libraries.iter().flat_map(|library| &library.anchor);
        let first = vec![is_done.set(Value::Number(1)), keep_libraries(program, anchors)];
        let steps = [first, self.for_each(record, find), registration];
        let body = vec![Step::If(is_done.contents().equals(NULL), steps.concat())];
        let step = program.function("libraries.register", body).address().call([]);
        let names = self.libraries.iter().map(|library| function_name(library.digest));
        for name in indexmap::IndexSet::<_>::from_iter(names.chain([ANY_PROGRAM.into()])) {
            program.function_of(Scope::Exported.symbol(name), &[], vec![step.clone()]);
        }
        step
    }
}

/// The callback of `dl_iterate_phdr`, which gets a file's base, its name, and its program headers.
fn search_file(program: &mut Program, sought: &Symbol) -> Symbol {
    let (file, header, left) = (Variable::A, Variable::B, Variable::C);
    let search = search_notes(program, sought).address().call([file.field(0), header.get()]);
    let is_note = header.get().load(0, Width::Bytes4).equals(Value::Number(elf::PT_NOTE.0 as i32));
    let each_header = vec![
        Step::If(is_note, vec![search]),
        Step::Set(header, header.get().plus(56)),
        Step::Set(left, left.get().plus(-1)),
    ];
    let body = vec![
        Step::Set(header, file.field(16)),
        Step::Set(left, file.get().load(24, Width::Bytes2)),
        Step::While(left.get().differs_from(NULL), each_header),
        Step::ReturnWith(Value::Number(0)),
    ];
    program.function_of(local("libraries.search_file"), &[file], body)
}

/// The function that looks in one segment for the library of the record that `sought` points to.
fn search_notes(program: &mut Program, sought: &Symbol) -> Symbol {
    let (base, header, found) = (Variable::A, Variable::B, Variable::C);
    let (start, size) = (header.field(16).sum(base), header.field(32));
    let key = [sought.contents().plus(KEY.into()), Value::Number(KEY_SIZE as i32)];
    let (to_start, list) = (Variable::B, Variable::C);
    let take = vec![
        list.set_field(0, Value::Number(1)),
        Step::Store { at: sought.contents().plus(LIST.into()), value: list.get() },
    ];
    let body = vec![
        Step::If(
            sought.contents().load(LIST, Width::Bytes8).differs_from(NULL),
            vec![Step::Return],
        ),
        Scope::Imported.symbol("memmem").address().call_into(found, [[start, size], key].concat()),
        Step::If(found.get().equals(NULL), vec![Step::Return]),
        Step::Set(found, found.get().plus(KEY_SIZE as i32)),
        Step::Set(to_start, found.field(8).plus(8)),
        Step::Set(list, found.field(0).minus(to_start).sum(base)),
        // Two libraries may have the same code, and then each has a record of its own.
        Step::If(list.field(0).equals(NULL), take),
    ];
    program.function_of(local("libraries.search_notes"), &[base, header], body)
}
