//! What each target does with an input. `scripts/fuzz` has their seeds.

use crate::folder;
use gpuld::cli::fuzzing;
use gpuld_formats::amdgpu::hardware::Hardware;
use gpuld_formats::amdgpu::metadata::{self, Metadata};
use gpuld_formats::amdgpu::target_id::TargetId;
use gpuld_formats::amdgpu::{descriptor, info};
use gpuld_formats::bitcode::{self, Bitcode};
use gpuld_formats::bundle::{self, EntryId};
use gpuld_formats::cuda::Arch;
use gpuld_formats::elf::Elf;
use gpuld_formats::{archive, fatbin, offload_binary};
use gpuld_linker::amdgpu::code::{Analyzer, Convention, Mode, Reference};
use gpuld_linker::base::glob::Glob;
use std::collections::HashSet;
use std::hint::black_box;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

pub type Target = fn(&[u8]);

pub const ALL: [(&str, Target); 11] = [
    ("elf", elf),
    ("bitcode", bitcode),
    ("bundle", bundle),
    ("fatbin", fatbin),
    ("amdgpu-code", amdgpu_code),
    ("scripts", scripts),
    ("command-line", command_line),
    ("link-amdgpu", link),
    ("link-cuda", link),
    ("slim", slim),
    ("wrap", wrap),
];

/// Keeps the compiler from dropping a call whose result, good or bad, is of no interest.
fn keep<T>(result: T) {
    black_box(result);
}

fn elf(input: &[u8]) {
    fuzzing::view(input);
    if let Ok(members) = archive::members(input) {
        let copy = |member: &archive::Member<'_>| {
            let mut contents = gpuld_formats::Parts::default();
            contents.push(member.bytes.unwrap_or_default().to_vec());
            (member.name.to_vec(), contents)
        };
        keep(archive::write(members.iter().map(copy).collect()));
    }
}

fn bitcode(input: &[u8]) {
    keep(Bitcode::parse(input).map(|it| it.llvm_version()));
    keep(bitcode::kernels(input));
    keep(bitcode::section_contents(input, b".llvm.offloading"));
    for entry in offload_binary::parse(input).into_iter().flatten() {
        keep(entry.write());
    }
    fuzzing::view(input);
}

fn bundle(input: &[u8]) {
    let mut entries = bundle::parse(input).unwrap_or_default();
    for comment in ["//", "#", ";"] {
        entries.extend(bundle::text::parse(input, comment).into_iter().flatten());
    }
    if let Ok(file) = Elf::parse(input) {
        entries.extend(bundle::sections::parse(&file).into_iter().flatten());
        keep(bundle::sections::strip(&file));
        keep(bundle::sections::write(&file, &[("hip-amdgcn-amd-amdhsa--gfx90a", b"image")]));
    }
    let ids = Vec::from_iter(entries.iter().take(8).map(|entry| EntryId::parse(entry.id)));
    keep(EntryId::conflict(&ids));
    for id in &ids {
        keep((id.to_string(), id.serves(&ids[0], true), TargetId::parse(id.target_id)));
    }
    fuzzing::view(input);
}

fn fatbin(input: &[u8]) {
    for entry in fatbin::parse(input).into_iter().flatten().flat_map(|it| it.entries) {
        keep(fatbin::Image::relocatable_ptx(&entry, b"id").and_then(|it| fatbin::write([it])));
    }
    let arch = Arch::plain(80);
    let images = [
        fatbin::Image::ptx(arch, input, b""),
        fatbin::Image::lto_ir(arch, input, b""),
        fatbin::Image::cubin(arch, input),
    ];
    keep(fatbin::write(images.into_iter().flatten()));
    fuzzing::view(input);
}

/// The processor's number, a byte of choices, and then one section or note.
fn amdgpu_code(input: &[u8]) {
    let [processor, choices, bytes @ ..] = input else { return };
    keep(metadata::tree(bytes).map(|tree| tree.to_string()));
    if let Ok(note) = Metadata::parse(bytes) {
        let kernels = note.kernels.as_deref().unwrap_or_default();
        keep(note.frame(kernels.len(), kernels.iter().map(|it| it.size()).sum(), bytes.len()));
    }
    keep(info::records(bytes).take_while(Result::is_ok).count());
    let Some(hardware) = Hardware::of(TargetId::from_flags((*processor).into())) else { return };
    keep(
        descriptor::Descriptor::parse(bytes, 0).map(|it| {
            (it.vgprs(hardware), it.sgprs(hardware), it.accum_offset(hardware), it.entry())
        }),
    );
    let choice = |bit: u8| choices >> bit & 1 == 1;
    let lanes = if choice(0) { 32 } else { 64 };
    let mode = Mode { hardware, lanes, stack_scale: if choice(1) { lanes } else { 1 } };
    let convention = match (choice(2), choice(3)) {
        (false, false) => Convention::Function,
        (false, true) => Convention::Gcc,
        (true, wants_registers) => Convention::Kernel { wants_registers, arguments: Some((4, 8)) },
    };
    // A compiler leaves zeros where a relocation goes.
    let holes = bytes.chunks_exact(4).zip(0..).filter(|(word, _)| word == &[0; 4]);
    let references = Vec::from_iter(holes.map(|(_, index)| Reference {
        offset: index * 4,
        function: (!choice(4)).then_some(index % 3),
        through_got: choice(5),
    }));
    let analyzer = Analyzer::new(mode);
    keep((analyzer.may_call(bytes), analyzer.usage(bytes, &references, convention)));
}

/// A link whose objects are in `$GPULD_FUZZ_OBJECTS`, so that every change goes to the scripts.
/// The first script is also applied to the finished files there, as by `check`.
fn scripts(input: &[u8]) {
    static OBJECTS: LazyLock<Vec<(&Path, &[u8])>> = LazyLock::new(|| {
        let path = env::var_os("GPULD_FUZZ_OBJECTS").expect("GPULD_FUZZ_OBJECTS is set");
        folder::open(fs::read(path).expect("GPULD_FUZZ_OBJECTS can be read").leak()).1
    });
    let (line, mut files) = folder::open(input);
    let words = files.iter().flat_map(|(_, text)| text.split(u8::is_ascii_whitespace));
    let words = Vec::from_iter(words.take(16));
    keep(Vec::from_iter(words.windows(2).map(|pair| Glob::new(pair[0]).matches(pair[1]))));
    let images = OBJECTS.iter().filter(|(name, _)| name.starts_with("finished"));
    for ((_, script), (_, image)) in files.iter().take(1).cycle().zip(images) {
        fuzzing::check(script, image);
    }
    let named = HashSet::<_>::from_iter(line.split(u8::is_ascii_whitespace));
    files.extend(OBJECTS.iter().filter(|(name, _)| named.contains(name.as_os_str().as_bytes())));
    fuzzing::link(line, &files);
}

fn command_line(input: &[u8]) {
    let (line, files) = folder::open(input);
    fuzzing::command_line(line, &files);
}

fn link(input: &[u8]) {
    let (line, files) = folder::open(input);
    fuzzing::link(line, &files);
}

fn wrap(input: &[u8]) {
    let files = folder::open(input).1;
    let inputs = Vec::from_iter(files.iter().map(|(_, bytes)| gpuld::Input::new("a.o", bytes)));
    static OPTIONS: LazyLock<gpuld::Options> =
        LazyLock::new(|| gpuld::Options::new().flags(["--threads=1"]).unwrap());
    keep(gpuld::wrap(&inputs, &OPTIONS).map_err(|error| error.to_string()));
}

/// Whatever is slimmed must be fit to be slimmed again.
fn slim(input: &[u8]) {
    static OPTIONS: LazyLock<[gpuld::SlimOptions; 2]> = LazyLock::new(|| {
        let options = |line: &str| gpuld::SlimOptions::new().flags(line.split(' ')).unwrap();
        [
            options("--threads=1 --compress-mode=balance --force-zstd"),
            options("--threads=1 --compress-mode=none --arch=sm_80,gfx1100 --drop-debug"),
        ]
    });
    for options in &*OPTIONS {
        if let Ok(once) = gpuld::slim(gpuld::Input::new("file", input), options) {
            keep((once.to_string(), once.to_json()));
            keep(gpuld::slim(gpuld::Input::new("file", once.bytes()), options).unwrap());
        }
    }
}
