//! Tells each container of a file what it is to the program, and has it slimmed.

use super::clang::{self, Image};
use super::fatbins::{self, Links, Plan, Role};
use super::gpus::Fit;
use super::host::{Container, Host, Region, Replacements};
use super::run::{Notes, Result, Run};
use gpuld_formats::elf::{Elf, Place};
use gpuld_formats::embedded::Holds;
use gpuld_formats::fatbin::{self, Entry, Kind};
use gpuld_formats::{FileKind, Parts, offload_binary};
use object::elf;

/// A device link of no code gives a cubin below this size.
const LARGEST_EMPTY_CUBIN: u64 = 8 << 10;

/// What a file's containers are to each other.
#[derive(Default)]
pub struct Roles {
    links: Links,
    /// Whether this is a linked file that holds its modules' device link.
    is_finished: bool,
    /// Whether this is a shared library that waits for a program's device link. The program checks at
    /// start-up that the modules are the ones that it was linked with.
    is_waiting: bool,
}

impl Roles {
    pub fn of(host: &Host, run: Run) -> Result<Self> {
        let mut links = Links::default();
        for container in host.regions.iter().flat_map(|region| &region.containers) {
            if container.is_link && !is_empty_link(container)? {
                let entries = entries(container)?;
                let cubins = entries.iter().filter(|entry| entry.kind == Kind::CUBIN);
                links.cubins.push(cubins.map(|entry| entry.arch).collect());
            }
        }
        let regions = host.regions.iter().filter(|region| region.holds == Holds::NvccModules);
        let modules = regions.flat_map(|region| &region.containers).map(entries);
        let modules = modules.collect::<Result<Vec<_>>>()?;
        let has_code = |module: &Vec<Entry>, gpu| {
            let is_left = |entry: &&Entry| !run.options.drop_ptx || entry.kind != Kind::PTX;
            let left = Vec::from_iter(module.iter().map(|entry| Some(entry).filter(is_left)));
            fatbins::pick(&left, gpu, Role::LinkedModule(&Links::default())).1 != Fit::No
        };
        let can_relink =
            |&gpu: &u16| !modules.is_empty() && modules.iter().all(|module| has_code(module, gpu));
        links.relinkable = run.nvidia_gpus().filter(can_relink).collect();
        // nvlink reads an object's modules again, even if the object holds their device link too.
        let is_finished = host.loaded.is_some() && !host.awaits_link && !links.cubins.is_empty();
        Ok(Self { links, is_finished, is_waiting: host.awaits_link })
    }

    /// `None` for a container that stays as it is.
    pub fn role(&self, region: &Region, container: &Container) -> Result<Option<Role<'_>>> {
        Ok(match region.holds {
            _ if container.pin.is_some() => None,
            Holds::NvccModules if self.is_waiting => None,
            Holds::NvccModules if self.is_finished => Some(Role::LinkedModule(&self.links)),
            Holds::NvccModules | Holds::UnlinkedImages => Some(Role::Unlinked),
            _ if !container.is_link => Some(Role::Loaded),
            _ => (!is_empty_link(container)?).then_some(Role::Link(&self.links)),
        })
    }
}

fn entries<'a>(container: &Container<'a>) -> Result<Vec<Entry<'a>>> {
    if FileKind::of(container.bytes) != FileKind::Fatbin {
        return Ok(Vec::new());
    }
    Ok(fatbin::stored(container.bytes)?.into_iter().flat_map(|part| part.entries).collect())
}

/// nvcc ends each host link with a device link, for its default architecture if none is named.
/// Where that had nothing to link, it says nothing about the GPUs that the program serves.
fn is_empty_link(container: &Container) -> Result<bool> {
    let entries = entries(container)?;
    for entry in &entries {
        if entry.kind != Kind::CUBIN || entry.size > LARGEST_EMPTY_CUBIN {
            return Ok(false);
        }
        let cubin = entry.contents()?;
        let mut symbols = Elf::parse(&cubin)?.symbols(elf::SHT_SYMTAB)?.iter();
        if symbols.any(|symbol| {
            symbol.kind() != elf::STT_SECTION
                && matches!(symbol.place(), Place::Section(_))
                && !symbol.name().starts_with(b".nv.")
                && !symbol.name().starts_with(b"__nv_")
        }) {
            return Ok(false);
        }
    }
    Ok(!entries.is_empty())
}

/// The new bytes of each container in a region.
pub fn slim<'a>(
    region: &Region<'a>,
    roles: &Roles,
    run: Run,
    notes: &mut Notes,
) -> Result<Replacements<'a>> {
    let results = run.workers.map(&region.containers, |container| {
        let mut notes = Notes::default();
        let new = match roles.role(region, container)? {
            Some(role) => slim_one(container.bytes, role, run, &mut notes)?,
            None => None,
        };
        Result::Ok((new, notes))
    });
    let mut replacements = Vec::new();
    for (container, result) in region.containers.iter().zip(results) {
        let (new, inner) = result?;
        notes.merge(inner.about(region.describe(container)));
        replacements.push(new);
    }
    check_binaries(region, run, notes)?;
    warn_of_what_stays(region, roles, notes);
    Ok(replacements)
}

fn slim_one<'a>(
    bytes: &'a [u8],
    role: Role,
    run: Run,
    notes: &mut Notes,
) -> Result<Option<Parts<'a>>> {
    let new = match FileKind::of(bytes) {
        FileKind::Fatbin => return Plan::new(bytes, role, run, notes)?.write(run, notes),
        FileKind::Bundle | FileKind::CompressedBundle => clang::bundle(bytes, run, notes),
        FileKind::OffloadBinary => {
            clang::binary(bytes, !matches!(role, Role::Unlinked), run, notes)
        }
        _ => Ok(None),
    };
    (run.advance)(bytes.len() as u64);
    new
}

/// An offload binary has one image, so it takes all of a region's to serve a GPU.
fn check_binaries(region: &Region, run: Run, notes: &mut Notes) -> Result<()> {
    let mut images = Vec::new();
    for container in &region.containers {
        if FileKind::of(container.bytes) == FileKind::OffloadBinary {
            let is_linked = region.holds != Holds::UnlinkedImages;
            let entries = offload_binary::parse(container.bytes)?;
            images.extend(entries.iter().map(|entry| Image::of_binary(entry, is_linked)));
        }
    }
    clang::check_served(&images, run, notes);
    Ok(())
}

/// Neighbours that are pinned for one reason share a warning.
fn warn_of_what_stays(region: &Region, roles: &Roles, notes: &mut Notes) {
    if region.holds == Holds::NvccModules && roles.is_waiting {
        return notes.warn(format!("{} stays as it is, for a program's device link", region.name));
    }
    for group in region.containers.chunk_by(|first, second| first.pin == second.pin) {
        let Some(why) = &group[0].pin else { continue };
        let what = match group.len() - 1 {
            0 => "the container is".into(),
            more => format!("the container and the {more} after it are"),
        };
        notes.warn(format!("{}: {what} left in place, since {why}", region.describe(&group[0])));
    }
}
