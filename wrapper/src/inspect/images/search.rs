//! Walks the tree of a file's containers, and lists the device images in it.

use super::image::{Format, Image, blame};
use super::payload::{Context, Kept, Pack, Packed, Payload};
use crate::offload::is_spirv;
use gpuld_formats::amdgpu::target_id::TargetId;
use gpuld_formats::bitcode::Bitcode;
use gpuld_formats::cuda::Arch;
use gpuld_formats::elf::Elf;
use gpuld_formats::embedded::{self, Node, Part};
use gpuld_formats::wheel::Wheel;
use gpuld_formats::{Error, FileKind, bundle::EntryId, fatbin, ptx};
use gpuld_linker::base::path::os_str;
use gpuld_linker::base::text::Escaped;
use gpuld_linker::{Code, Diagnostic, Errors, Files, Result, Severity};
use std::path::Path;
use std::sync::Arc;

pub struct Search<'a> {
    file: &'a Path,
    /// For the members of a thin archive; `None` inside compressed data.
    files: Option<&'a dyn Files>,
    kept: &'a Kept,
    pub images: Vec<Image<'a>>,
    pub warnings: Vec<Diagnostic>,
    parts: usize,
}

impl<'a> Search<'a> {
    pub fn new(file: &'a Path, files: Option<&'a dyn Files>, kept: &'a Kept) -> Self {
        Self { file, files, kept, images: Vec::new(), warnings: Vec::new(), parts: 0 }
    }

    /// Expands `pack`, and lends what is in it to `work`. The expanded bytes are freed afterwards.
    pub fn inside<R>(
        file: &Path,
        pack: &Pack,
        work: impl FnOnce(Search) -> Result<R>,
    ) -> Result<R> {
        let (kept, context) = (Kept::default(), &pack.context);
        let node = pack.expand(&kept);
        let node = node.map_err(|error| blame(file, &context.path, context.object, error))?;
        let mut search = Search::new(file, None, &kept);
        search.visit(node, context.clone())?;
        work(search)
    }

    pub fn visit(&mut self, mut node: Node<'a>, mut context: Context<'a>) -> Result<()> {
        if let Part::ThinMember(name) = node.part {
            let nested = Error::unsupported("archive", "a thin one inside compressed data");
            let files = self.files.ok_or_else(|| self.blame(&context, nested))?;
            let contents = files.open(&self.file.with_file_name(os_str(name)))?;
            node = node.with_contents(Part::Member(name), contents);
        }
        let is_no_image = match node.part {
            Part::BundleEntry(id) => EntryId::parse(id).is_host() || node.bytes.is_empty(),
            // `slim` leaves such an entry in place of an OpenMP program's image.
            Part::OffloadEntry(_) => node.bytes.is_empty(),
            _ => false,
        };
        if is_no_image {
            return Ok(());
        }
        context.enter(&node);
        self.count_parts(1, &context)?;
        if matches!(node.part, Part::Container)
            && FileKind::of(node.bytes) == FileKind::CompressedBundle
        {
            context.compressed = Some(context.stored(&node));
            return self.list(Pack { packed: Packed::Bundle(node), context });
        }
        let identity = identify(&node, !context.label.is_empty());
        if let Some(identity) = identity.map_err(|error| self.blame(&context, error))? {
            self.add(&node, identity, context);
            return Ok(());
        }
        let kept = self.kept;
        let children = node.children(&|decoded| kept.push_get(decoded));
        for child in children.map_err(|error| self.blame(&context, error))? {
            let (count, is_candidate) = (self.images.len(), matches!(child.part, Part::Candidate));
            match self.visit(child, context.clone()) {
                // Ordinary data need not hold anything, so what cannot be read there is no image.
                Err(errors) if is_candidate && is_about_format(&errors) => {
                    self.images.truncate(count);
                }
                visited => visited?,
            }
        }
        Ok(())
    }

    /// A wheel may carry a few programs for other systems. Those are errors only if that is all it has.
    pub fn visit_wheel(&mut self, bytes: &'a [u8]) -> Result<()> {
        let wheel = Wheel::parse(bytes).map_err(|error| blame(self.file, &[], &[], error))?;
        let (wheel, mut refused) = (Arc::new(wheel), Errors::default());
        for member in wheel.members() {
            let path = vec![Escaped::text(&member.name).to_string()];
            let context = Context { path, ..Context::default() };
            let kind = wheel.kind(member).map_err(|error| self.blame(&context, error))?;
            if kind == FileKind::Other && !member.name.ends_with(".ptx") {
                continue;
            }
            let packed = Packed::Member(wheel.clone(), member.clone());
            match self.list(Pack { packed, context }) {
                Err(errors) if errors.0[0].code == Code::Unsupported => refused.0.extend(errors),
                listed => listed?,
            }
        }
        if self.images.is_empty() {
            return refused.check();
        }
        let as_warning = |mut error: Diagnostic| {
            error.severity = Severity::Warning;
            error.note("this member is left out")
        };
        self.warnings.extend(refused.into_iter().map(as_warning));
        Ok(())
    }

    /// Adds the images in `pack`, each with the way to get its bytes back.
    fn list(&mut self, pack: Pack<'a>) -> Result<()> {
        let (file, pack) = (self.file, Arc::new(pack));
        let parts = Self::inside(file, &pack, |inner| {
            let total: u64 = inner.images.iter().map(|image| image.stored_size).sum();
            let total_size =
                inner.images.iter().map(|image| image.size).fold(0, u64::saturating_add);
            let mut start = 0;
            for (position, image) in inner.images.into_iter().enumerate() {
                let end = start + image.stored_size;
                let (stored, stored_size) = match &pack.packed {
                    Packed::Bundle(node) => (image.stored, share(node.bytes, start, end, total)),
                    Packed::Member(..) => (None, image.stored_size),
                };
                start = end;
                self.images.push(Image {
                    index: self.images.len(),
                    format: image.format,
                    target: image.target,
                    path: image.path,
                    label: image.label,
                    stored,
                    stored_size,
                    size: image.size,
                    is_compressed: image.is_compressed,
                    file,
                    object: pack.context.object,
                    payload: Payload::Packed { pack: pack.clone(), position, total_size },
                });
            }
            Ok(inner.parts)
        })?;
        self.count_parts(parts, &pack.context)
    }

    fn count_parts(&mut self, parts: usize, context: &Context) -> Result<()> {
        self.parts += parts;
        if self.parts > embedded::MAX_NODES {
            return Err(self.blame(context, embedded::too_large()));
        }
        Ok(())
    }

    fn blame(&self, context: &Context, error: Error) -> Errors {
        blame(self.file, &context.path, context.object, error)
    }

    /// The target that an image states itself counts for more than its container's.
    fn add(&mut self, node: &Node<'a>, (format, target): Identity, context: Context<'a>) {
        let whole = node.bytes.len() as u64;
        let (payload, size, stored_size, is_compressed) = match node.part {
            // What we cannot decode is still listed, compared and extracted, as it is stored.
            Part::FatbinEntry(entry) if entry.flags & fatbin::flags::OPAQUE == 0 => {
                let stored_size = entry.shared.map_or(whole, |shared| {
                    share(node.bytes, shared.offset, shared.offset + entry.size, shared.total_size)
                });
                (Payload::Fatbin(entry), entry.size, stored_size, entry.compression().is_some())
            }
            _ => (Payload::Plain(node.bytes), whole, whole, false),
        };
        self.images.push(Image {
            index: self.images.len(),
            format,
            stored: context.stored(node),
            stored_size,
            size,
            is_compressed: is_compressed || context.compressed.is_some(),
            target: target.unwrap_or(context.target),
            path: context.path,
            label: context.label,
            file: self.file,
            object: context.object,
            payload,
        });
    }
}

/// How much of a compressed stream stands for `start..end` of the `total` bytes that it holds.
fn share(stream: &[u8], start: u64, end: u64, total: u64) -> u64 {
    let scaled = |position| u128::from(position) * stream.len() as u128 / u128::from(total.max(1));
    (scaled(end) - scaled(start)) as u64
}

/// Whether the bytes are at fault, and not the process for lack of memory.
fn is_about_format(errors: &Errors) -> bool {
    matches!(errors.0[0].code, Code::BadInput | Code::Unsupported)
}

/// An image's format, and the target that it states.
type Identity = (Format, Option<String>);

/// `None` if the node is no image.
fn identify(node: &Node, is_entry: bool) -> gpuld_formats::Result<Option<Identity>> {
    let (bytes, text) = (node.bytes, |name: &[u8]| Escaped::text(name).to_string());
    Ok(Some(match (&node.part, FileKind::of(bytes)) {
        (Part::Section(..), _) => return Ok(None),
        (Part::FatbinEntry(entry), _) => match entry.kind {
            fatbin::Kind::CUBIN => (Format::Cubin, None),
            fatbin::Kind::PTX | fatbin::Kind::RELOCATABLE_PTX => (Format::Ptx, None),
            fatbin::Kind::LTO_IR => (Format::LtoIr, None),
            fatbin::Kind::TILE_IR => (Format::TileIr, None),
            _ => (Format::Unknown, None),
        },
        (_, FileKind::Cubin) => {
            (Format::Cubin, Arch::of(&Elf::parse(bytes)?).ok().map(|arch| arch.to_string()))
        }
        (_, FileKind::AmdgpuElf) => {
            let target = TargetId::from_flags(Elf::parse(bytes)?.header().e_flags.0);
            (Format::Amdgpu, Some(target.to_string()))
        }
        _ if is_spirv(bytes) => (Format::Spirv, None),
        (_, FileKind::HostElf) if is_entry => (Format::Elf, None),
        (_, FileKind::Bitcode) if is_entry => (Format::Bitcode, None),
        (_, FileKind::Bitcode) => match Bitcode::parse(bytes)?.triple {
            triple if ["amdg", "nvptx", "spir"].iter().any(|gpu| triple.starts_with(gpu)) => {
                (Format::Bitcode, Some(text(triple.as_bytes())))
            }
            _ => return Ok(None),
        },
        (_, FileKind::Other) if ptx::is_ptx(bytes) => {
            (Format::Ptx, ptx::Header::read(bytes).map(|ptx| text(ptx.target)))
        }
        (_, FileKind::Other | FileKind::Coff | FileKind::MachO) if is_entry => {
            (Format::Unknown, None)
        }
        _ => return Ok(None),
    }))
}
