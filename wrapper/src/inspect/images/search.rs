//! Walks the tree of a file's containers, and lists the device images in it.

use super::{Format, Image, Payload, blame};
use crate::offload::is_spirv;
use crate::sys::Disk;
use gpuld_formats::amdgpu::target_id::TargetId;
use gpuld_formats::bitcode::Bitcode;
use gpuld_formats::cuda::Arch;
use gpuld_formats::elf::Elf;
use gpuld_formats::embedded::{self, Node, Part};
use gpuld_formats::ptx;
use gpuld_formats::{FileKind, bundle::EntryId, fatbin};
use gpuld_linker::Result;
use gpuld_linker::base::path::os_str;
use gpuld_linker::base::text::Escaped;
use std::ops::Range;
use std::path::Path;

pub fn run<'a>(file: &'a Path, whole: &'a [u8], disk: &'a Disk) -> Result<Vec<Image<'a>>> {
    let mut search = Search { file, disk, images: Vec::new(), parts: 0 };
    search.visit(Node::file(whole), Context::default())?;
    Ok(search.images)
}

/// What the containers around a node say about it.
#[derive(Clone, Default)]
struct Context<'a> {
    object: &'a [u8],
    path: Vec<String>,
    /// Not empty inside an entry, whose contents are device code whatever they look like.
    label: String,
    target: String,
    /// Where the file holds the compressed data that the bytes came from.
    compressed: Option<Range<u64>>,
}

impl<'a> Context<'a> {
    fn enter(&mut self, node: &Node<'a>) {
        if self.object.is_empty() || matches!(node.part, Part::Member(_)) {
            self.object = node.bytes;
        }
        let (label, target) = match &node.part {
            Part::Member(name) | Part::Section(name, _) => {
                return self.path.push(Escaped::text(name).to_string());
            }
            Part::Container if FileKind::of(node.bytes) == FileKind::CompressedBundle => {
                return self.compressed = self.stored(node);
            }
            Part::File | Part::Container | Part::ThinMember(_) => return,
            Part::Candidate => ("embedded".into(), String::new()),
            Part::BundleEntry(id) => (id.to_string(), EntryId::parse(id).target_id.into()),
            Part::FatbinEntry(entry) => (format!("fatbin {}", entry.arch), entry.arch.to_string()),
            Part::OffloadEntry(entry) => {
                let (triple, arch) = (entry.triple(), entry.arch());
                let target = if ["", "generic"].contains(&arch) { triple } else { arch };
                (format!("{} {triple} {arch}", entry.offload_kind.name()), target.into())
            }
        };
        self.label = Escaped::text(label.trim_end()).to_string();
        self.target = Escaped::text(&target).to_string();
    }

    fn stored(&self, node: &Node) -> Option<Range<u64>> {
        if node.is_decoded { self.compressed.clone() } else { Some(node.range.clone()) }
    }
}

struct Search<'a> {
    file: &'a Path,
    disk: &'a Disk,
    images: Vec<Image<'a>>,
    parts: usize,
}

impl<'a> Search<'a> {
    fn visit(&mut self, mut node: Node<'a>, mut context: Context<'a>) -> Result<()> {
        if let Part::ThinMember(name) = node.part {
            let contents = self.disk.open(&self.file.with_file_name(os_str(name)))?;
            node = node.with_contents(Part::Member(name), contents);
        }
        if matches!(node.part, Part::BundleEntry(id) if EntryId::parse(id).is_host() || node.bytes.is_empty())
        {
            return Ok(());
        }
        context.enter(&node);
        let (file, disk) = (self.file, self.disk);
        let blame = |error| blame(file, &context.path, context.object, error);
        self.parts += 1;
        if self.parts > embedded::MAX_NODES {
            return Err(blame(embedded::too_large()));
        }
        if let Some(identity) = identify(&node, !context.label.is_empty()).map_err(blame)? {
            self.add(&node, identity, context);
            return Ok(());
        }
        for child in node.children(&|decoded| disk.keep(decoded)).map_err(blame)? {
            let (count, is_candidate) = (self.images.len(), matches!(child.part, Part::Candidate));
            match self.visit(child, context.clone()) {
                // Ordinary data need not hold anything, so what cannot be read there is no image.
                Err(_) if is_candidate => self.images.truncate(count),
                visited => visited?,
            }
        }
        Ok(())
    }

    /// The target that an image states itself counts for more than its container's.
    fn add(&mut self, node: &Node<'a>, (format, target): Identity, context: Context<'a>) {
        let (payload, is_compressed) = match node.part {
            // What we cannot decode is still listed, compared and extracted, as it is stored.
            Part::FatbinEntry(entry) if entry.flags & fatbin::flags::OPAQUE == 0 => {
                (Payload::Fatbin(entry), entry.compression().is_some())
            }
            _ => (Payload::Plain(node.bytes), false),
        };
        self.images.push(Image {
            index: self.images.len(),
            format,
            stored: context.stored(node),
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
