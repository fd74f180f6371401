//! The executable starts. Cargo builds it only for a package that has an integration test, so this
//! file is also why the testsuite finds a current one.

use std::process::{Command, Output};

fn gpuld(argument: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_gpuld")).arg(argument).output().unwrap()
}

#[test]
fn prints_its_version() {
    let output = gpuld("--version");
    assert!(output.status.success());
    assert_eq!(output.stdout, format!("gpuld {}\n", env!("CARGO_PKG_VERSION")).as_bytes());
}

#[test]
fn names_an_unknown_command() {
    let output = gpuld("lnk");
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("unknown command 'lnk'"));
}
