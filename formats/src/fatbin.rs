//! NVIDIA's fat binaries.
