//! Graph algorithms that both back ends use. A back end names the nodes and the edges.

pub mod callgraph;
pub mod gc;
pub mod partition;
pub mod reach;
