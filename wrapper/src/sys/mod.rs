//! Everything that is particular to the operating system: files, child processes, signals and
//! make's jobserver.

mod contents;
mod disk;
pub mod heap;
pub mod interrupt;
pub mod jobs;
mod output;
pub mod process;
mod temporary;

pub use disk::Disk;
pub use output::{OutputFile, write_file};
