//! NVIDIA's `--compress-mode`, with two modes of our own.

use gpuld_formats::compress::Effort;
use gpuld_formats::fatbin::Compression;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Mode {
    Default,
    Size,
    Speed,
    Balance,
    None,
    // These two are not NVIDIA's.
    Compact,
    Max,
}

impl Mode {
    /// The method that it asks for in place of the image's usual one.
    pub fn method(self) -> Option<Compression> {
        match self {
            Self::Default | Self::None => None,
            Self::Speed => Some(Compression::Lz4),
            Self::Balance => Some(Compression::Zstd(Effort::Balance)),
            Self::Size => Some(Compression::Zstd(Effort::Size)),
            Self::Compact => Some(Compression::Zstd(Effort::Compact)),
            Self::Max => Some(Compression::Zstd(Effort::Max)),
        }
    }

    /// Whether it implies `--compress-all`.
    pub fn compresses_all(self) -> bool {
        matches!(self, Self::Size | Self::Compact | Self::Max)
    }
}
