//! The options of `gpuld link`, which are those of lld, nvlink and clang-nvlink-wrapper together.
//!
//! An option is a row of a table. The rows are in `common`, `gnu`, `nvlink`, `codegen` and `refused`, and
//! `table` says of each group of them which vendor it is for and what it does besides linking.

mod cache;
mod codegen;
mod common;
mod gnu;
mod keywords;
mod line;
mod nvlink;
mod refused;
mod request;
mod row;
mod table;

pub use cache::CacheOptions;
pub use line::{not_in_memory, own_option};
pub use request::{CodegenOptions, Emit, MapFormat, Reports, Request};
pub use table::command;
