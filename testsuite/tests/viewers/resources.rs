//! `gpuld diff --resources`.

use super::{column, json_of, renamed, sandbox};
use gpuld_formats::cuda::nvinfo;
use gpuld_formats::elf::Elf;
use gpuld_testsuite::Sandbox;
use serde_json::json;

/// Writes `new.cubin`, in which `divide` has another name and every function needs 200 registers.
fn with_a_change(name: &str) -> Sandbox {
    let sandbox = sandbox();
    let mut bytes = renamed(&sandbox.read("kernels.cubin"), "divide", name);
    let section = Elf::parse(&bytes).unwrap().section_by_name(b".nv.info").unwrap();
    let records = nvinfo::records(section.data()).flatten();
    let counts = records.filter(|record| record.attribute == nvinfo::REGCOUNT);
    let places = counts.map(|record| record.payload.as_ptr().addr() - bytes.as_ptr().addr() + 4);
    Vec::from_iter(places).into_iter().for_each(|at| bytes[at] = 200);
    sandbox.write("new.cubin", bytes);
    sandbox
}

#[test]
fn shows_what_came_went_and_changed() {
    let sandbox = with_a_change("modulo");
    let changes = json_of(&sandbox, "diff --resources kernels.cubin new.cubin", 1);
    let kernels = &changes["kernels"];
    assert_eq!(column(kernels, "change"), json!(["changed", "changed", "removed", "added"]));
    assert_eq!(
        (&kernels[2]["demangled"], &kernels[3]["demangled"]),
        (&json!("divide"), &json!("modulo"))
    );
    let old = &kernels[0]["old"]["registers"];
    let text =
        sandbox.gpuld("diff --resources kernels.cubin new.cubin --top 1").exits_with(1).stdout;
    for part in [
        "2 kernels changed, 1 added, 1 removed",
        &format!("{old} -> 200"),
        "48/64 -> 8/64",
        "3 more",
    ] {
        assert!(text.contains(part), "{text}");
    }
    sandbox.gpuld("diff --resources kernels.cubin new.cubin --name nothing").succeeds();
}

#[test]
fn neither_packing_nor_the_inputs_of_a_link_count() {
    let sandbox = sandbox();
    assert_eq!(sandbox.gpuld("diff --resources kernels.hsaco repacked.hsaco").succeeds(), "");
    let [object, linked] = ["kernels.o", "kernels.hsaco"].map(|name| sandbox.read(name));
    sandbox.write("all", [&b"data"[..], &linked, &object, &linked].concat());
    let changes = json_of(&sandbox, "diff --resources kernels.hsaco all", 0);
    let target = &changes["targets"][0];
    assert_eq!(target["new"]["stored_size"], 2 * linked.len() + object.len());
    assert_eq!(target["new"]["kernels"], target["old"]["kernels"]);
}

#[test]
fn a_target_that_came_brings_its_kernels() {
    let changes = json_of(&sandbox(), "diff --resources libhip.so package.whl", 1);
    assert_eq!(column(&changes["kernels"], "target"), json!(vec!["sm_80"; 3]));
    assert_eq!(changes["added"], 3);
}

#[test]
fn markdown_keeps_names_in_their_cells() {
    let sandbox = with_a_change("`|<b>\n");
    let text =
        sandbox.gpuld("diff --resources --markdown kernels.cubin new.cubin").exits_with(1).stdout;
    assert!(text.contains("\n| `\\x60\\|<b>\\x0a` | added |"), "{text}");
    let table = text.split("\n\n").last().unwrap().replace("\\|", "");
    assert!(table.lines().all(|line| line.matches('|').count() == 10), "{text}");
    let _ = sandbox.gpuld("diff --markdown kernels.cubin new.cubin").exits_with(2);
}
