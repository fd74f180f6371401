//! What a failed AMDGPU link says, and what it leaves behind.

use gpuld_testsuite::{Sandbox, entries};

fn sandbox() -> Sandbox {
    Sandbox::of_case("amdgpu/messages", "gfx1100")
}

#[test]
fn an_undefined_symbol_is_demangled_and_has_its_source_line() {
    sandbox().gpuld("link -shared --no-undefined main.o -o out").fails_with(&[
        "geometry::area(int, int)",
        "main.o",
        "main.cpp:5",
    ]);
}

#[test]
fn an_undefined_symbol_names_the_member_and_a_near_spelling() {
    sandbox()
        .gpuld("link -shared --no-undefined main.o libgeometry.a misspelt.o -o out")
        .fails_with(&["clamp_to_range", "libgeometry.a(area.o)", "area.cpp:4", "clamp_to_rnage"]);
}

#[test]
fn every_undefined_symbol_is_reported() {
    let sandbox = Sandbox::of_case("amdgpu/got-globals", "gfx1100");
    sandbox.gpuld("link -shared -z defs a.o -o out").fails_with(&["counter", "table", "twice"]);
}

#[test]
fn a_duplicate_symbol_shows_both_definitions() {
    sandbox()
        .gpuld("link -shared rival.o --whole-archive libgeometry.a clamp.o -o out")
        .fails_with(&[
            "geometry::area(int, int)",
            "rival.o",
            "rival.cpp:2",
            "libgeometry.a(area.o)",
            "area.cpp:3",
        ]);
}

#[test]
fn a_target_mismatch_names_both_files_and_both_settings() {
    let sandbox = Sandbox::of_case("amdgpu/targets", "gfx1100");
    let mismatch = |files: &str, parts: &[&str]| {
        sandbox.gpuld(&format!("link -shared {files} -o out")).fails_with(parts);
    };
    mismatch("v6.o generic.o", &["v6.o", "gfx90a", "generic.o", "gfx11-generic"]);
    // The first file says nothing about xnack, so it is not the one to blame.
    mismatch("v6.o xnack-on.o xnack-off.o", &["xnack-on.o", "xnack+", "xnack-off.o", "xnack-"]);
    mismatch("sramecc-on.o sramecc-off.o", &["sramecc-on.o", "sramecc+", "sramecc-off.o"]);

    sandbox.write("old.o", sandbox.read("v4.o"));
    sandbox.write("new.o", sandbox.read("v6.o"));
    mismatch("old.o new.o", &["old.o", "4", "new.o", "6", "code object"]);
}

#[test]
fn a_relocation_out_of_range_gives_its_place_and_the_range() {
    let sandbox = Sandbox::of_case("amdgpu/relocations", "gfx1100");
    sandbox
        .gpuld("link branch.o -Ttext=0x40000 --section-start=.target=0x60004 -o out")
        .fails_with(&["branch.o", ".text", "target", "131072", "131071"]);
}

#[test]
fn a_truncated_input_is_named() {
    let sandbox = sandbox();
    for name in ["area.o", "libgeometry.a"] {
        let whole = sandbox.read(name);
        for length in (9..whole.len() - 1).step_by(whole.len() / 40) {
            sandbox.write("damaged", &whole[..length]);
            sandbox.gpuld("link -shared main.o damaged clamp.o -o out").fails_with(&["damaged"]);
        }
    }
}

#[test]
fn a_damaged_byte_never_crashes_the_linker() {
    let sandbox = sandbox();
    let whole = sandbox.read("area.o");
    for position in (0..whole.len()).step_by(7) {
        let mut damaged = whole.clone();
        damaged[position] ^= 0xa5;
        sandbox.write("damaged.o", damaged);
        let outcome = sandbox.gpuld("link -shared --gc-sections main.o damaged.o clamp.o -o out");
        assert!(matches!(outcome.status, Some(0 | 1)), "byte {position}: {outcome:?}");
        assert!(!outcome.stderr.contains("panicked"), "byte {position}: {outcome:?}");
    }
}

#[test]
fn a_file_that_is_no_input_at_all_is_named() {
    let sandbox = sandbox();
    sandbox.write("picture.o", b"\x89PNG\r\n\x1a\n\0\0\0\0");
    sandbox.gpuld("link -shared clamp.o picture.o -o out").fails_with(&["picture.o"]);
    sandbox.gpuld("link -shared clamp.o . -o out").fails_with(&["directory"]);
}

#[test]
fn an_object_without_a_section_table_is_named() {
    let cubins = Sandbox::of_case("cuda/calls", "sm_80");
    for (sandbox, name) in [(sandbox(), "clamp.o"), (cubins, "a.cubin")] {
        let mut object = sandbox.read(name);
        object[40..48].fill(0);
        sandbox.write(name, object);
        sandbox.gpuld(&format!("link {name} -o out")).fails_with(&[name, "no sections"]);
    }
}

#[test]
fn compact_relocations_are_refused_rather_than_ignored() {
    let sandbox = Sandbox::of_case("amdgpu/rarities", "gfx1100");
    sandbox.gpuld("link -shared compact.o -o out").fails_with(&["compact.o", "CREL"]);
}

#[test]
fn a_thin_archive_names_its_missing_member() {
    let sandbox = sandbox();
    std::fs::remove_file(sandbox.path("area.o")).unwrap();
    sandbox.gpuld("link -shared main.o libthin.a -o out").fails_with(&["libthin.a", "area.o"]);
}

#[test]
fn a_failure_leaves_the_old_output_and_no_litter() {
    let sandbox = sandbox();
    sandbox.write("out", "the old output");
    sandbox.write("budget.ld", r#"ASSERT(SIZEOF(.text) < 4, "too large")"#);
    sandbox.write("branch.o", Sandbox::of_case("amdgpu/relocations", "gfx1100").read("branch.o"));
    let before = entries(sandbox.root());
    // One failure in each phase: options, inputs, resolution, layout, writing.
    for arguments in [
        "--no-such-option clamp.o",
        "-shared missing.o",
        "-shared area.o rival.o",
        "-shared clamp.o -T budget.ld",
        "branch.o -Ttext=0x40000 --section-start=.target=0x900000",
    ] {
        sandbox.gpuld(&format!("link {arguments} -o out")).fails_with(&["error"]);
        assert_eq!(sandbox.read("out"), b"the old output", "{arguments}");
        assert_eq!(entries(sandbox.root()), before, "{arguments}");
    }
}

/// `-r` leaves `R_AMDGPU_NONE` where a relocation pointed into a discarded group, and lld then
/// refuses its own output.
#[test]
fn a_partial_link_that_discarded_a_group_links_again() {
    let sandbox = Sandbox::of_case("amdgpu/frames", "gfx1100");
    sandbox.gpuld("link -r a.o b.o -o partial.o").succeeds();
    sandbox.gpuld("link -shared partial.o -o out").succeeds();
    assert!(sandbox.gpuld("dump out").succeeds().contains("second"));
}

/// Clang's old HIP driver passes lld an empty file for each host object without device code.
#[test]
fn an_empty_file_is_an_error_unless_the_command_line_is_llds() {
    let sandbox = sandbox();
    sandbox.write("empty.o", b"");
    sandbox.gpuld("link -shared rival.o empty.o -o out").fails_with(&["empty.o is empty"]);
    sandbox.gpuld("link -m elf64_amdgpu -shared rival.o empty.o -o out").succeeds();
    sandbox.gpuld("link -m elf64_amdgpu -shared empty.o -o out").succeeds();
}
