//! The offload pipeline, from host objects to the object that registers their linked device code.
//!
//! 1. [`Plan::new`] finds the device images and makes a [`Job`] for each target.
//! 2. The caller links each job, for that may need a compiler.
//! 3. [`Plan::object`] packs the images and writes the registration object.
//!
//! All of it works on bytes in memory: no files, no child processes, no printing.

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
mod target;

pub use jobs::Job;
pub use pack::{Container, cannot_pack, hip_bundle};
pub use plan::{Options, Plan};
pub use seal::seal;
pub use target::{Host, Target};
