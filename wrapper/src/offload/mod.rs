//! The offload pipeline, from host objects to the object that registers their linked device code.
//!
//! 1. [`Plan::new`] finds the device images and makes a [`Job`] for each target.
//! 2. The caller links each job, for that may need a compiler.
//! 3. [`Plan::object`] packs the images and writes the registration object.
//!
//! All of it works on bytes in memory: no files, no child processes, no printing.

pub mod dlink;
mod explain;
mod host;
mod jobs;
mod members;
mod pack;
mod plan;
mod register;
mod scan;
mod seal;
mod target;

pub use host::{Host, Object};
pub use jobs::Job;
pub use members::{HostInputs, mentions};
pub use pack::{Container, hip_bundle};
pub use plan::{Options, Plan};
pub use register::pin;
pub use scan::is_shared_library;
pub use seal::seal;
pub use target::Target;

/// In the order of registration.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Language {
    OpenMp,
    Cuda,
    Hip,
}

impl Language {
    fn runs_on(self, target: Target) -> bool {
        matches!(
            (self, target),
            (Self::OpenMp, _) | (Self::Cuda, Target::Nvptx(_)) | (Self::Hip, Target::Amdgpu(_))
        )
    }
}
