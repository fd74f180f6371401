//! `dump`, `diff`, `inspect` and `extract`.

use super::{column, json_of, renamed, sandbox};
use gpuld_formats::bundle;
use gpuld_formats::elf::Elf;
use gpuld_testsuite::{Outcome, Sandbox, entries};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

fn inspect(sandbox: &Sandbox, file: &str) -> Value {
    json_of(sandbox, &format!("inspect {file}"), 0)
}

/// Writes `changed`: a copy of a file with one bit flipped in a section.
fn flip(sandbox: &Sandbox, file: &str, section: &str, offset: usize, bit: u8) {
    let mut bytes = sandbox.read(file);
    let section = Elf::parse(&bytes).unwrap().section_by_name(section.as_bytes()).unwrap();
    let start = section.file_offset() as usize;
    bytes[start + offset] ^= 1 << bit;
    sandbox.write("changed", bytes);
}

#[test]
fn build_ids_compression_and_tool_names_do_not_count() {
    let sandbox = sandbox();
    let dump = sandbox.gpuld("dump kernels.hsaco").succeeds();
    assert!(dump.starts_with("gpuld dump 1\n"));
    assert_eq!(dump, sandbox.gpuld("dump repacked.hsaco").succeeds());
    for (file, section) in [("kernels.hsaco", ".comment"), ("kernels.cubin", ".note.nv.tkinfo")] {
        flip(&sandbox, file, section, 60, 0);
        assert_eq!(sandbox.gpuld(&format!("diff {file} changed")).succeeds(), "");
    }
}

#[test]
fn diff_shows_where_contents_differ() {
    let sandbox = sandbox();
    flip(&sandbox, "kernels.hsaco", ".text", 0x123, 0);
    let shown = sandbox.gpuld("diff kernels.hsaco changed").exits_with(1).stdout;
    assert!(
        shown.contains("section .text\n  bytes that differ: 1, the first at +0x123"),
        "{shown}"
    );
    flip(&sandbox, "kernels.hsaco", ".gnu.hash", 0x3f, 7);
    let shown = sandbox.gpuld("diff kernels.hsaco changed").exits_with(1).stdout;
    assert!(shown.contains("section .gnu.hash\n  + misses "), "{shown}");
}

#[test]
fn scoreboards_count_unless_told_otherwise() {
    let sandbox = sandbox();
    flip(&sandbox, "kernels.cubin", ".text.divide", 14, 0);
    let _ = sandbox.gpuld("diff kernels.cubin changed").exits_with(1);
    sandbox.gpuld("diff --no-scoreboards kernels.cubin changed").succeeds();
}

#[test]
fn diff_sees_through_containers() {
    let sandbox = sandbox();
    sandbox.write("plain", bundle::expand(&sandbox.read("compressed.hipfb")).unwrap());
    sandbox.gpuld("diff compressed.hipfb plain").succeeds();
    let shown = sandbox.gpuld("diff libhip.so plain").exits_with(1).stdout;
    assert!(shown.contains("\n- image amdgpu gfx1100 #2\n"), "{shown}");
    let [a, b] = ["kernels.hsaco", "plain"].map(|name| sandbox.read(name));
    sandbox.write("ab", [&b"data"[..], &a, &b].concat());
    sandbox.write("ba", [&b"data"[..], &b, &a].concat());
    sandbox.gpuld("diff ab ba").succeeds();
    assert!(sandbox.gpuld("diff plain missing").exits_with(2).stderr.contains("missing"));
}

#[test]
fn lists_kernels_resources_and_duplicates() {
    let report = inspect(&sandbox(), "libhip.so");
    let (new, old) = ("gfx1100", "gfx90a:xnack+");
    assert_eq!(
        (&report["version"], column(&report["images"], "target")),
        (&json!(1), json!([new, old, new, old]))
    );
    let scale = &report["images"][0]["kernels"][0];
    let facts = ["demangled", "shared", "parameters"].map(|field| &scale[field]);
    assert_eq!(json!(facts), json!(["scale(int*, double*)", 256, 16]));
    assert_eq!(column(&report["duplicates"], "demangled")[0], "void fill<int>(int*)");
    assert_eq!(column(&report["duplicates"], "images"), json!([[0, 2], [1, 3]]));
}

#[test]
fn opens_the_objects_of_every_driver() {
    let images = &inspect(&sandbox(), "libmixed.a")["images"];
    let formats = [vec!["bitcode"; 6], vec!["cubin", "ptx"]].concat();
    assert_eq!(column(images, "format"), json!(formats));
    assert_eq!(images[4]["path"], json!(["host-bitcode.o", ".llvm.offloading"]));
    for image in images.as_array().unwrap() {
        assert_eq!(image["kernels"].as_array().unwrap().len(), 2, "{image}");
    }
}

#[test]
fn finds_images_inside_other_data() {
    let sandbox = sandbox();
    let [cubin, bundle] = ["kernels.cubin", "compressed.hipfb"].map(|name| sandbox.read(name));
    sandbox.write(
        "blob",
        [b"junk CCOB \x7fELF".as_slice(), &cubin, b"more", &bundle, b"end"].concat(),
    );
    let images = &inspect(&sandbox, "blob")["images"];
    assert_eq!(column(images, "target"), json!(["sm_80", "gfx1100", "gfx90a:xnack+"]));
    assert_eq!((&images[0]["offset"], &images[0]["size"]), (&json!(14), &json!(cubin.len())));
}

#[test]
fn tells_no_device_code_from_an_unknown_file() {
    let sandbox = Sandbox::empty();
    sandbox.write("empty.a", "!<arch>\n");
    sandbox.write("notes.txt", "hello");
    assert_eq!(sandbox.gpuld("inspect empty.a").succeeds(), "empty.a: no device code\n");
    sandbox.gpuld("extract empty.a -o out").fails_with(&["empty.a holds no device code"]);
    sandbox.gpuld("inspect notes.txt").fails_with(&["notes.txt", "unknown"]);
    assert!(!sandbox.path("out").exists());
}

#[test]
fn extract_writes_only_into_its_folder() {
    let sandbox = Sandbox::empty();
    let id = "hip-amdgcn-amd-amdhsa--gfx1100/../../../escaped";
    sandbox.write("in", bundle::write(&[(id, b"one".as_slice()), (id, b"two")], 1).join());
    let printed = sandbox.gpuld("extract in -o a/b").succeeds();
    let written = entries(&sandbox.path("a/b"));
    assert_eq!(Vec::from_iter(printed.lines().map(|line| sandbox.path(line))), written);
    assert_eq!(Vec::from_iter(written.iter().map(|path| sandbox.read(path))), [b"one", b"two"]);
    assert_eq!((entries(sandbox.root()).len(), entries(&sandbox.path("a")).len()), (2, 1));
}

#[test]
fn extract_chooses_by_number_and_target() {
    let sandbox = sandbox();
    let printed = sandbox.gpuld("extract libhip.so --arch gfx90a -o out").succeeds();
    assert_eq!(printed, "out/libhip.1.gfx90a_xnack+.hsaco\nout/libhip.3.gfx90a_xnack+.hsaco\n");
    assert_eq!(
        sandbox.gpuld("extract libmixed.a --image 7").succeeds(),
        "./libmixed.7.sm_80.ptx\n"
    );
    sandbox.gpuld("extract libhip.so --arch sm_80").fails_with(&["no such image", "gfx1100"]);
}

#[test]
fn extract_keeps_the_names_of_its_inputs_apart() {
    let sandbox = sandbox();
    let long = "x".repeat(100);
    let stems = ["ядро", "тест", "a b", "a_b", "a;b", &format!("{long}1"), &format!("{long}2")];
    for stem in stems {
        sandbox.write(format!("{stem}.hsaco"), sandbox.read("kernels.hsaco"));
        sandbox.gpuld(&format!("extract '{stem}.hsaco' -o out")).succeeds();
    }
    assert_eq!(entries(&sandbox.path("out")).len(), stems.len());
    assert!(sandbox.path("out/ядро.0.gfx1100.hsaco").exists());
    let warnings = |file| sandbox.gpuld(&format!("extract {file} -o out")).exits_with(0).stderr;
    assert_eq!([warnings("kernels.o"), warnings("kernels.o")], ["", ""]);
    assert!(warnings("kernels.hsaco").contains("replaced out/kernels.0.gfx1100.hsaco, which had"));
}

#[test]
fn compressed_bundles_are_expanded_a_few_at_a_time() {
    let sandbox = Sandbox::empty();
    let image = vec![0; 40 << 20];
    let plain = bundle::write(&[("hip-amdgcn-amd-amdhsa--gfx90a", &image[..])], 1);
    let mut one = bundle::compress(&plain, Default::default()).unwrap().join().to_vec();
    // Without a hash to check, an unoptimized build is quick too.
    one[24..32].fill(0);
    sandbox.write("all", one.repeat(12));
    let limited = |kibibytes: u32, line: &str| {
        let script = format!(r#"ulimit -v {kibibytes}; exec "$0" {line}"#);
        Outcome::of(sandbox.command("sh").args(["-c", &script]).arg(gpuld_testsuite::executable()))
    };
    let listing = limited(300_000, "inspect all").succeeds();
    assert!(listing.starts_with(&format!("all: 12 images, {} bytes", 12 * image.len())));
    limited(300_000, "extract all --image 11").succeeds();
    assert_eq!(sandbox.read("all.11.gfx90a.bin").len(), image.len());
    // In other data a bundle is only a candidate, and still must not be passed over.
    sandbox.write("blob", [b"data", &one[..]].concat());
    assert!(!limited(70_000, "inspect blob").fails_with(&["out of memory"]).contains("damaged"));
}

#[test]
fn names_cannot_steer_a_terminal() {
    let (sandbox, file) = (sandbox(), "\x1b[2J.cubin");
    sandbox.write(file, renamed(&sandbox.read("kernels.cubin"), "divide", "\x1b[H\u{9b}J"));
    sandbox.write("\x1b[2J.ld", "ASSERT(KERNEL_REGISTERS(*) < 1, \"\x1b[2J\")");
    for line in [
        "inspect FILE",
        "inspect FILE --json",
        "inspect FILE --summary",
        "inspect FILE kernels.o --top 9",
        "diff FILE kernels.cubin",
        "diff FILE kernels.cubin --resources",
        "diff FILE kernels.cubin --resources --markdown",
        "check -T \x1b[2J.ld FILE",
        "check -T \x1b[2J.ld FILE --json",
        "where FILE \x1b[H\u{9b}J",
        "where FILE \x1b[H\u{9b}J --json",
    ] {
        let Outcome { stdout, stderr, .. } = sandbox.gpuld(&line.replace("FILE", file));
        assert!(
            stdout.contains(r"\x1b[H\xc2\x9bJ") || stdout.contains(r"\u001b[H\u009bJ"),
            "{line:?}"
        );
        assert!(!(stdout + &stderr).contains(['\x1b', '\u{9b}']), "{line:?}");
    }
}

#[test]
fn a_name_cannot_end_the_pages_data() {
    let sandbox = sandbox();
    sandbox.write("</script>", sandbox.read("kernels.cubin"));
    let page = sandbox.gpuld("inspect --html '</script>'").succeeds();
    assert_eq!(page.matches("</script>").count(), 2);
    assert!(page.contains(r"\u003c/script>"));
}

#[test]
fn a_bundle_that_holds_itself_is_an_error() {
    let sandbox = Sandbox::empty();
    let mut bytes = bundle::write(&[("hip-x", b"".as_slice())], 1).join().to_vec();
    let (row, size) = (bundle::MAGIC.len() + 8, bytes.len() as u64);
    bytes[row..row + 16].copy_from_slice(&[0, size].map(u64::to_le_bytes).concat());
    sandbox.write("loop", bytes);
    sandbox.gpuld("inspect loop").fails_with(&["loop", "nests over 8 deep"]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damage_is_never_a_crash(
        file in select(&["kernels.hsaco", "kernels.o", "kernels.cubin", "libhip.so", "libmixed.a", "package.whl"][..]),
        damage in prop::collection::vec((any::<Index>(), any::<u8>()), 1..40),
    ) {
        let sandbox = sandbox();
        let mut bytes = sandbox.read(file);
        damage.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
        sandbox.write("damaged", bytes);
        for line in ["dump --order damaged", "inspect damaged", "inspect --summary damaged", "where damaged scale+0x30 counter 0x1a30"] {
            let Outcome { status, stderr, .. } = sandbox.gpuld(line);
            prop_assert!(status == Some(0) || (status == Some(1) && stderr.contains("damaged")), "{line}: {stderr}");
        }
    }
}

#[test]
fn the_order_of_the_names_within_an_attribute_counts_only_on_request() {
    use gpuld_formats::cuda::{SHT_INFO, nvinfo};
    let sandbox = Sandbox::of_case("cuda/driver-symbols", "sm_80");
    Outcome::of(
        sandbox
            .command("sh")
            .args(["-c", "\"$0\" link *.cubin -o first"])
            .arg(gpuld_testsuite::executable()),
    )
    .succeeds();
    let mut bytes = sandbox.read("first");
    let sections =
        Elf::parse(&bytes).unwrap().sections().filter(|section| section.kind() == SHT_INFO);
    let mut records = sections.flat_map(|section| nvinfo::records(section.data())).flatten();
    let externs =
        records.find(|record| record.attribute == nvinfo::EXTERNS && record.symbol_words() > 1);
    let start = externs.unwrap().payload.as_ptr().addr() - bytes.as_ptr().addr();
    drop(records);
    bytes[start..start + 8].rotate_left(4);
    sandbox.write("swapped", &bytes);
    sandbox.gpuld("diff first swapped").succeeds();
    assert!(sandbox.gpuld("diff --order first swapped").exits_with(1).stdout.contains("EXTERNS"));
    bytes.copy_within(start..start + 4, start + 4);
    sandbox.write("other", &bytes);
    assert!(sandbox.gpuld("diff first other").exits_with(1).stdout.contains("EXTERNS"));
}
