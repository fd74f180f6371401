use super::*;
use gpuld::dlink;

const OBJECTS: &str = "main.o util.o lib_used.o";

fn recorded() -> Sandbox {
    Sandbox::copy_of("offload/recorded/nvcc")
}

fn dlink_flags(line: &str) -> Result<Options, Error> {
    Options::new().dlink_flags(line.split_whitespace())
}

#[test]
fn the_result_equals_the_commands() {
    let sandbox = recorded();
    let nvcc_lines = ["", "-arch=sm_80,sm_86 -O3", "-cubin", "-fatbin --compress-mode=size", "-G"];
    let others = [
        (Options::new().compress(true), "--compress"),
        (flags("-arch=sm_86"), "-arch=sm_86"),
        (flags("--preserve-relocs"), "--device-linker=--preserve-relocs"),
    ];
    for (options, line) in
        nvcc_lines.map(|line| (dlink_flags(line).unwrap(), line)).into_iter().chain(others)
    {
        let expected = command_output(&sandbox, &format!("dlink {line} {OBJECTS}"));
        assert_eq!(call(dlink, &sandbox, OBJECTS, &options).unwrap().bytes(), expected, "{line}");
    }
}

#[test]
fn inputs_may_share_a_name() {
    let sandbox = recorded();
    let objects = Vec::from_iter(OBJECTS.split(' ').map(|name| sandbox.read(name)));
    let inputs = Vec::from_iter(objects.iter().map(|bytes| Input::new("a.o", bytes)));
    let expected = command_output(&sandbox, &format!("dlink {OBJECTS}"));
    assert_eq!(dlink(&inputs, &Options::new()).unwrap().bytes(), expected);
}

#[test]
fn scripts_come_from_the_options() {
    let sandbox = recorded();
    let script = "ASSERT(0, \"over budget\")";
    sandbox.write("budget.ld", script);
    let line = format!("-arch=sm_80,sm_86 -T sm_86={}", sandbox.path("budget.ld").display());
    let options = dlink_flags(&line).unwrap();
    assert_fails(call(dlink, &sandbox, OBJECTS, &options), Code::Io, "no such file");
    let options = options.file(sandbox.path("budget.ld"), script);
    assert_fails(call(dlink, &sandbox, OBJECTS, &options), Code::Assertion, "link for sm_86");
}

#[test]
fn refuses_flags_that_it_cannot_honour() {
    for (line, reason) in [
        ("-o out", "writes a file"),
        ("-Map=out", "writes a file"),
        ("-keep", "writes a file"),
        ("-dryrun", "prints"),
        ("--cuda-path=/opt/cuda", "starts a compiler"),
        ("--help", "unknown option"),
    ] {
        assert_fails(dlink_flags(line), Code::Usage, reason);
    }
    let passed_on = dlink_flags("-Xnvlink -Map=out").unwrap();
    assert_fails(call(dlink, &recorded(), OBJECTS, &passed_on), Code::Usage, "writes a file");
    assert_fails(dlink(&[], &Options::new()), Code::Usage, "no inputs");
}
