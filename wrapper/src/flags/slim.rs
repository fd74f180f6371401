//! The options of `gpuld slim`.

use super::compress_mode::Mode;
use gpuld_formats::cuda::Arch;
use gpuld_linker::{Code, Diagnostic};
use std::fmt;
use std::num::NonZeroUsize;

/// Those that say what to do to a file. The library takes them too.
#[derive(Debug, Clone, Default, clap::Parser)]
#[command(about = None, long_about = None)]
pub struct Options {
    /// Keep only the code that these GPUs would pick, such as sm_90,gfx90a:xnack-
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = gpu)]
    pub arch: Vec<Gpu>,
    /// With --arch, also keep the PTX that future GPUs would compile
    #[arg(long, requires = "arch", conflicts_with = "drop_ptx")]
    pub keep_ptx: bool,
    /// Drop all PTX, so that only GPUs with a cubin are served
    #[arg(long)]
    pub drop_ptx: bool,
    /// Drop the debug information and line tables of device code
    #[arg(long)]
    pub drop_debug: bool,
    /// What compression aims for; none leaves it as it is [default: compact]
    #[arg(long, value_name = "MODE")]
    pub compress_mode: Option<Mode>,
    /// Use zstd for all device code, which then needs CUDA 12.4's driver or ROCm 6.2
    #[arg(long)]
    pub force_zstd: bool,
    /// Fail if there is a warning
    #[arg(long)]
    pub fatal_warnings: bool,
    /// Use at most this many threads
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
}

impl Options {
    /// Refuses the one pair of options that clap cannot.
    pub fn check(&self) -> Result<(), Diagnostic> {
        if self.force_zstd && matches!(self.compress_mode, Some(Mode::None | Mode::Speed)) {
            let error = Diagnostic::error(Code::Usage, "--force-zstd needs a mode that uses zstd");
            return Err(
                error.help("leave out --compress-mode, or take balance, size, compact or max")
            );
        }
        Ok(())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gpu {
    /// The SM number. A suffix names a kind of code, and not another chip.
    Nvidia(u16),
    /// A processor, perhaps with the settings of its features.
    Amd(String),
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nvidia(sm) => write!(f, "sm_{sm}"),
            Self::Amd(target_id) => f.write_str(target_id),
        }
    }
}

/// Any name of the right form is taken, since GPUs come faster than our releases.
fn gpu(name: &str) -> Result<Gpu, &'static str> {
    let name = name.trim();
    if let Some(arch) = name.parse::<Arch>().ok().filter(|_| name.starts_with("sm_")) {
        return Ok(Gpu::Nvidia(arch.sm));
    }
    let mut parts = name.split(':');
    let is_processor = |model: &str| {
        model.ends_with("-generic")
            || matches!(model.len(), 3 | 4)
                && model.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    };
    let model = parts.next().and_then(|processor| processor.strip_prefix("gfx"));
    let features = Vec::from_iter(parts);
    let count = |settings: [&str; 2]| features.iter().filter(|set| settings.contains(set)).count();
    let counts = [count(["xnack+", "xnack-"]), count(["sramecc+", "sramecc-"])];
    let are_features = matches!(counts, [0 | 1, 0 | 1]) && counts[0] + counts[1] == features.len();
    if model.is_some_and(is_processor) && are_features {
        return Ok(Gpu::Amd(name.into()));
    }
    Err("name a GPU, such as sm_90, gfx1100 or gfx90a:xnack-")
}
