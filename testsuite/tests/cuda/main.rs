//! What the cubin linker does beyond nvlink: errors, scripts, constructors and repairs.
//! `parity.rs` compares the rest with nvlink's recorded output.

mod inputs;
mod reductions;
mod unknown;

use gpuld_formats::elf::{Elf, Place, Relocation, Relocations, Symbol};
use gpuld_testsuite::Sandbox;
use object::elf;

fn case(name: &str) -> Sandbox {
    Sandbox::of_case(format!("cuda/{name}"), "sm_80")
}

/// Links `a.cubin` and `b.cubin`.
fn link(sandbox: &Sandbox, options: &str) -> Vec<u8> {
    sandbox.gpuld(&format!("link a.cubin b.cubin {options} -o out")).succeeds();
    sandbox.read("out")
}

fn scripted(sandbox: &Sandbox, script: &str) -> gpuld_testsuite::Outcome {
    sandbox.write("test.ld", script);
    sandbox.gpuld("link a.cubin b.cubin -T test.ld -o out")
}

fn symbol<'a>(cubin: &'a [u8], name: &str) -> Option<Symbol<'a>> {
    let symbols = Elf::parse(cubin).unwrap().symbols(elf::SHT_SYMTAB).unwrap();
    symbols.iter().find(|symbol| symbol.name() == name.as_bytes())
}

fn value(cubin: &[u8], name: &str) -> u64 {
    symbol(cubin, name).unwrap_or_else(|| panic!("no symbol {name}")).value()
}

/// What the driver will put at an offset from a symbol: a symbol's name and an addend.
fn pointer(cubin: &[u8], name: &str, offset: u64) -> Option<(String, i64)> {
    let (file, holder) = (Elf::parse(cubin).unwrap(), symbol(cubin, name).unwrap());
    let tables = file.sections().filter(|it| matches!(it.kind(), elf::SHT_REL | elf::SHT_RELA));
    let tables = tables.filter(|table| holder.place() == Place::Section(table.info()));
    let mut relocations = tables.flat_map(|table| Relocations::unchecked(table).unwrap().iter());
    let Relocation { symbol, addend, .. } =
        relocations.find(|it| it.offset == holder.value() + offset)?;
    let target = file.symbols(elf::SHT_SYMTAB).unwrap().get(symbol).name();
    Some((String::from_utf8_lossy(target).into_owned(), addend.unwrap_or(0)))
}

#[test]
fn too_many_registers_shows_the_call_path() {
    case("error-registers").gpuld("link a.cubin b.cubin -o out").fails_with(&[
        "run (a.cubin)",
        "calls hungry(int const*) (b.cubin)",
        "32",
    ]);
}

#[test]
fn too_much_memory_lists_the_contributors_and_still_writes_the_map() {
    let sandbox = case("limits");
    sandbox.gpuld("link a.cubin b.cubin -Map map -o out").fails_with(&[
        "50000 bytes",
        "30000 bytes",
        "buffer",
        "(b.cubin)",
    ]);
    assert!(String::from_utf8(sandbox.read("map")).unwrap().contains(".nv.shared.run"));
    sandbox
        .gpuld("link a.cubin c.cubin -o out")
        .fails_with(&["40000 bytes  first_table (a.cubin)", "30000 bytes  second_table (c.cubin)"]);
    assert!(!sandbox.path("out").exists());
}

#[test]
fn a_mismatch_gives_both_values_and_both_files() {
    let expected = [
        "a.cubin defines it as 40000 bytes",
        "d.cubin declares it as 8 bytes",
        "() -> void",
        "(4 bytes) -> void",
    ];
    case("limits").gpuld("link a.cubin d.cubin -o out").fails_with(&expected);
}

#[test]
fn recursion_is_reported_with_its_cycle() {
    let message = case("recursion")
        .gpuld("link a.cubin b.cubin -Werror -o out")
        .fails_with(&["stack size of run", "cycle"]);
    assert_eq!(message.matches("statically determined").count(), 1, "{message}");
}

#[test]
fn inputs_that_cannot_be_linked_say_why() {
    let sandbox = case("inputs");
    sandbox
        .gpuld("link -arch=sm_90 main.o helper.o -o out")
        .fails_with(&["no input has code for sm_90", "sm_80"]);
    sandbox.gpuld("link -arch=sm_80 main.o lto-only.o -o out").fails_with(&["lto-only.o", "-dlto"]);
    sandbox
        .gpuld("link -arch=sm_80 main.o ptx-only.o --ptxas-path=missing -o out")
        .fails_with(&["ptx-only.o", "no ptxas"]);
    case("calls").gpuld("link -arch=sm_75 a.cubin -o out").fails_with(&["a.cubin is for sm_80"]);
}

#[test]
fn each_module_is_registered_once() {
    let sandbox = case("inputs");
    sandbox
        .gpuld(
            "link -arch=sm_80 main.o helper.o libhelpers.a --register-link-binaries=list.c -o out",
        )
        .succeeds();
    let list = String::from_utf8(sandbox.read("list.c")).unwrap();
    assert!(list.starts_with("#define NUM_PRELINKED_OBJECTS 3\n"), "{list}");
    assert_eq!(["main_cu", "helper_cu", "spare_cu"].map(|id| list.matches(id).count()), [1; 3]);
}

#[test]
fn cubins_on_demand_are_linked_only_if_needed() {
    let sandbox = case("calls");
    sandbox.gpuld("link -g c.cubin --start-lib a.cubin b.cubin --end-lib -o out").succeeds();
    assert!(symbol(&sandbox.read("out"), "run").is_none());
    sandbox.gpuld("link a.cubin --start-lib c.cubin b.cubin --end-lib -o out").succeeds();
    assert!(symbol(&sandbox.read("out"), "_Z6triplei").is_some());
}

#[test]
fn the_default_script_changes_no_byte() {
    for name in ["data", "debug", "shared-memory", "constructors", "references", "weak-templates"] {
        let sandbox = case(name);
        sandbox.write("default.ld", sandbox.gpuld("script --target cuda").succeeds());
        assert!(link(&sandbox, "") == link(&sandbox, "-T default.ld"), "{name}");
    }
}

#[test]
fn a_script_places_data_and_defines_symbols() {
    let cubin = link(&case("data"), "-T moved.ld");
    assert_eq!((value(&cubin, "ratio"), value(&cubin, "first_zeroed")), (0x100, 0x130));
    assert_eq!(value(&cubin, "after_header"), 64);
    let data = Elf::parse(&cubin).unwrap().section_by_name(b".nv.global.init").unwrap();
    assert_eq!((&data.data()[..4], data.align()), (&0x1122_3344u32.to_le_bytes()[..], 64));
}

#[test]
fn a_script_pins_a_shared_variable() {
    assert_eq!(value(&link(&case("shared-memory"), "-g -T pinned.ld"), "both"), 0x200);
}

#[test]
fn a_script_keeps_and_discards_functions() {
    let sandbox = case("dead-code");
    scripted(
        &sandbox,
        "SECTIONS { .text : { KEEP(*(.text.*dead_cycle*)) } /DISCARD/ : { *(.text.dropped) } }",
    )
    .succeeds();
    let cubin = sandbox.read("out");
    assert_eq!(
        ["_Z10dead_cyclei", "dropped", "_Z17only_from_droppedi"]
            .map(|it| symbol(&cubin, it).is_some()),
        [true, false, false]
    );
    scripted(&sandbox, "SECTIONS { /DISCARD/ : { *(.text._Z4livei) } }")
        .fails_with(&["live(int)", "/DISCARD/"]);
}

#[test]
fn budgets_see_kernels_and_sections() {
    let sandbox = case("shared-memory");
    scripted(
        &sandbox,
        r#"ASSERT(KERNEL_SHARED(wide) == 0x210 && SIZEOF(.nv.shared.in_b) == 0x190, "wrong");"#,
    )
    .succeeds();
    scripted(&sandbox, r#"ASSERT(KERNEL_REGISTERS(run) <= 8, "run has grown");"#)
        .fails_with(&["run has grown"]);
}

#[test]
fn what_a_cubin_cannot_express_is_explained() {
    let sandbox = case("data");
    for (script, expected) in [
        ("SECTIONS { .text 0x1000 : { *(.text.*) } }", "absolute code address"),
        ("SECTIONS { . = 0x1000; .text : { *(.text.*) } }", "absolute code address"),
        ("entry = run;", "code address of run"),
        ("SECTIONS { .nv.global 0x1000 : { *(.nv.global) } }", "absolute address"),
        ("SECTIONS { .nv.global.init : { QUAD(numbers) *(.nv.global.init) } }", "data command"),
        ("SECTIONS { .nv.constant3 : { *(.nv.global.init) } }", "global memory"),
        (
            "SECTIONS { .nv.constant3 : { . = 0x10000; *(.nv.constant3) } }",
            "too much global constant data",
        ),
    ] {
        scripted(&sandbox, script).fails_with(&[expected]);
    }
}

#[test]
fn sections_have_start_and_stop_symbols() {
    let sandbox = case("data");
    sandbox.write("test.ld", "SECTIONS { .nv.constant3 : { a.cubin(.nv.constant3) } tables : { b.cubin(.nv.constant3) } } from = __start_tables; to = __stop_tables;");
    let cubin = link(&sandbox, "-T test.ld");
    assert_eq!(["from", "ratio", "to"].map(|name| value(&cubin, name)), [0x10, 0x10, 0x40]);
}

#[test]
fn constructors_are_in_priority_order() {
    for target in ["sm_80", "sm_100"] {
        let sandbox = Sandbox::of_case("cuda/constructors", target);
        let cubin = link(&sandbox, "");
        for (array, functions) in [
            ("__init_array", ["first", "second", "third"]),
            ("__fini_array", ["last", "fifth", "fourth"]),
        ] {
            assert_eq!(
                [0, 8, 16].map(|offset| pointer(&cubin, array, offset).unwrap().0),
                functions
            );
            assert_eq!(pointer(&cubin, &format!("{array}_start"), 0), Some((array.into(), 0)));
            assert_eq!(pointer(&cubin, &format!("{array}_end"), 0), Some((array.into(), 24)));
        }
        // A runtime that builds its own arrays still finds the entries.
        assert_eq!(pointer(&cubin, "__init_array_object_first_a_99", 0).unwrap().0, "first");
        assert_eq!(pointer(&link(&sandbox, "--no-repair"), "__init_array_start", 0), None);
    }
}

#[test]
fn a_pointer_to_a_weak_function_is_not_left_null() {
    let sandbox = case("weak-address");
    assert_eq!(pointer(&link(&sandbox, ""), "table", 0).unwrap().0, "twice");
    assert_eq!(pointer(&link(&sandbox, "--no-repair"), "table", 0), None);
}

#[test]
fn a_partial_link_gives_the_same_code_and_memory() {
    let loaded = |cubin: &[u8]| {
        let sections = Elf::parse(cubin).unwrap().sections().filter(|it| it.has(elf::SHF_ALLOC));
        let mut sections: Vec<_> =
            sections.map(|it| (it.name().to_vec(), it.size(), it.data().to_vec())).collect();
        sections.sort();
        sections
    };
    for (name, target) in [
        ("data", "sm_80"),
        ("data", "sm_100"),
        ("shared-memory", "sm_90"),
        ("math-switch", "sm_80"),
    ] {
        let sandbox = Sandbox::of_case(format!("cuda/{name}"), target);
        sandbox.gpuld("link -r b.cubin -o partial").succeeds();
        sandbox.gpuld("link a.cubin partial -Werror -o again").succeeds();
        assert!(
            loaded(&sandbox.read("again")) == loaded(&link(&sandbox, "")),
            "{name} on {target}"
        );
    }
}

#[test]
fn a_mercury_image_that_cannot_be_linked_is_dropped_with_a_warning() {
    let sandbox = Sandbox::of_case("cuda/data", "sm_100");
    let mut damaged = sandbox.read("a.cubin");
    let capsule = Elf::parse(&damaged)
        .unwrap()
        .section_by_name(b".nv.capmerc.text.run")
        .unwrap()
        .file_offset();
    damaged[capsule as usize + 4] ^= 0xff;
    sandbox.write("a.cubin", damaged);
    sandbox.gpuld("link a.cubin b.cubin -Werror -o out").fails_with(&["Mercury", "a.cubin"]);
    let cubin = link(&sandbox, "");
    assert!(
        Elf::parse(&cubin).unwrap().sections().all(|it| !it.has(gpuld_formats::cuda::SHF_MERCURY))
    );
}

#[test]
fn why_live_names_the_kernel() {
    let answer =
        case("calls").gpuld("link a.cubin b.cubin c.cubin --why-live=_Z6triplei -o out").succeeds();
    assert!(answer.contains("triple_plus_one(int)") && answer.contains("is a kernel"), "{answer}");
}

#[test]
fn the_address_of_a_weak_kernel_counts_where_its_copy_lost() {
    let sandbox = case("weak-kernels");
    link(&sandbox, "c.cubin --no-repair");
    let dump = sandbox.gpuld("dump out").succeeds();
    assert!(dump.contains("_Z4fillIiEvPT_ address-taken"), "{dump}");
}
