//! The executable: its commands, options and JSON, and the files that users have kept.

use super::{accepted_options, sandbox, text};
use gpuld_testsuite::{Outcome, difference};
use serde_json::Value;

/// The lines of the file `commands` whose result has this ending, with the result's name.
fn commands(ending: &str) -> Vec<(String, String)> {
    let text = text("commands");
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    let chosen = lines.filter_map(|line| line.split_once(": "));
    let chosen = chosen.filter(|(result, _)| result.ends_with(ending));
    let found = Vec::from_iter(chosen.map(|(result, line)| (result.into(), line.into())));
    assert!(!found.is_empty());
    found
}

#[test]
fn every_command_and_option_is_still_accepted() {
    let sandbox = sandbox();
    let mut refused = Vec::new();
    for (command, options) in accepted_options() {
        for option in std::iter::once(String::new()).chain(options) {
            let outcome = sandbox.gpuld(&format!("{command} {option}"));
            if outcome.status != Some(0) {
                refused.push(format!("gpuld {command} {option}\n{}", outcome.stderr));
            }
        }
    }
    assert!(refused.is_empty(), "{}", refused.join("\n"));
}

#[test]
fn it_still_answers_to_the_names_of_the_tools_that_it_replaces() {
    let sandbox = sandbox();
    sandbox.gpuld("shims shims").succeeds();
    let amdgpu = "-shared kernel.o scale.o -o out";
    let cuda = "-arch=sm_80 kernel.cubin scale.cubin -o out";
    let package = "--image=file=kernel.o,triple=amdgcn-amd-amdhsa,arch=gfx90a,kind=hip -o out";
    let tools = [
        ("ld.lld", amdgpu),
        ("lld", &format!("-flavor gnu {amdgpu}")),
        ("amdgcn-amdhsa-ld.lld", amdgpu),
        ("nvlink", cuda),
        ("clang-nvlink-wrapper", cuda),
        ("clang-linker-wrapper", "--emit-object host.o -o out"),
        (
            "clang-offload-bundler",
            "-type=bc -targets=hip-amdgcn-amd-amdhsa--gfx90a -input=names -output=out",
        ),
        ("clang-offload-packager", package),
        ("llvm-offload-binary", package),
        ("fatbinary", "--image3=kind=elf,sm=80,file=kernel.cubin --create=out"),
    ];
    for (tool, line) in tools {
        let mut command = sandbox.command(sandbox.path("shims").join(tool));
        Outcome::of(command.args(line.split(' '))).succeeds();
        std::fs::remove_file(sandbox.path("out")).expect(tool);
    }
}

#[test]
fn its_scripts_and_relocatable_objects_link_to_the_same_images() {
    let sandbox = sandbox();
    for (result, line) in commands(".linked") {
        sandbox.gpuld(&line).succeeds();
        let [old, new] =
            [&*result, "out"].map(|file| sandbox.gpuld(&format!("dump {file}")).succeeds());
        assert_eq!(apart_from_later_repairs(&old), apart_from_later_repairs(&new), "{line}");
    }
}

/// An AMDGPU kernel now loses a dynamic-stack bit, a hostcall buffer and a heap that it has no use
/// for. The bit lies in `.rodata`, whose descriptors the dump also shows on lines of their own.
fn apart_from_later_repairs(dump: &str) -> Vec<String> {
    let (mut kept, mut previous) = (Vec::new(), "");
    for line in dump.lines() {
        let is_repaired = [".uses_dynamic_stack", "hidden_hostcall_buffer", "hidden_heap_v1"]
            .iter()
            .any(|key| line.contains(key));
        if !is_repaired && !previous.starts_with("section .rodata ") {
            let without_index = line.strip_prefix("  .args[").and_then(|rest| rest.split_once(']'));
            kept.push(without_index.map_or(line, |(_, argument)| argument).replace("+dynamic", ""));
        }
        previous = line;
    }
    kept
}

#[test]
fn its_sealed_object_still_goes_through_a_later_link() {
    let sandbox = sandbox();
    sandbox.gpuld("wrap -shared sealed.o -o out").succeeds();
    sandbox.gpuld("diff sealed.o out").succeeds();
}

#[test]
fn stored_dumps_still_match() {
    let sandbox = sandbox();
    for (result, line) in commands(".dump") {
        let dump = sandbox.gpuld(&line).succeeds();
        if let Some(difference) = difference(&text(&format!("recorded/{result}")), &dump) {
            panic!("gpuld {line}\n{difference}");
        }
    }
}

#[test]
fn json_keeps_its_fields_and_their_values() {
    let sandbox = sandbox();
    for (result, line) in commands(".json") {
        let old = serde_json::from_slice(&sandbox.read(&result)).unwrap();
        let new = serde_json::from_str(&sandbox.gpuld(&line).succeeds()).unwrap();
        assert_keeps(&old, &new, &result);
    }
}

/// Fields may be added, and a note, which is for people, may be reworded.
fn assert_keeps(old: &Value, new: &Value, path: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (name, value) in old {
                let path = format!("{path}.{name}");
                let kept = new.get(name).unwrap_or_else(|| panic!("{path} is gone"));
                assert_keeps(value, kept, &path);
            }
        }
        (Value::Array(old), Value::Array(new)) => {
            assert_eq!(old.len(), new.len(), "the length of {path}");
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                assert_keeps(old, new, &format!("{path}[{index}]"));
            }
        }
        (Value::String(_), Value::String(_)) if path.ends_with(".note") => {}
        _ => assert_eq!(old, new, "{path}"),
    }
}
