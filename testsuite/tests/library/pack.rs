use super::*;
use gpuld::{bundle, fatbin};
use gpuld_formats::bundle::expand;

/// Holds the linked example, and copies whose headers name other targets.
fn code_objects() -> Sandbox {
    const FLAGS: std::ops::Range<usize> = 48..52;
    let sandbox = saxpy();
    let mut image = command_output(&sandbox, &format!("link -shared {AMDGPU}"));
    sandbox.write("gfx1100", &image);
    for (name, flags) in [("gfx90a", 0x53f_u32), ("gfx90a:xnack+", 0x73f)] {
        image[FLAGS].copy_from_slice(&flags.to_le_bytes());
        sandbox.write(name, &image);
    }
    sandbox
}

#[test]
fn a_bundle_labels_each_image_from_its_header() {
    let sandbox = code_objects();
    let hip = "hipv4-amdgcn-amd-amdhsa-";
    let targets = format!("host-x86_64-unknown-linux-gnu,{hip}-gfx1100,{hip}-gfx90a:xnack+");
    let files = "-inputs=/dev/null,gfx1100,gfx90a:xnack+ -output=expected";
    sandbox
        .gpuld(&format!("bundle -type=o -bundle-align=4096 -targets={targets} {files}"))
        .succeeds();
    let pack = |options| call(bundle, &sandbox, "gfx1100 gfx90a:xnack+", &options).unwrap();
    assert_eq!(pack(Options::new()).bytes(), sandbox.read("expected"));

    let compressed = pack(Options::new().compress(true)).into_bytes();
    assert!(compressed.starts_with(b"CCOB"));
    assert_eq!(expand(&compressed).unwrap(), sandbox.read("expected"));
}

#[test]
fn a_bundle_takes_only_what_a_runtime_can_choose_and_load() {
    let sandbox = code_objects();
    sandbox.write("cut", &sandbox.read("gfx1100")[..1000]);
    for (images, code, part) in [
        ("gfx1100 gfx1100", Code::TargetMismatch, "same processor"),
        ("gfx90a:xnack+ gfx1100 gfx90a", Code::TargetMismatch, "same processor"),
        ("kernel.o", Code::Unsupported, "kernel.o is not linked"),
        ("kernel.cubin", Code::BadInput, "kernel.cubin is a cubin"),
        ("cut", Code::BadInput, "cut"),
        ("", Code::Usage, "no inputs"),
    ] {
        assert_fails(call(bundle, &sandbox, images, &Options::new()), code, part);
    }
}

#[test]
fn a_fatbin_labels_cubins_and_ptx() {
    let sandbox = Sandbox::copy_of("containers/recorded/inputs");
    sandbox.write("c-string", [sandbox.read("13.0.ptx"), vec![0]].concat());
    let images = "--image3=kind=elf,sm=90a,file=90a.cubin --image3=kind=ptx,sm=80,file=13.0.ptx";
    for (compress, option) in [(false, "--compress=false"), (true, "--compress-all")] {
        sandbox.gpuld(&format!("fatbin -64 --create=expected {option} {images}")).succeeds();
        for names in ["90a.cubin 13.0.ptx", "90a.cubin c-string"] {
            let output = call(fatbin, &sandbox, names, &Options::new().compress(compress));
            assert_eq!(output.unwrap().bytes(), sandbox.read("expected"));
        }
    }
    sandbox.write("no-target", ".version 8.0\n");
    for (name, part) in [("host.o", "not a cubin or PTX"), ("no-target", ".target")] {
        assert_fails(call(fatbin, &sandbox, name, &Options::new()), Code::BadInput, part);
    }
}

#[test]
fn a_bundle_does_not_take_a_processor_that_has_no_name() {
    let sandbox = Sandbox::copy_of("inspect/built");
    let mut image = sandbox.read("kernels.hsaco");
    image[48] = 0xfe;
    sandbox.write("future.hsaco", image);
    let result = call(gpuld::bundle, &sandbox, "future.hsaco", &Options::new());
    assert_fails(result, Code::Unsupported, "processor 0xfe");
}
