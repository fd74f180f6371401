//! Looking into files that hold device code, whoever made them.
//!
//! [`images`] finds the images in a file. All else here works on what it found.

pub mod changes;
pub mod check;
mod code_object;
pub mod diff;
pub mod dump;
mod facts;
pub mod images;
pub mod kernels;
pub mod locate;
pub mod report;
mod signature;
mod text;

pub use facts::Scope;
