//! Each limit of `docs/limits.md` holds exactly, and is refused with the message that the page gives.

use gpuld_formats::amdgpu::metadata;
use gpuld_formats::bundle::{self, Compression};
use gpuld_formats::offload_binary;
use gpuld_testsuite::Sandbox;

const LINK: &str = "link -shared a.o b.o -o out";
const WRAP: &str = "wrap --emit-object --host-triple=x86_64-linux-gnu -o out";

fn sandbox() -> Sandbox {
    Sandbox::of_case("amdgpu/cross-call", "gfx1100")
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox, line: &str, message: &str) {
    sandbox.gpuld(line).fails_with(&[message]);
    assert!(!sandbox.path("out").exists());
    assert!(include_str!("../../docs/limits.md").contains(message), "the page lacks {message:?}");
}

/// `set` makes the input of a size. That of `limit` passes, and the next is refused.
#[track_caller]
fn assert_exact(sandbox: &Sandbox, line: &str, limit: usize, message: &str, set: impl Fn(usize)) {
    set(limit + 1);
    assert_refused(sandbox, line, message);
    set(limit);
    sandbox.gpuld(line).succeeds();
    let _ = std::fs::remove_file(sandbox.path("out"));
}

/// Writes the file `0`, in which `text` names the empty file `1` that many times.
fn fan(sandbox: &Sandbox, count: usize, text: &str) {
    chain(sandbox, 1, &format!("{text}\n").repeat(count));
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
    assert_exact(&sandbox, "inspect in", 256, "an image has over 256 strings", |count| {
        let strings = vec![(&b"key"[..], &b"value"[..]); count];
        sandbox.write("in", offload_binary::Entry { strings, ..Default::default() }.write().join());
    });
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
    const MAP_OF_ONE_KEY: &[u8] = b"\x81\xa1k";
    for level in [&[ARRAY_OF_ONE], MAP_OF_ONE_KEY] {
        for innermost in [&b"\0"[..], b"\xa1x"] {
            let tree = |depth| metadata::tree(&[&level.repeat(depth), innermost].concat());
            assert!(tree(64).is_ok());
            for depth in [65, 100_000] {
                assert!(tree(depth).unwrap_err().to_string().contains("depth limit exceeded"));
            }
        }
    }
}

#[test]
fn response_files() {
    let (sandbox, line) = (sandbox(), &format!("{LINK} @0"));
    let message = "response files nest more than 64 deep";
    assert_exact(&sandbox, line, 64, message, |files| chain(&sandbox, files - 1, "@NEXT"));
    let message = "response files name more than 10000 others";
    assert_exact(&sandbox, line, 10_000, message, |count| fan(&sandbox, count, "@NEXT"));
    chain(&sandbox, 40, "@NEXT @NEXT");
    assert_refused(&sandbox, line, message);
}

#[test]
fn option_files() {
    let (sandbox, line) = (sandbox(), &format!("{LINK} -optf 0"));
    let message = "options files include each other without end";
    assert_exact(&sandbox, line, 10_000, message, |files| fan(&sandbox, files - 1, "-optf NEXT"));
    sandbox.write("0", "-optf 0");
    assert_refused(&sandbox, line, message);
}

#[test]
fn included_scripts() {
    let (sandbox, line) = (sandbox(), &format!("{LINK} --defsym=x=1 -T 0"));
    let (text, message) = ("INCLUDE NEXT ", "more than 32 levels or 10000 files of INCLUDE");
    assert_exact(&sandbox, line, 32, message, |levels| chain(&sandbox, levels, text));
    assert_exact(&sandbox, line, 10_000, message, |count| fan(&sandbox, count, text));
    chain(&sandbox, 30, &text.repeat(2));
    assert_refused(&sandbox, line, message);
}

#[test]
fn named_scripts() {
    let (sandbox, message) = (sandbox(), "scripts name more than 1000 other scripts as inputs");
    for line in [&format!("{LINK} -T 0"), &format!("{LINK} 0")] {
        assert_exact(&sandbox, line, 1000, message, |count| fan(&sandbox, count, "INPUT(NEXT)"));
        chain(&sandbox, 30, "INPUT(NEXT NEXT)");
        assert_refused(&sandbox, line, message);
    }
}

#[test]
fn host_scripts() {
    let (sandbox, line) = (sandbox(), &format!("{WRAP} -T 0"));
    let (text, message) =
        ("INPUT(NEXT)", "linker scripts nest over 16 deep or name over 10000 others");
    assert_exact(&sandbox, line, 16, message, |files| chain(&sandbox, files - 1, text));
    assert_exact(&sandbox, line, 10_000, message, |count| fan(&sandbox, count, text));
    chain(&sandbox, 15, &text.repeat(6));
    assert_refused(&sandbox, line, message);
}

#[test]
fn expressions() {
    let (sandbox, line) = (sandbox(), &format!("{LINK} -T s.ld"));
    let message = "an expression may have 1000 terms and nest 64 deep";
    let assign = |value: String| sandbox.write("s.ld", format!("x = {value};"));
    assert_exact(&sandbox, line, 1000, message, |terms| assign(vec!["1"; terms].join(" + ")));
    for (open, close) in [("~", ""), ("(", ")"), ("ABSOLUTE(", ")")] {
        assert_exact(&sandbox, line, 64, message, |depth| {
            assign(format!("{}1{}", open.repeat(depth), close.repeat(depth)))
        });
    }
}

#[test]
fn rounds_of_layout() {
    let sandbox = sandbox();
    let (line, message) =
        (&format!("{LINK} --no-repair -T s.ld"), "addresses have not settled after 30 rounds");
    // Each round carries the value one symbol back.
    assert_exact(&sandbox, line, 30, message, |rounds| {
        let steps = String::from_iter((1..rounds).map(|step| format!("s{step} = s{};", step + 1)));
        sandbox.write("s.ld", format!("{steps} s{rounds} = 1;"));
    });
    sandbox.write("s.ld", "SECTIONS { .text end + 1 : { *(.text) } end = .; }");
    assert_refused(&sandbox, line, message);
}
