//! The commands that look into files: `inspect`, `extract`, `dump`, `diff` and `where`.

pub mod diff;
pub mod dump;
pub mod extract;
pub mod inspect;
pub mod locate;
mod options;
