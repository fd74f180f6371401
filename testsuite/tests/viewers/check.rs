//! `gpuld check`. What an assertion means is taken from a link.

use super::{column, json_of, sandbox};
use gpuld_testsuite::{Outcome, Sandbox, case_path, entries};
use serde_json::{Value, json};

fn check(sandbox: &Sandbox, script: &str, arguments: &str) -> Outcome {
    sandbox.write("b.ld", script);
    sandbox.gpuld(&format!("check -T b.ld {arguments}"))
}

/// The kernels that break the script's first failing assertion, as `NAME RESOURCE`, sorted.
fn over(script: &str, arguments: &str) -> Vec<String> {
    let printed = check(&sandbox(), script, &format!("--json {arguments}")).exits_with(1).stdout;
    let verdict: Value = serde_json::from_str(&printed).unwrap();
    let kernels = verdict["failures"][0]["kernels"].as_array().unwrap().iter();
    let text = |kernel: &Value, field: &str| kernel[field].as_str().unwrap().to_owned();
    let mut names = Vec::from_iter(
        kernels.map(|kernel| text(kernel, "name") + " " + &text(kernel, "resource")),
    );
    names.sort();
    names
}

/// Links a case, and requires that the image has each figure of the link's map, to the unit.
fn agrees_with_the_link(case: &str, target: &str) -> usize {
    let sandbox = Sandbox::of_case(case, target);
    let (objects, options) =
        if case.starts_with("cuda") { ("cubin", "") } else { ("o", "-shared") };
    let files = entries(sandbox.root()).into_iter();
    let inputs = files.filter(|path| path.extension().is_some_and(|end| end == objects));
    let inputs = Vec::from_iter(inputs.map(|path| path.display().to_string())).join(" ");
    let link = format!("link {options} {inputs} -o image");
    sandbox.gpuld(&format!("{link} -Map=map.json")).succeeds();
    let map: Value = serde_json::from_slice(&sandbox.read("map.json")).unwrap();
    let mut conditions = Vec::new();
    for kernel in map["kernels"].as_array().unwrap() {
        for resource in &kernel["resources"].as_array().unwrap()[..3] {
            let function = resource["name"].as_str().unwrap().to_uppercase();
            conditions
                .push(format!("KERNEL_{function}({}) == {}", kernel["name"], resource["value"]));
        }
    }
    for section in
        map["sections"].as_array().unwrap().iter().filter(|section| section["space"] != "none")
    {
        conditions.push(format!("SIZEOF({}) == {}", section["name"], section["size"]));
    }
    let script =
        String::from_iter(conditions.iter().map(|test| format!("ASSERT({test}, wrong)\n")));
    check(&sandbox, &script, "image").succeeds();
    sandbox.gpuld(&format!("{link} -T b.ld")).succeeds();
    let opposite = check(&sandbox, &script.replace("==", "!="), "image").exits_with(1).stdout;
    assert!(opposite.contains(&format!("failed: {0} of {0} ", conditions.len())), "{opposite}");
    conditions.len()
}

#[test]
fn a_budget_means_what_it_means_in_a_link() {
    let mut conditions = 0;
    for case in [
        "cuda/recursion",
        "cuda/shared-memory",
        "cuda/dynamic-shared",
        "cuda/barriers-registers",
        "cuda/data",
        "amdgpu/cross-call",
        "amdgpu/two-kernels",
        "amdgpu/classes",
    ] {
        for target in entries(&case_path(case).join("recorded")) {
            conditions += agrees_with_the_link(case, target.file_name().unwrap().to_str().unwrap());
        }
    }
    assert!(conditions > 100, "{conditions}");
}

#[test]
fn lists_every_kernel_that_is_over_and_no_other() {
    let (scale, fill) = ("_Z5scalePiPd", "_Z4fillIiEvPT_");
    let named = |names: &[&str], resource| {
        Vec::from_iter(names.iter().map(|name| format!("{name} {resource}")))
    };
    let cubin = |script| over(script, "kernels.cubin");
    assert_eq!(
        cubin("ASSERT(KERNEL_REGISTERS(*) < 2, x)"),
        named(&[fill, scale, "divide"], "registers")
    );
    assert_eq!(cubin("ASSERT(KERNEL_SHARED(*) < 256, x)"), named(&[scale], "shared"));
    assert_eq!(
        cubin(
            "ASSERT(KERNEL_REGISTERS(*) < 256 && KERNEL_SHARED(divide) == 0 && KERNEL_SHARED(s*) == 0, x)"
        ),
        named(&[scale], "shared")
    );
    // Through symbols, before their assignment too, and in an assignment to the location counter.
    assert_eq!(
        cubin("ASSERT(most < limit, x) limit = 2; limit *= 64; most = KERNEL_SHARED(*);"),
        named(&[scale], "shared")
    );
    assert_eq!(
        cubin("SECTIONS { . = ASSERT(KERNEL_SHARED(*) == 0, x); }"),
        named(&[scale], "shared")
    );
    assert_eq!(
        over("ASSERT(KERNEL_SHARED(*) == 0, x)", "package.whl"),
        named(&[scale; 3], "shared")
    );
}

#[test]
fn the_kernels_of_a_target_count_together_and_sections_by_image() {
    let sandbox = sandbox();
    // The library has these two in different images.
    check(&sandbox, "ASSERT(KERNEL_SHARED(scale) + KERNEL_SHARED(divide) == 256, x)", "libhip.so")
        .succeeds();
    check(&sandbox, "ASSERT(counter > ADDR(.text), x)", "libhip.so").succeeds();
    sandbox.write("b.ld", "\nASSERT(!DEFINED(counter) || SIZEOF(.text) == 0, \"has code\")");
    let failure = &json_of(&sandbox, "check -T b.ld libhip.so", 1)["failures"][0];
    assert_eq!((&failure["line"], &failure["message"]), (&json!(2), &json!("has code")));
    assert_eq!(column(&failure["images"], "image"), json!([0, 1]));
    sandbox.write("b.ld", "PROVIDE(limit = 0); ASSERT(KERNEL_SHARED(*) <= limit, x)");
    assert_eq!(json_of(&sandbox, "check -T b.ld libhip.so", 1)["failures"][0]["images"], json!([]));
}

#[test]
fn takes_the_script_of_a_link() {
    let sandbox = sandbox();
    sandbox.write(
        "scripts/limits.ld",
        "MEMORY { ram (rwx) : ORIGIN = 0, LENGTH = 16K } PROVIDE(counter = 1);",
    );
    let script = "INCLUDE limits.ld
        SECTIONS { .text : { start = .; *(.text) end = .; } }
        ASSERT(end - start == SIZEOF(.text) && SIZEOF(.text) < LENGTH(ram) && counter != 1, x)";
    sandbox.write("b.ld", script);
    sandbox.gpuld("link -shared kernels.o -L scripts -T b.ld -o image").succeeds();
    check(&sandbox, script, "-L scripts image").succeeds();
    let refused = check(&sandbox, script, "-L scripts kernels.hsaco").exits_with(2).stderr;
    assert!(refused.contains("b.ld:3:16: it uses a value that only a link knows"), "{refused}");
}

#[test]
fn what_cannot_be_applied_is_an_error() {
    let sandbox = sandbox();
    for (script, file, part) in [
        ("ASSERT(. < 4K, x)", "kernels.hsaco", "does not tell the location counter"),
        ("ASSERT(LOADADDR(.text), x)", "kernels.hsaco", "does not tell a load address"),
        ("SECTIONS { .text : { ASSERT(SIZEOF(.text), x); } }", "kernels.hsaco", "up to here"),
        (
            "SECTIONS { tables : { *(.x) } } ASSERT(!SIZEOF(tables), x)",
            "kernels.cubin",
            "tables held",
        ),
        ("ASSERT(divide, x)", "kernels.cubin", "no code address for divide"),
        ("ASSERT(KERNEL_STACK(misspelt) == 0, x)", "libhip.so", "no kernel matches misspelt"),
        ("ASSERT(misspelt, x)", "libhip.so", "symbol not found: misspelt"),
        ("ASSERT(1 / DEFINED(counter), x)", "libhip.so", "division by zero"),
        ("x = y + 1; y = x; ASSERT(x, x)", "libhip.so", "have not settled"),
        ("limit = 64;", "libhip.so", "has no ASSERT"),
        ("ASSERT(1, x)", "libmixed.a", "libmixed.a has no linked device code"),
        ("ASSERT(1 x)", "libhip.so", "b.ld:1:"),
    ] {
        let stderr = check(&sandbox, script, file).exits_with(2).stderr;
        assert!(stderr.contains(part), "{script}: {stderr}");
    }
}

#[test]
fn what_is_applied_only_in_part_is_named() {
    let sandbox = sandbox();
    let script = "ASSERT(KERNEL_STACK(scale) + SIZEOF(.misspelt) == 0, x) NOCROSSREFS(.a .b)";
    let Outcome { stdout, stderr, .. } =
        check(&sandbox, script, "compressed.hipfb kernels.hsaco libmixed.a").exits_with(0);
    for part in [
        "not applied for gfx90a:xnack+",
        "section .misspelt",
        "NOCROSSREFS",
        "libmixed.a has no linked",
    ] {
        assert!(stderr.contains(part), "{stderr}");
    }
    assert!(stdout.contains("6 bitcode, 1 ptx, 1 relocatable cubin"), "{stdout}");
}
