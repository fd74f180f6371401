//! What an image is for, and which images may go into which link.

use gpuld_formats::amdgpu::target_id::{Feature, TargetId};
use gpuld_formats::cuda::Arch;
use gpuld_formats::offload_binary::OffloadKind;
use gpuld_formats::{Error, FileKind, elf::Elf, host};
use gpuld_linker::{Code, Diagnostic};
use object::elf;
use std::fmt;

/// The processor that runs the program.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Host {
    X86_64,
    Aarch64,
}

impl Host {
    /// Refuses a `--host-triple` for Windows or macOS.
    pub fn check_option(triple: Option<&str>) -> gpuld_linker::Result<()> {
        let checked = triple.map_or(Ok(()), host::check_triple);
        Ok(checked
            .map_err(|error| Diagnostic::error(Code::Unsupported, error.to_string()).unknown())?)
    }

    pub fn from_triple(triple: &str) -> Option<Self> {
        match triple.split('-').next()? {
            "x86_64" | "amd64" => Some(Self::X86_64),
            "aarch64" | "arm64" => Some(Self::Aarch64),
            _ => None,
        }
    }

    /// The host that an ELF file is for.
    pub fn of(file: &[u8]) -> Option<Self> {
        let machine = file.strip_prefix(&elf::ELFMAG)?.get(14..)?.first_chunk()?;
        match elf::Machine(u16::from_le_bytes(*machine)) {
            elf::EM_X86_64 => Some(Self::X86_64),
            elf::EM_AARCH64 => Some(Self::Aarch64),
            _ => None,
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        })
    }
}

/// The runtime that an image is for.
/// The values are in the order of registration.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Language {
    OpenMp,
    Cuda,
    Hip,
}

impl Language {
    pub fn of(kind: OffloadKind) -> gpuld_formats::Result<Self> {
        match kind {
            OffloadKind::OpenMp => Ok(Self::OpenMp),
            OffloadKind::Cuda => Ok(Self::Cuda),
            OffloadKind::Hip => Ok(Self::Hip),
            OffloadKind::Other(number) => Err(Error::unsupported("offload language", number)),
            _ => Err(Error::unsupported("offload language", kind.name())),
        }
    }

    pub fn runs_on(self, target: Target) -> bool {
        matches!(
            (self, target),
            (Self::OpenMp, _)
                | (Self::Cuda, Target::Nvptx(_))
                | (Self::Hip, Target::Amdgpu(_) | Target::Spirv)
        )
    }
}

/// A GPU target without a processor is code for any processor of its vendor (`arch=generic`).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Amdgpu(Option<TargetId>),
    Nvptx(Option<Arch>),
    /// HIP's `amdgcnspirv`: code that the runtime compiles for whichever AMD GPU it finds.
    Spirv,
    /// OpenMP can use the host's own processor as a device.
    Host(Host),
}

impl Target {
    pub fn parse(triple: &str, arch: &str) -> gpuld_formats::Result<Self> {
        host::check_triple(triple)?;
        let arch = Some(arch).filter(|arch| !["", "generic"].contains(arch));
        match triple.split('-').next() {
            Some("amdgcn") => Ok(Self::Amdgpu(arch.map(TargetId::parse).transpose()?)),
            // LLVM 23's other name for it. `amdgpu9.0a` also names the processor.
            Some(name) if name.starts_with("amdgpu") => {
                let implied = TargetId::parse(&name.replace("amdgpu", "gfx").replace('.', ""));
                Ok(Self::Amdgpu(arch.map(TargetId::parse).transpose()?.or(implied.ok())))
            }
            Some("spirv64") if triple.starts_with("spirv64-amd-amdhsa") => Ok(Self::Spirv),
            Some("nvptx64") => Ok(Self::Nvptx(arch.map(str::parse).transpose()?)),
            _ => Host::from_triple(triple)
                .map(Self::Host)
                .ok_or_else(|| Error::unsupported("device triple", triple)),
        }
    }

    /// Reads a processor's name alone, such as `gfx90a:xnack+` or `sm_80`.
    pub fn from_arch(arch: &str) -> Option<Self> {
        if arch == Self::Spirv.to_string() {
            return Some(Self::Spirv);
        }
        let amdgpu = TargetId::parse(arch).map(|id| Self::Amdgpu(Some(id)));
        amdgpu.or_else(|_| arch.parse().map(|arch| Self::Nvptx(Some(arch)))).ok()
    }

    /// The target that the header of a GPU's ELF file states.
    pub fn of_machine_code(image: &[u8]) -> Option<Self> {
        let file = Elf::parse(image).ok()?;
        match FileKind::of(image) {
            FileKind::AmdgpuElf => {
                Self::from_arch(&TargetId::from_flags(file.header().e_flags.0).to_string())
            }
            FileKind::Cubin => Some(Self::Nvptx(Arch::of(&file).ok())),
            _ => None,
        }
    }

    /// The target with its processor left open.
    pub fn platform(self) -> Self {
        match self {
            Self::Amdgpu(_) => Self::Amdgpu(None),
            Self::Nvptx(_) => Self::Nvptx(None),
            Self::Spirv | Self::Host(_) => self,
        }
    }

    /// The platform of the processors that run it.
    pub fn vendor(self) -> Self {
        if self == Self::Spirv { Self::Amdgpu(None) } else { self.platform() }
    }

    pub fn is_generic(self) -> bool {
        matches!(self, Self::Amdgpu(None) | Self::Nvptx(None))
    }

    /// How well code for `self` suits a link for `target`: the higher the better, and `None` if it
    /// cannot be used. Different targets never tie.
    pub fn fit(self, target: Self) -> Option<u32> {
        match (self, target) {
            _ if self == target => Some(u32::MAX),
            (Self::Amdgpu(Some(code)), Self::Amdgpu(Some(_))) => {
                let rank =
                    1 + u32::from(code.sramecc.is_set()) + 2 * u32::from(code.xnack.is_set());
                (self.merge(target) == Some(target)).then_some(rank)
            }
            (Self::Nvptx(Some(code)), Self::Nvptx(Some(link))) => {
                code.links_for(link).then_some(4 * u32::from(code.sm) - code.variant as u32)
            }
            _ => (self == target.platform()).then_some(0),
        }
    }

    /// The AMDGPU target that has the feature settings of both.
    pub fn merge(self, other: Self) -> Option<Self> {
        let (Self::Amdgpu(Some(a)), Self::Amdgpu(Some(b))) = (self, other) else { return None };
        let (sramecc, xnack) = (a.sramecc.merge(b.sramecc)?, a.xnack.merge(b.xnack)?);
        (a.processor == b.processor).then_some(Self::Amdgpu(Some(TargetId { sramecc, xnack, ..a })))
    }

    /// Whether `self` is the same AMDGPU processor as `other`, with more features set.
    pub fn narrows(self, other: Self) -> bool {
        self != other && self.merge(other) == Some(self)
    }

    /// The processor and the features as LLVM spells them.
    pub fn llvm_names(self) -> (Option<String>, Vec<String>) {
        match self {
            Self::Amdgpu(Some(id)) => {
                let spell = |(name, feature): (&str, Feature)| {
                    let sign = if feature == Feature::On { '+' } else { '-' };
                    feature.is_set().then(|| format!("{sign}{name}"))
                };
                let features = [("sramecc", id.sramecc), ("xnack", id.xnack)];
                (Some(id.processor.to_string()), features.into_iter().filter_map(spell).collect())
            }
            Self::Nvptx(Some(arch)) => (Some(arch.to_string()), Vec::new()),
            _ => (None, Vec::new()),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Amdgpu(Some(id)) => id.fmt(f),
            Self::Nvptx(Some(arch)) => arch.fmt(f),
            Self::Amdgpu(None) | Self::Nvptx(None) => f.write_str("generic"),
            Self::Spirv => f.write_str("amdgcnspirv"),
            Self::Host(host) => host.fmt(f),
        }
    }
}

pub fn is_spirv(image: &[u8]) -> bool {
    image.starts_with(&0x0723_0203u32.to_le_bytes())
}
