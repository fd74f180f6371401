//! Where `gpuld link` reads and writes, and how many threads it does that on.

use gpuld_testsuite::{Outcome, Sandbox, executable};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// The objects of a case, and their image in `expected`.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::of_case("amdgpu/debug-info", "gfx1100");
    sandbox.gpuld("link -shared a.o b.o -o expected").succeeds();
    sandbox
}

fn shell(sandbox: &Sandbox, script: &str) -> String {
    let mut command = sandbox.command("sh");
    Outcome::of(command.env("GPULD", executable()).args(["-ec", script])).succeeds()
}

/// Bytes after an object's tables change nothing, but make the link look worth threads.
fn pad(sandbox: &Sandbox) {
    sandbox.write("a.o", [sandbox.read("a.o"), vec![0; 3 << 20]].concat());
}

#[test]
fn inputs_and_outputs_may_be_pipes_and_devices() {
    let sandbox = sandbox();
    shell(
        &sandbox,
        r#"cat a.o | "$GPULD" link -shared /dev/stdin b.o -o /dev/stdout | cat >piped"#,
    );
    assert_eq!(sandbox.read("piped"), sandbox.read("expected"));
    shell(&sandbox, r#""$GPULD" link -shared a.o b.o -o /dev/null; test -c /dev/null"#);
    sandbox.gpuld("link -shared a.o b.o -o /dev/full").fails_with(&["/dev/full", "No space"]);
}

#[test]
fn the_output_may_replace_a_mapped_input() {
    let sandbox = sandbox();
    pad(&sandbox);
    sandbox.gpuld("link -shared a.o b.o -o a.o").succeeds();
    assert_eq!(sandbox.read("a.o"), sandbox.read("expected"));
}

#[test]
fn paths_may_hold_any_bytes() {
    let sandbox = sandbox();
    let [input, output] = [&b"a \"b\",c:\xff.o"[..], b"o 'p',\xfe"].map(OsStr::from_bytes);
    sandbox.write(input, sandbox.read("a.o"));
    let mut command = sandbox.command(executable());
    command.args(["link", "-shared"]).arg(input).args(["b.o", "-o"]).arg(output);
    Outcome::of(&mut command).succeeds();
    assert_eq!(sandbox.read(output), sandbox.read("expected"));
}

#[test]
fn the_image_is_the_same_on_any_number_of_threads() {
    let sandbox = sandbox();
    pad(&sandbox);
    for threads in [1, 2, 7] {
        sandbox.gpuld(&format!("link -shared a.o b.o --threads={threads} -o out")).succeeds();
        assert_eq!(sandbox.read("out"), sandbox.read("expected"));
    }
}

#[test]
fn tokens_go_back_to_the_jobserver_even_after_a_failure() {
    let script = r#"
        mkfifo jobs; exec 5<>jobs; printf ++ >&5
        MAKEFLAGS=--jobserver-auth=5,5 "$GPULD" link -shared a.o b.o -o out
        ! MAKEFLAGS=--jobserver-auth=fifo:jobs "$GPULD" link -shared a.o a.o -o out 2>/dev/null
        printf end >&5; dd bs=100 count=1 <&5 2>/dev/null"#;
    assert_eq!(shell(&sandbox(), script), "++end");
}
