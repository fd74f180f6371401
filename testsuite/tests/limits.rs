//! Each limit of `docs/limits.md` is refused with the message that the page gives.

use gpuld_formats::amdgpu::metadata;
use gpuld_formats::bundle::{self, Compression};
use gpuld_formats::offload_binary;
use gpuld_testsuite::Sandbox;

const LINK: &str = "link -shared a.o b.o -o out";
const WRAP: &str = "wrap --emit-object -o out";

fn sandbox() -> Sandbox {
    Sandbox::of_case("amdgpu/cross-call", "gfx1100")
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox, line: &str, message: &str) {
    sandbox.gpuld(line).fails_with(&[message]);
    assert!(!sandbox.path("out").exists());
    assert!(include_str!("../../docs/limits.md").contains(message), "the page lacks {message:?}");
}

/// Writes the files `0` to `last`, of which each but the last is `text` with the next one's name for `NEXT`.
fn chain(sandbox: &Sandbox, last: usize, text: &str) {
    for number in 0..last {
        sandbox.write(number.to_string(), text.replace("NEXT", &format!("./{}", number + 1)));
    }
    sandbox.write(last.to_string(), "\n");
}

#[test]
fn decompressed_size() {
    let sandbox = Sandbox::empty();
    let plain = bundle::write(&[("hip-x", b"image".as_slice())], 1);
    let mut bytes = bundle::compress(&plain, Compression::default()).unwrap().join().to_vec();
    bytes[16..24].copy_from_slice(&((16u64 << 30) + 1).to_le_bytes());
    sandbox.write("in", bytes);
    assert_refused(&sandbox, "inspect in", "bytes, above the limit of 17179869184");
}

#[test]
fn output_size() {
    let sandbox = sandbox();
    sandbox.write("s.ld", "SECTIONS { .text : { *(.text) . += 0x400000000; } }");
    assert_refused(&sandbox, &format!("{LINK} -T s.ld"), "output file too large: over 16 GiB");

    let sandbox = Sandbox::of_case("cuda/data", "sm_80");
    sandbox
        .write("s.ld", "SECTIONS { .nv.global.init : { *(.nv.global.init) . += 0x100000000; } }");
    let message = "is too large for a cubin, which holds at most 4 GiB";
    assert_refused(&sandbox, "link a.cubin b.cubin -T s.ld -o out", message);
}

#[test]
fn section_alignment() {
    let sandbox = sandbox();
    let mut object = sandbox.read("a.o");
    let last_alignment = object.len() - 16;
    let mut align = |to: u64| {
        object[last_alignment..][..8].copy_from_slice(&to.to_le_bytes());
        sandbox.write("a.o", &object);
    };
    align(32 << 20);
    assert_refused(&sandbox, LINK, "has an impossible alignment");
    align(16 << 20);
    sandbox.gpuld(LINK).succeeds();
}

#[test]
fn strings_of_an_offload_binary() {
    let sandbox = Sandbox::empty();
    let strings = vec![(&b"key"[..], &b"value"[..]); 257];
    sandbox.write("in", offload_binary::Entry { strings, ..Default::default() }.write().join());
    assert_refused(&sandbox, "package in", "an image has over 256 strings");
}

#[test]
fn nesting_of_containers() {
    let sandbox = Sandbox::empty();
    let pack = |image: Vec<u8>, _| bundle::write(&[("hip-x", &image[..])], 1).join().to_vec();
    sandbox.write("in", (0..8).fold(b"image".to_vec(), pack));
    sandbox.gpuld("inspect in").succeeds();
    sandbox.write("in", pack(sandbox.read("in"), 0));
    assert_refused(&sandbox, "inspect in", "it nests over 8 deep or has over 1048576 parts");
}

#[test]
fn nesting_of_metadata() {
    const ARRAY_OF_ONE: u8 = 0x91;
    let tree = |depth| metadata::tree(&[vec![ARRAY_OF_ONE; depth], vec![0]].concat());
    assert!(tree(16).is_ok());
    assert!(tree(1_000_000).unwrap_err().to_string().contains("depth limit exceeded"));
}

#[test]
fn response_files() {
    let (sandbox, line) = (sandbox(), format!("{LINK} @0"));
    chain(&sandbox, 64, "@NEXT");
    assert_refused(&sandbox, &line, "response files nest more than 64 deep");
    chain(&sandbox, 40, "@NEXT @NEXT");
    assert_refused(&sandbox, &line, "response files name more than 10000 others");
    chain(&sandbox, 63, "@NEXT");
    sandbox.gpuld(&line).succeeds();
}

#[test]
fn option_files() {
    let sandbox = sandbox();
    sandbox.write("itself", "-optf itself");
    assert_refused(&sandbox, "link -optf itself", "options files include each other without end");
}

#[test]
fn included_scripts() {
    let (sandbox, line) = (sandbox(), format!("{LINK} -T 0"));
    for (last, text) in [(33, "INCLUDE NEXT"), (30, "INCLUDE NEXT INCLUDE NEXT")] {
        chain(&sandbox, last, text);
        assert_refused(&sandbox, &line, "more than 32 levels or 10000 files of INCLUDE");
    }
    chain(&sandbox, 30, "INPUT(NEXT NEXT)");
    assert_refused(&sandbox, &line, "scripts name more than 1000 other scripts as inputs");
    chain(&sandbox, 32, "INCLUDE NEXT");
    sandbox.gpuld(&line).succeeds();
}

#[test]
fn host_scripts() {
    let (sandbox, line) = (sandbox(), format!("{WRAP} -T 0"));
    for (last, text) in [(16, "INPUT(NEXT)"), (15, "INPUT(NEXT NEXT NEXT NEXT NEXT NEXT)")] {
        chain(&sandbox, last, text);
        let message = "linker scripts nest over 16 deep or name over 10000 others";
        assert_refused(&sandbox, &line, message);
    }
}

#[test]
fn expressions() {
    let sandbox = sandbox();
    for expression in ["1 + ".repeat(1000), "~".repeat(65)] {
        sandbox.write("s.ld", format!("x = {expression}1;"));
        let message = "an expression may have 1000 terms and nest 64 deep";
        assert_refused(&sandbox, &format!("{LINK} -T s.ld"), message);
    }
}

#[test]
fn rounds_of_layout() {
    let sandbox = sandbox();
    sandbox.write("s.ld", "SECTIONS { .text end + 1 : { *(.text) } end = .; }");
    let message = "addresses have not settled after 30 rounds";
    assert_refused(&sandbox, &format!("{LINK} -T s.ld"), message);
}
