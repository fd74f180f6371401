//! The commands' way to the file system.

mod contents;
mod disk;
mod output;

pub use disk::Disk;
pub use output::{OutputFile, write_file};
