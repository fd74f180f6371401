//! Builds offload programs with only a C compiler: entries from macros, device code from symbol lists.

use gpuld_formats::amdgpu::target_id::TargetId;
use gpuld_formats::bundle;
use gpuld_formats::elf::{Elf, Place};
use gpuld_testsuite::{Outcome, Sandbox, case_path, executable};
use object::write::{Object, Relocation, StandardSection, Symbol, SymbolSection};
use object::{SymbolFlags, SymbolKind, SymbolScope, elf};
use std::os::unix::fs::PermissionsExt;

pub struct Project(Sandbox);

impl std::ops::Deref for Project {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Project {
    /// Has `rt.so`, the logging runtime, and `cc-link`, which stands in for the host linker so that
    /// tests need not name the C library's files.
    pub fn new() -> Self {
        let project = Self(Sandbox::copy_of("offload/mock"));
        project.script("cc-link", "exec cc \"$@\"");
        project.sh("cc -shared -fPIC rt.c -o rt.so").succeeds();
        project
    }

    /// Adds the objects that a real compiler made of `cases/offload/gpu`, two of them in `libx.a`.
    pub fn recorded(flow: &str) -> Self {
        let project = Self::new();
        for name in ["main.o", "util.o", "lib_used.o", "lib_unused.o", "log"] {
            project.write(
                name,
                std::fs::read(case_path("offload/recorded").join(flow).join(name)).unwrap(),
            );
        }
        project.sh("ar rc libx.a lib_used.o lib_unused.o").succeeds();
        project
    }

    pub fn script(&self, name: &str, body: &str) {
        // Written by a child, since a file that this process has open for writing cannot be run.
        self.write("script.txt", format!("#!/bin/sh\n{body}\n"));
        self.sh(&format!("cp script.txt {name}")).succeeds();
        std::fs::set_permissions(self.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }

    /// Runs a shell command, in which `gpuld` is the program under test.
    pub fn sh(&self, line: &str) -> Outcome {
        let path = format!(
            "{}:{}",
            executable().parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        Outcome::of(self.command("sh").args(["-ec", line]).env("PATH", path))
    }

    pub fn wrap(&self, line: &str) -> Outcome {
        self.gpuld(&format!("wrap --linker-path=./cc-link {line}"))
    }

    /// Links `line` with the runtime and returns what the program prints.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        self.wrap(&format!("{line} ./rt.so -o app")).succeeds();
        self.sh("./app").succeeds()
    }

    /// Makes `NAME.o` of C code and HIP images. An image is a target ID and symbols: `+a` defines a,
    /// and `b` refers to b.
    #[track_caller]
    pub fn hip(&self, name: &str, source: &str, images: &[&str]) {
        self.unit(name, "hip", "-DKIND=4", source, images);
    }

    #[track_caller]
    pub fn unit(&self, name: &str, language: &str, flags: &str, source: &str, images: &[&str]) {
        let mut source = format!("#include \"entry.h\"\n{source}\n");
        let mut package = format!("package -o {name}.images");
        for (index, image) in images.iter().enumerate() {
            let (arch, symbols) = image.split_once(' ').unwrap();
            self.write(format!("{name}{index}.o"), device_object(arch, symbols));
            package += &format!(
                " --image=file={name}{index}.o,triple=amdgcn-amd-amdhsa,arch={arch},kind={language}"
            );
        }
        if !images.is_empty() {
            self.gpuld(&package).succeeds();
            source += &format!("DEVICE_CODE(\"{name}.images\");\n");
        }
        self.write(format!("{name}.c"), source);
        self.sh(&format!("cc -fPIC {flags} -c {name}.c")).succeeds();
    }

    /// For each image in a file's bundle, its target and the symbols that it defines.
    #[track_caller]
    pub fn bundled(&self, file: &str) -> Vec<String> {
        let bytes = self.read(file);
        let section = Elf::parse(&bytes).ok().and_then(|it| it.section_by_name(b".hip_fatbin"));
        let plain = bundle::expand(section.map_or(&bytes[..], |it| it.data())).unwrap();
        let describe = |entry: &bundle::Entry| {
            let symbols = Elf::parse(entry.image).unwrap().symbols(elf::SHT_DYNSYM).unwrap();
            let defined = symbols.iter().filter(|it| it.place() != Place::Undefined);
            let mut names: Vec<_> = defined.map(|it| String::from_utf8_lossy(it.name())).collect();
            names.sort();
            format!(
                "{} {}",
                entry.id.strip_prefix("hip-amdgcn-amd-amdhsa--").unwrap(),
                names.join(" ")
            )
        };
        bundle::parse(&plain).unwrap()[1..].iter().map(describe).collect()
    }

    pub fn listing(&self) -> String {
        self.sh("ls -A").succeeds()
    }
}

/// An AMDGPU object with a pointer for each symbol.
pub fn device_object(arch: &str, symbols: &str) -> Vec<u8> {
    const ABS64: elf::RelocationType = elf::RelocationType(3);
    let mut object = Object::new(
        object::BinaryFormat::Elf,
        object::Architecture::X86_64,
        object::Endianness::Little,
    );
    let data = object.section_id(StandardSection::Data);
    for word in symbols.split(' ') {
        let offset = object.append_section_data(data, &[0; 8], 8);
        let defined = word.strip_prefix('+');
        let symbol = object.add_symbol(Symbol {
            name: defined.unwrap_or(word).into(),
            value: defined.map_or(0, |_| offset),
            size: defined.map_or(0, |_| 8),
            kind: SymbolKind::Data,
            scope: SymbolScope::Dynamic,
            weak: false,
            section: defined.map_or(SymbolSection::Undefined, |_| SymbolSection::Section(data)),
            flags: SymbolFlags::None,
        });
        let flags = object::RelocationFlags::Elf { r_type: ABS64 };
        object.add_relocation(data, Relocation { offset, symbol, addend: 0, flags }).unwrap();
    }
    let mut bytes = object.write().unwrap();
    // The HSA ABI with code object version 5, the machine, and the target ID.
    bytes[7..9].copy_from_slice(&[64, 3]);
    bytes[18..20].copy_from_slice(&elf::EM_AMDGPU.0.to_le_bytes());
    bytes[48..52].copy_from_slice(&TargetId::parse(arch).unwrap().flags().to_le_bytes());
    bytes
}

pub const MAIN: &str = "int main(void) { puts(\"main\"); }";

/// The names of the kernels that a log shows as registered, after the number of their fat binary.
pub fn kernels(log: &str) -> Vec<&str> {
    log.lines()
        .filter_map(|line| line.strip_prefix("function ")?.strip_suffix(" limit=-1"))
        .collect()
}
