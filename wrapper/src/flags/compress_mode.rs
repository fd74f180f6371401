//! NVIDIA's `--compress-mode`.

use gpuld_formats::fatbin::Compression;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Mode {
    Default,
    Size,
    Speed,
    Balance,
    None,
}

impl Mode {
    /// The method that it asks for in place of the image's usual one.
    pub fn method(self) -> Option<Compression> {
        match self {
            Self::Default | Self::None => None,
            Self::Speed => Some(Compression::Lz4),
            Self::Balance => Some(Compression::BALANCED),
            Self::Size => Some(Compression::SMALLEST),
        }
    }
}
