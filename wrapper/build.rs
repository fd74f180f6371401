//! Links the executable at a fixed address. Relocating it at each start takes a sixth of the time of
//! a small link. The libraries are not affected.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let setting = |name| env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    // The C compiler lets a later `-no-pie` undo `-pie`, but not `-static-pie`.
    let is_static = setting("FEATURE").split(',').any(|feature| feature == "crt-static");
    if setting("OS") == "linux" && setting("ENV") == "gnu" && !is_static {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
