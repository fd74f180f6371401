//! Makes the executable start sooner, as starting is most of a small link: it gets a fixed address,
//! so that nothing is relocated, and its own copy of the unwinder. The libraries are not affected.

use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let setting = |name| env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    // The C compiler lets a later `-no-pie` undo `-pie`, but not `-static-pie`.
    let is_static = setting("FEATURE").split(',').any(|feature| feature == "crt-static");
    if setting("OS") != "linux" || setting("ENV") != "gnu" || is_static {
        return Ok(());
    }
    println!("cargo::rustc-link-arg-bins=-no-pie");

    // rustc always asks for the shared unwinder. This script answers to its name with the static one.
    let folder = env::var("OUT_DIR").map_err(io::Error::other)?;
    fs::write(format!("{folder}/libgcc_s.so"), "GROUP(-lgcc_eh -lgcc)\n")?;
    println!("cargo::rustc-link-arg-bins=-L{folder}");
    Ok(())
}
