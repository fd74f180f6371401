//! The commands that make and open containers: `bundle`, `package` and `fatbin`.

pub mod bundle;
pub mod fatbin;
pub mod image_option;
mod input_file;
pub mod package;
