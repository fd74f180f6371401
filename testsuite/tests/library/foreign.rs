//! The examples in Rust and C, and the C interface. The conformance suite has Python's.

use super::*;
use gpuld_testsuite::Outcome;
use std::collections::BTreeSet;
use std::process::Command;

/// Cargo puts the C libraries, which this package depends on, beside the test programs.
fn library_folder() -> PathBuf {
    std::env::current_exe().unwrap().parent().unwrap().to_owned()
}

/// Builds `program` in the sandbox.
fn compile(sandbox: &Sandbox, source: PathBuf, library: &str) {
    let mut cc = sandbox.command("cc");
    cc.args(["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-o", "program"]).arg(source);
    cc.arg("-I").arg(wrapper_path("c/include")).arg("-L").arg(library_folder());
    Outcome::of(cc.args([library, "-lpthread", "-ldl", "-lm"])).succeeds();
}

fn run(mut command: Command, arguments: &str) -> Outcome {
    Outcome::of(command.env("LD_LIBRARY_PATH", library_folder()).args(arguments.split_whitespace()))
}

fn check_example(sandbox: &Sandbox, example: impl Fn() -> Command) {
    for objects in [AMDGPU, NVIDIA] {
        let map = run(example(), &format!("out {objects}")).succeeds();
        let expected = command_output(sandbox, &format!("link -shared -Map=map {objects}"));
        assert_eq!((sandbox.read("out"), map.into_bytes()), (expected, sandbox.read("map")));
    }
    run(example(), "out kernel.o").fails_with(&["error: undefined", "scale", "kernel.o"]);
}

#[test]
fn the_rust_example_links_both_vendors() {
    let (sandbox, example) = (saxpy(), library_folder().join("../examples/link"));
    assert!(example.exists(), "run `cargo build --examples` or `cargo test --workspace`");
    check_example(&sandbox, || sandbox.command(&example));
}

#[test]
fn the_c_example_links_both_vendors() {
    for library in ["-l:libgpuld.so", "-l:libgpuld.a"] {
        let sandbox = saxpy();
        compile(&sandbox, wrapper_path("examples/link.c"), library);
        check_example(&sandbox, || sandbox.command(sandbox.path("program")));
    }
}

#[test]
fn the_c_interface_gives_what_rust_gives_and_prints_nothing() {
    let sandbox = toolchain::Project::new().0;
    for (name, origin) in [
        ("host.o", "offload/recorded/hip/lib_used.o"),
        ("nvcc.o", "offload/recorded/nvcc/lib_used.o"),
        ("libhip.so", "first-release/recorded/libhip.so"),
    ] {
        sandbox.write(name, std::fs::read(case_path(origin)).unwrap());
    }
    compile(&sandbox, case_path("library/interface.c"), "-l:libgpuld.so");
    let outcome = run(sandbox.command(sandbox.path("program")), "").exits_with(0);
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("", ""));

    let options = Options::new().file("answer.ld", "the_answer = 42;").map(true).compress(true);
    let options = options.flags(["-T", "answer.ld"]).unwrap().dlink_flags(["-arch=sm_86"]).unwrap();
    let steps: [(Operation, _, _); 6] = [
        (gpuld::link, AMDGPU, "saxpy.hsaco"),
        (gpuld::link, NVIDIA, "saxpy.cubin"),
        (gpuld::bundle, "saxpy.hsaco", "saxpy.hipfb"),
        (gpuld::fatbin, "saxpy.cubin", "saxpy.fatbin"),
        (gpuld::wrap, "host.o", "device.o"),
        (gpuld::dlink, "nvcc.o", "dlink.o"),
    ];
    for (operation, inputs, file) in steps {
        let expected = call(operation, &sandbox, inputs, &options).unwrap();
        assert_eq!(sandbox.read(file), expected.bytes(), "{file}");
    }
    assert_eq!(sandbox.read("slim.so"), command_output(&sandbox, "slim libhip.so"));
    assert_eq!(sandbox.read("from-ptx.cubin"), command_output(&sandbox, &format!("link {NVIDIA}")));
}

#[test]
fn the_shared_library_exports_exactly_what_the_header_declares() {
    let header = std::fs::read_to_string(wrapper_path("c/include/gpuld.h")).unwrap();
    let before_parentheses = header.split('(').filter_map(|text| text.rsplit([' ', '*']).next());
    let declared: BTreeSet<_> =
        before_parentheses.filter(|word| word.starts_with("gpuld_")).collect();
    let mut nm = Command::new("nm");
    nm.args(["--dynamic", "--defined-only"]).arg(library_folder().join("libgpuld.so"));
    let listing = Outcome::of(&mut nm).succeeds();
    assert_eq!(declared, listing.lines().filter_map(|line| line.rsplit(' ').next()).collect());
}
