//! The link map: where everything went, for either vendor. Serialized, it is the JSON map.

mod build;
pub mod model;
mod text;

pub use build::{Located, sections};
pub use model::*;
