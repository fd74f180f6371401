//! Commands in hard surroundings: no thread to spare, an ignored `SIGCHLD`, a reader that has gone,
//! symbolic links, inputs that shrink, and names with terminal escapes.

use gpuld_testsuite::{Outcome, Sandbox, case_path, entries, executable};
use std::fs;
use std::os::unix::fs::symlink;

/// A line for each command that reads device code. Those that write a file write `out`.
const COMMANDS: &[&str] = &[
    "link -shared a.o b.o -o out",
    "link a.cubin b.cubin -o out",
    "wrap --emit-object hip.o -o out",
    "dlink nvcc.o -o out",
    "bundle -type=bc -compress -targets=hip-amdgcn-amd-amdhsa--gfx1100 -input=a.o -output=out",
    "fatbin -64 --compress-all --create=out --image3=kind=elf,sm=80,file=a.cubin",
    "package --image=file=a.o,triple=amdgcn-amd-amdhsa -o out",
    "inspect hip.o",
    "extract hip.o -o images",
    "slim nvcc.o -o out",
    "dump a.o",
    "diff a.cubin a.cubin",
    "diff --resources --markdown a.cubin a.cubin",
    "check -T budgets.ld a.hsaco",
    "where a.hsaco scale",
];

/// The inputs have bytes after their tables, so that they are mapped and look worth threads.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::empty();
    for (name, source) in [
        ("a.o", "amdgpu/cross-call/recorded/gfx1100/a.o"),
        ("b.o", "amdgpu/cross-call/recorded/gfx1100/b.o"),
        ("a.cubin", "cuda/data/recorded/sm_80/a.cubin"),
        ("b.cubin", "cuda/data/recorded/sm_80/b.cubin"),
        ("hip.o", "offload/recorded/hip/lib_unused.o"),
        ("nvcc.o", "offload/recorded/nvcc/lib_unused.o"),
    ] {
        let padding = vec![0; if name.starts_with('b') { 0 } else { 2 << 20 }];
        sandbox.write(name, [fs::read(case_path(source)).unwrap(), padding].concat());
    }
    sandbox.write("budgets.ld", "ASSERT(KERNEL_REGISTERS(*) < 256, registers)");
    sandbox.gpuld("link -shared a.o b.o -o a.hsaco").succeeds();
    sandbox
}

fn shell(sandbox: &Sandbox, script: &str) -> Outcome {
    Outcome::of(sandbox.command("bash").env("GPULD", executable()).args(["-ec", script]))
}

/// What a script prints, and what it leaves in `out`.
fn result(sandbox: &Sandbox, script: &str) -> (String, Option<Vec<u8>>) {
    let printed = shell(sandbox, &format!("rm -rf out images; {script}")).succeeds();
    (printed, fs::read(sandbox.path("out")).ok())
}

#[test]
fn every_command_works_with_no_thread_to_spare() {
    let sandbox = sandbox();
    // Root has no such limit. Another user can reach the executable only through a descriptor.
    let limited = r#"chmod -R a+rwX .; exec 9<"$GPULD"
        [ "$(id -u)" != 0 ] || other="setpriv --reuid=54321 --regid=54321 --clear-groups"
        $other prlimit --nproc=1"#;
    assert_ne!(shell(&sandbox, &format!("{limited} sh -c 'true & wait'")).status, Some(0));
    for line in COMMANDS {
        let expected = result(&sandbox, &format!(r#""$GPULD" {line}"#));
        assert!(
            result(&sandbox, &format!("{limited} /proc/self/fd/9 {line}")) == expected,
            "{line}"
        );
    }
}

#[test]
fn an_absurd_number_of_threads_changes_nothing() {
    let (sandbox, most) = (sandbox(), u64::MAX);
    for (line, option) in [
        (COMMANDS[0], "--threads"),
        (COMMANDS[1], "--threads"),
        (COMMANDS[2], "--wrapper-jobs"),
        (COMMANDS[2], "--device-linker=--threads"),
        (COMMANDS[3], "--threads"),
        ("slim nvcc.o -o out", "--threads"),
        ("inspect hip.o", "--threads"),
    ] {
        let [plain, absurd] = [1, most]
            .map(|count| result(&sandbox, &format!(r#""$GPULD" {line} {option}={count}"#)));
        assert!(plain == absurd, "{line} {option}");
    }
}

#[test]
fn a_child_is_heard_although_sigchld_is_ignored() {
    let sandbox = sandbox();
    let wrap = |linker| {
        shell(
            &sandbox,
            &format!(r#"trap "" CHLD; exec "$GPULD" wrap --linker-path={linker} hip.o -o out"#),
        )
    };
    wrap("/bin/true").succeeds();
    wrap("/bin/false").fails_with(&["failed (exit status: 1)"]);
}

#[test]
fn a_command_ends_quietly_when_its_reader_has_gone() {
    let sandbox = sandbox();
    let others = ["link -shared a.o b.o -o out -M", "link -shared a.o b.o -o -", "--help"];
    for line in COMMANDS[7..].iter().chain(&others) {
        let (_, writer) = std::io::pipe().unwrap();
        let mut command = sandbox.command(executable());
        let outcome = Outcome::of(command.args(line.split(' ')).stdout(writer));
        // An image that nobody has taken is a failure, as on a full disk.
        match line.ends_with("-o -") {
            true => drop(outcome.fails_with(&["Broken pipe"])),
            false => assert_eq!(outcome.exits_with(0).stderr, ""),
        }
    }
}

#[test]
fn a_symbolic_link_is_treated_as_the_replaced_tool_treats_it() {
    let sandbox = sandbox();
    for (line, is_followed) in [
        (COMMANDS[0], false),
        (COMMANDS[1], true),
        (COMMANDS[2], false),
        (COMMANDS[3], false),
        (COMMANDS[4], true),
        (COMMANDS[5], true),
        (COMMANDS[6], false),
        ("link -shared a.o b.o -o image -Map=out", true),
        ("link -shared a.o b.o -o image --why-extract=out", true),
        ("link a.cubin b.cubin -o image --register-link-binaries=out", true),
        ("link -shared a.o b.o -o image --dependency-file=out", true),
        ("dlink nvcc.o -fatbin -o out", true),
        ("inspect --html a.o -o out", true),
    ] {
        let expected = result(&sandbox, &format!(r#""$GPULD" {line}"#)).1.unwrap();
        for old in ["echo old >far/end", "true"] {
            let links = "rm -rf far; mkdir far; ln -s far/near out; ln -s end far/near";
            let written = result(&sandbox, &format!(r#"{links}; {old}; "$GPULD" {line}"#)).1;
            assert!(written.as_ref() == Some(&expected), "{line}");
            assert_eq!(sandbox.path("out").is_symlink(), is_followed, "{line}");
            assert_eq!(fs::read(sandbox.path("far/end")).ok() == written, is_followed, "{line}");
        }
    }
    symlink("circle", sandbox.path("circle")).unwrap();
    sandbox.gpuld("link a.cubin b.cubin -o circle").fails_with(&["circle", "symbolic links"]);
}

#[test]
fn an_input_that_shrinks_is_named() {
    // The first cut is met as a signal. The second takes only padding, and nothing reads that.
    for size in ["0", "-1"] {
        let sandbox = sandbox();
        shell(&sandbox, "echo old >out; mkfifo pipe").succeeds();
        let before = entries(sandbox.root());
        // Opening the pipe waits for the link, which has then mapped its first input.
        let script = format!(
            r#"(truncate -s {size} a.o; cat b.o) >pipe &
            "$GPULD" link --threads=1 -shared a.o pipe -o out"#
        );
        shell(&sandbox, &script).fails_with(&["error: a.o shrank while it was being read"]);
        assert_eq!((sandbox.read("out"), entries(sandbox.root())), (b"old\n".into(), before));
    }
}

#[test]
fn names_cannot_carry_terminal_escapes() {
    let sandbox = sandbox();
    sandbox.write("\x1b[2J.o", sandbox.read("a.o"));
    sandbox.write("\u{9b}2J.cubin", sandbox.read("a.cubin"));
    sandbox.write("s.ld", "SECTIONS { \"code\x1b[2J\" : { \"new\x1b[2J\" = .; *(.text) } }");
    sandbox.write("bad.ld", "x = \"absent\x1b[2J\";");
    for line in [
        "link -shared \x1b[2J.o b.o -T s.ld -o out -M --gc-sections --why-live=* --print-gc-sections",
        "link -shared --no-undefined \x1b[2J.o -o out",
        "link -shared \x1b[2J.o \x1b[2J.o -o out",
        "link -shared a.o b.o -T bad.ld -o out",
        "link \u{9b}2J.cubin b.cubin -o out -M -v",
        "link --option\x1b[2J",
        "dump absent\x1b[2J",
        "dlink --dry-run \u{9b}2J.cubin",
        "wrap --dry-run hip.o -o \x1b[2J",
    ] {
        let Outcome { stdout, stderr, .. } = sandbox.gpuld(line);
        let shown = stdout + &stderr;
        assert!(shown.contains(r"\x1b[2J") || shown.contains(r"\xc2\x9b2J"), "{line:?}: {shown:?}");
        assert!(!shown.contains(['\x1b', '\u{9b}']), "{line:?}: {shown:?}");
    }
}
