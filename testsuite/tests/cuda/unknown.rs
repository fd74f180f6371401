//! What gpuld does not know in a cubin is an error, or a warning where copying it is harmless.
//! Each test changes a few bytes of a compiled object into what a later toolkit might write.

use gpuld_formats::cuda::nvinfo;
use gpuld_formats::elf::Elf;
use gpuld_testsuite::{Outcome, Sandbox};

const SECTION_TYPE: usize = 4;
const NEW_ATTRIBUTE: u8 = 0x7e;

/// One object of a case, with a change.
struct Changed {
    sandbox: Sandbox,
    name: &'static str,
    bytes: Vec<u8>,
}

impl Changed {
    fn new(case: &str, target: &str, name: &'static str) -> Self {
        let sandbox = Sandbox::of_case(format!("cuda/{case}"), target);
        Self { bytes: sandbox.read(name), sandbox, name }
    }

    /// The file of the kernels, or that of their callees.
    fn of_cuda_13_5(name: &'static str) -> Self {
        Self::new("inherited-attributes", "sm_100-13.5", name)
    }

    fn set(mut self, at: usize, new: &[u8]) -> Self {
        self.bytes[at..][..new.len()].copy_from_slice(new);
        self
    }

    fn replace(self, old: &[u8], new: &[u8]) -> Self {
        let places = Vec::from_iter(memchr::memmem::find_iter(&self.bytes, old));
        assert!(!places.is_empty());
        places.into_iter().fold(self, |changed, at| changed.set(at, new))
    }

    fn in_section(self, name: &str, offset: usize, new: &[u8]) -> Self {
        let section = Elf::parse(&self.bytes).unwrap().section_by_name(name.as_bytes()).unwrap();
        let at = section.file_offset() as usize + offset;
        self.set(at, new)
    }

    fn section_type(self, name: &str, new: u32) -> Self {
        let section = Elf::parse(&self.bytes).unwrap().section_by_name(name.as_bytes()).unwrap();
        let headers = u64::from_le_bytes(self.bytes[40..48].try_into().unwrap()) as usize;
        let at = headers + 64 * section.index() as usize + SECTION_TYPE;
        self.set(at, &new.to_le_bytes())
    }

    /// Gives the first record of `attribute` in a section a number that no toolkit uses.
    fn renumber(self, name: &str, attribute: u8) -> Self {
        let section = Elf::parse(&self.bytes).unwrap().section_by_name(name.as_bytes()).unwrap();
        let records = nvinfo::records(section.data()).map(Result::unwrap);
        let before = records.take_while(|record| record.attribute != attribute);
        let offset: usize = before.map(|record| 4 + record.payload.len()).sum();
        self.in_section(name, offset + 1, &[NEW_ATTRIBUTE])
    }

    fn link(&self, inputs: &str) -> Outcome {
        self.sandbox.write(self.name, &self.bytes);
        self.sandbox.gpuld(&format!("link {inputs} -o out"))
    }

    fn is_refused(&self, expected: &[&str]) {
        self.link("a.cubin b.cubin").fails_with(&[expected, &[self.name]].concat());
        assert!(!self.sandbox.path("out").exists());
    }

    fn is_copied_with_a_warning(&self, expected: &[&str]) {
        self.link("a.cubin b.cubin -Werror")
            .fails_with(&[expected, &[self.name, "copied"]].concat());
        self.link("a.cubin b.cubin").succeeds();
    }
}

#[test]
fn an_attribute_of_a_callee_is_an_error() {
    let changed = Changed::of_cuda_13_5("b.cubin");
    let changed = changed.renumber(".nv.info.sparse", nvinfo::SPARSE_MMA_MASK);
    changed.is_refused(&["attribute 0x7e in .nv.info.sparse", "CUDA 13.5"]);
}

#[test]
fn an_attribute_that_may_name_symbols_is_an_error() {
    let changed = Changed::of_cuda_13_5("a.cubin").renumber(".nv.info.parent", nvinfo::PARAM_CBANK);
    changed.is_refused(&["attribute 0x7e in .nv.info.parent", "CUDA 13.5"]);
}

#[test]
fn a_plain_attribute_of_a_kernel_is_copied() {
    let changed =
        Changed::of_cuda_13_5("a.cubin").renumber(".nv.info.parent", nvinfo::MAXREG_COUNT);
    changed.is_copied_with_a_warning(&["attribute 0x7e", "CUDA 13.5"]);
    let cubin = changed.sandbox.read("out");
    let info = Elf::parse(&cubin).unwrap().section_by_name(b".nv.info.parent").unwrap();
    assert!(nvinfo::records(info.data()).any(|record| record.unwrap().attribute == NEW_ATTRIBUTE));
}

#[test]
fn a_requirement_on_the_chip_is_an_error() {
    let changed =
        Changed::of_cuda_13_5("a.cubin").renumber(".nv.compat", nvinfo::compat::ISA_CLASS);
    changed.is_refused(&["attribute 0x7e in .nv.compat", "CUDA 13.5"]);
}

#[test]
fn a_section_type_is_an_error_in_either_image() {
    for name in [".nv.prototype", ".nv.merc.nv.prototype", ".nv.capmerc.text.parent"] {
        let changed = Changed::of_cuda_13_5("a.cubin").section_type(name, 0x7000_00f0);
        changed.is_refused(&[name, "0x700000f0", "CUDA 13.5"]);
    }
}

#[test]
fn a_section_that_is_not_loaded_is_copied() {
    let changed =
        Changed::new("data", "sm_80", "a.cubin").replace(b".debug_frame", b".nv.whatever");
    changed.is_copied_with_a_warning(&[".nv.whatever", "CUDA 13.0"]);
}

#[test]
fn a_relocation_type_is_an_error() {
    let changed = Changed::new("data", "sm_80", "a.cubin").in_section(".rel.text.run", 8, &[200]);
    changed.is_refused(&["unknown relocation of type 200", "CUDA 13.0"]);
}

#[test]
fn a_part_of_the_call_graph_is_an_error() {
    let changed = Changed::new("weak-templates", "sm_90a-12.9", "a.cubin");
    changed.in_section(".nv.callgraph", 4, &[0xfb]).is_refused(&[".nv.callgraph: -5", "CUDA 12.9"]);
}

#[test]
fn a_reserved_symbol_is_an_error() {
    for (old, new) in [
        (".nv.ptx.const0.size", ".nv.ptx.const9.size"),
        (".nv.reservedSmem.offset0", ".nv.reservedSmem.offset7"),
        ("__UFT_END", "__UFT_NEW"),
    ] {
        let changed = Changed::new("constant-size", "sm_100", "a.cubin");
        changed.replace(old.as_bytes(), new.as_bytes()).is_refused(&[new, "reserved", "CUDA 13.0"]);
    }
}

#[test]
fn a_kind_of_fatbin_entry_is_an_error() {
    let changed = Changed::new("dynamic-shared-ptx", "sm_80", "a.o");
    let section = Elf::parse(&changed.bytes).unwrap().section_by_name(b"__nv_relfatbin").unwrap();
    // An entry starts with its kind and its format; this one is PTX.
    let entry = memchr::memmem::rfind(section.data(), &[1, 0, 1, 1]).unwrap();
    let changed = changed.in_section("__nv_relfatbin", entry, &[0x77]);
    changed.link("a.o").fails_with(&["a.o", "entry of kind 119", "CUDA 13.0"]);
}
