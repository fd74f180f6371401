//! LLVM's offload binaries.
