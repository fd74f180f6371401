//! `gpuld slim` and `gpuld::slim` on containers and committed fixtures. What needs a host linker or a
//! vendor's reader is in `conformance/slim`.

mod choice;
mod compression;
mod files;

use gpuld::{Input, SlimOptions, Slimmed};
use gpuld_formats::fatbin::{self, Image, Kind};
use gpuld_formats::{Parts, bundle};
use gpuld_testsuite::case_path;

fn fixture(path: &str) -> Vec<u8> {
    std::fs::read(case_path(path)).unwrap()
}

/// Checks on the way that a second run changes nothing.
fn slim(bytes: &[u8], flags: &str) -> Slimmed {
    let options = SlimOptions::new().flags(flags.split_whitespace()).unwrap();
    let once = gpuld::slim(Input::new("file", bytes), &options).unwrap();
    let twice = gpuld::slim(Input::new("file", once.bytes()), &options).unwrap();
    assert!(once.bytes() == twice.bytes() && twice.savings().next().is_none(), "{flags}: {twice}");
    once
}

fn warnings(slimmed: &Slimmed) -> String {
    Vec::from_iter(slimmed.diagnostics().iter().map(gpuld::Diagnostic::message)).join("\n")
}

fn joined(parts: Parts) -> Vec<u8> {
    parts.join().into_owned()
}

/// An image for each name, such as `sm_80` or `compute_90a`. `toolkit` is `13.0` or `12.9`.
fn images(names: &str, toolkit: &str) -> Vec<Image<'static>> {
    let ptx = fixture(&format!("containers/recorded/inputs/{toolkit}.ptx")).leak();
    let cubin = fixture("containers/recorded/inputs/90a.cubin").leak();
    // The ABI version.
    cubin[8] = if toolkit == "12.9" { 7 } else { 8 };
    let (ptx, cubin) = (&*ptx, &*cubin);
    let image = |name: &str| match name.starts_with("sm_") {
        true => Image::cubin(name.parse().unwrap(), cubin).unwrap(),
        false => Image::ptx(name.parse().unwrap(), ptx, b"").unwrap(),
    };
    names.split_whitespace().map(image).collect()
}

fn fatbin_of(names: &str, toolkit: &str) -> Vec<u8> {
    joined(fatbin::write(images(names, toolkit)).unwrap())
}

fn entries(bytes: &[u8]) -> Vec<fatbin::Entry<'_>> {
    fatbin::parse(bytes).unwrap().into_iter().flat_map(|fatbin| fatbin.entries).collect()
}

fn names_in_fatbin(bytes: &[u8]) -> String {
    let name = |entry: &fatbin::Entry| match entry.kind {
        Kind::CUBIN => entry.arch.to_string(),
        _ => entry.arch.to_string().replace("sm_", "compute_"),
    };
    Vec::from_iter(entries(bytes).iter().map(name)).join(" ")
}

/// Each image is its own target ID, many times over.
fn bundle_of(target_ids: &str) -> Vec<u8> {
    let entry = |id: &str| {
        let triple = if id == "amdgcnspirv" { "spirv64" } else { "amdgcn" };
        (format!("hipv4-{triple}-amd-amdhsa--{id}"), &*id.repeat(300).into_bytes().leak())
    };
    let host = ("host-x86_64-unknown-linux-gnu-".to_owned(), &[][..]);
    let entries = [host].into_iter().chain(target_ids.split_whitespace().map(entry));
    joined(bundle::write(&Vec::from_iter(entries), 4096))
}

fn names_in_bundle(bytes: &[u8]) -> String {
    let plain = bundle::expand(bytes).unwrap();
    let entries = bundle::parse(&plain).unwrap();
    assert!(entries[0].id.starts_with("host"));
    let name = |entry: &bundle::Entry| {
        let id = bundle::EntryId::parse(entry.id).target_id.to_owned();
        assert_eq!(entry.image, id.repeat(300).as_bytes());
        assert_eq!((entry.image.as_ptr().addr() - plain.as_ptr().addr()) % 4096, 0);
        id
    };
    Vec::from_iter(entries[1..].iter().map(name)).join(" ")
}
