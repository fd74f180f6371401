//! Looking into files that hold device code, whoever made them.
//!
//! [`images`] finds the images in a file. All else here works on what it found.

mod code_object;
pub mod diff;
pub mod dump;
mod embedded;
mod facts;
pub mod images;
mod printable;
mod ptx;

pub use facts::Scope;
