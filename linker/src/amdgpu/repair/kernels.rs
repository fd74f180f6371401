//! The kernels of the output: those whose descriptor is live and exported, so that the loader finds it.

use super::code::Convention;
use super::functions::code_place::CodePlace;
use super::hidden;
use super::link::Link;
use super::note::Notes;
use crate::amdgpu::units::{Origin, Unit};
use crate::input::extract::GlobalId;
use crate::input::object::{FileId, Object, SectionId};
use crate::resolve::Location;
use crate::{Errors, Result};
use gpuld_formats::amdgpu::descriptor::{self, Descriptor};
use gpuld_formats::amdgpu::hardware::Launch;
use gpuld_formats::amdgpu::metadata::{self, Field};
use gpuld_formats::amdgpu::reloc;
use object::elf;

pub struct Kernel<'a> {
    pub name: &'a [u8],
    pub unit: Unit,
    pub descriptor: Descriptor,
    pub descriptor_at: (SectionId, u64),
    pub code: Option<CodePlace>,
    /// Assembly code may have no metadata.
    pub entry: Option<metadata::Kernel<'a>>,
    pub declared: Allocation,
    symbol: GlobalId,
}

impl Kernel<'_> {
    /// The largest workgroup that the kernel admits; without metadata, nothing is known of that.
    pub fn launch(&self) -> Launch {
        let workgroup_size =
            self.entry.as_ref().and_then(|entry| entry.get(Field::MaxWorkgroupSize));
        Launch {
            lanes: self.descriptor.lanes(),
            workgroup_size: workgroup_size.unwrap_or(1),
            wgp_mode: self.descriptor.wgp_mode(),
        }
    }

    pub fn is_opencl(&self) -> bool {
        self.unit.origin != Origin::Hip
            && self.entry.as_ref().is_some_and(metadata::Kernel::is_opencl)
    }

    /// Where its hidden arguments start, if its metadata lists any.
    pub fn hidden_start(&self) -> Option<u32> {
        hidden::start(self.entry.as_ref()?.arguments().map_while(|argument| argument.ok()))
    }

    /// How its code is to be read.
    pub fn convention(&self, wants_registers: bool) -> Convention {
        Convention::Kernel {
            wants_registers,
            arguments: self.descriptor.kernarg_sgpr().zip(self.hidden_start()),
        }
    }

    /// Whether its compiler allowed for a stack of unknown size, as it does for an external or
    /// indirect call, recursion or `alloca`.
    pub fn expects_unknown_callees(&self, link: &Link) -> bool {
        self.declared.dynamic_stack
            || (!link.is_version_5() && self.declared.stack >= ASSUMED_STACK)
    }
}

/// What the compiler adds for a stack of unknown size where there is no dynamic-stack bit.
pub const ASSUMED_STACK: u64 = 16 << 10;

/// What a kernel gets at launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Allocation {
    /// As in `.vgpr_count`, with the AGPRs.
    pub total_vgprs: u32,
    pub vgprs: u32,
    pub agprs: u32,
    /// As in `.sgpr_count`, with the special registers.
    pub total_sgprs: u32,
    pub stack: u64,
    pub dynamic_stack: bool,
    pub lds: u64,
}

impl Allocation {
    /// The metadata has the exact register counts; without it, the descriptor's granules serve.
    pub fn declared(
        link: &Link,
        descriptor: &Descriptor,
        entry: Option<&metadata::Kernel>,
    ) -> Self {
        let hardware = link.hardware();
        let stated = |field| entry.and_then(|entry| entry.get(field));
        let total_vgprs = stated(Field::Vgprs)
            .or(hardware.map(|hardware| descriptor.vgprs(hardware)))
            .unwrap_or(0);
        let split = hardware.and_then(|hardware| descriptor.accum_offset(hardware));
        let vgprs = split.map_or(total_vgprs, |split| split.min(total_vgprs));
        Self {
            total_vgprs,
            vgprs,
            agprs: stated(Field::Agprs).unwrap_or(0),
            total_sgprs: stated(Field::Sgprs)
                .or(hardware.and_then(|hardware| descriptor.sgprs(hardware)))
                .unwrap_or(0),
            stack: descriptor.stack_size().into(),
            dynamic_stack: descriptor.dynamic_stack(),
            lds: descriptor.lds_size().into(),
        }
    }
}

/// In link order, and within an object in the order of its metadata.
pub fn find<'a>(link: &Link<'_, 'a>, notes: &Notes<'a>) -> Result<Vec<Kernel<'a>>> {
    let per_object =
        link.workers.map(&link.resolution.objects, |object| of_object(link, object, notes));
    let per_object = Errors::gather(per_object)?;
    let mut kernels = Vec::with_capacity(per_object.iter().map(Vec::len).sum());
    per_object.into_iter().for_each(|own| kernels.extend(own));
    adopt_foreign_entries(link, notes, &mut kernels);
    Ok(kernels)
}

fn of_object<'a>(
    link: &Link<'_, 'a>,
    object: &Object<'a>,
    notes: &Notes<'a>,
) -> Result<Vec<Kernel<'a>>> {
    let mut entries: Vec<_> = entries(notes, object.id).zip(0..).collect();
    entries.sort_by_key(|((_, entry), _)| entry.symbol);
    let mut kernels = Vec::with_capacity(entries.len());
    for symbol in object.symbols.iter().filter(|symbol| symbol.kind() != elf::STT_FUNC) {
        let Some(id) = object.global(symbol.index()) else { continue };
        let global = link.resolution.global(id);
        let Location::Section { section, offset } = global.location else { continue };
        let wins = global
            .symbol
            .is_some_and(|winner| (winner.file, winner.index) == (object.id, symbol.index()));
        if !wins || !link.live.contains(section) || link.exports.is_local(link.resolution, id) {
            continue;
        }
        let name = symbol.name();
        let Some(stem) = name.strip_suffix(descriptor::SUFFIX) else { continue };
        let copies =
            entries[entries.partition_point(|((_, entry), _)| entry.symbol < name)..].iter();
        let copies = copies.take_while(|((_, entry), _)| entry.symbol == name);
        if symbol.size() < descriptor::SIZE as u64 && copies.clone().next().is_none() {
            continue;
        }
        let descriptor = Descriptor::parse(link.resolution.section(section).1.data(), offset);
        let descriptor = object.file.blame(descriptor)?;
        let unit = link.unit_at(section, offset);
        let best = copies.min_by_key(|((listed_by, entry), _)| {
            (*listed_by != unit, !describes(link, entry, &descriptor))
        });
        let (entry, position) =
            best.map_or((None, usize::MAX), |&((_, entry), at)| (Some(entry.clone()), at));
        let declared = Allocation::declared(link, &descriptor, entry.as_ref());
        let descriptor_at = (section, offset);
        let kernel = Kernel {
            name: stem,
            unit,
            descriptor,
            descriptor_at,
            code: None,
            entry,
            declared,
            symbol: id,
        };
        kernels.push((position, kernel));
    }
    if !kernels.is_sorted_by_key(|&(position, _)| position) {
        kernels.sort_by_cached_key(|&(position, _)| position);
    }
    let mut kernels: Vec<_> = kernels.into_iter().map(|(_, kernel)| kernel).collect();
    locate_code(link, object, &mut kernels);
    Ok(kernels)
}

fn entries<'n, 'a>(
    notes: &'n Notes<'a>,
    file: FileId,
) -> impl Iterator<Item = (Unit, &'n metadata::Kernel<'a>)> {
    notes
        .of(file)
        .iter()
        .flat_map(|(unit, metadata)| metadata.kernels.iter().flatten().map(|entry| (*unit, entry)))
}

/// After `-r` an object may list several copies of a weak kernel, of which it kept one.
fn describes(link: &Link, entry: &metadata::Kernel, descriptor: &Descriptor) -> bool {
    let has_vgprs = |hardware| {
        let spare =
            descriptor.vgprs(hardware).checked_sub(entry.get(Field::Vgprs).unwrap_or(0).max(1));
        spare.is_some_and(|spare| spare < hardware.vgpr_granule(descriptor.lanes()))
    };
    entry.get(Field::LdsSize) == Some(descriptor.lds_size())
        && entry.get(Field::StackSize) == Some(descriptor.stack_size())
        && entry.get(Field::KernargSize) == Some(descriptor.kernarg_size())
        && link.hardware().is_none_or(has_vgprs)
}

/// A descriptor leads to its code by a relocation, or within one section by a plain distance.
fn locate_code(link: &Link, object: &Object, kernels: &mut [Kernel]) {
    let mut sections: Vec<_> = kernels.iter().map(|kernel| kernel.descriptor_at.0).collect();
    sections.sort_unstable();
    sections.dedup();
    let mut relocations = Vec::new();
    for section in sections {
        let own = object.relocations(object.section_index(section));
        relocations.extend(
            own.filter(|entry| entry.kind == reloc::REL64)
                .map(|entry| ((section, entry.offset), entry)),
        );
    }
    relocations.sort_by_key(|&(place, _)| place);
    for kernel in kernels {
        let (section, offset) = kernel.descriptor_at;
        let field = (section, offset + descriptor::ENTRY_OFFSET);
        kernel.code = match relocations.binary_search_by_key(&field, |&(place, _)| place) {
            Ok(index) => {
                let relocation = relocations[index].1;
                let addend =
                    relocation.addend.unwrap_or(0).wrapping_sub(descriptor::ENTRY_OFFSET as i64);
                CodePlace::of(link.resolution.locate(object, relocation.symbol), addend)
            }
            Err(_) => {
                CodePlace::of(Location::Section { section, offset }, kernel.descriptor.entry())
            }
        };
    }
}

/// A kernel that its own object does not list takes the entry that another object has for it.
fn adopt_foreign_entries<'a>(link: &Link, notes: &Notes<'a>, kernels: &mut [Kernel<'a>]) {
    let unlisted = kernels.iter_mut().filter(|kernel| kernel.entry.is_none());
    let mut unlisted: foldhash::HashMap<_, _> =
        unlisted.map(|kernel| (kernel.symbol, kernel)).collect();
    if unlisted.is_empty() {
        return;
    }
    for (_, entry) in link.resolution.objects.iter().flat_map(|object| entries(notes, object.id)) {
        if let Some(kernel) = link.resolution.find(entry.symbol).and_then(|id| unlisted.remove(&id))
        {
            kernel.entry = Some(entry.clone());
        }
    }
}
