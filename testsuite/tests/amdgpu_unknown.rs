//! What gpuld does not know in an AMDGPU object is an error, or a warning where copying it is harmless.
//! Each test changes a few bytes of a compiled object into what a later compiler might write.

use gpuld_formats::elf::Elf;
use gpuld_testsuite::{Outcome, Sandbox};

/// Offsets in the ELF header and in a section header.
const OS_ABI: usize = 7;
const HEADER_FLAGS: usize = 48;
const SECTION_TYPE: usize = 4;
const SECTION_FLAGS: usize = 8;

/// The program of `object-linking-stack`, with a change to `b.o`.
struct Changed {
    sandbox: Sandbox,
    bytes: Vec<u8>,
}

impl Changed {
    fn new() -> Self {
        let sandbox = Sandbox::copy_of("amdgpu-beyond/object-linking-stack/objects");
        Self { bytes: sandbox.read("b.o"), sandbox }
    }

    fn number(&self, at: usize) -> usize {
        u64::from_le_bytes(self.bytes[at..][..8].try_into().unwrap()) as usize
    }

    fn header_of(&self, section: &str) -> usize {
        let elf = Elf::parse(&self.bytes).unwrap();
        self.number(40) + 64 * elf.section_by_name(section.as_bytes()).unwrap().index() as usize
    }

    fn set(mut self, at: usize, new: &[u8]) -> Self {
        self.bytes[at..][..new.len()].copy_from_slice(new);
        self
    }

    fn in_header(self, section: &str, field: usize, new: u32) -> Self {
        let at = self.header_of(section) + field;
        self.set(at, &new.to_le_bytes())
    }

    fn in_section(self, section: &str, offset: usize, new: &[u8]) -> Self {
        let at = self.number(self.header_of(section) + 24) + offset;
        self.set(at, new)
    }

    fn replace(self, old: &[u8], new: &[u8]) -> Self {
        let at = self.bytes.windows(old.len()).position(|window| window == old).unwrap();
        self.set(at, new)
    }

    fn link(&self, options: &str) -> Outcome {
        self.sandbox.write("b.o", &self.bytes);
        self.sandbox.gpuld(&format!("link {options} a.o b.o c.o -o out"))
    }

    #[track_caller]
    fn is_refused_by(&self, kinds_of_link: &[&str], what: &str) {
        for options in kinds_of_link {
            self.link(options).fails_with(&["b.o", what, "made by clang version 23"]);
        }
    }

    #[track_caller]
    fn is_refused(&self, what: &str) {
        self.is_refused_by(&["-shared", "-r"], what);
    }

    #[track_caller]
    fn is_copied(&self, what: &str) {
        let warning = self.link("-shared").exits_with(0).stderr;
        for part in ["warning: b.o", what, "copied", "made by clang version 23"] {
            assert!(warning.contains(part), "{warning}");
        }
    }
}

#[test]
fn the_unchanged_program_links_without_a_message() {
    assert_eq!(Changed::new().link("-shared").exits_with(0).stderr, "");
}

#[test]
fn header_flags() {
    let changed = Changed::new().set(HEADER_FLAGS + 2, &[1]);
    changed.is_refused("unknown flags 0x10000 in the ELF header");
    changed.link("-shared --no-repair").succeeds();
}

#[test]
fn objects_for_different_operating_systems() {
    Changed::new()
        .set(OS_ABI, &[65])
        .link("-shared")
        .fails_with(&["incompatible OS ABI", "b.o has 65"]);
}

#[test]
fn section_types() {
    let with_type = |section| Changed::new().in_header(section, SECTION_TYPE, 0x7000_0009);
    with_type(".text").is_refused("unknown type 0x70000009 of section .text");
    with_type(".amdgpu.info").is_refused("section .amdgpu.info");
    with_type(".AMDGPU.gpr_maximums")
        .replace(b"_maximums", b"_minimums")
        .is_copied("unknown type 0x70000009");
}

#[test]
fn section_flags() {
    let with_flags = |section, flags| Changed::new().in_header(section, SECTION_FLAGS, flags);
    with_flags(".text", 0x1000_0006).is_refused("unknown flags 0x10000000 of section .text");
    with_flags(".AMDGPU.gpr_maximums", 0x100).is_refused("unknown flags 0x100");
    with_flags(".AMDGPU.gpr_maximums", 0x1000_0000).is_copied("unknown flags 0x10000000");
}

#[test]
fn sections_that_the_compiler_addresses_to_the_linker() {
    Changed::new()
        .replace(b".amdgpu.info", b".amdgpu.more")
        .is_refused("unknown section .amdgpu.more");
    Changed::new()
        .replace(b".AMDGPU.gpr", b".amdgpu.gpr")
        .is_copied("section .amdgpu.gpr_maximums");
}

#[test]
fn records_and_their_flags() {
    // The first record names a function in 10 bytes, and its flags follow.
    Changed::new().in_section(".amdgpu.info", 10, &[99]).is_refused("unknown record of kind 99");
    Changed::new().in_section(".amdgpu.info", 13, &[1]).is_refused("unknown function flags 0x100");
}

#[test]
fn a_record_whose_symbol_cannot_be_read() {
    Changed::new()
        .in_section(".rela.amdgpu.info", 8, &[6])
        .is_refused("R_AMDGPU_ABS32 in .amdgpu.info");
    let moved = Changed::new().in_section(".rela.amdgpu.info", 0, &[3]);
    moved.link("-shared").fails_with(&["b.o", "has no relocation"]);
}

#[test]
fn relocation_types() {
    Changed::new().in_section(".rela.text", 8, &[99]).is_refused("type 99");
}

#[test]
fn reserved_section_indices_and_symbol_types() {
    const SECOND_SYMBOL: usize = 24;
    let in_symbol = |field, new| Changed::new().in_section(".symtab", SECOND_SYMBOL + field, new);
    in_symbol(6, &[1, 0xff]).is_refused("unknown section index 0xff01 of symbol");
    in_symbol(4, &[13]).is_refused("unknown type 13 of symbol");
}

#[test]
fn note_types() {
    Changed::new().in_section(".note", 8, &[33]).is_copied("unknown AMDGPU note of type 33");
}

#[test]
fn metadata_versions_and_keys() {
    let newer = Changed::new().replace(b"amdhsa.version\x92\x01", b"amdhsa.version\x92\x02");
    newer.is_refused_by(&["-shared"], "unknown metadata version [2, 2]");

    let with_key = Changed::new().replace(b"amdhsa.target", b"amdhsa.future");
    assert_eq!(with_key.link("-shared").exits_with(0).stderr, "");
    let other = Changed { bytes: with_key.sandbox.read("a.o"), ..Changed::new() };
    let other = other.replace(b"amdhsa.target", b"amdhsa.future").replace(b"-gfx1100", b"-gfx1101");
    with_key.sandbox.write("a.o", other.bytes);
    with_key.is_refused_by(&["-shared"], "unknown metadata key amdhsa.future");
}

#[test]
fn calls_across_mesa_objects_are_not_repaired_in_silence() {
    let sandbox = Sandbox::copy_of("amdgpu-beyond/mesa-cross-call/objects");
    let warning = sandbox.gpuld("link -e run a.o b.o -o out").exits_with(0).stderr;
    assert!(warning.contains("callees of run") && warning.contains("PAL"), "{warning}");
}
