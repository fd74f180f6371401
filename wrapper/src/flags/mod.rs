//! From the words of a command line to typed options. Nothing here prints or writes.

pub mod args;
pub mod clang;
pub mod compress_mode;
pub mod dlink;
pub mod link;
pub mod nvcc;
pub mod slim;
pub mod view;
pub mod wrap;
