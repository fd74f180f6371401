//! What differs between the versions of LLVM that call the wrapper.

use crate::project::{MAIN, Project, device_object};
use gpuld_formats::bundle;
use gpuld_formats::elf::Elf;

#[test]
fn amdgpu_triples_join_amdgcn_ones_under_the_id_that_hip_looks_for() {
    let project = Project::new();
    for (name, triple) in [("a", "amdgpu9.0a"), ("b", "amdgpu"), ("c", "amdgcn")] {
        project.write(format!("{name}.o"), device_object("gfx90a", &format!("+{name}")));
        let image = format!("file={name}.o,triple={triple}-amd-amdhsa,arch=gfx90a,kind=hip");
        project.gpuld(&format!("package -o {name} --image={image}")).succeeds();
    }
    for (inputs, expected) in [("a", "gfx90a a"), ("a b c", "gfx90a a b c")] {
        let scoped = "--device-linker=amdgpu9.0a-amd-amdhsa=--build-id --no-canonical-prefixes";
        project.gpuld(&format!("wrap --emit-fatbin-only {scoped} {inputs} -o out")).succeeds();
        assert_eq!(project.bundled("out"), [expected]);
    }
}

#[test]
fn the_bundle_is_compressed_in_the_version_that_the_objects_runtime_reads() {
    let project = Project::new();
    project.hip("new", "KERNEL(k);", &["gfx90a +k"]);
    project.unit(
        "old",
        "hip",
        "'-DOLD_SECTION=\"hip_offloading_entries\"'",
        "KERNEL(k);",
        &["gfx90a +k"],
    );
    let version = |variable: &str, object: &str| {
        project
            .sh(&format!("{variable} gpuld wrap --compress --emit-fatbin-only {object} -o out"))
            .succeeds();
        project.read("out")[4]
    };
    assert_eq!([version("", "new.o"), version("", "old.o")], [3, 2]);
    assert_eq!(version("COMPRESSED_BUNDLE_FORMAT_VERSION=3", "old.o"), 3);
}

#[test]
fn the_object_keeps_every_protection_of_an_aarch64_program() {
    let project = Project::new();
    project.hip("a", MAIN, &["gfx90a +k"]);
    project.gpuld("wrap --emit-object --host-triple=aarch64-linux-gnu a.images -o out").succeeds();
    let object = project.read("out");
    let note = Elf::parse(&object).unwrap().section_by_name(b".note.gnu.property").unwrap().data();
    // BTI, PAC and GCS.
    assert_eq!(note[16..28], [0xc000_0000, 4, 0b111].map(u32::to_le_bytes).concat());
}

#[test]
fn the_devices_runtime_libraries_are_found_in_clangs_resource_folder() {
    let project = Project::new();
    project.hip("a", MAIN, &["gfx90a +k divide count"]);
    for (library, symbol) in [("builtins", "+divide"), ("profile", "+count")] {
        project.write("member.o", device_object("gfx90a", symbol));
        let folder = "resources/lib/amdgcn-amd-amdhsa";
        project
            .sh(&format!("mkdir -p {folder}; ar rc {folder}/libclang_rt.{library}.a member.o"))
            .succeeds();
    }
    project.script("clang", "test $1 = -print-resource-dir && echo resources");
    let line = "wrap --emit-object a.o -o out --device-linker=-lclang_rt.builtins";
    for source in ["--llvm=./clang", "--device-compiler=-resource-dir=resources"] {
        project.gpuld(&format!("{line} {source}")).fails_with(&["undefined symbol: count"]);
        project.gpuld(&format!("{line} {source} --device-compiler=-fprofile-generate")).succeeds();
        assert_eq!(project.bundled("out"), ["gfx90a count divide k"]);
    }
}

#[test]
fn spirv_goes_beside_the_real_processors_and_a_library_does_not_add_it() {
    let project = Project::new();
    let spirv = [&0x0723_0203u32.to_le_bytes()[..], b"rest"].concat();
    project.write("k.spv", &spirv);
    project.write("k.o", device_object("gfx90a", "+k"));
    project.sh(
        "gpuld package -o both --image=file=k.spv,triple=spirv64-amd-amdhsa,arch=amdgcnspirv,kind=hip \
         --image=file=k.o,triple=amdgcn-amd-amdhsa,arch=gfx90a,kind=hip",
    ).succeeds();
    project.gpuld("wrap --emit-fatbin-only both -o out").succeeds();
    let bundle = project.read("out");
    let [_, real, portable] = bundle::parse(&bundle).unwrap()[..] else { panic!() };
    assert_eq!(real.id, "hip-amdgcn-amd-amdhsa--gfx90a");
    assert_eq!((portable.id, portable.image), ("hip-spirv64-amd-amdhsa--amdgcnspirv", &spirv[..]));

    project.hip("member", "DEVICE_CODE(\"both\"); void f(void) {}", &[]);
    project.hip("main", "void f(void); int main(void) { f(); }", &["gfx90a +m"]);
    project.sh("ar rc libx.a member.o; gpuld wrap --emit-object main.o libx.a -o out").succeeds();
    assert_eq!(project.bundled("out"), ["gfx90a k m"]);
}
