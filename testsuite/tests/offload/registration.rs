use crate::project::{MAIN, Project, kernels};

const OLD_HIP: &str = "-DOLD_SECTION='\"hip_offloading_entries\"'";

#[test]
fn compiled_programs_log_what_the_reference_links_log() {
    for flow in ["hip", "cuda"] {
        let project = Project::recorded(flow);
        assert_eq!(project.run("main.o util.o -L. -lx").as_bytes(), project.read("log"), "{flow}");
    }
}

#[test]
fn every_kind_of_entry_is_registered_between_start_and_exit() {
    let project = Project::new();
    let source = "KERNEL(k); VARIABLE(v, 0, 0); VARIABLE(c, 16, 0); VARIABLE(e, 8, 0); MANAGED(m);
                  VARIABLE(s, 2, 2); VARIABLE(t, 35, 3);
                  __attribute__((constructor)) void early(void) { printf(\"%d\\n\", slot_m == &m); }";
    project.hip("a", &format!("{source} {MAIN}"), &["gfx90a +k"]);
    project.unit("other", "cuda", "-DKIND=2", "KERNEL(for_cuda);", &[]);
    let mut log: Vec<_> = project.run("a.o other.o").lines().map(String::from).collect();
    log[1..8].sort();
    let expected = [
        "fatbin 0 magic=48495046 version=1 prelinked=0 head=5f5f434c",
        "function 0 k limit=-1",
        "managed 0 m size=4 align=16",
        "surface 0 s dim=2",
        "texture 0 t dim=3",
        "var 0 c extern=0 size=4 constant=1 global=0",
        "var 0 e extern=1 size=4 constant=0 global=0",
        "var 0 v extern=0 size=4 constant=0 global=0",
        "1",
        "main",
        "unregister 0",
    ];
    assert_eq!(log, expected);
}

#[test]
fn arguments_beyond_the_registers_arrive() {
    let project = Project::new();
    let runtime = "void __hipRegisterTexture(void *h, void *v, char *a, char *b, int dim, int norm, int ext) {
                     printf(\"%s %d %d %d\\n\", b, dim, norm, ext); }
                   void __hipRegisterFunction(void *h, void *v, char *a, char *b, int n, long p, long q, long r, long s, long t) {
                     printf(\"%s %ld\\n\", b, p | q | r | s | t); }";
    project.hip("a", &format!("KERNEL(k); VARIABLE(t, 43, 2); {runtime} {MAIN}"), &["gfx90a +k"]);
    let log = project.run("a.o");
    assert!(log.contains("\nt 2 1 1\n") && log.contains("\nk 0\n"), "{log}");
}

#[test]
fn the_entry_layout_is_chosen_by_the_inputs() {
    let project = Project::new();
    project.unit("old", "hip", OLD_HIP, &format!("KERNEL(old); {MAIN}"), &["gfx90a +old"]);
    project.hip("new", "KERNEL(new);", &["gfx90a +new"]);
    project.unit("three", "hip", "-DKIND=3", "KERNEL(three);", &["gfx90a +three"]);
    assert_eq!(kernels(&project.run("old.o")), ["0 old"]);
    assert_eq!(kernels(&project.run("old.o new.o three.o")), ["0 old", "0 new", "0 three"]);
}

#[test]
fn a_managed_variable_that_the_old_layout_cannot_describe_is_reported() {
    let project = Project::new();
    project.unit("a", "hip", OLD_HIP, "MANAGED(m);", &["gfx90a +m"]);
    let warning = project.wrap("--emit-object a.o -o out.o").exits_with(0).stderr;
    assert!(warning.contains("a.o: its managed variables cannot be registered"), "{warning}");
}

#[test]
fn openmp_gets_every_image_and_the_table() {
    let project = Project::new();
    project.unit(
        "a",
        "openmp",
        "-DKIND=1",
        &format!("KERNEL(k); {MAIN}"),
        &["gfx90a +k", "gfx1100 +k"],
    );
    project.sh("cc -c omp.c").succeeds();
    let image = "image ELF machine=224 table=1\n";
    assert_eq!(
        project.run("a.o omp.o"),
        format!("{image}{image}entry k size=0\nmain\nunregister 2\n")
    );

    let old = "-DOLD_SECTION='\"omp_offloading_entries\"'";
    project.unit("old", "openmp", old, "KERNEL(old);", &["gfx90a +old", "gfx1100 +old"]);
    project.wrap("a.o old.o omp.o -o app").fails_with(&["two clang versions", "old.o", "a.o"]);
}

#[test]
fn languages_share_the_link_of_a_target() {
    let project = Project::new();
    project.unit("a", "openmp", "-DKIND=1", &format!("KERNEL(k); {MAIN}"), &["gfx90a +k helper"]);
    project.hip("b", "KERNEL(helper);", &["gfx90a +helper"]);
    project.sh("cc -c omp.c").succeeds();
    let log = project.run("a.o b.o omp.o");
    assert!(log.starts_with("image ELF"), "{log}");
    assert_eq!(kernels(&log), ["0 helper"]);
    assert_eq!(project.bundled("app"), ["gfx90a helper k"]);
}

#[test]
fn a_link_without_device_code_is_passed_on_but_for_the_outputs_folder() {
    let project = Project::new();
    project.hip("a", MAIN, &[]);
    project.script("echo-link", "echo \"$@\"");
    let line = "-z now a.o -o app --version";
    let passed =
        project.gpuld(&format!("wrap --linker-path=./echo-link --should-extract=gfx90a -- {line}"));
    let passed = passed.succeeds();
    assert!(
        passed.starts_with("-z now a.o -o ") && passed.ends_with("/app --version\n"),
        "{passed}"
    );
    assert_eq!(passed.split(' ').count(), line.split(' ').count());
}
