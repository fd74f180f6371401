//! The map of an AMDGPU link, and the options that say why something is there.

use gpuld_testsuite::Sandbox;
use object::{Object, ObjectSection, ObjectSymbol};
use serde_json::Value;

const LINK: &str = "link -shared --gc-sections main.o libgeometry.a clamp.o -o out";

fn sandbox() -> Sandbox {
    Sandbox::of_case("amdgpu/messages", "gfx1100")
}

#[track_caller]
fn assert_has_line(text: &str, parts: &[&str]) {
    let found = text.lines().any(|line| parts.iter().all(|part| line.contains(part)));
    assert!(found, "no line has all of {parts:?}:\n{text}");
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let found = list.as_array().unwrap().iter().find(|it| it["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {list}"))
}

#[test]
fn the_text_map_lists_sections_pieces_symbols_and_kernels() {
    let sandbox = sandbox();
    let printed = sandbox.gpuld(&format!("{LINK} --print-map")).succeeds();
    sandbox.gpuld(&format!("{LINK} -Map out.map")).succeeds();
    assert_eq!(printed.as_bytes(), sandbox.read("out.map"));

    assert_has_line(&printed, &["libgeometry.a(area.o)", ".text._ZN8geometry4areaEii"]);
    assert_has_line(&printed, &["geometry::area(int, int)"]);
    assert_has_line(&printed, &["registers"]);
    assert!(!printed.contains("never_called"), "{printed}");
}

#[test]
fn the_json_map_agrees_with_the_output() {
    let sandbox = sandbox();
    sandbox.gpuld(&format!("{LINK} -Map=map.json --map-format=json")).succeeds();
    let map: Value = serde_json::from_slice(&sandbox.read("map.json")).unwrap();
    let bytes = sandbox.read("out");
    let output = object::File::parse(&*bytes).unwrap();
    assert_eq!((&map["version"], &map["target"]), (&1.into(), &"gfx1100".into()));

    for section in output.sections().filter(|section| section.address() != 0) {
        let listed = named(&map["sections"], section.name().unwrap());
        assert_eq!(listed["address"], section.address());
        assert_eq!(listed["size"], section.size());
    }
    let piece = named(&named(&map["sections"], ".text")["pieces"], ".text.clamp_to_range");
    let symbol = output.symbol_by_name("clamp_to_range").unwrap();
    assert_eq!(piece["file"], "clamp.o");
    assert_eq!(named(&piece["symbols"], "clamp_to_range")["address"], symbol.address());
    let registers = named(&named(&map["kernels"], "run")["resources"], "registers");
    assert!(registers["value"].as_u64() >= registers["declared"].as_u64());
}

#[test]
fn the_map_is_written_when_a_budget_is_exceeded() {
    let sandbox = sandbox();
    sandbox.write("budget.ld", r#"ASSERT(SIZEOF(.text) < 4, "the code is too large")"#);
    sandbox.gpuld(&format!("{LINK} budget.ld -Map out.map")).fails_with(&["the code is too large"]);
    assert_has_line(&String::from_utf8(sandbox.read("out.map")).unwrap(), &["clamp_to_range"]);
    assert!(!sandbox.path("out").exists());
}

#[test]
fn why_live_follows_the_references_back_to_a_root() {
    let answer = sandbox().gpuld(&format!("{LINK} --why-live=clamp_*")).succeeds();
    let position = |name| answer.find(name).unwrap_or_else(|| panic!("no {name} in:\n{answer}"));
    assert!(position("clamp_to_range") < position("area.o"), "{answer}");
    assert!(position("area.o") < position("main.o"), "{answer}");
}

#[test]
fn why_extract_names_the_referrer_the_member_and_the_symbol() {
    let sandbox = sandbox();
    let printed = sandbox.gpuld(&format!("{LINK} --why-extract=-")).succeeds();
    let expected =
        "reference\textracted\tsymbol\nmain.o\tlibgeometry.a(area.o)\tgeometry::area(int, int)\n";
    assert_eq!(printed, expected);
    sandbox.gpuld(&format!("{LINK} --why-extract=why.txt")).succeeds();
    assert_eq!(sandbox.read("why.txt"), expected.as_bytes());
}

#[test]
fn print_gc_sections_lists_what_went_and_nothing_else() {
    let printed = sandbox().gpuld(&format!("{LINK} --print-gc-sections")).succeeds();
    assert_has_line(&printed, &["clamp.o", ".text.never_called"]);
    assert!(!printed.contains("clamp_to_range"), "{printed}");
}

#[test]
fn trace_symbol_shows_each_file_that_mentions_it() {
    for option in ["--trace-symbol=clamp_to_range", "-y clamp_to_range"] {
        let printed = sandbox().gpuld(&format!("{LINK} {option}")).succeeds();
        assert_has_line(&printed, &["libgeometry.a(area.o)", "reference", "clamp_to_range"]);
        assert_has_line(&printed, &["clamp.o", "definition", "clamp_to_range"]);
        assert!(!printed.contains("main.o"), "{printed}");
    }
}

#[test]
fn asking_for_explanations_does_not_change_the_output() {
    let sandbox = sandbox();
    sandbox.gpuld(LINK).succeeds();
    let plain = sandbox.read("out");
    sandbox
        .gpuld(&format!("{LINK} -M --why-live=* --why-extract=- --print-gc-sections"))
        .succeeds();
    assert!(sandbox.read("out") == plain);
}
