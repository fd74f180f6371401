//! What the files around the cubins decide, where gpuld does more than nvlink.

use crate::{case, symbol};
use gpuld_formats::elf::Elf;
use gpuld_testsuite::{Outcome, Sandbox};

fn link(sandbox: &Sandbox, arguments: &str) -> Vec<u8> {
    sandbox.gpuld(&format!("link {arguments} -o out")).succeeds();
    sandbox.read("out")
}

fn section_size(cubin: &[u8], name: &str) -> u64 {
    Elf::parse(cubin).unwrap().section_by_name(name.as_bytes()).unwrap().size()
}

fn code(cubin: &[u8], function: &str) -> Vec<u8> {
    let name = format!(".text.{function}");
    Elf::parse(cubin).unwrap().section_by_name(name.as_bytes()).unwrap().data().to_vec()
}

#[test]
fn a_kernel_that_host_bitcode_may_use_stays() {
    let sandbox = case("kernel-removal");
    let keeps = |arguments| symbol(&link(&sandbox, arguments), "_Z10by_addressPi").is_some();
    assert!(keeps("kernels.o launch.o lto.o"));
    assert!(!keeps("kernels.o launch.o"));
}

#[test]
fn every_module_of_a_merged_object_is_linked_and_registered() {
    let sandbox = case("kernel-removal");
    // whole.o comes first, and has a place among the module IDs but no relocatable code.
    let merge = ["-r", "whole.o", "kernels.o", "launch.o", "-o", "all.o"];
    Outcome::of(sandbox.command("ld").args(merge)).succeeds();
    let merged = link(&sandbox, "all.o --ignore-host-info --register-link-binaries=merged.c");
    let apart =
        link(&sandbox, "kernels.o launch.o --ignore-host-info --register-link-binaries=apart.c");
    assert!(merged == apart);
    assert_eq!(sandbox.read("merged.c"), sandbox.read("apart.c"));
    assert!(symbol(&link(&sandbox, "all.o"), "_Z8launchedPi").is_some());
}

#[test]
fn two_different_objects_with_one_module_id_are_both_linked() {
    let sandbox = case("kernel-removal");
    link(&sandbox, "kernels.o kernels.o");
    sandbox.write("other.o", [sandbox.read("kernels.o"), vec![0; 8]].concat());
    sandbox.gpuld("link kernels.o other.o -o out").fails_with(&[
        "duplicate",
        "by_address",
        "other.o",
    ]);
}

#[test]
fn a_runtime_that_only_a_later_input_needs_is_linked() {
    let sandbox = case("input-order");
    sandbox.write("libcudadevrt.a", sandbox.read("libhelper.a"));
    assert!(symbol(&link(&sandbox, "libcudadevrt.a app.o"), "_Z6helperi").is_some());
}

#[test]
fn dynamic_shared_memory_gets_the_alignment_of_its_ptx() {
    let sandbox = case("dynamic-shared-ptx");
    // The kernel has 20 bytes of static memory, and the section ends where dynamic memory starts.
    let direct = link(&sandbox, "a.o");
    assert_eq!(section_size(&direct, ".nv.shared.run"), 64);
    assert_eq!(section_size(&link(&sandbox, "a.o --no-repair"), ".nv.shared.run"), 32);
    sandbox.gpuld("link -r a.o -o partial").succeeds();
    let relinked = link(&sandbox, "partial");
    assert_eq!(section_size(&relinked, ".nv.shared.run"), 64);
    assert_eq!(code(&relinked, "run"), code(&direct, "run"));
}

#[test]
fn dynamic_shared_memory_gets_the_alignment_of_its_most_demanding_declaration() {
    let sandbox = Sandbox::of_case("cuda/dynamic-shared", "sm_90-13.5");
    let cubin = link(&sandbox, "a.cubin c.cubin");
    assert_eq!(section_size(&cubin, ".nv.shared.demanding"), 0x400 + 256);
    assert_eq!(
        code(&cubin, "demanding"),
        code(&link(&sandbox, "c.cubin --no-repair"), "demanding")
    );
}

#[test]
fn the_size_of_constant_memory_is_that_of_the_final_link() {
    let sandbox = case("constant-size");
    sandbox.gpuld("link -r a.cubin -o partial").succeeds();
    let direct = code(&link(&sandbox, "a.cubin b.cubin"), "run");
    assert_eq!(code(&link(&sandbox, "partial b.cubin"), "run"), direct);
    assert_ne!(code(&link(&sandbox, "a.cubin"), "run"), direct);
}
