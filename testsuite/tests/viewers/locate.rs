//! `gpuld where`. The lines are those of `cases/inspect/kernels.cu`.

use super::{json_of, renamed, sandbox};
use gpuld_formats::elf::Elf;
use gpuld_testsuite::{Outcome, Sandbox, executable};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

const INLINED_TWICE: [u64; 3] = [6, 9, 14];

fn answers(sandbox: &Sandbox, arguments: &str) -> Vec<Value> {
    let lines = sandbox.gpuld(&format!("where --json {arguments}")).succeeds();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn answer(sandbox: &Sandbox, arguments: &str) -> Value {
    let [only] = answers(sandbox, arguments).try_into().unwrap();
    only
}

fn lines(answer: &Value) -> Vec<u64> {
    answer["frames"]
        .as_array()
        .unwrap()
        .iter()
        .map(|frame| frame["line"].as_u64().unwrap())
        .collect()
}

/// The first offset in `scale` of code that came from `inner` by way of `outer`.
fn inlined_offset(sandbox: &Sandbox, file: &str) -> u64 {
    let places: String = (0..32).map(|index| format!(" scale+{}", 16 * index)).collect();
    let answers = answers(sandbox, &(file.to_owned() + &places));
    16 * answers.iter().position(|answer| lines(answer) == INLINED_TWICE).unwrap() as u64
}

#[test]
fn gives_inlined_frames_in_objects_and_linked_files() {
    let sandbox = sandbox();
    for file in ["kernels.o", "kernels.hsaco", "repacked.hsaco", "kernels.cubin"] {
        let offset = inlined_offset(&sandbox, file);
        let text = sandbox.gpuld(&format!("where {file} _Z5scalePiPd+{offset:#x}")).succeeds();
        let expected = [
            "in .text",
            "inner(int) at ",
            "outer(int) at ",
            "inlined into scale(int*, double*) at ",
        ];
        assert_eq!(text.lines().count(), expected.len(), "{text}");
        assert!(text.lines().zip(expected).all(|(line, part)| line.contains(part)), "{text}");
    }
}

#[test]
fn gives_the_definition_of_a_variable() {
    for file in ["kernels.o", "kernels.hsaco"] {
        let answer = answer(&sandbox(), &format!("{file} table+4"));
        assert_eq!((&answer["section"]["name"], lines(&answer)), (&json!(".rodata"), vec![4]));
    }
}

#[test]
fn takes_the_base_of_the_file_or_of_a_symbol() {
    let sandbox = sandbox();
    let address =
        |name| answer(&sandbox, &format!("kernels.hsaco {name}"))["address"].as_u64().unwrap();
    let [scale, counter] = ["scale", "counter"].map(|name| 0x7f00_0000 + address(name));
    for base in ["0x7f000000".to_owned(), format!("counter={counter:#x}")] {
        let found = answer(&sandbox, &format!("kernels.hsaco --base {base} {}", scale + 8));
        assert_eq!(
            found["symbol"],
            json!({"name": "_Z5scalePiPd", "demangled": "scale(int*, double*)", "offset": 8})
        );
    }
}

#[test]
fn does_not_guess_where_the_driver_put_a_function() {
    let sandbox = sandbox();
    sandbox
        .gpuld("where kernels.cubin 0x20")
        .fails_with(&["no addresses", "--base SYMBOL=ADDRESS"]);
    let bases = "kernels.cubin --base scale=0x7000 --base divide=0x9000";
    assert_eq!(answer(&sandbox, &format!("{bases} 0x9020"))["section"]["name"], ".text.divide");
    sandbox.gpuld(&format!("where {bases} 0x8000")).fails_with(&["outside every section"]);
}

#[test]
fn a_name_in_a_host_file_means_the_device_function() {
    let sandbox = sandbox();
    let images = answers(&sandbox, "libhip.so divide")
        .into_iter()
        .map(|answer| answer["image"]["index"].clone());
    assert_eq!(Vec::from_iter(images), [2, 3]);
    assert_eq!(answer(&sandbox, "libhip.so --arch gfx1100 divide")["image"]["index"], 2);
    assert_eq!(answer(&sandbox, "libhip.so .hip_fatbin+4096")["embedded"]["image"]["index"], 0);
}

#[test]
fn answers_each_line_of_standard_input_as_it_comes() {
    let sandbox = sandbox();
    let mut command = sandbox.command(executable());
    command.args(["where", "--json", "kernels.hsaco"]);
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = piped.spawn().unwrap();
    let mut replies = BufReader::new(child.stdout.take().unwrap()).lines();
    for (question, part) in
        [("\u{feff}counter\r\n", ".data"), ("nobody\n", "no symbol"), ("\ntable\n", ".rodata")]
    {
        child.stdin.as_ref().unwrap().write_all(question.as_bytes()).unwrap();
        let reply = replies.next().unwrap().unwrap();
        assert!(reply.contains(part), "{reply}");
    }
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

/// `libhip.so` as the loader maps it at 0x100000, beside a cubin and the drivers' ranges.
fn write_maps(sandbox: &Sandbox) {
    let mut maps = String::new();
    let library = sandbox.read("libhip.so");
    for segment in Elf::parse(&library).unwrap().segments().unwrap() {
        if segment.p_type == object::elf::PT_LOAD {
            let start = 0x10_0000 + (segment.p_vaddr & !0xfff);
            let end = 0x10_0000 + (segment.p_vaddr + segment.p_filesz).next_multiple_of(0x1000);
            let access = if segment.p_flags.contains(object::elf::PF_X) { "r-xp" } else { "r--p" };
            maps += &format!(
                "{start:x}-{end:x} {access} {:x} 08:01 1 /far away/libhip.so\n",
                segment.p_offset & !0xfff
            );
        }
    }
    maps += &format!("200000-205000 r--p 0 08:01 2 {}\n", sandbox.path("kernels.cubin").display());
    maps += "300000-301000 rw-s 0 00:05 3 /dev/nvidia0\n301000-302000 rw-s 0 00:05 4 /dev/kfd\n";
    sandbox.write("maps", maps + "400000-401000 ---p 0 00:00 0\n");
}

#[test]
fn explains_every_mapping() {
    let sandbox = sandbox();
    write_maps(&sandbox);
    let survey = sandbox.gpuld("where --maps maps libhip.so").succeeds();
    for part in [
        ".text+0x0, /far away/libhip.so\n",
        "/far away/libhip.so, image 3: amdgpu gfx90a:xnack+ in .hip_fatbin\n",
        "kernels.cubin, image 0: cubin sm_80, if the file here is the same",
        "0x300000-0x301000: /dev/nvidia0, a range of the NVIDIA driver: only the driver knows",
        "/dev/kfd, a range of the AMD driver: only the driver knows",
        "0x400000-0x401000: no file backs it",
    ] {
        assert!(survey.contains(part), "{part}\n{survey}");
    }
    assert!(sandbox.gpuld("where --maps maps").succeeds().contains("libhip.so, not examined"));
}

#[test]
fn follows_an_address_of_a_process_into_an_image() {
    let sandbox = sandbox();
    write_maps(&sandbox);
    let cubin = sandbox.read("kernels.cubin");
    let code = Elf::parse(&cubin).unwrap().section_by_name(b".text._Z5scalePiPd").unwrap();
    let address = 0x20_0000 + code.file_offset() + inlined_offset(&sandbox, "kernels.cubin");
    assert_eq!(lines(&answer(&sandbox, &format!("--maps maps {address}"))), INLINED_TWICE);
    sandbox.gpuld("where --maps maps 0x500000").fails_with(&["no mapping", "only the driver"]);
    sandbox.write("maps", "not a mapping\n");
    sandbox.gpuld("where --maps maps").fails_with(&["maps:1"]);
}

#[test]
fn an_address_padded_with_zeros_is_hexadecimal_as_nm_prints_it() {
    let sandbox = sandbox();
    let address =
        |place: &str| answer(&sandbox, &format!("kernels.hsaco {place}"))["address"].clone();
    // One with only decimal digits, and one with a letter.
    for expected in [0x1900, 0x1a30] {
        for place in [format!("{expected:016x}"), format!("{expected:08x}"), format!("{expected}")]
        {
            assert_eq!(address(&place), expected, "{place}");
        }
    }
    assert_eq!(address("scale+0010"), address("scale+16"));
}

#[test]
fn takes_the_names_that_rocm_gives_to_code_objects() {
    let sandbox = sandbox();
    sandbox.write("my lib#1.so", sandbox.read("libhip.so"));
    let image = &json_of(&sandbox, "inspect libhip.so", 0)["images"][1];
    let [offset, size] = ["offset", "size"].map(|field| image[field].as_u64().unwrap());
    let expected = answer(&sandbox, "libhip.so --image 1 scale+8");
    let address = 0x7f00_0000 + expected["address"].as_u64().unwrap();
    let file = format!("file://{}/my%20lib%231.so", sandbox.root().display());
    for range in [
        format!("#offset={offset:#x}&size={size}"),
        format!("?offset={offset}&size=0{size:o}"),
        format!("#offset={offset}"),
    ] {
        let found = answer(&sandbox, &format!("'{file}{range}' --base 0x7f000000 {address}"));
        assert_eq!(
            (&found["symbol"], &found["address"]),
            (&expected["symbol"], &expected["address"])
        );
    }
    sandbox
        .gpuld(&format!("where '{file}#offset={offset}&size=999999' 0"))
        .fails_with(&["has only"]);
    sandbox.gpuld(&format!("where '{file}#offset=x' 0")).fails_with(&["#offset=NUMBER"]);
    sandbox.gpuld(&format!("where '{file}#offset=5' 0")).fails_with(&["no code object starts"]);
    sandbox.gpuld("where 'memory://12#offset=0x10&size=8' 0").fails_with(&["process's memory"]);
}

#[test]
fn prefers_a_linked_image_to_the_inputs_of_its_link() {
    let sandbox = sandbox();
    let [object, linked] = ["kernels.o", "kernels.hsaco"].map(|name| sandbox.read(name));
    let other = renamed(&object, "counter", "tallies");
    sandbox.write("all", [&b"data"[..], &object, &linked, &other].concat());
    assert_eq!(answer(&sandbox, "all scale+8")["image"]["index"], 1);
    assert_eq!(answer(&sandbox, "all scale+8 --image 2")["image"]["index"], 2);
    // What no linked image has is still found.
    assert_eq!(answer(&sandbox, "all tallies")["image"]["index"], 2);
}

#[test]
fn finds_places_in_a_wheel_and_its_compressed_members() {
    let images = answers(&sandbox(), "package.whl divide+4");
    let targets = Vec::from_iter(images.iter().map(|answer| &answer["image"]["target"]));
    assert_eq!(
        json!(targets),
        json!(["gfx1100", "gfx90a:xnack+", "sm_80", "gfx1100", "gfx90a:xnack+"])
    );
}

#[test]
fn reads_standard_input_as_editors_save_it() {
    let sandbox = sandbox();
    let expected = sandbox.gpuld("where kernels.hsaco scale+8 counter table").succeeds();
    let text = "\u{feff}scale+8\r\n\r\ncounter\rtable";
    let utf16 = |bytes: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(bytes));
    for saved in [text.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        sandbox.write("places", saved);
        let places = std::fs::File::open(sandbox.path("places")).unwrap();
        let mut command = sandbox.command(executable());
        assert_eq!(
            Outcome::of(command.args(["where", "kernels.hsaco"]).stdin(places)).succeeds(),
            expected
        );
    }
}

#[test]
fn ends_when_its_reader_has_gone() {
    let script =
        r#"yes counter | timeout 20 "$0" where kernels.hsaco | head -1; exit "${PIPESTATUS[1]}""#;
    let shown = Outcome::of(sandbox().command("bash").args(["-c", script]).arg(executable()));
    assert!(shown.succeeds().starts_with("counter: counter+0x0"));
}
