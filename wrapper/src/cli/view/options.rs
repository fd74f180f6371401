//! The options that several viewers share.

use crate::inspect::Scope;
use crate::inspect::images::Choice;

#[derive(clap::Args)]
pub struct ChoiceOptions {
    /// Only the image with this number in the list of `gpuld inspect`
    #[arg(long, value_name = "N")]
    image: Option<usize>,
    /// Only the images for this target, such as gfx90a or sm_80
    #[arg(long, value_name = "TARGET")]
    arch: Option<String>,
}

impl ChoiceOptions {
    pub fn get(&self) -> Choice {
        Choice { image: self.image, arch: self.arch.clone() }
    }
}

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
