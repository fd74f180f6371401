//! `gpuld wrap`, `dlink` and `shims`, with programs that really run on a runtime that only logs.
#![cfg(target_arch = "x86_64")]

mod across;
mod archives;
mod build_systems;
mod composition;
mod dlink;
mod newer_llvm;
mod pinning;
mod project;
mod registration;
mod targets;
mod unknown;
