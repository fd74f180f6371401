//! gpuld under another tool's name: hand-over, verification and `--reproduce`. A script plays the
//! real tool.

use super::{amdgpu, nvidia, write_program};
use gpuld_testsuite::{Outcome, Sandbox, executable};
use std::os::unix::fs::symlink;
use std::process::Command;

const LINK: &str = "-arch=sm_80 kernel.cubin scale.cubin -o out";

/// The shim of `tool`, with a real one on the path that runs `script`.
fn shim(sandbox: &Sandbox, tool: &str, script: &str, line: &str) -> Command {
    sandbox.gpuld("shims shims").succeeds();
    write_program(sandbox, &format!("real/{tool}"), script);
    let mut command = sandbox.command(sandbox.path("shims").join(tool));
    let path = format!("{}:/usr/bin:/bin", sandbox.path("real").display());
    command.args(line.split(' ')).env("PATH", path).env_remove("GPULD_STRICT");
    command
}

fn text(sandbox: &Sandbox, name: &str) -> String {
    String::from_utf8(sandbox.read(name)).unwrap()
}

#[test]
fn what_is_unknown_goes_to_the_real_tool() {
    let sandbox = nvidia();
    sandbox.write("future.o", b"\x01\x02\x03 a container of some later toolkit");
    for (tool, line) in [
        ("nvlink", "-arch=sm_80 -use-new-idea kernel.cubin"),
        ("nvlink", "-arch=sm_80 -astoolspatch kernel.cubin"),
        ("nvlink", "-arch=next_gpu kernel.cubin"),
        ("nvlink", "-arch=sm_130 kernel.cubin"),
        ("nvlink", "-arch=sm_80 future.o"),
        ("ld.lld", "-shared kernel.o --cref"),
        ("ld.lld", "-shared kernel.o -z new-keyword"),
        ("fatbinary", "--new-idea"),
        ("clang-offload-bundler", "--new-idea"),
        ("llvm-offload-binary", "--new-idea"),
    ] {
        let mut command = shim(&sandbox, tool, "echo \"$*\"; exit 7", line);
        let outcome = Outcome::of(&mut command).exits_with(7);
        assert_eq!((outcome.stdout.trim(), outcome.stderr.lines().count()), (line, 1));
        assert!(outcome.stderr.contains("handing over to") && outcome.stderr.contains(tool));
        Outcome::of(command.env("GPULD_STRICT", "1")).fails_with(&["GPULD_STRICT is set"]);
    }
}

#[test]
fn link_errors_and_our_own_options_are_never_handed_over() {
    let sandbox = nvidia();
    sandbox.write("options", "-T budget");
    for (tool, line, reason) in [
        ("nvlink", "-arch=sm_80 kernel.cubin", "undefined"),
        ("nvlink", "-arch=sm_80 missing.cubin", "cannot open"),
        ("nvlink", "--new-idea -Map=map kernel.cubin", "-Map=map would be lost"),
        ("nvlink", "--new-idea -optf options kernel.cubin", "-T would be lost"),
        ("nvlink", "--new-idea budget.ld kernel.cubin", "budget.ld would be lost"),
        ("ld.lld", "--cref --script=budget kernel.o", "--script=budget would be lost"),
    ] {
        Outcome::of(&mut shim(&sandbox, tool, "exit 7", line)).fails_with(&[reason]);
    }
    // Under its own name, gpuld stands in for nothing.
    write_program(&sandbox, "real/ld.lld", "exit 7");
    let mut own = sandbox.command(executable());
    own.args(["link", "--cref"]).env("PATH", sandbox.path("real")).env_remove("GPULD_STRICT");
    Outcome::of(&mut own).fails_with(&["--cref is not supported"]);
}

#[test]
fn verification_logs_each_of_many_links_at_once() {
    let sandbox = nvidia();
    sandbox.gpuld(&format!("link {LINK}")).succeeds();
    let script = "for output; do :; done; cp out $output";
    let mut links = Vec::from_iter(
        (0..8).map(|index| shim(&sandbox, "nvlink", script, &format!("{LINK}{index}"))),
    );
    let running =
        Vec::from_iter(links.iter_mut().map(|link| link.env("GPULD_VERIFY", "log").spawn()));
    assert!(running.into_iter().all(|child| child.unwrap().wait().unwrap().success()));
    let mut lines = Vec::from_iter(text(&sandbox, "log/verify.log").lines().map(String::from));
    lines.sort();
    let root = sandbox.root().canonicalize().unwrap();
    let expected = (0..8).map(|index| format!("equal\tnvlink\t{}/out{index}", root.display()));
    assert_eq!(lines, Vec::from_iter(expected));
}

#[test]
fn verification_catches_a_wrong_link() {
    // The real tool's image has one other bit in its code, so to the build ours is wrong.
    let sandbox = nvidia();
    sandbox.gpuld(&format!("link {LINK}")).succeeds();
    let (ours, mut right) = (sandbox.read("out"), sandbox.read("out"));
    let cubin = gpuld_formats::elf::Elf::parse(&ours).unwrap();
    let code = cubin.sections().find(|section| section.name().starts_with(b".text.")).unwrap();
    right[code.data().as_ptr().addr() - ours.as_ptr().addr()] ^= 1;
    sandbox.write("right", &right);

    let mut link = shim(&sandbox, "nvlink", "cp right out", LINK);
    let outcome = Outcome::of(link.env("GPULD_VERIFY", "log")).exits_with(0);
    assert!(outcome.stderr.contains("differs from what nvlink writes"), "{}", outcome.stderr);
    assert!(sandbox.read("out") == right);
    let line = text(&sandbox, "log/verify.log");
    let ["different", "nvlink", _, archive] = Vec::from_iter(line.trim().split('\t'))[..] else {
        panic!("{line}")
    };
    assert!(text(&sandbox, &archive.replace(".tar", ".diff")).contains(".text."));
    assert!(repeat(&sandbox, archive).read("repro/out") == ours);
}

#[test]
fn verification_tells_failures_and_skipped_links() {
    let sandbox = nvidia();
    for (script, line, status, verdict) in [
        ("exit 2", "-arch=sm_80 kernel.cubin -o out", 1, "equal"),
        ("exit 2", LINK, 2, "different"),
        ("echo old > out", "-arch=sm_80 kernel.cubin -o out", 0, "different"),
        ("exit 2", "-arch=sm_80 kernel.cubin scale.cubin -Map=map", 0, "skipped"),
    ] {
        let _ = Outcome::of(shim(&sandbox, "nvlink", script, line).env("GPULD_VERIFY", "log"))
            .exits_with(status);
        let log = text(&sandbox, "log/verify.log");
        assert!(log.lines().last().unwrap().starts_with(verdict), "{line}: {log}");
    }
}

/// Unpacks an archive elsewhere, and links as it says.
fn repeat(sandbox: &Sandbox, archive: &str) -> Sandbox {
    let elsewhere = Sandbox::empty();
    Outcome::of(elsewhere.command("tar").arg("xf").arg(sandbox.path(archive))).succeeds();
    let mut link = elsewhere.command(executable());
    Outcome::of(link.args(["link", "@response.txt"]).current_dir(elsewhere.path("repro")))
        .succeeds();
    elsewhere
}

#[test]
fn an_archive_reproduces_a_link_without_its_files() {
    let sandbox = amdgpu();
    sandbox.write("o'lib dir/libb.a", "INPUT(b.o)");
    sandbox.write("scripts/main.ld", "INCLUDE scripts/more.ld");
    sandbox.write("scripts/more.ld", "the_answer = 42;");
    sandbox.write("arguments", "-shared -T scripts/main.ld");
    symlink("a.o", sandbox.path("first.o")).unwrap();
    let root = sandbox.root().display();
    let line = format!(
        "link @arguments {root}/first.o \"-L{root}/o'lib dir\" -lb -o {root}/out -Map={root}/map"
    );
    sandbox.gpuld(&format!("{line} --reproduce=link.tar")).succeeds();
    let (expected, archive) = (sandbox.read("out"), Sandbox::empty());
    archive.write("link.tar", sandbox.read("link.tar"));
    drop(sandbox);
    assert!(repeat(&archive, "link.tar").read("repro/out") == expected);

    let sandbox = amdgpu();
    sandbox
        .gpuld("link -shared --no-undefined a.o --reproduce failed.tar")
        .fails_with(&["undefined"]);
    assert!(sandbox.path("failed.tar").exists());
}
