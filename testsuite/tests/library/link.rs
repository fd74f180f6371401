use super::*;
use gpuld::{Severity, link};
use gpuld_formats::archive;
use std::sync::Barrier;

#[test]
fn image_and_maps_equal_the_commands() {
    let sandbox = saxpy();
    for objects in [AMDGPU, NVIDIA] {
        let output = call(link, &sandbox, objects, &Options::new().map(true)).unwrap();
        assert_eq!(output.diagnostics(), []);
        let map = output.map().unwrap();
        for (file, ours) in [("map.txt", map.to_string()), ("map.json", map.to_json())] {
            let line = format!("link -shared {objects} -Map={file}");
            assert_eq!(output.bytes(), command_output(&sandbox, &line));
            assert_eq!(ours.as_bytes(), sandbox.read(file));
        }
        assert!(call(link, &sandbox, objects, &Options::new()).unwrap().map().is_none());
    }
}

#[test]
fn flags_act_as_on_the_command_line() {
    let sandbox = saxpy();
    for (objects, line, implied) in [
        (AMDGPU, "--build-id -z now -soname saxpy", "-shared"),
        (AMDGPU, "-r", ""),
        (AMDGPU, "-pie -e saxpy", ""),
        (NVIDIA, "-arch=sm_86", ""),
        (NVIDIA, "-r", ""),
    ] {
        let image = call(link, &sandbox, objects, &flags(line)).unwrap().into_bytes();
        assert_eq!(image, command_output(&sandbox, &format!("link {implied} {line} {objects}")));
        assert_ne!(image, call(link, &sandbox, objects, &Options::new()).unwrap().bytes());
    }
}

#[test]
fn flags_add_up_and_the_last_wins() {
    let sandbox = saxpy();
    let options = flags("--build-id -soname a").flags(["-soname", "b"]).unwrap();
    let expected = command_output(&sandbox, &format!("link -shared --build-id -soname b {AMDGPU}"));
    assert_eq!(call(link, &sandbox, AMDGPU, &options).unwrap().bytes(), expected);
}

fn write_archive(sandbox: &Sandbox) {
    let member = sandbox.read("scale.o");
    let members = vec![(b"scale.o".to_vec(), member[..].into())];
    sandbox.write("libscale.a", archive::write(members).unwrap().join());
}

#[test]
fn scripts_and_libraries_come_from_the_options() {
    let sandbox = saxpy();
    write_archive(&sandbox);
    sandbox.write("top.ld", "INCLUDE inner.ld");
    sandbox.write("inner.ld", "the_answer = 42;");
    sandbox.write("exports", "V1 { global: saxpy*; local: *; };");
    let line = "-T top.ld --version-script exports -soname saxpy -L. -lscale --no-undefined";
    let files = ["top.ld", "inner.ld", "exports", "libscale.a"].into_iter();
    let options =
        files.fold(Options::new(), |options, name| options.file(name, sandbox.read(name)));
    let options = options.flags(line.split(' ')).unwrap().map(true);
    let output = call(link, &sandbox, "kernel.o", &options).unwrap();
    assert_eq!(output.bytes(), command_output(&sandbox, &format!("link -shared {line} kernel.o")));
    assert!(output.map().unwrap().to_string().contains("the_answer"));
}

#[test]
fn the_inputs_follow_the_flags() {
    let sandbox = saxpy();
    write_archive(&sandbox);
    let output = call(link, &sandbox, "libscale.a", &flags("--whole-archive").map(true)).unwrap();
    assert!(output.map().unwrap().to_string().contains("libscale.a(scale.o)"));
}

#[test]
fn files_on_disk_are_out_of_reach() {
    let sandbox = saxpy();
    sandbox.write("empty.ld", "/* nothing */");
    let [object, script] =
        ["scale.o", "empty.ld"].map(|name| sandbox.path(name).display().to_string());
    sandbox.write("input.ld", format!("INPUT({object})"));
    let missing = "the options hold no such file";
    assert_fails(call(link, &sandbox, "kernel.o input.ld", &Options::new()), Code::Io, missing);
    for line in [object, format!("-T {script}"), format!("@{script}")] {
        assert_fails(call(link, &sandbox, "kernel.o", &flags(&line)), Code::Io, missing);
    }
    assert_fails(Options::new().flags(["--version-script", &script]), Code::Io, missing);
}

#[test]
fn refuses_flags_that_it_cannot_honour() {
    for (line, reason) in [
        ("-o out", "-o writes a file"),
        ("-Map=out", "writes a file"),
        ("--time-trace", "writes a file"),
        ("--version", "prints"),
        ("--help", "prints"),
        ("--print-map", "prints"),
        ("--cuda-path=/opt/cuda", "starts a compiler"),
        ("--gc-sektions", "--gc-sections"),
        ("--icf=some", "invalid value"),
        ("-soname", "a value is required"),
    ] {
        assert_fails(Options::new().flags(line.split(' ')), Code::Usage, reason);
    }
    assert_fails(link(&[], &Options::new()), Code::Usage, "no inputs");
}

#[test]
fn an_error_is_data() {
    for kernel in ["kernel.o", "kernel.cubin"] {
        let error = call(link, &saxpy(), kernel, &flags("--no-undefined")).unwrap_err();
        let [.., last] = error.diagnostics() else { panic!("{error}") };
        assert_eq!((last.severity(), last.code()), (Severity::Error, Code::UndefinedSymbol));
        assert_eq!((last.symbol(), last.file()), (Some("scale"), Some(kernel)));
        assert!(last.notes().any(|note| note.contains(kernel)));
        assert!(error.to_string().contains(&format!("error: {}\n", last.message())));
    }
}

#[test]
fn warnings_come_with_the_image_unless_flags_say_otherwise() {
    let link_with = |more| call(link, &saxpy(), AMDGPU, &flags(&format!("-e nowhere {more}")));
    assert_eq!(link_with("").unwrap().diagnostics()[0].severity(), Severity::Warning);
    assert_eq!(link_with("-w").unwrap().diagnostics(), []);
    assert_fails(link_with("--fatal-warnings"), Code::UndefinedSymbol, "nowhere");
}

#[test]
fn a_link_over_a_limit_still_has_its_map() {
    let sandbox = Sandbox::copy_of("amdgpu-beyond/object-linking-too-much-lds/objects");
    let error = call(link, &sandbox, "a.o b.o", &Options::new().map(true)).unwrap_err();
    assert_eq!(error.diagnostics()[0].code(), Code::ResourceLimit);
    assert!(error.map().unwrap().to_string().contains("Kernel"));
}

#[test]
fn bitcode_and_ptx_start_no_compiler() {
    let sandbox = Sandbox::copy_of("containers/recorded/inputs");
    for name in ["device-22.bc", "13.0.ptx"] {
        let error = call(link, &sandbox, name, &Options::new()).unwrap_err();
        assert_eq!(error.diagnostics()[0].file(), Some(name), "{error}");
    }
}

#[test]
fn inputs_need_no_alignment() {
    let sandbox = saxpy();
    for name in ["scale.o", "scale.cubin"] {
        let shifted = [&[0], &sandbox.read(name)[..]].concat();
        let output = link(&[Input::new(name, &shifted[1..])], &Options::new()).unwrap();
        assert_eq!(output.bytes(), call(link, &sandbox, name, &Options::new()).unwrap().bytes());
    }
}

#[test]
fn sixteen_threads_give_the_same_bytes_as_one() {
    const THREADS: usize = 16;
    let sandbox = saxpy();
    // Padding makes a link large enough to start threads of its own.
    sandbox.write("large.o", [sandbox.read("scale.o"), vec![0; 4 << 20]].concat());
    let options = flags("--build-id --threads=2").map(true);
    let link_all = || {
        [AMDGPU, NVIDIA, "kernel.o large.o"].map(|objects| {
            let output = call(link, &sandbox, objects, &options).unwrap();
            (output.map().unwrap().to_json(), output.into_bytes())
        })
    };
    let (alone, start) = (link_all(), Barrier::new(THREADS));
    std::thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                start.wait();
                (0..5).for_each(|_| assert!(link_all() == alone));
            });
        }
    });
}

/// Losing one of these would break callers.
#[test]
fn its_types_cross_threads() {
    fn check<T: Send + Sync + Clone + std::fmt::Debug>() {}
    check::<(Input, Options, Output, Error, gpuld::Map, gpuld::Diagnostic)>();
}
