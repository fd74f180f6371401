//! `gpuld bundle`, `package` and `fatbin` on what the reference tools made. `cases/containers/record`
//! writes the fixtures.

use gpuld_formats::bundle::{self, Compression};
use gpuld_formats::compress::{Method, compress};
use gpuld_formats::{fatbin, offload_binary};
use gpuld_testsuite::{Outcome, Sandbox, case_path, entries, executable};
use std::os::unix::process::CommandExt;

const HOST: &str = "host-x86_64-pc-linux-gnu";
const DEVICE: &str = "hip-amdgcn-amd-amdhsa--gfx90a";

fn sandbox() -> Sandbox {
    Sandbox::of_case("containers", "inputs")
}

#[test]
fn recorded_commands_give_the_bytes_of_the_reference() {
    let commands = std::fs::read_to_string(case_path("containers/commands")).unwrap();
    for line in commands.lines().filter(|line| !line.starts_with('#')) {
        let (name, command) = line.split_once(": ").unwrap();
        let words = shlex::split(command).unwrap();
        let sandbox = sandbox();
        let files_before = entries(sandbox.root()).len();
        let outcome = Outcome::of(sandbox.command(executable()).arg0(&words[0]).args(&words[1..]));
        match outcome.succeeds() {
            stdout if stdout.is_empty() => {}
            stdout => sandbox.write("stdout", stdout),
        }
        let expected = entries(&case_path("containers/recorded").join(name));
        assert_eq!(entries(sandbox.root()).len(), files_before + expected.len(), "{name}");
        for file in expected {
            let ours = sandbox.read(file.file_name().unwrap());
            assert!(ours == std::fs::read(&file).unwrap(), "{} differs", file.display());
        }
    }
}

#[test]
fn a_host_object_links_with_its_bundle_and_after_losing_it() {
    let sandbox = sandbox();
    let bundle = format!("bundle -type=o -targets={DEVICE},{HOST}");
    Outcome::of(sandbox.command("cc").args(["-c", "host.c"])).succeeds();
    sandbox.gpuld(&format!("{bundle} -input=two.txt -input=host.o -output=once.o")).succeeds();
    sandbox.gpuld(&format!("{bundle} -input=one.txt -input=once.o -output=again.o")).succeeds();
    // A partial link moves the entries between other sections, and gives them symbols.
    Outcome::of(sandbox.command("cc").args(["-r", "-nostdlib", "again.o", "-o", "moved.o"]))
        .succeeds();
    for bundled in ["again.o", "moved.o"] {
        let unbundle = format!("{bundle} -unbundle -input={bundled} -output=device -output=bare.o");
        sandbox.gpuld(&unbundle).succeeds();
        assert_eq!(sandbox.read("device"), sandbox.read("one.txt"));
        assert_eq!(sandbox.gpuld("bundle -type=o -list -input=bare.o").succeeds(), "");
        for object in [bundled, "bare.o"] {
            Outcome::of(sandbox.command("cc").args([object, "-o", "program"])).succeeds();
            let output = Outcome::of(&mut sandbox.command(sandbox.path("program"))).succeeds();
            assert_eq!(output, "the host runs\n");
        }
    }
}

#[test]
fn bundles_of_every_version_are_read_when_concatenated() {
    let ids = ["gfx900", "gfx906", "gfx908", "gfx90a", "gfx942"]
        .map(|processor| format!("hip-amdgcn-amd-amdhsa--{processor}"));
    let plain = |index: usize| bundle::write(&[(&ids[index], ids[index].as_bytes())], 8);
    let mut file = plain(0);
    for version in 1..=3 {
        file.align(4096);
        file.append(
            bundle::compress(&plain(version.into()), Compression { version, level: 1 }).unwrap(),
        );
    }
    let last = plain(4).join();
    file.push([b"CCOB\x01\0\0\0", &(last.len() as u32).to_le_bytes()[..], &[0; 8]].concat());
    file.push(compress(Method::Zlib, &last, None).unwrap());
    file.append(plain(0));

    let sandbox = Sandbox::empty();
    sandbox.write("all", file.join());
    assert_eq!(sandbox.gpuld("bundle -list -type=o -input=all").succeeds(), ids.join("\n") + "\n");
    for id in &ids {
        let line = format!("bundle -unbundle -type=o -targets={id} -input=all -output=out");
        let warnings = sandbox.gpuld(&line).exits_with(0).stderr;
        assert_eq!(warnings.contains("the first of 2 images"), *id == ids[0]);
        assert_eq!(sandbox.read("out"), id.as_bytes());
    }
}

#[test]
fn the_compressed_version_suits_the_caller_unless_the_environment_says_otherwise() {
    let sandbox = sandbox();
    let start = |target: &str, variables: &[(&str, &str)]| {
        let mut command = sandbox.command(executable());
        command.args(["bundle", "-type=bc", "-input=one.txt", "-output=out", "-targets", target]);
        command.env("OFFLOAD_BUNDLER_COMPRESS", "1").envs(variables.iter().copied());
        Outcome::of(&mut command).succeeds();
        sandbox.read("out")[..5].to_vec()
    };
    assert_eq!(start(DEVICE, &[]), b"CCOB\x03");
    assert_eq!(start("hip-amdgcn-amd-amdhsa-gfx90a", &[]), b"CCOB\x02");
    assert_eq!(start(DEVICE, &[("COMPRESSED_BUNDLE_FORMAT_VERSION", "2")]), b"CCOB\x02");
    assert_eq!(start(DEVICE, &[("OFFLOAD_BUNDLER_IGNORE_ENV_VAR", "1")]), b"__CLA");
}

#[test]
fn the_best_entry_is_taken_whatever_the_order() {
    let sandbox = Sandbox::empty();
    let mut entries =
        vec![(DEVICE.to_owned(), &b"open"[..]), (format!("{DEVICE}:xnack+"), b"exact")];
    for _ in 0..2 {
        entries.reverse();
        sandbox.write("in", bundle::write(&entries, 1).join());
        let targets = format!("-targets={DEVICE}:xnack+,{DEVICE}:xnack-");
        sandbox
            .gpuld(&format!("bundle -unbundle -type=o {targets} -input=in -outputs=on,off"))
            .succeeds();
        assert_eq!([sandbox.read("on"), sandbox.read("off")], [&b"exact"[..], b"open"]);
    }
}

#[test]
fn mistakes_are_explained_and_leave_the_old_output() {
    let bundle = "bundle -output=out -type=o";
    let two_inputs = "-inputs=one.txt,two.txt";
    #[rustfmt::skip]
    let mistakes: &[(String, &[&str])] = &[
        (format!("{bundle} -targets={DEVICE},{DEVICE}:xnack+ {two_inputs}"), &["conflicting", "xnack+"]),
        (format!("{bundle} -targets={DEVICE},{DEVICE} {two_inputs}"), &["duplicate"]),
        (format!("{bundle} -targets={DEVICE} {two_inputs}"), &["-input files is 2, not 1"]),
        (format!("{bundle} -targets=openmp-nvptx64-nvidia-cuda--sm_80 -input=one.txt"), &["host target"]),
        (format!("{bundle} -targets=cuda-nvptx64-nvidia-cuda--sm_80 -input=one.txt"), &["kind 'cuda'"]),
        (format!("{bundle} -targets={DEVICE} -input=absent"), &["absent"]),
        (format!("{bundle} -unbundle -targets={HOST},{DEVICE}x -input=bundled.o -output=b"), &["bundled.o", "gfx90ax", HOST]),
        ("package -o out --image=triple=t".into(), &["'file=' is missing"]),
        ("package -o out --image=file=one.txt,kind=metal".into(), &["unknown kind"]),
        ("package one.txt -o out".into(), &["one.txt"]),
        ("fatbin --create=out --image3=kind=elf,sm=80,file=90a.cubin".into(), &["90a.cubin", "sm_90a", "sm_80"]),
        ("fatbin --create=out --image3=kind=elf,sm=80,file=host.o".into(), &["host.o", "not a cubin"]),
        ("fatbin --create=out --image3=kind=ptx,sm=80,file=one.txt".into(), &["one.txt", ".version"]),
        ("fatbin --create=out --image3=kind=ptx,sm=new,file=13.0.ptx".into(), &["invalid architecture"]),
    ];
    let sandbox = sandbox();
    sandbox.write("out", "old");
    for (line, parts) in mistakes {
        sandbox.gpuld(line).fails_with(parts);
        assert_eq!(sandbox.read("out"), b"old", "{line}");
    }
}

#[test]
fn a_truncated_input_is_an_error_that_names_it() {
    let unbundle =
        format!("bundle -unbundle -allow-missing-bundles -targets={DEVICE} -input=cut -output=out");
    let sandbox = sandbox();
    for (file, line) in [
        ("bundled.o", format!("{unbundle} -type=o")),
        ("bundled.a", format!("{unbundle} -type=a")),
        ("compressed-19.bc", format!("{unbundle} -type=bc")),
        ("packaged.bin", "package cut".into()),
        ("packaged.bc", "package cut".into()),
        ("13.0.ptx", "fatbin --create=out --image3=kind=ptx,sm=80,file=cut".into()),
        ("100f.cubin", "fatbin --create=out --image3=kind=elf,sm=100f,file=cut".into()),
    ] {
        let whole = sandbox.read(file);
        for size in [3, 19, whole.len() / 3, whole.len() - 9] {
            sandbox.write("cut", &whole[..size]);
            sandbox.gpuld(&line).fails_with(&["error: cut"]);
        }
    }
}

#[test]
fn names_in_the_input_cannot_choose_a_folder() {
    let sandbox = Sandbox::empty();
    let strings = vec![(&b"triple"[..], &b"/../.."[..]), (b"arch", b"/x\n")];
    sandbox.write("in.bin", offload_binary::Entry { strings, ..Default::default() }.write().join());
    sandbox.gpuld("package in.bin").succeeds();
    assert_eq!(entries(sandbox.root()), ["in-_.._..-_x_.0.", "in.bin"].map(|it| sandbox.path(it)));

    let member = bundle::write(&[("hip-amdgcn-/../-amdhsa--gfx90a", &b"image"[..])], 1);
    sandbox.write(
        "in.a",
        gpuld_formats::archive::write(vec![(b"a.o".into(), member)]).unwrap().join(),
    );
    let target = "hip-amdgcn-unknown-amdhsa--gfx90a";
    sandbox
        .gpuld(&format!("bundle -unbundle -type=a -targets={target} -input=in.a -output=out.a"))
        .succeeds();
    let archive = sandbox.read("out.a");
    assert_eq!(
        gpuld_formats::archive::members(&archive).unwrap()[0].name,
        b"a-hip-amdgcn-_.._-amdhsa--gfx90aa.bc"
    );
}

#[test]
fn fatbins_use_the_compression_of_their_toolkit() {
    let sandbox = sandbox();
    sandbox.write("a, b.cubin", sandbox.read("90a.cubin"));
    sandbox.write("options", "-c \"--image3=kind=elf,sm=90a,file=a, b.cubin\"\r\n--image3=kind=elf,sm=100f,file=100f.cubin");
    sandbox.gpuld("fatbin --create=out --options-file options").succeeds();
    let ours = sandbox.read("out");
    let theirs = [sandbox.read("lz4.fatbin"), sandbox.read("zstd.fatbin")].concat();
    for file in [ours, theirs] {
        let entries = fatbin::parse(&file).unwrap().into_iter().flat_map(|it| it.entries);
        let found: Vec<_> = entries
            .map(|it| (it.arch.to_string(), it.compression(), it.contents().unwrap().to_vec()))
            .collect();
        let expected = [("90a", Method::Lz4), ("100f", Method::Zstd)].map(|(sm, method)| {
            (format!("sm_{sm}"), Some(method), sandbox.read(format!("{sm}.cubin")))
        });
        assert!(found == expected);
    }
}

#[test]
fn an_unknown_option_is_named_whole() {
    for command in ["fatbin", "bundle", "package"] {
        // Its first letter is an option of fatbinary.
        Sandbox::empty().gpuld(&format!("{command} -curious")).fails_with(&["-curious'"]);
    }
}
