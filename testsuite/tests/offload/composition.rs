use crate::project::{MAIN, Project, kernels};

/// Three sources whose device code all defines `same`.
fn parts() -> Project {
    let project = Project::new();
    for name in ["a", "b"] {
        project.hip(
            name,
            &format!("KERNEL({name});"),
            &[&format!("gfx90a +{name} +same +only_{name}")],
        );
    }
    project.hip("main", &format!("KERNEL(m); {MAIN}"), &["gfx90a +m +same"]);
    project
}

#[test]
fn sealed_objects_keep_their_own_registration() {
    let project = parts();
    project
        .sh("gpuld wrap -r a.o -o ra.o; gpuld wrap -r b.o -o rb.o; gpuld wrap -r rb.o -o rrb.o")
        .succeeds();
    let log = project.run("main.o ra.o rrb.o");
    assert_eq!(kernels(&log), ["0 m", "1 a", "2 b"]);
    assert!(log.ends_with("main\nunregister 2\nunregister 1\nunregister 0\n"), "{log}");

    project.hip("plain", MAIN, &[]);
    let link = "cc plain.o ra.o rb.o ./rt.so -Wl,--gc-sections,-z,start-stop-gc; ./a.out";
    assert_eq!(kernels(&project.sh(link).succeeds()), ["0 a", "1 b"]);
}

#[test]
fn an_emitted_object_keeps_the_entries_from_collection() {
    let project = parts();
    let link = "gpuld wrap --emit-object main.o -o device.o
                cc device.o main.o ./rt.so -Wl,--gc-sections,-z,start-stop-gc; ./a.out";
    assert_eq!(kernels(&project.sh(link).succeeds()), ["0 m"]);
}

#[test]
fn a_plug_in_registers_when_it_is_opened_and_unregisters_when_it_is_closed() {
    let project = parts();
    let host = "#include <dlfcn.h>\nKERNEL(h);
                int main(void) { void *p = dlopen(\"./b.so\", RTLD_NOW); dlclose(p); puts(\"closed\"); }";
    project.hip("host", host, &["gfx90a +h"]);
    project.wrap("-shared a.o ./rt.so -o a.so").succeeds();
    project.wrap("-shared b.o ./rt.so -o b.so").succeeds();
    let log = project.run("-Wl,--no-as-needed host.o ./a.so -Wl,-ldl");
    assert_eq!(kernels(&log), ["0 a", "1 h", "2 b"]);
    assert!(log.contains("unregister 2\nclosed\n"), "{log}");
    assert_eq!(log.matches("unregister").count(), 3);
}

#[test]
fn a_device_symbol_in_a_finished_link_is_explained() {
    let project = parts();
    project.hip("user", MAIN, &["gfx90a +u only_a"]);
    project.wrap("-shared a.o -o liba.so").succeeds();
    project.sh("gpuld wrap -r a.o -o sealed.o").succeeds();
    project
        .wrap("user.o -L. -la -o app")
        .fails_with(&["only_a", "only in the shared library ./liba.so"]);
    project.wrap("user.o sealed.o -o app").fails_with(&["only_a", "only in the object sealed.o"]);
}
