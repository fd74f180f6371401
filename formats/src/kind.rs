use object::elf::{self, Machine};

/// What a file is, judged by its first bytes. Names say nothing: bitcode is often called `.o`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    AmdgpuElf,
    Cubin,
    /// ELF for any other machine, or too short to tell.
    HostElf,
    Archive,
    Bitcode,
    Fatbin,
    Bundle,
    CompressedBundle,
    OffloadBinary,
    /// Text such as a linker script or PTX, or nothing that we know.
    Other,
}

impl FileKind {
    pub fn of(bytes: &[u8]) -> Self {
        const MAGICS: [(&[u8], FileKind); 8] = [
            (b"!<arch>\n", FileKind::Archive),
            (b"!<thin>\n", FileKind::Archive),
            (b"BC\xc0\xde", FileKind::Bitcode),
            (b"\xde\xc0\x17\x0b", FileKind::Bitcode),
            (b"\x50\xed\x55\xba", FileKind::Fatbin),
            (b"__CLANG_OFFLOAD_BUNDLE__", FileKind::Bundle),
            (b"CCOB", FileKind::CompressedBundle),
            (b"\x10\xff\x10\xad", FileKind::OffloadBinary),
        ];
        if bytes.starts_with(&elf::ELFMAG) {
            return match bytes.get(18..20).map(|at| Machine(u16::from_le_bytes([at[0], at[1]]))) {
                Some(elf::EM_AMDGPU) => Self::AmdgpuElf,
                Some(elf::EM_CUDA) => Self::Cubin,
                _ => Self::HostElf,
            };
        }
        let known = MAGICS.iter().find(|(magic, _)| bytes.starts_with(magic));
        known.map_or(Self::Other, |&(_, kind)| kind)
    }

    /// The kind as a noun for messages, with its article.
    pub fn describe(self) -> &'static str {
        match self {
            Self::AmdgpuElf => "an AMDGPU ELF file",
            Self::Cubin => "a cubin",
            Self::HostElf => "a host ELF file",
            Self::Archive => "an archive",
            Self::Bitcode => "LLVM bitcode",
            Self::Fatbin => "a fatbin",
            Self::Bundle => "an offload bundle",
            Self::CompressedBundle => "a compressed offload bundle",
            Self::OffloadBinary => "an offload binary",
            Self::Other => "a file of unknown format",
        }
    }
}
