use crate::project::{MAIN, Project, kernels};
use gpuld_formats::elf::Elf;

fn two_targets() -> Project {
    let project = Project::new();
    project.hip("a", &format!("KERNEL(k); {MAIN}"), &["gfx90a +k", "gfx1100 +k"]);
    project
}

#[test]
fn a_dry_run_shows_the_steps_and_writes_nothing() {
    let project = two_targets();
    let before = project.listing();
    let steps = project
        .wrap("--dry-run --save-temps --dependency-file=deps a.o -o app")
        .exits_with(0)
        .stderr;
    let [first, second, host] = steps.lines().collect::<Vec<_>>()[..] else { panic!("{steps}") };
    assert!(
        first.contains("gfx90a") && second.contains("gfx1100") && host.contains("cc-link"),
        "{steps}"
    );
    assert_eq!(project.listing(), before);
}

#[test]
fn saved_files_are_the_ones_that_were_used_and_dependencies_are_the_users() {
    let project = two_targets();
    project.write("args", "--save-temps a.o");
    project.run("@args --dependency-file=deps");
    assert_eq!(project.bundled("app.hipfb"), project.bundled("app"));
    project
        .sh("gpuld dump app.gfx90a.img; cc app.registration.o a.o ./rt.so; cmp a.out app")
        .succeeds();
    assert!(project.read("deps").starts_with(b"app: \\\n ./rt.so \\\n a.o \\\n args\n"));
}

#[test]
fn the_object_depends_on_neither_threads_nor_the_folder() {
    let project = two_targets();
    let twice = "gpuld wrap --emit-object a.o -o one.o --wrapper-jobs=1
                 mkdir other; cd other; gpuld wrap --emit-object ../a.o -o two.o; cmp two.o ../one.o";
    project.sh(twice).succeeds();
}

#[test]
fn an_object_is_written_for_another_host() {
    let project = two_targets();
    project.wrap("--emit-object --host-triple=aarch64-linux-gnu a.images -o out").succeeds();
    assert_eq!(
        Elf::parse(&project.read("out")).unwrap().header().e_machine,
        object::elf::EM_AARCH64
    );
    project
        .wrap("--emit-object --host-triple=riscv64-linux a.images -o out")
        .fails_with(&["AArch64"]);
}

#[test]
fn the_bundle_is_compressed_on_request() {
    let project = two_targets();
    assert!(project.run("--compress a.o").contains("head=43434f42"));
    assert_eq!(project.bundled("app"), ["gfx90a k", "gfx1100 k"]);
}

#[test]
fn scripts_and_maps_are_per_target() {
    let project = two_targets();
    project.write("extra.ld", "extra = k;");
    let scoped = "--device-linker=gfx90a=extra.ld --device-linker=nvptx64-nvidia-cuda=--unheard-of";
    project.run(&format!("a.o {scoped} --device-linker=amdgcn-amd-amdhsa=-Map=app.json"));
    assert_eq!(project.bundled("app"), ["gfx90a extra k", "gfx1100 k"]);
    for map in ["app.gfx90a.json", "app.gfx1100.json"] {
        assert!(serde_json::from_slice::<serde_json::Value>(&project.read(map)).is_ok());
    }
}

#[test]
fn a_long_host_line_goes_through_a_response_file() {
    let project = two_targets();
    project.sh("cp a.o 'a \"quoted\\\" name.o'").succeeds();
    project.script("short-link", "test $# = 1 && exec cc \"$@\"");
    project.write("args", "-Wl,-O1 ".repeat(10_000));
    project
        .gpuld("wrap --linker-path=./short-link @args 'a \"quoted\\\" name.o' ./rt.so -o app")
        .succeeds();
    assert_eq!(kernels(&project.sh("./app").succeeds()), ["0 k"]);
}

#[test]
fn a_failing_or_interrupted_host_linker_leaves_the_old_output_and_no_litter() {
    let project = two_targets();
    const WRITE: &str = "for output; do :; done; echo half > \"$output\"";
    project.script("failing", &format!("{WRITE}; exit 3"));
    project.script("interrupting", &format!("{WRITE}; kill -TERM $PPID; exec sleep 60"));
    project.write("app", "old");
    let before = project.listing();
    let wrap = |linker| {
        project.sh(&format!("TMPDIR=. exec gpuld wrap --linker-path=./{linker} a.o -o app"))
    };
    wrap("failing").fails_with(&["the host linker ./failing failed"]);
    assert_eq!(wrap("interrupting").status, None);
    wrap("absent").fails_with(&["./absent cannot be run"]);
    assert_eq!((project.read("app"), project.listing()), (b"old".into(), before));
}

#[test]
fn the_output_is_replaced_in_one_step() {
    let project = two_targets();
    project.script("watching", "cc \"$@\"; cat app > seen");
    project.script("overtaken", "echo parallel > new; mv new app; exit 3");
    project.script("idle", "");
    let wrap =
        |linker: &str, line: &str| project.gpuld(&format!("wrap --linker-path=./{linker} {line}"));
    for line in ["-oapp -shared a.o", "-shared a.o -o app", "-shared a.o --output=app"] {
        project.write("app", "old");
        wrap("watching", line).succeeds();
        assert_eq!((project.read("seen"), project.bundled("app").len()), (b"old".into(), 2));
    }
    wrap("overtaken", "a.o -o app").fails_with(&["failed"]);
    wrap("idle", "a.o -o app").succeeds();
    assert_eq!(project.read("app"), b"parallel\n");
}

#[test]
fn shims_answer_to_the_replaced_names_and_spare_real_tools() {
    let project = two_targets();
    let shims = "gpuld shims 'b in'; gpuld shims 'b in'; 'b in/clang-linker-wrapper' --emit-fatbin-only a.o -o out";
    project.sh(shims).succeeds();
    assert_eq!(project.bundled("out").len(), 2);
    project.write("real/nvlink", "the vendor's");
    project.gpuld("shims real").fails_with(&["real/nvlink", "not a link"]);
    assert_eq!(project.sh("ls real").succeeds(), "nvlink\n");
}

#[test]
fn the_lld_shim_hands_a_host_link_to_the_real_one() {
    let project = Project::new();
    project.sh("gpuld shims shims; mkdir real").succeeds();
    project.script("real/ld.lld", "echo real \"$@\"");
    let host_link = |path| project.sh(&format!("PATH={path} shims/ld.lld -m elf_x86_64 a.o"));
    assert_eq!(host_link("shims:real").succeeds(), "real -m elf_x86_64 a.o\n");
    host_link("shims").fails_with(&["no real ld.lld"]);
}

#[test]
fn an_overlay_has_its_own_nvcc_and_leaves_the_toolkit_alone() {
    let project = Project::new();
    for file in ["bin/nvcc", "bin/nvlink", "bin/ptxas", "include/cuda.h"] {
        project.write(format!("kit/{file}"), file);
    }
    project
        .sh("gpuld shims --cuda-overlay=kit view; gpuld shims --cuda-overlay=kit view")
        .succeeds();
    assert!(!project.path("view/bin/nvcc").is_symlink());
    project.sh("cmp view/bin/nvlink \"$(command -v gpuld)\"; cmp view/include/cuda.h kit/include/cuda.h").succeeds();
    project.gpuld("shims --cuda-overlay=kit kit").fails_with(&["holds other files"]);
    assert_eq!(project.read("kit/bin/nvlink"), b"bin/nvlink");
}
