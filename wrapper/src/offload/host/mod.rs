//! Compiles a registration [`Program`](super::register::program::Program) into a relocatable,
//! position-independent ELF object for the host.

mod aarch64;
mod code;
mod writer;
mod x86_64;

pub use writer::{Object, write};

use object::elf;
use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Host {
    X86_64,
    Aarch64,
}

impl Host {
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

    fn abi(self) -> &'static code::Abi {
        match self {
            Self::X86_64 => &x86_64::ABI,
            Self::Aarch64 => &aarch64::ABI,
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
