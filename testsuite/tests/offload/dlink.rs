use crate::project::{MAIN, Project};

#[test]
fn the_program_logs_what_it_logs_after_nvccs_device_link() {
    let project = Project::recorded("nvcc");
    project.write("objects.txt", "main.o\r\nutil.o\r\n");
    let lines = [
        "-arch=sm_80 main.o util.o -L. -lx",
        "main.o util.o libx.a libx.a",
        "-forward-unknown-to-host-compiler -O3 -DNDEBUG '--generate-code=arch=compute_80,code=[compute_80,sm_80]' \
         -Xcompiler=-fPIC -Wno-deprecated-gpu-targets -shared -dlink --options-file objects.txt libx.a -lrt",
    ];
    for line in lines {
        project.gpuld(&format!("dlink {line} -o dlink.o")).succeeds();
        let log = project
            .sh("cc dlink.o main.o util.o libx.a ./rt.so -Wl,--gc-sections; ./a.out")
            .succeeds();
        assert_eq!(log.as_bytes(), project.read("log"), "{line}");
    }
}

#[test]
fn the_object_goes_into_a_shared_library_and_is_not_linked_twice() {
    let project = Project::recorded("nvcc");
    let link = "gpuld dlink -arch=sm_80 util.o -o first.o
                cc -shared util.o first.o ./rt.so -o util.so
                gpuld dlink -arch=sm_80 util.o first.o lib_unused.o -o second.o
                echo 'int main(void) {}' > empty.c
                cc empty.c lib_unused.o second.o -Wl,--no-as-needed ./util.so ./rt.so; ./a.out";
    assert_eq!(project.sh(link).succeeds().matches("prelinked=1").count(), 2);
}

#[test]
fn without_device_code_the_object_needs_no_runtime() {
    let project = Project::new();
    project.hip("main", MAIN, &[]);
    for arch in ["", "-arch=sm_80"] {
        let link = format!("gpuld dlink {arch} main.o -o dlink.o; cc main.o dlink.o; ./a.out");
        assert_eq!(project.sh(&link).succeeds(), "main\n");
    }
}

#[test]
fn scripts_and_maps_are_per_architecture() {
    let project = Project::recorded("nvcc");
    project.write("budget.ld", "ASSERT(0, \"over budget\")");
    let line = "dlink -arch=sm_80,sm_86 main.o util.o libx.a -o dlink.o";
    project
        .gpuld(&format!("{line} -T sm_86=budget.ld"))
        .fails_with(&["over budget", "link for sm_86\n"]);
    project.gpuld(&format!("{line} -Map app.map --dependency-file=deps --save-temps")).succeeds();
    let listing = project.listing();
    for file in ["app.sm_80.map", "app.sm_86.map", "dlink.sm_86.cubin", "dlink.fatbin"] {
        assert!(listing.contains(file), "{listing}");
    }
    assert!(project.read("deps").starts_with(b"dlink.o: \\\n libx.a \\\n main.o"));
}

#[test]
fn what_cannot_be_linked_is_refused() {
    let project = Project::recorded("nvcc");
    project.gpuld("dlink -arch=sm_80 main.o -o out").fails_with(&["undefined", "scale(int)"]);
    project.gpuld("dlink -arch=sm_75 util.o -o out").fails_with(&["sm_75", "sm_80"]);
    project.gpuld("dlink -arch=compute_80 util.o -o out").fails_with(&["compute_80", "sm_80"]);
    project.gpuld("dlink -Xunheard util.o -o out").fails_with(&["'-Xunheard'"]);
    project.gpuld("dlink -r util.o -o out").fails_with(&["-r is not supported", "overlay"]);
    project.gpuld("dlink -cubin -arch=sm_80,sm_86 util.o -o out").fails_with(&["one architecture"]);
    assert!(!project.path("out").exists());
}

/// The lines are those that `nvcc -dlink --dryrun` shows for nvlink.
#[test]
fn the_cubin_is_the_one_that_nvccs_line_for_nvlink_gives() {
    let project = Project::recorded("nvcc");
    project.hip("plain", "int plain;", &[]);
    let mut cubins = std::collections::BTreeSet::new();
    for (own, nvlink) in [
        ("-L. -lx main.o util.o", "-L. -lx main.o util.o"),
        ("-L. -lx main.o plain.o util.o", "-L. -lx main.o plain.o util.o"),
        ("main.o libx.a -Xnvlink util.o", "util.o main.o libx.a"),
    ] {
        project.gpuld(&format!("dlink -arch=sm_80 --keep {own} -o a.o")).succeeds();
        project.gpuld(&format!("link -arch=sm_80 {nvlink} -lcudadevrt -o b.cubin")).succeeds();
        assert!(project.read("a.sm_80.cubin") == project.read("b.cubin"), "{own}");
        cubins.insert(project.read("b.cubin"));
    }
    assert_eq!(cubins.len(), 3, "each line is there because it changes the result");
}

#[test]
fn it_takes_what_build_systems_give_to_nvcc() {
    let project = Project::recorded("nvcc");
    let link = |flags: &str| {
        project.gpuld(&format!("dlink -arch=sm_80 {flags} util.o -o out")).succeeds();
        project.read("out")
    };
    let plain = link("");
    for flags in [
        "-dlto -Xptxas -v -maxrregcount=64",
        "-Xcudafe --diag_suppress=177 -isystem /usr/include --default-stream per-thread",
        "-Werror all-warnings -std=c++17 -O2 -DA=1 -D B -Iinclude -t4 -m64 -MD -MF deps",
        "-fPIC -Wl,-z,now -march=native -forward-unknown-to-host-compiler",
        "--compress-mode=size -no-compress",
    ] {
        assert!(link(flags) == plain, "{flags}");
    }
    let (cubin, fatbin) = (link("-cubin"), link("-fatbin"));
    assert_eq!(
        gpuld_formats::fatbin::parse(&fatbin).unwrap()[0].entries[0].stored[..cubin.len()],
        cubin
    );
    for flags in ["--compress-mode=size", "-Xfatbin=-compress-all"] {
        assert!(link(&format!("-fatbin {flags}")).len() < fatbin.len() / 2, "{flags}");
    }
    project.sh("mkdir d k; gpuld dlink util.o -odir d -keep -keep-dir k; ls d/a_dlink.o k/a_dlink.fatbin").succeeds();
    assert!(project.gpuld("dlink -res-usage util.o").exits_with(0).stderr.contains("bytes gmem"));
}

#[test]
fn concatenated_cubins_are_smaller_and_mean_the_same() {
    let project = Project::recorded("nvcc");
    let line = "dlink -arch=sm_80,sm_86,sm_89 -fatbin --compress util.o";
    project
        .sh(&format!("gpuld {line} -o each; gpuld {line} --concat -o one; gpuld diff each one"))
        .succeeds();
    let together = project.read("one");
    assert!(together.len() < project.read("each").len() / 2);
    for index in 16..400 {
        let mut damaged = together.clone();
        damaged[index] ^= 0x88;
        let entries = gpuld_formats::fatbin::parse(&damaged)
            .into_iter()
            .flatten()
            .flat_map(|fatbin| fatbin.entries);
        for entry in entries {
            entry.contents().iter().for_each(|image| assert!(image.len() as u64 <= entry.size));
        }
    }
}
