//! What each output section holds, and the passes that change that: the repair, merging of
//! constants, identical code folding and ordering.

pub mod contents;
pub mod eh_frame;
pub mod gather;
pub mod icf;
pub mod merge;
pub mod ordering;
pub mod orphans;
pub mod patch;
pub mod pieces;
pub mod places;
pub mod synthetic;
