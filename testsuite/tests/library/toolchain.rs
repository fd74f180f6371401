//! Compiler steps and their cache, with a script in place of ptxas. The conformance suite has the real
//! compilers.

use super::*;
use gpuld::{Severity, Toolchain, link};
use gpuld_testsuite::{Outcome, entries, executable};
use std::fs;

const INPUTS: &str = "kernel.cubin scale.ptx";
const PTX: &str = ".version 8.0\n.target sm_80\n.address_size 64\n";

pub struct Project(pub Sandbox);

impl Project {
    pub fn new() -> Self {
        let sandbox = saxpy();
        std::os::unix::fs::symlink(case_path("library/ptxas"), sandbox.path("ptxas")).unwrap();
        for (name, text) in [("scale.ptx", PTX), ("version", "1"), ("messages", ""), ("runs", "")] {
            sandbox.write(name, text);
        }
        Self(sandbox)
    }

    /// How often ptxas has run since the last time that this was asked.
    fn runs(&self) -> usize {
        let count = self.0.read("runs").iter().filter(|&&byte| byte == b'\n').count();
        self.0.write("runs", "");
        count
    }

    fn call(&self, line: &str) -> Result<Output, Error> {
        let toolchain = Toolchain::new().ptxas(self.0.path("ptxas"));
        call(link, &self.0, INPUTS, &flags(line).toolchain(toolchain))
    }

    /// Links with the command, which has to give the right image. Returns its messages.
    fn link(&self, line: &str) -> String {
        let line = format!("link --ptxas-path=./ptxas {INPUTS} {line} -o out");
        let messages = self.0.gpuld(&line).exits_with(0).stderr;
        let expected = call(link, &self.0, NVIDIA, &Options::new()).unwrap();
        assert!(self.0.read("out") == expected.bytes());
        messages
    }

    fn cached(&self) -> Vec<PathBuf> {
        entries(&self.0.path("cache"))
    }
}

#[test]
fn only_the_named_compilers_run() {
    let project = Project::new();
    let expected = command_output(&project.0, &format!("link {NVIDIA}"));
    assert_eq!(project.call("").unwrap().bytes(), expected);
    assert_eq!(project.runs(), 1);

    let other = Options::new().toolchain(Toolchain::new().llvm("clang"));
    assert_fails(call(link, &project.0, INPUTS, &other), Code::Tool, "has no compiler");
    let absent = Options::new().toolchain(Toolchain::new().cuda(project.0.path("nowhere")));
    for part in ["there is no ptxas", "nowhere/bin/ptxas", "give the toolchain"] {
        assert_fails(call(link, &project.0, INPUTS, &absent), Code::Tool, part);
    }
}

#[test]
fn a_compilers_messages_are_diagnostics() {
    let project = Project::new();
    project.0.write("messages", "first line\nsecond line\n");
    let output = project.call("").unwrap();
    let [warning] = output.diagnostics() else { panic!("{output:?}") };
    assert_eq!((warning.severity(), warning.code()), (Severity::Warning, Code::Tool));
    assert_eq!((warning.message(), warning.notes().next()), ("first line", Some("second line")));
    assert_fails(project.call("--fatal-warnings"), Code::Tool, "first line");

    fs::remove_file(project.0.path("scale.cubin")).unwrap();
    assert_fails(project.call(""), Code::Tool, "failed (exit status: 1)\n  first line");
}

#[test]
fn the_cache_saves_the_run_and_repeats_its_messages() {
    let project = Project::new();
    project.0.write("messages", "a warning\n");
    for runs in [1, 0] {
        assert_eq!(project.link("--cache-dir=cache"), "a warning\n");
        assert_eq!(project.runs(), runs);
    }
    let mut command = project.0.command(executable());
    command.args(["link", "--ptxas-path=./ptxas"]).args(INPUTS.split(' '));
    Outcome::of(command.env("GPULD_CACHE_DIR", "cache")).succeeds();
    let output = project.call(&format!("--cache-dir={}", project.0.path("cache").display()));
    assert_eq!(output.unwrap().diagnostics()[0].message(), "a warning");
    assert_eq!(project.runs(), 0);
    Outcome::of(command.arg("--cache-dir=")).succeeds();
    assert_eq!(project.runs(), 1);
}

#[test]
fn the_key_has_the_input_the_options_and_the_compiler() {
    let project = Project::new();
    let misses_once = |line: &str| {
        for runs in [1, 0] {
            project.link(&format!("--cache-dir=cache {line}"));
            assert_eq!(project.runs(), runs, "{line}");
        }
    };
    misses_once("");
    misses_once("-Xptxas=-O1");
    project.0.write("scale.ptx", format!("{PTX}// changed\n"));
    misses_once("");
    // ptxas puts a source's size and time into the line table.
    let source = project.0.path("scale.cu");
    project.0.write("scale.ptx", format!("{PTX}.file\t1 \"{}\"\n", source.display()));
    for text in ["", "// edited"] {
        project.0.write("scale.cu", text);
        misses_once("");
    }
    project.0.write("version", "2");
    misses_once("");
    // Another program with the same version.
    let copy = "cp --remove-destination \"$(readlink ptxas)\" ptxas";
    Outcome::of(project.0.command("sh").args(["-c", copy])).succeeds();
    misses_once("");

    // The file that this names may have changed.
    (0..2).for_each(|_| _ = project.link("--cache-dir=cache -Xptxas=-optf=/some/file"));
    assert_eq!(project.runs(), 2);
}

#[test]
fn dlink_runs_the_compilers_of_its_targets_side_by_side() {
    let project = Project::new();
    // Each run waits for the other to start.
    let ptxas = "#!/bin/sh\ncd $(dirname $0); mkdir first 2>/dev/null || mkdir second
                 timeout 20 sh -c 'until [ -d second ]; do sleep 0.01; done' && echo met; exit 1";
    project.0.write("script", ptxas);
    Outcome::of(project.0.command("install").args(["-D", "script", "bin/ptxas"])).succeeds();
    project
        .0
        .gpuld("fatbin -64 --create=a.fatbin --image3=kind=ptx,sm=80,file=scale.ptx")
        .succeeds();
    let line = "dlink --cuda-path=. -arch=sm_80,sm_90 a.fatbin";
    if std::thread::available_parallelism().unwrap().get() > 1 {
        assert_eq!(project.0.gpuld(line).exits_with(1).stderr.matches("met\n").count(), 2);
    }
}

#[test]
fn a_damaged_entry_is_made_again() {
    let project = Project::new();
    project.link("--cache-dir=cache -Xptxas=-O1");
    let other = project.cached().remove(0);
    project.link("--cache-dir=cache");
    let entry = project.cached().into_iter().find(|entry| *entry != other).unwrap();
    let sound = fs::read(&entry).unwrap();
    let mut flipped = sound.clone();
    flipped[sound.len() / 2] ^= 1;
    project.runs();
    for damaged in [vec![], sound[..sound.len() - 1].to_vec(), flipped, fs::read(other).unwrap()] {
        fs::write(&entry, damaged).unwrap();
        assert_eq!(project.link("--cache-dir=cache"), "");
        assert_eq!((project.runs(), fs::read(&entry).unwrap()), (1, sound.clone()));
    }
}

#[test]
fn a_failure_is_not_kept_and_a_bad_folder_is_a_warning() {
    let project = Project::new();
    assert!(project.link("--cache-dir=version").contains("warning: the cache version cannot"));
    fs::remove_file(project.0.path("scale.cubin")).unwrap();
    let line = format!("link --ptxas-path=./ptxas {INPUTS} --cache-dir=cache");
    project.0.gpuld(&line).fails_with(&["failed"]);
    assert!(!project.0.path("cache").exists());
}

#[test]
fn the_limit_removes_what_was_used_longest_ago() {
    let project = Project::new();
    project.link("--cache-dir=cache -Xptxas=-O0");
    let room = 2 * fs::read(&project.cached()[0]).unwrap().len();
    project.0.write("cache/gpuld-notes", vec![0; room]);
    for limit in
        [format!("--cache-size={room}"), "--thinlto-cache-policy=cache_size_files=2".into()]
    {
        let runs_for = |level| {
            project.runs();
            project.link(&format!("--cache-dir=cache {limit} -Xptxas=-O{level}"));
            project.runs()
        };
        _ = [0, 1].map(runs_for);
        assert_eq!([0, 2, 0, 1].map(runs_for), [0, 1, 0, 1], "{limit}");
        assert_eq!(project.cached().len(), 3, "two entries, and the file that is not one");
    }
}

#[test]
fn parallel_links_share_a_cache_that_is_too_small() {
    let project = Project::new();
    let expected = project.call("").unwrap().into_bytes();
    let folder = project.0.path("cache");
    let line =
        format!("--cache-dir={} --thinlto-cache-policy=cache_size_files=1", folder.display());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for round in 0..6 {
                    let output = project.call(&format!("{line} -Xptxas=-O{}", round % 2)).unwrap();
                    assert!(output.bytes() == expected && output.diagnostics().is_empty());
                }
            });
        }
    });
}
