//! A GPU device linker and offload wrapper for AMDGPU and NVIDIA code.

#[doc(hidden)]
pub mod cli;
mod files;
mod inspect;
mod interrupt;
mod jobs;
mod offload;
