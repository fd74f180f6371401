//! The commands that look into files: `inspect`, `extract`, `dump`, `diff`, `check` and `where`.

pub mod check;
pub mod diff;
pub mod dump;
pub mod extract;
pub mod inspect;
pub mod locate;
mod shared;
