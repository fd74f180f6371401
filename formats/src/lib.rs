//! The file formats around GPU device code: bytes to types and back, with no link policy.
//!
//! This crate is a part of `gpuld` and promises no stable interface of its own.

pub mod amdgpu;
pub mod archive;
pub mod bitcode;
pub mod bundle;
pub mod compress;
pub mod cuda;
pub mod dwarf;
pub mod elf;
pub mod embedded;
mod error;
pub mod fatbin;
pub mod host;
mod kind;
pub mod names;
pub mod occupancy;
pub mod offload_binary;
mod parts;
pub mod ptx;
mod record;
pub mod reloc;
pub mod splice;
pub mod wheel;

pub use error::{Error, Result};
pub use kind::FileKind;
pub use parts::Parts;
