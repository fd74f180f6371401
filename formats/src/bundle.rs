//! Clang's offload bundles.
