//! The host link, understood before it runs: its command line, its inputs, and the archive members
//! that it will take. Only the device code of those members belongs in the program.

mod archives;
pub mod check;
pub mod command;
pub mod line;
pub mod members;
pub mod script;
pub mod search;
pub mod symbols;
