//! `--icf` and `--gc-sections`. The live tests also walk such links beside the plain ones.

use super::{case, link, pointer, scripted, symbol, value};
use gpuld_formats::elf::{Elf, Place};
use gpuld_testsuite::Sandbox;

const DEAD: [&str; 3] = [
    "_ZZ12never_callediE14dead_constants",
    "_ZZ12never_callediE10dead_table",
    "_ZZ12never_callediE11dead_zeroes",
];
const LIVE_BYTES: &str = "_ZZ11read_tablesiE10live_bytes";
const LIVE_VECTOR: &str = "_ZZ11read_tablesiE11live_vector";

fn both_targets() -> [Sandbox; 2] {
    ["sm_80", "sm_100"].map(|target| Sandbox::of_case("cuda/reductions", target))
}

fn has(cubin: &[u8], name: &str) -> bool {
    symbol(cubin, name).is_some()
}

fn bytes_of<'a>(cubin: &'a [u8], name: &str) -> &'a [u8] {
    let variable = symbol(cubin, name).unwrap();
    let Place::Section(index) = variable.place() else { panic!("{name} is not defined") };
    let section = Elf::parse(cubin).unwrap().section(index).data();
    &section[variable.value() as usize..][..variable.size() as usize]
}

fn file_offset(cubin: &[u8], section: &str) -> u64 {
    Elf::parse(cubin).unwrap().section_by_name(section.as_bytes()).unwrap().file_offset()
}

fn holds(cubin: &[u8], text: &str) -> bool {
    cubin.windows(text.len()).any(|window| window == text.as_bytes())
}

#[test]
fn equal_chains_of_calls_fold_and_one_that_ends_elsewhere_does_not() {
    for sandbox in both_targets() {
        let cubin = link(&sandbox, "--icf=safe");
        assert!(has(&cubin, "_Z5chaini") && has(&cubin, "_Z5scalei"));
        assert!(!has(&cubin, "_Z11other_chaini") && !has(&cubin, "_Z11other_scalei"));
        assert!(has(&cubin, "_Z10near_chaini") && has(&cubin, "_Z10near_scalei"));
    }
}

#[test]
fn addresses_stay_apart_unless_all_is_asked_for() {
    for sandbox in both_targets() {
        let are_equal = |options| {
            let cubin = link(&sandbox, options);
            pointer(&cubin, "steps", 0).unwrap() == pointer(&cubin, "steps", 8).unwrap()
        };
        assert!(!are_equal("--icf=safe"));
        assert!(are_equal("--icf=all"));
        assert!(!are_equal("--icf=all --keep-unique=_Z3addi"));
        assert!(!are_equal("--icf=all --icf=none"));
    }
}

#[test]
fn equal_kernels_keep_their_sections_and_share_their_bytes() {
    for sandbox in both_targets() {
        let shares = |options, prefix: &str, other: &str| {
            let cubin = link(&sandbox, options);
            assert!(has(&cubin, "twin") && has(&cubin, other));
            let [twin, other] = ["twin", other].map(|name| format!("{prefix}{name}"));
            file_offset(&cubin, &twin) == file_offset(&cubin, &other)
        };
        assert!(shares("--icf=safe", ".text.", "other_twin"));
        assert!(shares("--icf=safe", ".nv.constant0.", "other_twin"));
        // The same bytes, which the driver has to relocate differently.
        assert!(!shares("--icf=all", ".text.", "near_twin"));
        assert!(!shares("--icf=all --keep-unique=twin", ".text.", "other_twin"));
        assert!(!shares("", ".text.", "other_twin"));
    }
}

#[test]
fn a_function_that_is_asked_for_by_name_is_not_folded() {
    let sandbox = case("reductions");
    assert!(has(&link(&sandbox, "--icf=all -u _Z11other_scalei"), "_Z11other_scalei"));
    sandbox.write("keep.ld", "SECTIONS { .text : { KEEP(*(.text._Z11other_chaini)) } }");
    assert!(has(&link(&sandbox, "--icf=all -T keep.ld"), "_Z11other_chaini"));
    let partial = sandbox.gpuld("link a.cubin b.cubin -r --icf=all -o out").exits_with(0);
    assert!(partial.stderr.contains("--icf has no effect with -r"), "{}", partial.stderr);
    assert!(has(&sandbox.read("out"), "_Z11other_chaini"));
}

#[test]
fn data_that_only_removed_code_uses_goes_and_the_rest_moves_together() {
    for sandbox in both_targets() {
        let (plain, collected) = (link(&sandbox, ""), link(&sandbox, "--gc-sections"));
        for name in DEAD.into_iter().chain(["_Z18only_in_dead_tablei"]) {
            assert!(has(&plain, name) && !has(&collected, name), "{name}");
        }
        assert!(holds(&plain, "dead text") && !holds(&collected, "dead text"));
        for name in [LIVE_BYTES, LIVE_VECTOR, "visible", "bias", "near_bias"] {
            assert_eq!(bytes_of(&plain, name), bytes_of(&collected, name), "{name}");
        }
        assert_eq!(value(&collected, LIVE_VECTOR) % 16, 0);
        let names = "_ZZ11read_tablesiE10live_names";
        assert_eq!(pointer(&collected, names, 8), pointer(&plain, names, 8));
        assert_eq!(bytes_of(&collected, &pointer(&plain, names, 8).unwrap().0), b"more\0");
        assert!(has(&collected, "managed") && holds(&collected, "_registered"));
    }
}

#[test]
fn removed_constants_leave_their_room_to_others() {
    let sandbox = case("reductions");
    let script = "ASSERT(SIZEOF(.nv.constant3) < 64, \"too many constants\");";
    scripted(&sandbox, script).fails_with(&["too many constants"]);
    link(&sandbox, "-T test.ld --gc-sections");
}

#[test]
fn named_variables_go_only_if_the_host_is_said_not_to_look_for_them() {
    let sandbox = case("reductions");
    let cubin = link(&sandbox, "--gc-variables");
    assert!(!has(&cubin, "visible") && !holds(&cubin, "_registered"));
    assert!(has(&cubin, "managed") && has(&cubin, "bias"));
    sandbox.write("uses.ld", "alias = visible;");
    for options in ["-u visible", "--variables-used=isib", "-T uses.ld", "-r"] {
        assert!(has(&link(&sandbox, &format!("--gc-variables {options}")), "visible"), "{options}");
    }
    let cubin = link(&sandbox, "--gc-variables -T uses.ld");
    assert_eq!(value(&cubin, "alias"), value(&cubin, "visible"));
}

#[test]
fn a_script_that_may_depend_on_offsets_keeps_its_sections_whole() {
    let sandbox = case("reductions");
    let keeps = |rule: &str| {
        sandbox.write("test.ld", format!("SECTIONS {{ .nv.constant3 : {{ {rule} }} }}"));
        has(&link(&sandbox, "--gc-sections -T test.ld"), DEAD[0])
    };
    assert!(!keeps("*(.nv.constant3)"));
    assert!(keeps("KEEP(*(.nv.constant3))"));
    assert!(keeps("start = .; *(.nv.constant3)"));
}

#[test]
fn the_explanations_name_variables_and_folds() {
    let options = "--gc-sections --icf=safe --print-gc-sections --print-icf-sections";
    let command = format!("link a.cubin b.cubin {options} --why-live=$str* --why-live=visible");
    let printed = case("reductions").gpuld(&command).succeeds();
    for line in [
        "removing unused variable never_called(int)::dead_zeroes in b.cubin:(.nv.global)",
        "removing identical section b.cubin:(.text._Z11other_chaini), a copy of a.cubin:(.text._Z5chaini)",
        "dead symbol: $str$2 in b.cubin:(.nv.global.init)",
        "  referenced by read_tables(int)::live_names in b.cubin:(.nv.global.init)",
        "  which the host may register or look up",
    ] {
        assert!(printed.lines().any(|printed| printed == line), "{line} is not in:\n{printed}");
    }
}
