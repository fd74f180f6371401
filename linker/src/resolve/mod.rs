//! Symbol resolution: which objects are linked, and which definition each global name gets.

pub mod bitcode;
mod choose;
mod resolution;
mod rules;
mod symbols;

pub use resolution::{Extraction, Global, Location, Resolution, own_location};
pub use rules::{Rules, Wrap};
pub use symbols::{parse, resolve};
