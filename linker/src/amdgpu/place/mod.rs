//! Decides where everything goes, in three phases that each have a type.
//!
//! 1. [`sections::contents::Contents`]: which pieces each output section holds.
//! 2. [`bound::Bound`]: how each symbol is bound, and from that, the sizes of the linker's tables.
//! 3. [`placed::Placed`]: the addresses.

pub mod action;
mod arrange;
pub mod bound;
pub mod loader;
pub mod placed;
pub mod scan;
pub mod sections;
pub mod segments;
pub mod tables;
