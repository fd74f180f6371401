//! The commands that look into files, on files that the reference tools made.

mod check;
mod inspect;
mod locate;
mod overview;
mod resources;

use gpuld_testsuite::Sandbox;
use serde_json::Value;

fn sandbox() -> Sandbox {
    Sandbox::copy_of("inspect/built")
}

/// What a command prints under `--json`, when it exits with `status`.
#[track_caller]
fn json_of(sandbox: &Sandbox, line: &str, status: i32) -> Value {
    let outcome = sandbox.gpuld(&format!("{line} --json")).exits_with(status);
    serde_json::from_str(&outcome.stdout).unwrap()
}

/// One field of each item.
fn column(items: &Value, field: &str) -> Value {
    items.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// A copy of a file in which a name is replaced by another of its length.
fn renamed(bytes: &[u8], old: &str, new: &str) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for at in 0..bytes.len() {
        if bytes[at..].starts_with(old.as_bytes()) {
            bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
        }
    }
    bytes
}
