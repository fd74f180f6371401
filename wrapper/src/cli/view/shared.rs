//! What several viewers share.

use crate::cli::console;
use crate::inspect::Scope;
use gpuld_linker::Result;

#[derive(clap::Args)]
pub struct ScopeOptions {
    /// Also count the order of sections and symbols
    #[arg(long)]
    order: bool,
    /// Leave out the scoreboard bits of NVIDIA instructions, which nvlink reassigns from sm_100
    #[arg(long)]
    no_scoreboards: bool,
    /// Leave out a cubin's Mercury image
    #[arg(long)]
    no_mercury: bool,
}

impl ScopeOptions {
    pub fn get(&self) -> Scope {
        let Self { order, no_scoreboards, no_mercury } = *self;
        Scope { order, no_scoreboards, no_mercury, sorts_lists: false }
    }
}

/// Ends as diff(1) does: with 0 if all is well, with 1 if something was found, and with 2 on trouble.
pub fn conclude(is_well: Result<bool>) -> Result<()> {
    match is_well {
        Ok(true) => Ok(()),
        Ok(false) => std::process::exit(1),
        Err(errors) => {
            console::report(&errors.0);
            std::process::exit(2)
        }
    }
}
