//! One device link over a program and its shared libraries. The live suite has the other host linkers.

use crate::project::{Project, kernels};

/// `libutil.so` and `libused.so` wait for a device link, and the second has no host code that is used.
fn with_libraries(flow: &str) -> Project {
    let project = Project::recorded(flow);
    let link = match flow {
        "nvcc" => "cc -shared \"$@\"",
        _ => "gpuld wrap --linker-path=./cc-link --no-device-link -shared \"$@\"",
    };
    project.script("library", link);
    let link = match flow {
        "nvcc" => "gpuld dlink -L. \"$@\" -o dlink.o && cc dlink.o -L.",
        _ => "gpuld wrap --linker-path=./cc-link -L.",
    };
    project.script("program", &format!("{link} -Wl,--as-needed,-rpath,. \"$@\" ./rt.so -o app"));
    project.sh("./library util.o -o libutil.so; ./library lib_used.o -o libused.so").succeeds();
    project
}

fn launches(log: &str) -> Vec<&str> {
    log.lines().filter(|line| line.starts_with("launch")).collect()
}

#[track_caller]
fn assert_runs(project: &Project, inputs: &str) -> String {
    let log = project.sh(&format!("./program {inputs}; ./app")).succeeds();
    assert_eq!(launches(&log), launches(&String::from_utf8(project.read("log")).unwrap()));
    assert_eq!(log.matches("fatbin ").count(), 1, "{log}");
    log
}

#[test]
fn the_program_links_and_registers_the_libraries_code() {
    for flow in ["nvcc", "cuda", "hip"] {
        let project = with_libraries(flow);
        let mut logs = ["main.o -lutil ./libused.so", "main.o util.o lib_used.o"]
            .map(|inputs| Vec::from_iter(assert_runs(&project, inputs).lines().map(str::to_owned)));
        // With nvcc, whether a constructor comes too early depends on the order of the modules.
        logs.iter_mut()
            .for_each(|log| log.retain(|line| flow != "nvcc" || !line.starts_with("ctor")));
        logs.iter_mut().for_each(|log| log.sort());
        assert_eq!(logs[0], logs[1]);
    }
}

#[test]
fn a_module_that_several_files_have_is_linked_once_and_registered_for_each() {
    for flow in ["nvcc", "hip"] {
        let project = with_libraries(flow);
        let once = kernels(&assert_runs(&project, "main.o -lutil -lused")).len();
        project.sh("cp libutil.so libcopy.so").succeeds();
        project.script(
            "program",
            &String::from_utf8(project.read("program")).unwrap().replace("--as-", "--no-as-"),
        );
        for inputs in ["main.o -lutil -lcopy -lused", "main.o util.o -lutil -lused"] {
            assert!(kernels(&assert_runs(&project, inputs)).len() > once, "{flow}: {inputs}");
        }
    }
}

#[test]
fn dlink_leaves_it_to_the_host_link_which_of_two_forms_it_takes() {
    let project = with_libraries("nvcc");
    project
        .sh("ar rc libused.a lib_used.o; gpuld dlink main.o -L. -lutil -lused -o dlink.o")
        .succeeds();
    project.sh("gpuld dlink main.o util.o -L. -lutil -lused -o both.o").succeeds();
    for (object, used) in
        [("dlink.o", "libused.a"), ("dlink.o", "./libused.so"), ("both.o", "libused.a")]
    {
        let log = project
            .sh(&format!("cc {object} main.o ./libutil.so {used} ./rt.so; ./a.out"))
            .succeeds();
        assert!(log.contains("prelinked=3") && log.contains("launch _Z5entryPi"), "{log}");
    }
}

#[test]
fn dependencies_are_found_along_the_run_path() {
    for flow in ["nvcc", "hip"] {
        let project = with_libraries(flow);
        let build = "mkdir -p lib/deep; mv libused.so lib/deep
                     cc -shared -xc /dev/null -Llib/deep -Wl,--no-as-needed,-rpath,'$ORIGIN/deep' -lused -o lib/libplain.so";
        project.sh(build).succeeds();
        project.script(
            "program",
            &String::from_utf8(project.read("program")).unwrap().replace("--as-", "--no-as-"),
        );
        let linked = project.sh("./program main.o -lutil lib/libplain.so; ./app").exits_with(0);
        assert!(linked.stdout.contains("launch _Z5entryPi"), "{linked:?}");
        assert_eq!(linked.stderr.contains("only as a dependency of libplain.so"), flow == "nvcc");
    }
}

#[test]
fn libraries_of_one_name_and_no_soname_are_told_apart_by_their_folders() {
    for flow in ["nvcc", "hip"] {
        let project = with_libraries(flow);
        project.sh("mkdir a b; mv libutil.so a/libk.so; mv libused.so b/libk.so").succeeds();
        assert_runs(&project, "main.o a/libk.so b/libk.so b/../a/libk.so");
    }
}

#[test]
fn a_library_with_a_device_link_of_its_own_is_left_alone() {
    let project = with_libraries("nvcc");
    project
        .sh("gpuld dlink lib_used.o -o own.o; ./library lib_used.o own.o -o libused.so")
        .succeeds();
    project.sh("./program main.o -lutil -lused").fails_with(&["undefined", "from_lib"]);
}

#[test]
fn a_shared_library_can_have_the_device_link_of_its_dependencies() {
    for flow in ["nvcc", "hip"] {
        let project = with_libraries(flow);
        project.sh("./program main.o -lutil -lused; sed 's/-o app/-shared -o libapp.so/' program > whole").succeeds();
        project.sh("sh whole main.o -lutil -lused; cc -c -xc /dev/null -o empty.o").succeeds();
        assert_runs(&project, "empty.o -lapp -lutil -lused");
    }
}

#[test]
fn a_program_stops_if_a_library_has_lost_its_device_code() {
    for flow in ["nvcc", "hip"] {
        let project = with_libraries(flow);
        project
            .sh("./program main.o -lutil -lused; cc -shared -xc /dev/null -o libused.so")
            .succeeds();
        let stopped = project.sh("./app").exits_with(127);
        assert!(
            stopped.stderr.contains("libused.so is not loaded, or its device code"),
            "{stopped:?}"
        );
    }
}

#[test]
fn a_change_anywhere_in_a_module_of_nvcc_is_noticed() {
    let project = with_libraries("nvcc");
    project.sh("./program main.o -lutil -lused").succeeds();
    let library = project.read("libused.so");
    let section = gpuld_formats::elf::Elf::parse(&library)
        .unwrap()
        .section_by_name(b"__nv_relfatbin")
        .unwrap();
    for offset in [0, 9, section.size() / 2, section.size() - 1] {
        let mut changed = library.clone();
        changed[(section.file_offset() + offset) as usize] ^= 0x80;
        project.write("libused.so", changed);
        assert!(project.sh("./app").exits_with(127).stderr.contains("libused.so has changed"));
    }
    project.sh("cp libused.so libother.so; ./library lib_used.o -o libused.so").succeeds();
    project
        .sh("./program main.o -lutil -lused -lother")
        .fails_with(&["different builds of the module"]);
}

#[test]
fn a_waiting_library_outside_the_device_link_says_so_when_it_is_opened() {
    const OPEN: &str = r#"#include <dlfcn.h>
        int main(void) { puts(dlopen("./libutil.so", RTLD_NOW) ? "opened" : dlerror()); }"#;
    for (flow, message) in [
        ("nvcc", "undefined symbol: __cudaRegisterLinkedBinary"),
        ("hip", "libutil.so are not registered"),
    ] {
        let project = with_libraries(flow);
        project.hip("open", OPEN, &[]);
        let said = project.sh("cc open.o -Wl,--no-as-needed ./rt.so -ldl; ./a.out 2>&1").succeeds();
        assert!(said.contains(message), "{said}");
    }
}

#[test]
fn a_waiting_library_has_the_members_that_its_device_code_needs() {
    let project = Project::new();
    project.hip("library", "", &["gfx90a +offered needed"]);
    project.hip("needed", "", &["gfx90a +needed"]);
    project.hip("unused", "", &["gfx90a +unused"]);
    project.hip("main", crate::project::MAIN, &["gfx90a +own offered"]);
    project.sh("ar rc libparts.a needed.o unused.o").succeeds();
    project.wrap("--no-device-link -shared library.o libparts.a -o libwaiting.so").succeeds();
    project.run("main.o ./libwaiting.so");
    assert_eq!(project.bundled("app"), ["gfx90a needed offered own"]);
    project.sh("objcopy --rename-section .gpuld.unlinked=.other libwaiting.so").succeeds();
    project.wrap("main.o ./libwaiting.so").fails_with(&["libwaiting.so", "has been removed"]);
}

#[test]
fn dlink_draws_the_modules_of_archives_into_a_waiting_library() {
    let project = with_libraries("nvcc");
    // Neither the device runtime nor a module that its archive has linked may come along.
    let build = "ar rc libused.a lib_used.o; ar rc libcudadevrt.a main.o
                 gpuld dlink lib_unused.o -o linked.o; ar rc liblinked.a lib_unused.o linked.o
                 inputs='util.o libused.a liblinked.a libcudadevrt.a'
                 gpuld dlink --no-device-link $inputs -o members.o
                 ./library -Wl,--gc-sections members.o $inputs -o libutil.so; nm -Du libutil.so";
    assert_eq!(project.sh(build).succeeds().matches("__cudaRegisterLinkedBinary").count(), 2);
    assert_runs(&project, "main.o -lutil");
    project.gpuld("dlink -nodlink util.o libused.a -o short.o").succeeds();
    assert_eq!(project.read("short.o"), project.read("members.o"));
    project.gpuld("dlink --no-device-link util.o -Map map").fails_with(&["cannot be used with"]);
}

#[test]
fn the_device_runtime_adds_no_architecture() {
    let project = with_libraries("nvcc");
    let links = |archive: &str| {
        let line = format!("ar rc {archive} lib_unused.o; gpuld dlink --dry-run {archive} 2>&1");
        project.sh(&line).succeeds().contains("sm_")
    };
    assert!(links("libother.a") && !links("libcudadevrt.a"));
}

#[test]
fn a_second_copy_of_the_cuda_runtime_gets_a_warning() {
    for flow in ["nvcc", "cuda"] {
        let project = with_libraries(flow);
        // As the real one, this static runtime hides its symbols.
        let strings =
            r#"const char *strings[] = {"libcuda.so.1", "cudaErrorInvalidDeviceFunction"};"#;
        project.write("static.c", format!("#include \"rt.c\"\n{strings}"));
        project.sh("cc -fPIC -fvisibility=hidden -c static.c; cc -fPIC -c rt.c").succeeds();
        let said = |runtime: &str| {
            project
                .sh(&format!("./program main.o -lutil -lused {runtime}; ./app"))
                .exits_with(0)
                .stderr
        };
        project.sh("./library util.o ./rt.so -o libutil.so").succeeds();
        project.sh("./library lib_used.o ./rt.so -o libused.so").succeeds();
        assert_eq!(said("") + &said("rt.o"), "");
        assert!(said("static.o").contains("this program has the static CUDA runtime"), "{flow}");
        project.sh("./library util.o static.o -s -o libutil.so").succeeds();
        assert!(said("").contains("libutil.so has a CUDA runtime of its own"), "{flow}");
    }
}

#[test]
fn options_of_a_device_link_get_a_warning_in_a_waiting_library() {
    let project = with_libraries("hip");
    let line = "./library util.o --device-linker=-Tbudget.ld --device-compiler=-O2 --compress";
    let said = project.sh(line).exits_with(0).stderr;
    assert_eq!(said.matches("has no effect with --no-device-link").count(), 2, "{said}");
}

#[test]
fn only_a_shared_library_of_hip_or_cuda_code_can_wait() {
    let project = Project::new();
    project.unit("omp", "openmp", "-DKIND=1", "", &["gfx90a +region"]);
    project.wrap("--no-device-link -shared omp.o").fails_with(&["omp.o has OpenMP code"]);
    project.wrap("--no-device-link omp.o").fails_with(&["is for a shared library"]);
}
