//! Where `gpuld link` reads and writes, and how many threads it does that on.

use gpuld_testsuite::{Outcome, Sandbox, case_path, entries, executable};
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

/// Links whose outputs are written at once, and through a mapping.
const SMALL_AND_LARGE: [&str; 2] = ["link -shared a.o b.o", "link -shared a.o b.o -T large.ld"];

/// Asserts that `run` leaves the old `out` and no new file.
fn assert_changes_nothing(sandbox: &Sandbox, run: impl FnOnce()) {
    sandbox.write("large.ld", "SECTIONS { .large : { BYTE(1) . += 4M; } } INSERT AFTER .text;");
    sandbox.write("out", "old");
    let before = entries(sandbox.root());
    run();
    assert_eq!((sandbox.read("out"), entries(sandbox.root())), (b"old".into(), before));
}

#[test]
fn a_full_disk_is_an_error_that_leaves_the_old_output() {
    let sandbox = sandbox();
    for line in SMALL_AND_LARGE.into_iter().chain(["inspect --html expected"]) {
        assert_changes_nothing(&sandbox, || {
            let script = format!(r#"ulimit -f 1; "$GPULD" {line} -o out 2>&1 || echo "status $?""#);
            let printed = shell(&sandbox, &script);
            assert!(printed.contains(" out: File too large"), "{printed}");
            assert!(printed.ends_with("status 1\n"), "{printed}");
        });
    }
}

#[test]
fn a_signal_leaves_the_old_output() {
    let sandbox = sandbox();
    shell(&sandbox, "mkfifo map unread");
    for line in SMALL_AND_LARGE {
        for (signal, status) in [("TERM", "143\n"), ("KILL", "137\n")] {
            // The map comes when the image is complete, and the other pipe then holds the link up.
            let script = format!(
                r#""$GPULD" {line} -o out -Map=map --dependency-file=unread &
                cat map >/dev/null; kill -{signal} $!; wait $! || echo $?"#
            );
            assert_changes_nothing(&sandbox, || assert_eq!(shell(&sandbox, &script), status));
        }
    }
}

#[test]
fn an_output_that_cannot_be_made_is_named() {
    let sandbox = sandbox();
    shell(&sandbox, "mkdir folder");
    for line in SMALL_AND_LARGE {
        for output in ["absent/out", "folder", "a.o/out", &"long".repeat(100)] {
            assert_changes_nothing(&sandbox, || {
                let message = sandbox.gpuld(&format!("{line} -o {output}")).fails_with(&[output]);
                assert!(!message.contains(".gpuld"), "{message}");
            });
        }
    }
}

#[test]
fn a_response_file_may_be_a_pipe_under_any_name() {
    let sandbox = sandbox();
    let script = r#"
        "$GPULD" shims shims
        echo -shared a.o b.o -o own | "$GPULD" link @/dev/stdin
        echo -shared a.o b.o -o as-lld | shims/ld.lld @/dev/stdin
        mkdir real; ln -s /bin/echo real/ld.lld
        echo -m elf_x86_64 host.o | PATH=real shims/ld.lld @/dev/stdin"#;
    assert!(shell(&sandbox, script).ends_with("-m elf_x86_64 host.o\n"));
    for output in ["own", "as-lld"] {
        assert_eq!(sandbox.read(output), sandbox.read("expected"));
    }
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
fn every_command_takes_such_paths() {
    let script = r#"
        g() { "$GPULD" "$@" >/dev/null; }
        mkdir "$D"; cp *.o "$CASES"/containers/recorded/inputs/90a.cubin "$D"
        cp "$CASES"/offload/recorded/hip/lib_unused.o "$D/hip.o"
        cp "$CASES"/offload/recorded/nvcc/lib_unused.o "$D/nvcc.o"
        (cd "$D"; ar rcT libthin.a b.o; echo -shared >words; echo '{ global: *; };' >all.map)
        g link "@$D/words" -optf "$D/words" "$D/a.o" "-L$D" -lthin "--version-script=$D/all.map" "-Map=$D/map" -o "$D/out"
        g wrap --emit-object "$D/hip.o" "--dependency-file=$D/needs" -o "$D/wrapped.o"
        g dlink "$D/nvcc.o" "--Map=$D/map" -o "$D/dlinked.o"
        g fatbin -64 "--create=$D/fatbin" "--image3=kind=elf,sm=90a,file=$D/90a.cubin"
        g diff "$D/fatbin" "$D/fatbin"
        g package "--image=file=$D/out,triple=amdgcn-amd-amdhsa" -o "$D/package"
        g bundle -type=o -targets=hip-amdgcn-amd-amdhsa--gfx1100 "-input=$D/package" "-output=$D/bundle"
        g extract "$D/bundle" -o "$D/images"
        cp "$D"/images/* extracted"#;
    let sandbox = sandbox();
    let mut command = sandbox.command("sh");
    command.env("D", OsStr::from_bytes(b"a \"b\",'c':\\\xff")).env("CASES", case_path(""));
    Outcome::of(command.env("GPULD", executable()).args(["-ec", script])).succeeds();
    assert_eq!(sandbox.read("extracted"), sandbox.read("expected"));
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
