//! What stays for which GPU.

use super::*;
use gpuld_formats::elf::Elf;
use gpuld_formats::embedded::{Node, Part};

#[test]
fn nvidia_gpus_keep_what_the_driver_would_pick() {
    const USUAL: &str = "sm_75 sm_80 sm_86 sm_90 compute_75 compute_90";
    for (all, flags, left, lacking) in [
        (USUAL, "", USUAL, ""),
        (USUAL, "--arch=sm_80", "sm_80", ""),
        (USUAL, "--arch=sm_89,sm_90a", "sm_86 sm_90", ""),
        (USUAL, "--arch=sm_120", "compute_90", ""),
        (USUAL, "--arch=sm_70,sm_75", "sm_75", "sm_70"),
        (USUAL, "--arch=sm_80 --keep-ptx", "sm_80 compute_90", ""),
        (USUAL, "--drop-ptx", "sm_75 sm_80 sm_86 sm_90", ""),
        (USUAL, "--arch=sm_100 --drop-ptx", "", "sm_100"),
        // Tegra may or may not take a desktop cubin, and the reverse.
        (USUAL, "--arch=sm_87", "sm_80 sm_86 compute_75", ""),
        ("sm_80 sm_86 sm_87", "--arch=sm_89", "sm_86 sm_87", ""),
        ("sm_90 sm_90a sm_100a", "--arch=sm_90", "sm_90 sm_90a", ""),
        ("sm_100a sm_100f sm_120", "--arch=sm_103", "sm_100f", ""),
        ("sm_100a compute_90a compute_80", "--arch=sm_103", "compute_80", ""),
        ("compute_90a compute_80", "--arch=sm_90", "compute_90a", ""),
        ("compute_100f compute_120a", "--arch=sm_103,sm_121", "compute_100f", "sm_121"),
        ("sm_100 sm_101 sm_120", "--arch=sm_110", "sm_101", ""),
    ] {
        let slimmed = slim(&fatbin_of(all, "13.0"), flags);
        assert_eq!(names_in_fatbin(slimmed.bytes()), left, "{all} {flags}");
        let expected = format!("file: container at 0x0: no code for {lacking}");
        assert_eq!(warnings(&slimmed), if lacking.is_empty() { "" } else { &expected });
    }
}

#[test]
fn amd_gpus_keep_what_hip_would_pick() {
    const USUAL: &str =
        "gfx90a:xnack+ gfx90a:xnack- gfx1100 gfx11-generic gfx9-generic amdgcnspirv";
    for (all, gpus, left, is_lacking) in [
        (USUAL, "gfx90a", "gfx90a:xnack+ gfx90a:xnack-", false),
        (USUAL, "gfx90a:sramecc+:xnack-", "gfx90a:xnack-", false),
        (USUAL, "gfx1100", "gfx1100", false),
        (USUAL, "gfx1100,gfx1151", "gfx1100 gfx11-generic", false),
        (USUAL, "gfx908", "amdgcnspirv", false),
        ("gfx906:xnack- gfx9-generic gfx900", "gfx906", "gfx906:xnack- gfx9-generic", false),
        ("gfx906:xnack- gfx9-generic", "gfx906:xnack-", "gfx906:xnack-", false),
        ("gfx9-generic gfx9-4-generic", "gfx950", "gfx9-4-generic", false),
        ("gfx9-generic gfx90a:xnack-", "gfx90a:xnack+", "", true),
        ("gfx1030 gfx1100", "gfx1031,gfx1100", "gfx1100", true),
    ] {
        let slimmed = slim(&bundle_of(all), &format!("--arch={gpus}"));
        assert_eq!(names_in_bundle(slimmed.bytes()), left, "{all} for {gpus}");
        assert_eq!(warnings(&slimmed).contains("no code for gfx"), is_lacking, "{all} for {gpus}");
    }
}

#[test]
fn each_container_that_leaves_a_gpu_with_nothing_is_named() {
    let file = ["sm_80", "sm_90", "sm_80"].map(|names| fatbin_of(names, "13.0")).concat();
    let slimmed = slim(&file, "--arch=sm_90");
    assert_eq!(slimmed.diagnostics().len(), 2);
    assert_eq!(fatbin::parse(slimmed.bytes()).unwrap().len(), 3);
    let options = SlimOptions::new().flags(["--arch=sm_90", "--fatal-warnings"]).unwrap();
    let error = gpuld::slim(Input::new("file", &file), &options).unwrap_err();
    assert_eq!(error.diagnostics()[0].code(), gpuld::Code::TargetMismatch);
    assert!(warnings(&slim(&fatbin_of("compute_80", "13.0"), "--drop-ptx")).contains("only PTX"));
}

#[test]
fn a_vendor_that_is_not_listed_keeps_its_code() {
    let slimmed = slim(&bundle_of("gfx906 gfx1100"), "--arch=sm_90");
    assert_eq!(names_in_bundle(slimmed.bytes()), "gfx906 gfx1100");
    assert!(warnings(&slimmed).contains("lists no AMD GPU"));
}

#[test]
fn names_that_are_no_gpus_are_refused() {
    for name in ["90", "compute_90", "gfx", "gfx90A", "gfx90a:xnack", "gfx90a:xnack+:xnack-", ""] {
        let error = SlimOptions::new().flags([format!("--arch={name}")]).unwrap_err();
        assert!(error.to_string().contains("name a GPU"), "{name}: {error}");
    }
}

#[test]
fn entries_that_were_compressed_together_are_taken_apart() {
    let all = images("sm_75 sm_80 sm_90 compute_75 compute_90", "13.0");
    let file = joined(fatbin::write(fatbin::concatenate(all, |usual| usual).unwrap()).unwrap());
    let contents = |bytes, name: &str| {
        let index = names_in_fatbin(bytes).split(' ').position(|found| found == name).unwrap();
        entries(bytes)[index].contents().unwrap().into_owned()
    };
    for (gpus, left) in [("sm_75,sm_90", "sm_75 sm_90"), ("sm_80,sm_120", "sm_80 compute_90")] {
        let slimmed = slim(&file, &format!("--arch={gpus}")).into_bytes().leak();
        assert_eq!(names_in_fatbin(slimmed), left);
        left.split(' ').for_each(|name| assert_eq!(contents(slimmed, name), contents(&file, name)));
    }
}

#[test]
fn objects_that_wait_for_a_link_keep_the_listed_targets() {
    let slimmed = slim(&fixture("inspect/built/libmixed.a"), "--arch=gfx1100,sm_90");
    assert_eq!(warnings(&slimmed).lines().count(), 1);
    assert!(warnings(&slimmed).contains("(host-bitcode.o): its device code stays"));
    let entries = Node::file(slimmed.bytes()).entries(&|_| true, &|bytes| bytes.leak()).unwrap();
    let target = |node: &Node| match &node.part {
        Part::BundleEntry(id) => bundle::EntryId::parse(id).target_id.to_owned(),
        Part::OffloadEntry(entry) => entry.arch().to_owned(),
        Part::FatbinEntry(entry) => format!("kind {} {}", entry.kind.0, entry.arch),
        _ => unreachable!(),
    };
    let mut targets = Vec::from_iter(entries.iter().map(target).filter(|name| !name.is_empty()));
    targets.sort();
    assert_eq!(targets, ["gfx1100", "gfx1100", "gfx1100", "gfx90a:xnack+", "kind 1 sm_80"]);
}

#[test]
fn only_debug_sections_are_emptied() {
    let (cubin, hsaco) =
        (fixture("inspect/built/kernels.cubin"), fixture("inspect/built/kernels.hsaco"));
    let fatbin =
        joined(fatbin::write([Image::cubin("sm_80".parse().unwrap(), &cubin).unwrap()]).unwrap());
    let bundle = joined(bundle::write(&[("hip-amdgcn-amd-amdhsa--gfx1100", &hsaco[..])], 4096));
    let (fatbin, bundle) = (slim(&fatbin, "--drop-debug"), slim(&bundle, "--drop-debug"));
    assert_eq!(Vec::from_iter(bundle.savings().map(|(cause, _)| cause)), ["debug_info"]);
    let new_cubin = entries(fatbin.bytes())[0].contents().unwrap();
    let new_hsaco = bundle::parse(bundle.bytes()).unwrap()[0].image;
    for (old, new) in [(&cubin[..], &*new_cubin), (&hsaco, new_hsaco)] {
        assert!(new.len() < old.len());
        let (old, new) = (Elf::parse(old).unwrap(), Elf::parse(new).unwrap());
        for (before, after) in old.sections().zip(new.sections()) {
            let name = String::from_utf8_lossy(before.name());
            let is_dropped = name.contains("debug_") && !name.ends_with("debug_frame");
            assert_eq!(after.data(), if is_dropped { &[] } else { before.data() }, "{name}");
            assert!(after.data().is_empty() || after.file_offset() % after.align() == 0, "{name}");
        }
    }
}
