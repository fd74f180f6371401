//! Finds the device images in a file, through any nesting of containers.

use super::{Format, Image, Payload, blame, embedded};
use crate::inspect::printable::Escaped;
use crate::inspect::ptx;
use crate::sys::Disk;
use gpuld_formats::amdgpu::target_id::TargetId;
use gpuld_formats::bitcode::{self, Bitcode};
use gpuld_formats::cuda::Arch;
use gpuld_formats::elf::Elf;
use gpuld_formats::{Error, FileKind, bundle, fatbin, offload_binary};
use gpuld_linker::{Extraction, Result, input};
use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;

/// Real files nest four deep: archive, object, offload binary, fatbin.
const MAX_DEPTH: usize = 8;
/// Entries may overlap, so a small damaged file can claim any number of images.
const MAX_PARTS: usize = 1 << 20;

/// The sections that hold nothing but containers. Damage in these is an error.
const CONTAINER_SECTIONS: [&str; 4] =
    [".llvm.offloading", ".hip_fatbin", ".nv_fatbin", "__nv_relfatbin"];

pub fn run<'a>(file: &'a Path, whole: &'a [u8], disk: &'a Disk) -> Result<Vec<Image<'a>>> {
    let mut search = Search { file, whole, disk, images: Vec::new(), parts: 0 };
    search.visit(whole, &Context::default())?;
    Ok(search.images)
}

/// What the containers around some bytes say about them.
#[derive(Clone, Default)]
struct Context {
    path: Vec<String>,
    /// Not empty inside an entry, whose contents are device code whatever they look like.
    label: String,
    target: String,
    /// Where the file holds the compressed data that the bytes came from.
    compressed: Option<Range<u64>>,
    depth: usize,
}

impl Context {
    fn inside(&self, step: &[u8]) -> Self {
        let mut inner = self.clone();
        inner.path.push(Escaped::text(step).to_string());
        inner
    }

    fn entry(&self, label: &str, target: &str) -> Self {
        let [label, target] = [label, target].map(|text| Escaped::text(text).to_string());
        Self { label, target, ..self.clone() }
    }
}

struct Search<'a> {
    file: &'a Path,
    whole: &'a [u8],
    disk: &'a Disk,
    images: Vec<Image<'a>>,
    parts: usize,
}

impl<'a> Search<'a> {
    fn visit(&mut self, bytes: &'a [u8], at: &Context) -> Result<()> {
        self.parts += 1;
        if at.depth > MAX_DEPTH || self.parts > MAX_PARTS {
            let problem = format!("it nests over {MAX_DEPTH} deep or has over {MAX_PARTS} parts");
            return self.check(Err(Error::malformed("container", problem)), at);
        }
        let at = &Context { depth: at.depth + 1, ..at.clone() };
        let is_entry = !at.label.is_empty();
        match FileKind::of(bytes) {
            FileKind::AmdgpuElf | FileKind::Cubin => self.device_elf(bytes, at)?,
            FileKind::HostElf if is_entry => self.add(Format::Elf, None, bytes, at),
            FileKind::HostElf => self.host_elf(bytes, at)?,
            FileKind::Archive => self.archive(bytes, at)?,
            FileKind::Bitcode => self.bitcode(bytes, at)?,
            FileKind::Fatbin => self.fatbins(bytes, at)?,
            FileKind::Bundle | FileKind::CompressedBundle => self.bundles(bytes, at)?,
            FileKind::OffloadBinary => self.offload_binaries(bytes, at)?,
            FileKind::Coff | FileKind::MachO if is_entry => {
                self.add(Format::Unknown, None, bytes, at)
            }
            FileKind::Coff | FileKind::MachO => {
                self.check(gpuld_formats::host::check_file(bytes), at)?
            }
            FileKind::Other => match ptx::target(bytes) {
                Some(target) => self.add(Format::Ptx, Some(target), bytes, at),
                None if is_entry => self.add(Format::Unknown, None, bytes, at),
                None => self.scan(bytes, at),
            },
        }
        Ok(())
    }

    fn device_elf(&mut self, bytes: &'a [u8], at: &Context) -> Result<()> {
        let file = self.check(Elf::parse(bytes), at)?;
        if FileKind::of(bytes) == FileKind::Cubin {
            self.add(Format::Cubin, Arch::of(&file).ok().map(|it| it.to_string()), bytes, at);
        } else {
            let target = TargetId::from_flags(file.header().e_flags.0);
            self.add(Format::Amdgpu, Some(target.to_string()), bytes, at);
        }
        Ok(())
    }

    fn host_elf(&mut self, bytes: &'a [u8], at: &Context) -> Result<()> {
        let file = self.check(Elf::parse(bytes), at)?;
        if file.section_count() == 0 {
            self.scan(bytes, at);
        }
        for entry in self.check(bundle::sections::parse(&file), at)? {
            self.bundle_entry(entry, at)?;
        }
        for section in file.sections() {
            let is_named = |name: &&str| section.name().starts_with(name.as_bytes());
            if CONTAINER_SECTIONS.iter().any(is_named) {
                self.containers(section.data(), &at.inside(section.name()))?;
            } else if embedded::may_hold_images(&section) {
                self.scan(section.data(), &at.inside(section.name()));
            }
        }
        Ok(())
    }

    /// A section's contents. Host linkers put zeros between the containers, and sometimes first.
    fn containers(&mut self, bytes: &'a [u8], at: &Context) -> Result<()> {
        let Some(start) = bytes.iter().position(|&byte| byte != 0) else { return Ok(()) };
        if FileKind::of(&bytes[start..]) == FileKind::Other {
            return self.check(Err(Error::malformed("section", "it holds no known container")), at);
        }
        self.visit(&bytes[start..], at)
    }

    /// Looks through data that need not hold anything, so what cannot be read is not an image.
    fn scan(&mut self, bytes: &'a [u8], at: &Context) {
        for candidate in embedded::candidates(bytes) {
            let count = self.images.len();
            if self.visit(candidate, &at.entry("embedded", "")).is_err() {
                self.images.truncate(count);
            }
        }
    }

    fn archive(&mut self, bytes: &'a [u8], at: &Context) -> Result<()> {
        for file in input::open(self.file.into(), bytes, Extraction::Always, self.disk)? {
            self.visit(file.bytes, &at.inside(file.member.unwrap_or_default()))?;
        }
        Ok(())
    }

    fn bitcode(&mut self, bytes: &'a [u8], at: &Context) -> Result<()> {
        let is_gpu =
            |triple: &str| ["amdgcn", "nvptx", "spir"].iter().any(|it| triple.starts_with(it));
        if !at.label.is_empty() {
            self.add(Format::Bitcode, None, bytes, at);
            return Ok(());
        }
        let triple = self.check(Bitcode::parse(bytes), at)?.triple;
        if is_gpu(triple) {
            self.add(Format::Bitcode, Some(Escaped::text(triple).to_string()), bytes, at);
            return Ok(());
        }
        for section in CONTAINER_SECTIONS.map(str::as_bytes) {
            for contents in self.check(bitcode::section_contents(bytes, section), at)? {
                self.containers(self.disk.keep(contents), &at.inside(section))?;
            }
        }
        Ok(())
    }

    fn bundles(&mut self, bytes: &'a [u8], at: &Context) -> Result<()> {
        for stored in self.check(bundle::split(bytes), at)? {
            let mut at = at.clone();
            let bundle = match self.check(bundle::expand(stored), &at)? {
                Cow::Borrowed(bundle) => bundle,
                Cow::Owned(bundle) => {
                    at.compressed = self.range_of(stored).or(at.compressed);
                    self.disk.keep(bundle)
                }
            };
            if FileKind::of(bundle) != FileKind::Bundle {
                self.visit(bundle, &at)?;
                continue;
            }
            for entry in self.check(bundle::parse(bundle), &at)? {
                self.bundle_entry(entry, &at)?;
            }
        }
        Ok(())
    }

    fn bundle_entry(&mut self, entry: bundle::Entry<'a>, at: &Context) -> Result<()> {
        let id = bundle::EntryId::parse(entry.id);
        if id.is_host() || entry.image.is_empty() {
            return Ok(());
        }
        self.visit(entry.image, &at.entry(entry.id, id.target_id))
    }

    fn offload_binaries(&mut self, bytes: &'a [u8], at: &Context) -> Result<()> {
        for entry in self.check(offload_binary::parse(bytes), at)? {
            let label =
                format!("{} {} {}", entry.offload_kind.name(), entry.triple(), entry.arch());
            let target = match entry.arch() {
                "" | "generic" => entry.triple(),
                processor => processor,
            };
            self.visit(entry.image, &at.entry(label.trim_end(), target))?;
        }
        Ok(())
    }

    fn fatbins(&mut self, bytes: &'a [u8], at: &Context) -> Result<()> {
        for entry in self.check(fatbin::parse(bytes), at)?.into_iter().flat_map(|it| it.entries) {
            let format = match entry.kind {
                fatbin::Kind::CUBIN => Format::Cubin,
                fatbin::Kind::PTX => Format::Ptx,
                fatbin::Kind::LTO_IR => Format::LtoIr,
                _ => Format::Unknown,
            };
            let target = entry.arch.to_string();
            let at = at.entry(&format!("fatbin {target}"), &target);
            let mut image = self.image(format, None, entry.stored, &at);
            // What we cannot decode is still listed, compared and extracted, as it is stored.
            if entry.flags & fatbin::flags::OPAQUE == 0 {
                image.is_compressed |= entry.compression().is_some();
                image.payload = Payload::Fatbin(entry);
            }
            self.images.push(image);
        }
        Ok(())
    }

    fn add(&mut self, format: Format, target: Option<String>, bytes: &'a [u8], at: &Context) {
        self.images.push(self.image(format, target, bytes, at));
    }

    /// The image's own word on its target outranks its container's.
    fn image(
        &self,
        format: Format,
        target: Option<String>,
        bytes: &'a [u8],
        at: &Context,
    ) -> Image<'a> {
        Image {
            index: self.images.len(),
            format,
            target: target.unwrap_or_else(|| at.target.clone()),
            path: at.path.clone(),
            label: at.label.clone(),
            stored: self.range_of(bytes).or(at.compressed.clone()),
            is_compressed: at.compressed.is_some(),
            file: self.file,
            payload: Payload::Plain(bytes),
        }
    }

    /// Where these bytes are in the file, unless they are a copy or from another file.
    fn range_of(&self, bytes: &[u8]) -> Option<Range<u64>> {
        let start = bytes.as_ptr().addr().checked_sub(self.whole.as_ptr().addr())?;
        (start < self.whole.len()).then(|| start as u64..(start + bytes.len()) as u64)
    }

    fn check<T>(&self, result: gpuld_formats::Result<T>, at: &Context) -> Result<T> {
        result.map_err(|error| blame(self.file, at.path.iter(), error))
    }
}
