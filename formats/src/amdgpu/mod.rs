//! AMDGPU code objects.
//!
//! A kernel `k` is three things: its code, a 64-byte descriptor `k.kd` from which the hardware
//! takes its register and memory allocation, and an entry in a MessagePack metadata note that the
//! runtime reads. The ELF header's flags name the processor.

pub mod descriptor;
pub mod hardware;
pub mod info;
pub mod isa;
pub mod metadata;
pub mod reloc;
pub mod target_id;
