//! What `gpuld link` makes of its options, and of inputs that need another program.

mod stand_in;

use gpuld_testsuite::Sandbox;
use std::fs;
use std::os::unix::fs::PermissionsExt;

fn amdgpu() -> Sandbox {
    Sandbox::of_case("amdgpu/cross-call", "gfx1100")
}

/// Holds `kernel.cubin` and `scale.cubin`.
fn nvidia() -> Sandbox {
    Sandbox::copy_of("../../wrapper/examples/saxpy")
}

fn write_program(sandbox: &Sandbox, name: &str, text: &str) {
    sandbox.write(name, format!("#!/bin/sh\n{text}\n"));
    fs::set_permissions(sandbox.path(name), fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn the_other_vendors_options_get_a_warning() {
    let warnings = |sandbox: &Sandbox, line: String| sandbox.gpuld(&line).exits_with(0).stderr;
    let (amdgpu, nvidia) = (amdgpu(), nvidia());
    for option in ["--wrap=f", "--strip-all", "--build-id", "-z now", "-pie"] {
        let text = warnings(&nvidia, format!("link kernel.cubin scale.cubin {option}"));
        let name = option.split(['=', ' ']).next().unwrap();
        assert!(text.contains(&format!("{name} has no effect in an NVIDIA link")), "{text}");
    }
    for option in ["--kernels-used=k", "--preserve-relocs", "--maxrregcount=32", "--dlto"] {
        let text = warnings(&amdgpu, format!("link -shared a.o b.o {option}"));
        let name = option.split('=').next().unwrap();
        assert!(text.contains(&format!("{name} has no effect in an AMDGPU link")), "{text}");
    }
    let fulfilled = "link kernel.cubin scale.cubin -shared --no-undefined --gc-sections --icf=all";
    assert_eq!(warnings(&nvidia, fulfilled.into()), "");
    nvidia.gpuld("link kernel.cubin scale.cubin -s --fatal-warnings").fails_with(&["-s has no"]);
}

#[test]
fn a_plugin_option_that_is_dropped_gets_a_warning() {
    let link = |option| amdgpu().gpuld(&format!("link -shared a.o b.o {option}")).exits_with(0);
    assert!(link("-plugin-opt=new-idea").stderr.contains("-plugin-opt=new-idea is not passed on"));
    assert_eq!(link("-plugin-opt=jobs=4").stderr, "");
}

#[test]
fn windows_and_macos_objects_are_refused() {
    let sandbox = nvidia();
    // The headers of empty objects for x86-64 Windows and for AArch64 macOS.
    let coff = [&b"\x64\x86\x01\0"[..], &[0; 16], b".text", &[0; 35]].concat();
    let mach_o = [&b"\xcf\xfa\xed\xfe\x0c\0\0\x01\0\0\0\0\x01"[..], &[0; 19]].concat();
    for object in [coff, mach_o] {
        let header = format!("{:<48}{:<10}`\n", "host.obj/", object.len());
        sandbox.write("host.a", [b"!<arch>\n", header.as_bytes(), &object].concat());
        sandbox.write("host.obj", object);
        for inputs in [
            "kernel.cubin scale.cubin host.obj",
            "-shared kernel.o scale.o host.a",
            "-arch=sm_80 host.a",
        ] {
            sandbox
                .gpuld(&format!("link {inputs}"))
                .fails_with(&["host.obj", "Windows and macOS hosts"]);
        }
    }
}

#[test]
fn a_ptxas_that_fails_or_writes_nothing_fails_the_link() {
    let sandbox = Sandbox::empty();
    sandbox.write("a.ptx", ".version 8.0\n.target sm_80\n");
    sandbox.write("out", "old");
    for (action, problem) in
        [("exit 2", "failed"), ("", "wrote nothing"), (": > output.cubin", "wrote nothing")]
    {
        write_program(&sandbox, "ptxas", action);
        sandbox.gpuld("link --ptxas-path=./ptxas a.ptx -o out").fails_with(&["a.ptx", problem]);
        assert_eq!(sandbox.read("out"), b"old");
    }
}

#[test]
fn a_link_for_debugging_compiles_ptx_for_debugging() {
    let sandbox = Sandbox::empty();
    sandbox.write("a.ptx", ".version 8.0\n.target sm_80\n");
    write_program(&sandbox, "ptxas", "echo \"options: $*\" >&2");
    for (options, debugs) in [("", false), ("-g", true), ("-g -Xptxas -O3", false)] {
        let text = sandbox
            .gpuld(&format!("link --ptxas-path=./ptxas a.ptx {options}"))
            .fails_with(&["options:"]);
        assert_eq!(text.contains(" -g "), debugs, "{text}");
    }
}

#[test]
fn every_command_knows_the_same_texts_as_ptx() {
    let sandbox = Sandbox::empty();
    for header in [
        ".version 8.0 .target sm_80",
        "/* licence */\n.version 8.0\n.target sm_80// note",
        "# 1 \"a.ptx\"\r\n.version 8.0\r\n.target sm_80, debug\r",
    ] {
        let text = format!("{header}\n.address_size 64\n.visible .entry run() {{ ret; }}\n");
        sandbox.write("a.ptx", &text);
        sandbox.gpuld("link --ptxas-path=none a.ptx").fails_with(&["a.ptx has only PTX for sm_80"]);
        let listing = sandbox.gpuld("inspect a.ptx").succeeds();
        assert!(listing.contains("sm_80") && listing.contains("run"), "{listing}");
        gpuld::fatbin(&[gpuld::Input::new("a.ptx", text.as_bytes())], &gpuld::Options::new())
            .unwrap();
    }
}

#[test]
fn an_unknown_option_is_named_whole() {
    let sandbox = nvidia();
    for option in ["-nonsense", "--nonsense=1", "-sSq2", "-gc-sektions"] {
        sandbox
            .gpuld(&format!("link kernel.o {option}"))
            .fails_with(&[&format!("unknown option '{option}'")]);
    }
    sandbox.gpuld("link kernel.o -trace").fails_with(&["--trace is not supported"]);
}

#[test]
fn an_apostrophe_quotes_in_a_response_file_but_not_in_an_options_file() {
    let sandbox = nvidia();
    sandbox.write("o'brien/a b.cubin", sandbox.read("kernel.cubin"));
    sandbox.write("options", "o'brien/a\\ b.cubin \"scale\".cubin");
    sandbox.write("response", "\"o'brien\"/'a b'.cubin scale.cubin");
    sandbox.gpuld("link -optf options").succeeds();
    sandbox.gpuld("link @response").succeeds();
}

#[test]
fn dlto_without_lto_ir_starts_no_program() {
    let sandbox = nvidia();
    let mut link = sandbox.command(gpuld_testsuite::executable());
    link.args(["link", "-dlto", "kernel.cubin", "scale.cubin"]).env("PATH", "");
    assert_eq!(gpuld_testsuite::Outcome::of(&mut link).exits_with(0).stderr, "");
}
