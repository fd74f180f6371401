//! The `gpuld` crate and `gpuld.h`.

use super::{NAMED_FILES, accepted_options, sandbox, text};
use gpuld::{Code, Diagnostic, Error, Input, Map, Options, Output, Severity};
use gpuld_testsuite::{Outcome, case_path};
use std::ffi::OsString;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::PathBuf;

/// This compiles only while every function keeps its signature.
#[test]
fn the_crate_keeps_its_functions() {
    type Operation = fn(&[Input], &Options) -> Result<Output, Error>;
    let _: [Operation; 4] = [gpuld::link, gpuld::bundle, gpuld::fatbin, gpuld::wrap];
    let _: fn(&'static str, &'static [u8]) -> Input<'static> = Input::new;

    let _: fn() -> Options = Options::new;
    let _: fn(Options, [&'static str; 1]) -> Result<Options, Error> = Options::flags;
    let _: fn(Options, Vec<OsString>) -> Result<Options, Error> = Options::flags;
    let _: fn(Options, &'static str, &'static str) -> Options = Options::file;
    let _: fn(Options, PathBuf, Vec<u8>) -> Options = Options::file;
    let _: [fn(Options, bool) -> Options; 2] = [Options::map, Options::compress];

    let _: fn(&Output) -> &[u8] = Output::bytes;
    let _: fn(Output) -> Vec<u8> = Output::into_bytes;
    let _: fn(&Output) -> &[Diagnostic] = Output::diagnostics;
    let _: fn(&Output) -> Option<&Map> = Output::map;
    let _: fn(&Map) -> String = Map::to_json;
    let _: fn(&Error) -> &[Diagnostic] = Error::diagnostics;
    let _: fn(&Error) -> Option<&Map> = Error::map;

    let _: fn(&Diagnostic) -> Severity = Diagnostic::severity;
    let _: fn(&Diagnostic) -> Code = Diagnostic::code;
    let _: fn(&Diagnostic) -> &str = Diagnostic::message;
    let _: [fn(&Diagnostic) -> Option<&str>; 3] =
        [Diagnostic::file, Diagnostic::symbol, Diagnostic::help];
    let _: fn(&Diagnostic) -> (usize, Option<&str>) =
        |diagnostic| (diagnostic.notes().len(), diagnostic.notes().next());
}

/// This compiles only while every type keeps its traits, the automatic ones included.
#[test]
fn the_crate_keeps_its_traits() {
    trait Plain: Clone + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static {}
    impl<T: Clone + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static> Plain for T {}
    macro_rules! implements {
        ($type:ty: $($traits:tt)+) => {{
            fn check<T: $($traits)+>() {}
            check::<$type>()
        }};
    }
    implements!(Input<'static>: Plain + Copy);
    implements!(Options: Plain + Default);
    implements!(Output: Plain);
    implements!(Map: Plain + Display);
    implements!(Error: Plain + std::error::Error);
    implements!(Diagnostic: Plain + Display + Eq);
    implements!(Code: Plain + Copy + Eq + Hash);
    implements!(Severity: Plain + Copy + Ord);
}

/// C programs match on these spellings.
#[test]
fn diagnostics_keep_their_codes() {
    let codes = [
        (Code::Usage, "usage"),
        (Code::Io, "io"),
        (Code::BadInput, "bad-input"),
        (Code::Unsupported, "unsupported"),
        (Code::TargetMismatch, "target-mismatch"),
        (Code::UndefinedSymbol, "undefined-symbol"),
        (Code::DuplicateSymbol, "duplicate-symbol"),
        (Code::SymbolMismatch, "symbol-mismatch"),
        (Code::Relocation, "relocation"),
        (Code::Script, "script"),
        (Code::Assertion, "assertion"),
        (Code::Layout, "layout"),
        (Code::ResourceLimit, "resource-limit"),
        (Code::UnknownResources, "unknown-resources"),
        (Code::Metadata, "metadata"),
        (Code::Tool, "tool"),
        (Code::Internal, "internal"),
    ];
    for (code, spelling) in codes {
        assert_eq!(serde_json::to_value(code).unwrap(), spelling);
    }
    let severities = serde_json::to_string(&[Severity::Warning, Severity::Error]).unwrap();
    assert_eq!(severities, r#"["warning","error"]"#);
    assert!(Severity::Warning < Severity::Error);
}

#[test]
fn the_library_still_takes_the_flags_that_it_took() {
    // These would print, start a compiler, or use a file of the disk.
    const REFUSED: &str =
        "o output output-file Map map-format dependency-file time-trace save-temps
        register-link-binaries gen-host-linker-script ghls M print-map V version v verbose t trace y
        trace-symbol why-live why-extract print-gc-sections print-icf-sections dump-callgraph
        dump-callgraph-no-demangle llvm cuda-path ptxas-path options-file optf";
    let files = NAMED_FILES.iter().fold(Options::new(), |options, &(name, contents)| {
        options.file(name, contents).file(format!("./{name}"), contents)
    });
    let links = accepted_options().into_iter().filter(|(command, _)| command.starts_with("link "));
    let mut errors = Vec::new();
    for option in links.flat_map(|(_, options)| options) {
        let name = option.trim_start_matches('-').split([' ', '=']).next().unwrap();
        if !REFUSED.split_whitespace().any(|refused| refused == name) {
            let result = files.clone().flags(["-L."].into_iter().chain(option.split(' ')));
            errors.extend(result.err().map(|error| format!("{option}: {error}")));
        }
    }
    assert!(errors.is_empty(), "{}", errors.join("\n"));
}

#[test]
fn the_header_keeps_every_declaration() {
    let declarations = |header: &str| {
        let code = header.split("/*").map(|part| part.split_once("*/").map_or(part, |rest| rest.1));
        let code = Vec::from_iter(code.flat_map(str::split_whitespace)).join(" ");
        Vec::from_iter(code.split_terminator(';').map(|text| text.trim().to_owned()))
    };
    let today = std::fs::read_to_string(case_path("../../wrapper/c/include/gpuld.h")).unwrap();
    let today = declarations(&today);
    for declaration in declarations(&text("recorded/gpuld.h")) {
        assert!(today.contains(&declaration), "gpuld.h no longer has: {declaration}");
    }
}

/// With the old header it stands for a program that is already compiled.
#[test]
fn a_c_program_of_the_release_runs_with_either_header() {
    // Cargo puts the C libraries, which this package depends on, beside the test programs.
    let libraries = std::env::current_exe().unwrap().parent().unwrap().to_owned();
    for headers in ["first-release/recorded", "../../wrapper/c/include"] {
        let sandbox = sandbox();
        std::fs::remove_file(sandbox.path("gpuld.h")).unwrap();
        let mut cc = sandbox.command("cc");
        cc.args(["-std=c99", "-Wall", "-Werror", "interface.c", "-o", "program"]);
        cc.arg("-I").arg(case_path(headers)).arg("-L").arg(&libraries);
        Outcome::of(cc.args(["-l:libgpuld.so", "-lpthread"])).succeeds();
        let mut program = sandbox.command(sandbox.path("program"));
        Outcome::of(program.env("LD_LIBRARY_PATH", &libraries)).succeeds();
    }
}
