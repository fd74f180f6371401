//! Where an image's bytes are. A library may hold gigabytes in compressed form, so nothing that has
//! to be expanded is kept: an image only knows how to get its bytes again.

use gpuld_formats::bundle::{self, EntryId};
use gpuld_formats::embedded::{Node, Part};
use gpuld_formats::wheel::{Member, Wheel};
use gpuld_formats::{Result, fatbin};
use gpuld_linker::base::text::Escaped;
use std::ops::Range;
use std::sync::Arc;

/// Owns bytes that had to be decoded, so that they can be borrowed like the file's own.
pub type Kept = elsa::sync::FrozenVec<Vec<u8>>;

pub enum Payload<'a> {
    Plain(&'a [u8]),
    Fatbin(fatbin::Entry<'a>),
    /// The image at `position` among those in `pack`, which together have `total_size` bytes.
    Packed {
        pack: Arc<Pack<'a>>,
        position: usize,
        total_size: u64,
    },
}

/// Compressed data that may hold any number of images.
pub struct Pack<'a> {
    pub packed: Packed<'a>,
    pub context: Context<'a>,
}

pub enum Packed<'a> {
    Bundle(Node<'a>),
    Member(Arc<Wheel<'a>>, Member),
}

impl<'a> Pack<'a> {
    pub fn expand(&self, kept: &'a Kept) -> Result<Node<'a>> {
        Ok(match &self.packed {
            Packed::Bundle(node) => {
                let expanded = bundle::expand(node.bytes)?.into_owned();
                node.with_contents(Part::File, kept.push_get(expanded))
            }
            Packed::Member(wheel, member) => Node::file(kept.push_get(wheel.read(member)?)),
        })
    }
}

/// What the containers around a node say about it.
#[derive(Clone, Default)]
pub struct Context<'a> {
    /// The archive member or the file.
    pub object: &'a [u8],
    pub path: Vec<String>,
    /// Not empty inside an entry, whose contents are device code whatever they look like.
    pub label: String,
    pub target: String,
    /// Set inside compressed data: where the file holds that, if it does.
    pub compressed: Option<Option<Range<u64>>>,
}

impl<'a> Context<'a> {
    pub fn enter(&mut self, node: &Node<'a>) {
        if self.object.is_empty() || matches!(node.part, Part::Member(_)) {
            self.object = node.bytes;
        }
        let (label, target) = match &node.part {
            Part::Member(name) | Part::Section(name, _) => {
                return self.path.push(Escaped::text(name).to_string());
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

    /// Where the file holds the node, or the compressed data that it came from.
    pub fn stored(&self, node: &Node) -> Option<Range<u64>> {
        if node.is_decoded { self.compressed.clone().flatten() } else { Some(node.range.clone()) }
    }
}
