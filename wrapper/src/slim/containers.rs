//! Tells each container of a file what it is to the program, and has it slimmed.

use super::clang::{self, Image};
use super::fatbins::{self, Links, Plan, Role};
use super::gpus::Fit;
use super::host::{Container, Host, Region, Replacements};
use super::run::{Notes, Result, Run};
use gpuld_formats::embedded::Holds;
use gpuld_formats::fatbin::{Entry, Kind};
use gpuld_formats::{FileKind, Parts, offload_binary};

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
            if container.is_link && !is_idle(container)? {
                let entries = container.entries()?;
                let cubins = entries.iter().filter(|entry| entry.kind == Kind::CUBIN);
                links.cubins.push(cubins.map(|entry| entry.arch).collect());
            }
        }
        let regions = host.regions.iter().filter(|region| region.holds == Holds::NvccModules);
        let modules = regions.flat_map(|region| &region.containers).map(Container::entries);
        let modules = modules.collect::<Result<Vec<_>>>()?;
        let has_code = |module: &Vec<Entry>, gpu| {
            let is_left = |entry: &&Entry| !run.options.drop_ptx || entry.kind != Kind::PTX;
            let left = Vec::from_iter(module.iter().map(|entry| Some(entry).filter(is_left)));
            fatbins::pick(&left, gpu, Role::LinkedModule(&Links::default())).1 != Fit::No
        };
        for gpu in run.nvidia_gpus() {
            let lacking = Vec::from_iter(modules.iter().filter(|module| !has_code(module, gpu)));
            links.relinkable.extend((!modules.is_empty() && lacking.is_empty()).then_some(gpu));
            links.unserved.extend(lacking.iter().any(|module| !module.is_empty()).then_some(gpu));
        }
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
            _ if is_idle(container)? => Some(Role::Idle),
            _ if container.is_link => Some(Role::Link(&self.links)),
            _ => Some(Role::Loaded),
        })
    }
}

/// Whether this is the result of a device link that had nothing to link. It says nothing about the
/// GPUs that the program serves. A link of PTX alone has no entries at all, and is a real one.
fn is_idle(container: &Container) -> Result<bool> {
    Ok(match container.is_link {
        true => container.is_blank()? && !container.entries()?.is_empty(),
        false => container.is_unused,
    })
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
