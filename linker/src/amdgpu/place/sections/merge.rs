//! Merged strings and constants: each distinct one is stored once.
//!
//! Their order is part of being equal to lld: by shard, which is five bits of the XXH3 hash, and in
//! a shard by first appearance. Shards are also what lets the work run in parallel.

use super::contents::Contents;
use super::pieces::{Synthetic, Table};
use super::places::Split;
use crate::amdgpu::Merging;
use crate::amdgpu::select::classify::Kind;
use crate::layout::{Origin, OutputId, Piece, PieceId, align_up};
use crate::script::shown;
use crate::{Code, Diagnostic, Errors, Result};
use gpuld_formats::Error;
use hashbrown::hash_table::{Entry, HashTable};
use object::elf;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

const SHARDS: usize = 32;

/// One input section, cut into its strings or constants.
struct Parts<'c> {
    bytes: &'c [u8],
    starts: Vec<u32>,
    hashes: Vec<u32>,
    /// `Split::DEAD`, or the offset in the part's shard. Threads write to disjoint parts.
    offsets: Vec<AtomicU32>,
}

impl<'c> Parts<'c> {
    #[inline]
    fn get(&self, index: usize) -> &'c [u8] {
        &self.bytes[self.starts[index] as usize
            ..self.starts.get(index + 1).map_or(self.bytes.len(), |&end| end as usize)]
    }

    #[inline]
    fn is_live(&self, index: usize) -> bool {
        self.offsets[index].load(Relaxed) != Split::DEAD
    }
}

#[inline]
fn shard_of(hash: u32) -> usize {
    (hash >> 27) as usize
}

pub fn merge(image: &mut Contents) -> Result<()> {
    let _span = image.workers.span("merge");
    let mut absorbed = Vec::new();
    for output in (0..image.layout().sections.len() as u32).map(OutputId) {
        for members in groups(image, output) {
            let (bytes, splits) = merge_group(image, &members)?;
            let sections = &mut image.sections;
            let align =
                members.iter().map(|&member| sections.layout[member].align).max().unwrap_or(1);
            let container = sections.add(
                Synthetic::Bytes,
                Piece { file: None, align, ..sections.layout[members[0]].clone() },
            );
            sections.set(container, bytes);
            let slots = sections.layout[output].runs_mut().flatten();
            slots.filter(|slot| **slot == members[0]).take(1).for_each(|slot| *slot = container);
            for (&member, (starts, offsets)) in members.iter().zip(splits) {
                if let Origin::Input(section) = sections.layout[member].origin {
                    sections.places.add_split(section, Split { container, starts, offsets });
                }
            }
            absorbed.extend(members);
        }
    }
    image.sections.layout.remove_pieces(absorbed);
    Ok(())
}

/// The pieces of an output section that may share contents. Strings keep their own alignment.
fn groups(image: &Contents, output: OutputId) -> Vec<Vec<PieceId>> {
    let mut groups: indexmap::IndexMap<_, Vec<PieceId>, foldhash::fast::FixedState> =
        Default::default();
    let merges = image.config.sections.merging != Merging::None;
    let is_mergeable = |&piece: &PieceId| match image.layout()[piece].origin {
        Origin::Input(id) => image.kept.kinds[id.index()] == Kind::Mergeable,
        Origin::Made(_) => {
            merges && image.sections.synthetic(piece) == Some(Synthetic::Table(Table::Comment))
        }
    };
    for id in image.layout()[output].pieces().filter(is_mergeable) {
        let piece = &image.layout()[id];
        let key =
            (piece.flags, piece.entry_size, piece.has(elf::SHF_STRINGS).then_some(piece.align));
        groups.entry(key).or_default().push(id);
    }
    groups.into_values().collect()
}

type Offsets = (Vec<u32>, Vec<u32>);

/// The merged bytes, and for each member where its parts were and are.
fn merge_group(image: &Contents, members: &[PieceId]) -> Result<(Vec<u8>, Vec<Offsets>)> {
    let inputs = Errors::gather(image.workers.map(members, |&member| cut(image, member)))?;
    let first = &image.layout()[members[0]];
    let align = members.iter().map(|&member| image.layout()[member].align).max().unwrap_or(1);
    let worst_size = |parts: &Parts| {
        (parts.starts.len() as u64)
            .saturating_mul(align - 1)
            .saturating_add(parts.bytes.len() as u64)
    };
    if inputs.iter().map(worst_size).fold(0, u64::saturating_add) >= Split::DEAD.into() {
        let message =
            format!("the mergeable sections {} add up to more than 4 GiB", shown(first.name));
        return Err(Diagnostic::error(Code::Unsupported, message)
            .help("link with -O0, which merges nothing")
            .into());
    }

    let mut bytes = Vec::new();
    let mut shard_starts = [0; SHARDS];
    if image.config.sections.merging == Merging::Tails && first.has(elf::SHF_STRINGS) {
        bytes = merge_tails(&inputs, align);
    } else {
        let tasks = image.workers.count().min(SHARDS);
        let mut shards = image
            .workers
            .map_indices(tasks, |task| merge_shards(&inputs, align, |shard| shard % tasks == task));
        for (index, start) in shard_starts.iter_mut().enumerate() {
            let shard = std::mem::take(&mut shards[index % tasks][index]);
            if !shard.is_empty() {
                *start = append(&mut bytes, &shard, align);
            }
        }
    }
    let offsets = image.workers.map_owned(inputs, |parts| {
        let offsets = parts.offsets.into_iter().zip(&parts.hashes).map(|(offset, &hash)| {
            match offset.into_inner() {
                Split::DEAD => Split::DEAD,
                offset => shard_starts[shard_of(hash)] + offset,
            }
        });
        (parts.starts, offsets.collect())
    });
    Ok((bytes, offsets))
}

fn append(bytes: &mut Vec<u8>, part: &[u8], align: u64) -> u32 {
    let offset = align_up(bytes.len() as u64, align) as usize;
    bytes.resize(offset, 0);
    bytes.extend_from_slice(part);
    offset as u32
}

fn cut<'c>(image: &'c Contents, id: PieceId) -> Result<Parts<'c>> {
    let (piece, bytes) = (&image.layout()[id], &*image.sections.contents[id.0 as usize]);
    let malformed = |problem: &str| {
        let file =
            piece.file.map_or(String::new(), |file| image.resolution.object(file).file.to_string());
        Diagnostic::bad_input(
            file,
            Error::malformed("mergeable section", format!("{} {problem}", shown(piece.name))),
        )
    };
    let unit = piece.entry_size as usize;
    if bytes.len() % unit != 0 {
        return Err(malformed("ends within an entry").into());
    }
    let (mut starts, mut hashes, mut start) = (Vec::new(), Vec::new(), 0);
    while start < bytes.len() {
        let rest = &bytes[start..];
        // A string's terminator is part of it, but not of its hash.
        let (hashed, terminator) = match (piece.has(elf::SHF_STRINGS), unit) {
            (false, _) => (Some(unit), 0),
            (true, 1) => (memchr::memchr(0, rest), 1),
            (true, _) => (
                rest.chunks(unit)
                    .position(|character| character.iter().all(|&byte| byte == 0))
                    .map(|at| at * unit),
                unit,
            ),
        };
        let hashed = hashed.ok_or_else(|| malformed("ends within a string"))?;
        starts.push(start as u32);
        hashes.push(twox_hash::XxHash3_64::oneshot(&rest[..hashed]) as u32);
        start += hashed + terminator;
    }

    let used = match piece.origin {
        Origin::Input(section) if piece.has(elf::SHF_ALLOC) => image.kept.used_constants(section),
        _ => None,
    };
    let unused = if used.is_some() { Split::DEAD } else { 0 };
    let mut offsets: Vec<_> = starts.iter().map(|_| AtomicU32::new(unused)).collect();
    for offset in used.into_iter().flatten() {
        offsets[starts.partition_point(|&start| u64::from(start) <= offset) - 1] =
            AtomicU32::new(0);
    }
    Ok(Parts { bytes, starts, hashes, offsets })
}

/// The bytes of each shard that `is_mine`.
fn merge_shards(inputs: &[Parts], align: u64, is_mine: impl Fn(usize) -> bool) -> Vec<Vec<u8>> {
    let is_mine: [bool; SHARDS] = std::array::from_fn(is_mine);
    let mut shards = vec![Vec::new(); SHARDS];
    // Hash, offset and length. The table wants random bits at both ends of a 64-bit hash.
    let mut seen: HashTable<(u32, u32, u32)> = HashTable::new();
    let widen = |hash: u32| u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    for parts in inputs {
        for (index, &hash) in parts.hashes.iter().enumerate() {
            if !is_mine[shard_of(hash)] || !parts.is_live(index) {
                continue;
            }
            let (part, shard) = (parts.get(index), &mut shards[shard_of(hash)]);
            let is_same = |&(other, offset, length): &_| {
                other == hash && shard[offset as usize..][..length as usize] == *part
            };
            let offset = match seen.entry(widen(hash), is_same, |&(hash, ..)| widen(hash)) {
                Entry::Occupied(entry) => entry.get().1,
                Entry::Vacant(entry) => {
                    entry.insert((hash, append(shard, part, align), part.len() as u32)).get().1
                }
            };
            parts.offsets[index].store(offset, Relaxed);
        }
    }
    shards
}

/// `-O2`. Sorted backwards by their reversed bytes, strings follow those that end with them.
fn merge_tails(inputs: &[Parts], align: u64) -> Vec<u8> {
    let all =
        inputs.iter().flat_map(|parts| (0..parts.starts.len()).map(move |index| (parts, index)));
    let mut strings: Vec<_> = all
        .filter(|(parts, index)| parts.is_live(*index))
        .map(|(parts, index)| (parts.get(index), &parts.offsets[index]))
        .collect();
    strings.sort_unstable_by(|(a, _), (b, _)| b.iter().rev().cmp(a.iter().rev()));
    let (mut bytes, mut last) = (Vec::new(), &[][..]);
    for equal in strings.chunk_by(|(a, _), (b, _)| a == b) {
        let string = equal[0].0;
        let shared = last
            .ends_with(string)
            .then(|| bytes.len() - string.len())
            .filter(|&at| (at as u64).is_multiple_of(align));
        let offset = shared.map(|at| at as u32).unwrap_or_else(|| {
            last = string;
            append(&mut bytes, string, align)
        });
        equal.iter().for_each(|(_, slot)| slot.store(offset, Relaxed));
    }
    bytes
}
