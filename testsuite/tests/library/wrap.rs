use super::*;
use gpuld::wrap;

const OBJECTS: &str = "main.o util.o lib_used.o";

fn recorded(flow: &str) -> Sandbox {
    Sandbox::copy_of(format!("offload/recorded/{flow}"))
}

#[test]
fn the_object_equals_the_commands() {
    for sandbox in ["hip", "cuda"].map(recorded) {
        for (options, line) in [
            (Options::new(), ""),
            (Options::new().compress(true), "--compress"),
            (flags("--build-id"), "--device-linker=--build-id"),
        ] {
            let expected =
                command_output(&sandbox, &format!("wrap --emit-object {line} {OBJECTS}"));
            assert_eq!(
                call(wrap, &sandbox, OBJECTS, &options).unwrap().bytes(),
                expected,
                "{line}"
            );
        }
    }
}

#[test]
fn a_failed_device_link_names_its_targets() {
    let result = call(wrap, &recorded("hip"), "main.o util.o", &Options::new());
    assert_fails(result, Code::UndefinedSymbol, "in the device link for gfx");
}

#[test]
fn refuses_what_it_would_leave_unregistered() {
    let plain = &Options::new();
    assert_fails(call(wrap, &recorded("nvcc"), OBJECTS, plain), Code::Unsupported, "gpuld dlink");
    assert_fails(call(wrap, &saxpy(), AMDGPU, plain), Code::BadInput, "not a host object");
}
