//! The command: its report, its output file and its refusals.

use super::*;
use gpuld_testsuite::Sandbox;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

#[test]
fn the_report_adds_up_and_a_dry_run_only_prints() {
    let sandbox = Sandbox::copy_of("inspect/built");
    let report = sandbox.gpuld("slim libhip.so --arch=gfx1100 --dry-run -o out").succeeds();
    assert!(report.contains("code for other GPUs") && !sandbox.path("out").exists(), "{report}");
    assert_eq!(sandbox.gpuld("slim libhip.so --arch=gfx1100 -o out").succeeds(), report);
    let library = slim(&sandbox.read("libhip.so"), "--arch=gfx1100");
    assert_eq!(library.bytes(), sandbox.read("out"));
    assert_eq!(library.to_string().replace("file:", "libhip.so:"), report);

    let json: serde_json::Value = serde_json::from_str(&library.to_json()).unwrap();
    let saved = json["saved"].as_object().unwrap().values().map(|bytes| bytes.as_i64().unwrap());
    let lost = sandbox.read("libhip.so").len() - sandbox.read("out").len();
    assert!(lost > 8000 && saved.sum::<i64>() == lost as i64);
}

#[test]
fn a_file_is_slimmed_in_place_through_its_link_and_keeps_its_permissions() {
    let sandbox = Sandbox::copy_of("inspect/built");
    fs::set_permissions(sandbox.path("libhip.so"), fs::Permissions::from_mode(0o700)).unwrap();
    symlink("libhip.so", sandbox.path("link.so")).unwrap();
    let size = sandbox.read("libhip.so").len();
    sandbox.gpuld("slim link.so --arch=gfx1100 -o link.so").succeeds();
    assert!(sandbox.path("link.so").is_symlink() && sandbox.read("libhip.so").len() < size);
    assert_eq!(
        fs::metadata(sandbox.path("libhip.so")).unwrap().permissions().mode() & 0o777,
        0o700
    );
}

#[test]
fn a_failure_leaves_the_old_output() {
    let sandbox = Sandbox::copy_of("inspect/built");
    sandbox.write("out", "old");
    sandbox.write("cut.so", &sandbox.read("libhip.so")[..9000]);
    sandbox.write("thin.a", format!("!<thin>\n{:48}{:10}`\n", "a.o/", "8"));
    for (arguments, message) in [
        ("cut.so", "cut.so: truncated"),
        ("kernels.cubin", "kernels.cubin is a cubin"),
        ("thin.a", "slim the files that it names"),
        ("libhip.so --arch=gfx803 --fatal-warnings", "no code for gfx803"),
        ("libhip.so --keep-ptx", "--arch"),
        ("libhip.so --force-zstd --compress-mode=none", "needs a mode that uses zstd"),
    ] {
        sandbox.gpuld(&format!("slim {arguments} -o out")).fails_with(&[message]);
        assert_eq!(sandbox.read("out"), b"old");
    }
    sandbox.gpuld("slim cut.so -o missing/out").fails_with(&["cannot write missing/out"]);
}

#[test]
fn device_code_in_ordinary_data_is_left_and_named() {
    let mut library = fixture("inspect/built/libhip.so");
    let name = library.windows(12).rposition(|name| name == b".hip_fatbin\0").unwrap();
    library[name + 1] = b'x';
    let slimmed = slim(&library, "--arch=gfx1100");
    assert!(slimmed.bytes() == library && warnings(&slimmed).contains("in ordinary data"));

    let padding = &b"\n"[..library.len() % 2];
    let header = format!("{:48}{:<10}`\n", "a.o/", library.len());
    let member = [header.as_bytes(), &library, padding].concat();
    let archive = [&b"!<arch>\n"[..], &member, &member].concat();
    assert_eq!(slim(&archive, "").diagnostics().len(), 1);
}

#[test]
fn host_bitcode_is_left_and_named() {
    let archive = fixture("inspect/built/libmixed.a");
    let members = gpuld_formats::archive::members(&archive).unwrap();
    let object =
        members.iter().find(|member| member.name == b"host-bitcode.o").unwrap().bytes.unwrap();
    let slimmed = slim(object, "--arch=gfx1100");
    assert!(slimmed.bytes() == object && warnings(&slimmed).contains("its host code is bitcode"));
}

#[test]
fn the_library_needs_little_stack() {
    let call = || slim(&fixture("inspect/built/libmixed.a"), "--arch=gfx1100,sm_80").to_json();
    let thread = std::thread::Builder::new().stack_size(256 << 10).spawn(call);
    assert!(thread.unwrap().join().unwrap().contains("other_gpus"));
}
