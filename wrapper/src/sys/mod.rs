//! Everything that is particular to the operating system: files, child processes, signals and
//! make's jobserver.

mod contents;
mod disk;
pub mod heap;
pub mod interrupt;
pub mod jobs;
pub mod mapped;
pub mod old_output;
mod output;
mod pages;
pub mod process;
mod staged;
mod temporary;

pub use disk::Disk;
pub use old_output::file_id;
pub use output::{OutputFile, free_space, symlink, write_file, write_like, write_through};
pub use pages::Pages;
pub use staged::Staged;
