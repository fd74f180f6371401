//! Linker scripts as text files that people edit. What their commands mean is in the parity cases.

use gpuld_testsuite::{Outcome, Sandbox, executable};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

fn sandbox() -> Sandbox {
    Sandbox::of_case("amdgpu/script-table", "gfx1100")
}

fn link_with(sandbox: &Sandbox, script: impl AsRef<[u8]>) -> Outcome {
    sandbox.write("script.ld", script);
    sandbox.gpuld("link -shared --gc-sections a.o b.o -T script.ld -o out")
}

/// As Windows editors save it.
fn with_crlf_and_bom(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

/// Asserts that the message shows a line that holds `culprit`, with a caret under it.
#[track_caller]
fn assert_points_at(message: &str, culprit: &str) {
    let lines: Vec<_> = message.lines().collect();
    let points = |pair: &[&str]| {
        let column = pair[1].chars().position(|c| c == '^');
        column.is_some_and(|it| pair[0].chars().skip(it).collect::<String>().starts_with(culprit))
    };
    assert!(lines.windows(2).any(points), "no caret under {culprit:?}:\n{message}");
}

#[test]
fn an_error_shows_its_line_with_a_caret() {
    let sandbox = sandbox();
    for (line, culprit) in [
        ("  size = SIZEOF(.text) + ;", ";"),
        ("  /* größe */ value = no_such_symbol;", "no_such_symbol"),
        ("  .code : { *(.text*) } > NOWHERE", "NOWHERE"),
        ("  INCLUDE missing.ld", "missing.ld"),
        ("  /* never closed", "/*"),
    ] {
        let script = format!("SECTIONS\n{{\n{line}\n}}\nINCLUDE table.ld\n");
        let message = link_with(&sandbox, &script).fails_with(&["script.ld:3"]);
        assert_points_at(&message, culprit);
        assert_eq!(link_with(&sandbox, with_crlf_and_bom(&script)).fails_with(&[]), message);
    }
}

#[test]
fn an_error_in_an_included_file_names_that_file() {
    let sandbox = sandbox();
    sandbox.write("inner.ld", "\nvalue = 1 +* 2;\n");
    let message = link_with(&sandbox, "INCLUDE inner.ld").fails_with(&["inner.ld:2"]);
    assert_points_at(&message, "*");
}

#[test]
fn crlf_and_a_byte_order_mark_make_no_difference() {
    let sandbox = sandbox();
    let script = String::from_utf8(sandbox.read("table.ld")).unwrap();
    link_with(&sandbox, &script).succeeds();
    let plain = sandbox.read("out");
    link_with(&sandbox, with_crlf_and_bom(&script)).succeeds();
    assert!(sandbox.read("out") == plain);
}

#[test]
fn nor_do_they_in_the_other_text_inputs() {
    for (case, file, arguments) in [
        ("exports", "named.map", "-shared a.o --version-script=named.map"),
        ("exports", "dynamic.list", "-shared a.o --dynamic-list=dynamic.list"),
        ("kernels", "order.txt", "-shared a.o b.o --symbol-ordering-file=order.txt"),
        ("archives", "inner.rsp", "@outer.rsp"),
        ("script-inputs", "lib/libstub.a", "-shared main.o -Llib -lstub"),
    ] {
        let sandbox = Sandbox::of_case(format!("amdgpu/{case}"), "gfx1100");
        let link = || {
            sandbox.gpuld(&format!("link {arguments} -o out")).succeeds();
            sandbox.read("out")
        };
        let plain = link();
        sandbox.write(file, with_crlf_and_bom(&String::from_utf8(sandbox.read(file)).unwrap()));
        assert!(link() == plain, "{file}");
    }
}

#[test]
fn files_are_found_beside_a_script_whatever_its_folder_is_called() {
    let sandbox = sandbox();
    let folder = Path::new(OsStr::from_bytes(b"not \xff text"));
    sandbox.write(folder.join("outer.ld"), "INCLUDE inner.ld");
    sandbox.write(folder.join("inner.ld"), "INPUT(beside.o)");
    sandbox.write(folder.join("beside.o"), sandbox.read("a.o"));
    let mut link = sandbox.command(executable());
    Outcome::of(link.args(["link", "-r", "-o", "out"]).arg(folder.join("outer.ld"))).succeeds();
    sandbox.gpuld("link -r a.o -o expected").succeeds();
    assert_eq!(sandbox.read("out"), sandbox.read("expected"));
}

#[test]
fn a_cut_off_script_is_an_error_or_a_shorter_script() {
    let sandbox = sandbox();
    let script = sandbox.read("table.ld");
    for length in (0..script.len()).step_by(3) {
        let outcome = link_with(&sandbox, &script[..length]);
        assert!(matches!(outcome.status, Some(0 | 1)), "{length} bytes: {outcome:?}");
    }
}

#[test]
fn deep_nesting_is_refused() {
    let script = format!("value = {}1{};", "(".repeat(200_000), ")".repeat(200_000));
    let message = link_with(&sandbox(), script).fails_with(&["script.ld:1"]);
    assert!(message.len() < 2000, "the message has {} bytes", message.len());
}

#[test]
fn the_default_script_gives_the_same_bytes_as_none() {
    for (case, arguments) in [
        ("kernels", "-shared a.o b.o"),
        ("kernels", "-pie --gc-sections --export-dynamic a.o b.o"),
        ("init-fini", "-shared a.o b.o"),
        ("weak-common", "-shared a.o b.o"),
        ("debug-info", "-shared --build-id a.o b.o"),
        ("frames", "-shared --eh-frame-hdr a.o b.o"),
        ("sections", "-shared a.o b.o arrays.o"),
    ] {
        let sandbox = Sandbox::of_case(format!("amdgpu/{case}"), "gfx1100");
        sandbox.write("default.ld", sandbox.gpuld("script --target amdgpu").succeeds());
        sandbox.gpuld(&format!("link {arguments} -o without")).succeeds();
        sandbox.gpuld(&format!("link {arguments} -T default.ld -o with")).succeeds();
        assert!(sandbox.read("with") == sandbox.read("without"), "{case}: {arguments}");
    }
}

#[test]
fn a_dependent_library_may_be_a_script() {
    let sandbox = Sandbox::of_case("amdgpu/rarities", "gfx1100");
    let line = "link -shared --no-undefined -L. autolink.o -o";
    sandbox.gpuld(&format!("{line} expected")).succeeds();
    sandbox.write("real.a", sandbox.read("libonce.a"));
    sandbox.write("libonce.a", "INPUT(real.a)");
    sandbox.gpuld(&format!("{line} out")).succeeds();
    assert_eq!(sandbox.read("out"), sandbox.read("expected"));
}
