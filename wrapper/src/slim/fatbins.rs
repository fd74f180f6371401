//! Chooses the entries of a fatbin that stay, and compresses them again.

use super::gpus::{Fit, cubin_fit, nearest, source_fit};
use super::run::{Notes, Result, Run, confirm};
use super::savings::{Cause, Savings};
use crate::flags::slim::Gpu;
use gpuld_formats::compress::{Effort, Method, are_equal, read_exactly};
use gpuld_formats::cuda::{Arch, Variant};
use gpuld_formats::elf::shrink::without_debug_info;
use gpuld_formats::fatbin::{self, Compression, Entry, Kind, Stored, flags};
use gpuld_formats::{Error, Parts};
use std::borrow::Cow;

/// Who reads a fatbin.
#[derive(Clone, Copy)]
pub enum Role<'l> {
    /// The driver, when it loads the program.
    Loaded,
    /// The same, for the result of a device link.
    Link(&'l Links),
    /// Nobody who needs it: its device link had nothing to link.
    Idle,
    /// A device link that is still to come.
    Unlinked,
    /// The driver, and only on a GPU for which the finished link has no cubin. It then links the
    /// modules again, from their cubins or their PTX.
    LinkedModule(&'l Links),
}

/// The finished device links of one host file. Nothing says which link took which module, so a
/// module's code is of no more use only if every link does without it.
#[derive(Default)]
pub struct Links {
    /// The architectures of each link's cubins.
    pub cubins: Vec<Vec<Arch>>,
    /// The GPUs of `--arch` for which every module has code.
    pub relinkable: Vec<u16>,
    /// Those for which a module has none, though it has some for others.
    pub unserved: Vec<u16>,
}

impl Links {
    /// Whether the linked cubins serve every GPU that code for `arch` would serve.
    fn cover(&self, arch: Arch) -> bool {
        let covers = |linked: &Arch| {
            cubin_fit(*linked, arch.sm) == Fit::Sure
                && (linked.variant != Variant::Specific || arch.variant == Variant::Specific)
        };
        self.cubins.iter().all(|cubins| cubins.iter().any(covers))
    }
}

/// A fatbin's parts as they are stored, and for each of their entries why it goes, if it does.
pub struct Plan<'a> {
    pub parts: Vec<(Stored<'a>, Vec<Option<Cause>>)>,
    /// Whether every driver that can use the entries that stay reads zstd.
    takes_zstd: bool,
}

impl<'a> Plan<'a> {
    pub fn new(bytes: &'a [u8], role: Role, run: Run, notes: &mut Notes) -> Result<Self> {
        let stored = fatbin::stored(bytes)?;
        let entries = Vec::from_iter(stored.iter().flat_map(|part| part.entries.iter().copied()));
        notes.has_nvidia_code = true;
        let drops = choose(&entries, role, run, notes);
        let mut kept = entries.iter().zip(&drops).filter(|(_, drop)| drop.is_none());
        let takes_zstd = run.options.force_zstd
            || kept.all(|(entry, _)| {
                !is_compressible(entry)
                    || entry.compression() == Some(Method::Zstd)
                    || entry.kind.implies_zstd(entry.version)
            });
        notes.is_zstd_withheld |= !takes_zstd;
        let mut drops = drops.into_iter();
        let with_drops = |part: Stored<'a>| {
            let own = drops.by_ref().take(part.entries.len()).collect();
            (part, own)
        };
        Ok(Self { parts: stored.into_iter().map(with_drops).collect(), takes_zstd })
    }

    /// How to compress a part again; `None` to leave it.
    pub fn compression(&self, part: &Stored, run: Run) -> Option<Compression> {
        let wanted = run.compression().filter(|_| part.entries.iter().all(is_compressible))?;
        match (wanted, part.outer.compression()) {
            (Compression::Zstd(_), old) if self.takes_zstd || old == Some(Method::Zstd) => {
                Some(wanted)
            }
            // A wheel's own compression does better on a plain image than on LZ4.
            (_, None) if !run.is_in_wheel => Some(Compression::Lz4),
            _ => None,
        }
    }

    /// The new fatbin, or `None` if nothing changes.
    pub fn write(&self, run: Run, notes: &mut Notes) -> Result<Option<Parts<'a>>> {
        let results = run.workers.map(&self.parts, |(part, drops)| {
            let result = rewrite(part, drops, self.compression(part, run), run);
            (run.advance)(part.bytes.len() as u64);
            result
        });
        let (mut written, mut savings) = (Vec::new(), Savings::default());
        for result in results {
            let (part, saved) = result?;
            written.push(part);
            savings.merge(&saved);
        }
        notes.savings.merge(&savings);
        Ok((savings.total() != 0).then(|| fatbin::join(written)))
    }
}

fn is_ptx(entry: &Entry) -> bool {
    matches!(entry.kind, Kind::PTX | Kind::RELOCATABLE_PTX)
}

/// NVIDIA's tools do not take the other kinds in our compression, or are not known to.
fn is_compressible(entry: &Entry) -> bool {
    (entry.kind == Kind::CUBIN || is_ptx(entry)) && entry.flags & flags::OPAQUE == 0
}

/// For each entry, why it goes.
fn choose(entries: &[Entry], role: Role, run: Run, notes: &mut Notes) -> Vec<Option<Cause>> {
    let links = if let Role::LinkedModule(links) = role { Some(links) } else { None };
    let reason = |entry: &Entry| match entry.kind {
        Kind::CUBIN if links.is_some_and(|links| links.cover(entry.arch)) => {
            Some(Cause::LinkInputs)
        }
        _ => (run.options.drop_ptx && is_ptx(entry)).then_some(Cause::Ptx),
    };
    let mut drops = Vec::from_iter(entries.iter().map(reason));
    if run.nvidia_gpus().next().is_none() {
        let is_linked = links.is_some_and(|links| !links.cubins.iter().any(Vec::is_empty));
        if !is_linked && !drops.is_empty() && !drops.contains(&None) {
            notes.warn("it held only PTX, so no GPU can launch its kernels now");
        }
        return drops;
    }

    let left = Vec::from_iter(
        entries.iter().zip(&drops).map(|(entry, drop)| drop.is_none().then_some(entry)),
    );
    let (mut picked, mut unserved) = (Vec::new(), Vec::new());
    for gpu in run.nvidia_gpus() {
        if links.is_some_and(|links| links.cover(Arch { sm: gpu, variant: Variant::Specific })) {
            continue;
        }
        let (indices, fit) = pick(&left, gpu, role);
        picked.extend(indices);
        let is_served = match role {
            Role::Link(links) if entries.is_empty() => !links.unserved.contains(&gpu),
            Role::Link(links) => fit != Fit::No || links.relinkable.contains(&gpu),
            // The link's own fatbin has the warning.
            Role::LinkedModule(_) => true,
            Role::Idle => true,
            Role::Loaded | Role::Unlinked => fit != Fit::No,
        };
        unserved.extend((!is_served).then_some(Gpu::Nvidia(gpu)));
    }
    notes.lacks(unserved);
    if run.options.keep_ptx {
        let without_cubins = left.iter().map(|entry| entry.filter(|entry| is_ptx(entry)));
        picked.extend(pick(&Vec::from_iter(without_cubins), u16::MAX, role).0);
    }
    picked.sort_unstable();
    for (index, (entry, drop)) in entries.iter().zip(&mut drops).enumerate() {
        // We do not know which GPUs take tile IR, or a kind that is new to us.
        let is_judged = matches!(entry.kind, Kind::CUBIN | Kind::LTO_IR) || is_ptx(entry);
        if is_judged && picked.binary_search(&index).is_err() {
            drop.get_or_insert(Cause::OtherGpus);
        }
    }
    drops
}

/// The entries that a GPU, or a device link for it, may pick, and how well the best one fits.
pub fn pick(entries: &[Option<&Entry>], gpu: u16, role: Role) -> (Vec<usize>, Fit) {
    let of_kind = |kind| {
        let numbered =
            entries.iter().enumerate().filter_map(|(index, entry)| Some((index, (*entry)?)));
        numbered
            .filter(move |(_, entry)| entry.kind == kind)
            .map(|(index, entry)| (index, entry.arch))
    };
    let machine_fit = |arch: Arch| match role {
        // nvlink takes fewer older cubins than the driver does.
        Role::Unlinked if !arch.links_for(Arch::plain(gpu)) => cubin_fit(arch, gpu).min(Fit::Maybe),
        _ => cubin_fit(arch, gpu),
    };
    let (mut picked, mut best) = nearest(of_kind(Kind::CUBIN), machine_fit);
    if best != Fit::Sure {
        let (texts, fit) = nearest(of_kind(Kind::PTX), |arch| source_fit(arch, gpu));
        picked.extend(texts);
        best = best.max(fit);
        // Each of these is another module's.
        for (index, arch) in of_kind(Kind::RELOCATABLE_PTX) {
            picked.extend((source_fit(arch, gpu) != Fit::No).then_some(index));
            best = best.max(source_fit(arch, gpu));
        }
    }
    // A link with LTO prefers it to any cubin. The driver never takes it for a finished link.
    if !matches!(role, Role::LinkedModule(_)) {
        let (modules, fit) = nearest(of_kind(Kind::LTO_IR), |arch| source_fit(arch, gpu));
        picked.extend(modules);
        best = best.max(fit);
    }
    let has_tile_ir = of_kind(Kind::TILE_IR).next().is_some();
    (picked, if has_tile_ir { best.max(Fit::Maybe) } else { best })
}

/// A part as it is to be stored, which is never longer than it was.
fn rewrite<'a>(
    part: &Stored<'a>,
    drops: &[Option<Cause>],
    method: Option<Compression>,
    run: Run,
) -> Result<(Parts<'a>, Savings)> {
    let (before, mut removed) = (part.bytes.len() as u64, Savings::default());
    if let [Some(cause), ..] = *drops
        && !drops.contains(&None)
    {
        removed.add(cause, before);
        return Ok((Parts::default(), removed));
    }
    let written = match thin_out(part, drops, run, &mut removed)? {
        None => method.map(|method| compress(part, method, run)).transpose()?,
        Some(plain) => {
            let own = part.outer.compression().map(|old| match old {
                Method::Lz4 => Compression::Lz4,
                _ => Compression::BALANCED,
            });
            let method = method.or(own);
            let thinned = Stored::parse(&plain)?;
            let compressed = method.map(|method| compress(&thinned, method, run)).transpose()?;
            let is_better = |compressed: &Vec<u8>| own.is_some() || compressed.len() < plain.len();
            Some(compressed.filter(is_better).unwrap_or(plain))
        }
    };
    Ok(match written.filter(|written| (written.len() as u64) < before) {
        Some(written) => {
            let savings = removed.as_stored(part.outer.size, before, written.len() as u64);
            (written.into(), savings)
        }
        None => (part.bytes.into(), Savings::default()),
    })
}

/// The part without compression, dropped entries and debug information; `None` if it has neither
/// of the last two. `removed` counts expanded bytes.
fn thin_out(
    part: &Stored,
    drops: &[Option<Cause>],
    run: Run,
    removed: &mut Savings,
) -> Result<Option<Vec<u8>>> {
    let is_stripped = |entry: &Entry| run.options.drop_debug && entry.kind == Kind::CUBIN;
    let has_work = drops.iter().any(Option::is_some) || part.entries.iter().any(is_stripped);
    if !has_work || !part.entries.iter().all(is_compressible) {
        return Ok(None);
    }
    let expanded = read_exactly(&mut part.payload()?, part.outer.size, part.bytes.len() as u64)?;
    let mut kept = Vec::new();
    for (&(mut entry), drop) in part.entries.iter().zip(drops) {
        let offset = entry.shared.map_or(0, |shared| shared.offset);
        let mut image = Cow::from(Error::slice(&expanded, offset, entry.size, "a fatbin payload")?);
        if let Some(cause) = *drop {
            removed.add(cause, entry.size);
            continue;
        }
        if is_stripped(&entry)
            && let Some(stripped) = without_debug_info(&image)?
        {
            removed.add(Cause::DebugInfo, entry.size - stripped.len() as u64);
            entry.flags &= !flags::DEBUG;
            image = stripped.into();
        }
        kept.push((entry, image));
    }
    let write = || Ok(part.with_payloads(&kept)?.join().into_owned());
    (removed.total() != 0).then(write).transpose()
}

/// Compresses a part, and checks that the result expands to the same bytes.
fn compress(part: &Stored, method: Compression, run: Run) -> Result<Vec<u8>> {
    let effort = if let Compression::Zstd(effort) = method { effort } else { Effort::Balance };
    run.compressing(effort, part.outer.size, |threads| {
        let written = part.recompress(method, threads)?.join().into_owned();
        let read_back = Stored::parse(&written)?.payload()?;
        confirm(are_equal(part.payload()?, read_back)?, "a compressed image")?;
        Ok(written)
    })
}
