//! The offload pipeline, from host objects to the object that registers their linked device code.
//!
//! 1. [`Plan::new`] finds the device images and makes a [`Job`] for each target.
//! 2. The caller links each job, for that may need a compiler.
//! 3. [`Plan::object`] packs the images and writes the registration object.
//!
//! [`hostlink`] understands the host link that these steps are a part of. `register` describes the
//! registration code once, and `emit` compiles it for each host. [`across`] adds the device code of
//! shared libraries. Nothing here starts a program, writes or prints.

pub mod across;
pub mod dlink;
mod emit;
mod explain;
pub mod hostlink;
mod jobs;
mod pack;
mod plan;
mod register;
mod scan;
mod seal;
mod survey;
mod target;

pub use explain::{uses_of_other_links, with_producer};
pub use jobs::Job;
pub use pack::{Compression, Container, cannot_pack, hip_bundle, write_fatbin};
pub use plan::{Options, Plan};
pub use register::pin;
pub use seal::seal;
pub use target::{Host, Target, is_spirv};
