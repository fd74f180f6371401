//! What gpuld does not know, or cannot register, is never lost in silence.

use crate::project::{MAIN, Project, device_object};
use gpuld_formats::archive;

/// The start of an x86-64 object of each format, which is all that tells them apart.
fn foreign_objects() -> [(&'static str, Vec<u8>); 3] {
    let padded = |start: &[u8]| [start, &[0; 64]].concat();
    let program = [&b"MZ"[..], &[0; 0x3a], &[0x40, 0, 0, 0], &padded(b"PE\0\0")].concat();
    [
        ("COFF", padded(b"\x64\x86\x01")),
        ("COFF", program),
        ("Mach-O", padded(b"\xcf\xfa\xed\xfe\x07")),
    ]
}

#[test]
fn files_of_windows_and_macos_hosts_are_refused_with_the_reason() {
    let project = Project::recorded("nvcc");
    let targets = "-targets=host-x86_64-pc-windows-msvc,hip-amdgcn-amd-amdhsa--gfx90a";
    for (format, object) in foreign_objects() {
        let library =
            archive::write(vec![(b"member.obj".to_vec(), object.clone().into())]).unwrap();
        project.write("foreign.lib", library.join());
        project.write("foreign.obj", object);
        for (file, kind) in [("foreign.obj", "o"), ("foreign.lib", "a")] {
            for line in [
                format!("wrap --emit-object util.o {file} -o out"),
                format!("dlink util.o {file} -o out"),
                format!(
                    "bundle -type={kind} -unbundle -allow-missing-bundles {targets} -input={file} -outputs=out,b"
                ),
                format!("package {file} -o out"),
                format!("fatbin --create=out --image2=kind=reloc,file={file}"),
                format!("extract {file} -o out"),
                format!("inspect {file}"),
            ] {
                project.gpuld(&line).fails_with(&[file, format, "Windows and macOS"]);
            }
            let bytes = project.read(file);
            let error = gpuld::wrap(&[gpuld::Input::new(file, &bytes)], &gpuld::Options::new())
                .unwrap_err();
            assert!(error.to_string().contains("Windows and macOS"), "{error}");
        }
        let line = format!("bundle -type=o {targets} -inputs=foreign.obj,util.o -output=out");
        project.gpuld(&line).fails_with(&[format, "Windows and macOS"]);
    }
    assert!(!project.path("out").exists());
}

#[test]
fn triples_of_windows_and_macos_hosts_are_refused_with_the_reason() {
    let project = Project::recorded("nvcc");
    project.hip("a", MAIN, &["gfx90a +k"]);
    for triple in ["x86_64-pc-windows-msvc", "x86_64-w64-mingw32", "arm64-apple-macosx14.0"] {
        for line in ["wrap --emit-object a.images", "wrap /out:a.exe a.obj", "dlink util.o"] {
            let line = format!("{line} --host-triple={triple} -o out");
            project.gpuld(&line).fails_with(&[triple, "Windows and macOS"]);
        }
        project
            .gpuld(&format!("package -o cpu --image=file=a.o,triple={triple},kind=openmp"))
            .succeeds();
        project.gpuld("wrap --emit-object cpu -o out").fails_with(&[triple, "Windows and macOS"]);
    }
}

#[test]
fn an_unknown_image_is_an_error_in_an_object_and_a_warning_in_a_library() {
    let project = Project::new();
    project.write("known.o", device_object("gfx90a", "+k"));
    project.write("text.o", "INPUT(known.o)");
    project.hip("main", "void f(void); int main(void) { f(); }", &[]);
    let known = "--image=file=known.o,triple=amdgcn-amd-amdhsa,arch=gfx90a,kind=hip";
    for (image, name) in [
        ("file=known.o,triple=future-gpu,kind=hip", "future-gpu"),
        ("file=known.o,triple=amdgcn-amd-amdhsa,arch=gfx90a,kind=sycl", "sycl"),
        ("file=text.o,triple=amdgcn-amd-amdhsa,arch=gfx1100,kind=hip", "gfx1100 is not an object"),
    ] {
        project.gpuld(&format!("package -o both {known} --image={image}")).succeeds();
        let source =
            "DEVICE_CODE(\"both\"); __asm__(\".ident \\\"clang version 99\\\"\"); void f(void) {}";
        project.hip("a", source, &[]);
        project.sh("ar rc liba.a a.o").succeeds();
        project.gpuld("wrap --emit-object a.o -o out").fails_with(&[
            "a.o",
            name,
            "clang version 99",
        ]);
        let said = project.gpuld("wrap --emit-object main.o liba.a -o out").exits_with(0).stderr;
        assert!(said.contains("warning: liba.a(a.o)") && said.contains(name), "{said}");
        assert_eq!(project.bundled("out"), ["gfx90a k"]);
    }
}

#[test]
fn inputs_that_cannot_be_registered_are_errors() {
    let project = Project::new();
    let wrap = |file: &str| project.gpuld(&format!("wrap --emit-object {file} -o out"));
    project.hip(
        "newer",
        "__attribute__((section(SECTION))) struct entry e = {0, 2};",
        &["gfx90a +k"],
    );
    wrap("newer.o").fails_with(&["newer.o", "llvm_offload_entries", "version"]);
    wrap("newer0.o").fails_with(&["newer0.o", "an AMDGPU ELF file"]);
    project.write("narrow.s", ".section .llvm.offloading, \"e\"; .incbin \"newer.images\"\n");
    project.sh("as --32 narrow.s -o narrow.o").succeeds();
    wrap("narrow.o").fails_with(&["narrow.o", "unsupported"]);
}

#[test]
fn mixing_clangs_two_drivers_is_named() {
    let project = Project::new();
    project.hip("new", MAIN, &["gfx90a +k"]);
    project.hip("host", "extern char __hip_fatbin_1[]; void *p = __hip_fatbin_1;", &[]);
    project.hip("linked", "char __hip_fatbin_1[1];", &[]);
    let targets = "-type=o -targets=host-x86_64-pc-linux-gnu,hip-amdgcn-amd-amdhsa--gfx90a";
    project.gpuld(&format!("bundle {targets} -inputs=host.o,new0.o -output=old.o")).succeeds();
    project.wrap("new.o old.o ./rt.so").fails_with(&["old.o", "old offload driver"]);
    project.wrap("new.o old.o linked.o ./rt.so").succeeds();
    for line in [
        format!("bundle {targets} -unbundle -allow-missing-bundles -input=new.o -outputs=a,b"),
        "dlink new.o".into(),
    ] {
        let said = project.gpuld(&line).exits_with(0).stderr;
        assert!(said.contains("new.o is from clang's new offload driver"), "{said}");
    }
}

#[test]
fn a_compiler_option_that_is_dropped_gets_a_warning() {
    let project = Project::recorded("hip");
    let warnings = |option: &str| {
        let line = format!("wrap --emit-object main.o util.o libx.a --device-compiler={option}");
        project.gpuld(&line).exits_with(0).stderr
    };
    assert_eq!(warnings("-flto=full"), "");
    assert_eq!(warnings("-fno-slp-vectorize").matches("-fno-slp-vectorize").count(), 1);
}

#[test]
fn an_unknown_fatbin_entry_is_listed_with_a_warning_that_names_its_toolkit() {
    let project = Project::recorded("nvcc");
    project.gpuld("dlink -arch=sm_80,sm_86 --keep util.o -o a.o").succeeds();
    let mut fatbin = project.read("a.fatbin");
    fatbin[16..18].copy_from_slice(&0x4000u16.to_le_bytes());
    project.write("future.fatbin", fatbin);
    for command in ["inspect", "extract"] {
        let said = project.gpuld(&format!("{command} future.fatbin")).exits_with(0).stderr;
        assert!(
            ["future.fatbin", "kind 0x4000", "CUDA 12.9"].iter().all(|part| said.contains(part)),
            "{said}"
        );
    }
}
