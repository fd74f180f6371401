use crate::record::Record;
use object::elf::{self, Machine};

/// What a file is, judged by its first bytes. Names say nothing: bitcode is often called `.o`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    AmdgpuElf,
    Cubin,
    /// ELF for any other machine, or too short to tell.
    HostElf,
    /// A Windows object, import library member, executable or DLL.
    Coff,
    MachO,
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
        const MAGICS: [(&[u8], FileKind); 13] = [
            (b"!<arch>\n", FileKind::Archive),
            (b"!<thin>\n", FileKind::Archive),
            (b"BC\xc0\xde", FileKind::Bitcode),
            (b"\xde\xc0\x17\x0b", FileKind::Bitcode),
            (b"\x50\xed\x55\xba", FileKind::Fatbin),
            (b"__CLANG_OFFLOAD_BUNDLE__", FileKind::Bundle),
            (b"CCOB", FileKind::CompressedBundle),
            (b"\x10\xff\x10\xad", FileKind::OffloadBinary),
            // A "big object", or a member of an import library.
            (b"\0\0\xff\xff", FileKind::Coff),
            (b"\xce\xfa\xed\xfe", FileKind::MachO),
            (b"\xcf\xfa\xed\xfe", FileKind::MachO),
            // Universal binaries. Java's classes start alike, but have a version where these have zeros.
            (b"\xca\xfe\xba\xbe\0\0\0\x01", FileKind::MachO),
            (b"\xca\xfe\xba\xbe\0\0\0\x02", FileKind::MachO),
        ];
        if bytes.starts_with(&elf::ELFMAG) {
            return match bytes.get(18..20).map(|at| Machine(u16::from_le_bytes([at[0], at[1]]))) {
                Some(elf::EM_AMDGPU) => Self::AmdgpuElf,
                Some(elf::EM_CUDA) => Self::Cubin,
                _ => Self::HostElf,
            };
        }
        let known = MAGICS.iter().find(|(magic, _)| bytes.starts_with(magic));
        let unknown = || if is_coff(bytes) { Self::Coff } else { Self::Other };
        known.map_or_else(unknown, |&(_, kind)| kind)
    }

    /// The kind as a noun for messages, with its article.
    pub fn describe(self) -> &'static str {
        match self {
            Self::AmdgpuElf => "an AMDGPU ELF file",
            Self::Cubin => "a cubin",
            Self::HostElf => "a host ELF file",
            Self::Coff => "a COFF file",
            Self::MachO => "a Mach-O file",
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

/// A COFF object has no magic number: it starts with its machine, and has no optional header.
/// An executable starts with a DOS program, which says where the real header is.
fn is_coff(bytes: &[u8]) -> bool {
    // x86-64, x86, AArch64 and ARM64EC.
    const MACHINES: [&[u8]; 4] = [b"\x64\x86", b"\x4c\x01", b"\x64\xaa", b"\x41\xa6"];
    if bytes.starts_with(b"MZ") {
        let header = u32::read(bytes, 0x3c, "").ok().and_then(|start| bytes.get(start as usize..));
        return header.is_some_and(|header| header.starts_with(b"PE\0\0"));
    }
    MACHINES.iter().any(|machine| bytes.starts_with(machine)) && bytes.get(16..18) == Some(&[0, 0])
}
