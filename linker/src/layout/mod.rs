//! Where things go. Scripted and default links take the same path:
//!
//! 1. The back end lists its [`Piece`]s: input sections, and what it makes itself.
//! 2. [`Rules::place`] gives them to the script's output sections, and [`Layout::adopt`] finds a
//!    section for each orphan.
//! 3. The back end orders the [`Step`]s and gives each section an address space.
//! 4. [`assign()`] walks the steps with a location counter per space, until nothing moves.

mod assign;
mod matcher;
mod model;
mod place;
mod scope;

pub use crate::script::eval::{OutputId, align_up};
pub use assign::{Setting, Walker, assign, try_once};
pub use model::*;
pub use place::{Home, Placed, Rules, init_priority};
