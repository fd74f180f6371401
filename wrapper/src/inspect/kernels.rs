//! The kernels of an image and what they need, in terms common to both vendors.

use super::code_object;
use super::images::Format;
use gpuld_formats::amdgpu::descriptor::{self, Descriptor};
use gpuld_formats::amdgpu::hardware::Hardware;
use gpuld_formats::amdgpu::metadata::{self, Field, Metadata};
use gpuld_formats::amdgpu::target_id::TargetId;
use gpuld_formats::elf::{Elf, Place, Symbol};
use gpuld_formats::names::demangle;
use gpuld_formats::occupancy::{self, BlockSize, Needs};
use gpuld_formats::{Result, cuda};
use indexmap::IndexMap;
use object::elf;
use serde::Serialize;

/// A kernel and what it needs. A number is `None` where the image does not state it, as before code
/// generation.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Kernel {
    /// As the image spells it.
    pub name: String,
    /// As people read it.
    pub demangled: String,
    /// Bytes of its own code.
    pub code_size: Option<u64>,
    /// For each thread: on AMDGPU the vector registers, AGPRs included.
    pub registers: Option<u32>,
    /// AMDGPU's scalar registers.
    pub sgprs: Option<u32>,
    /// AMDGPU's accumulation registers.
    pub agprs: Option<u32>,
    /// Bytes for each thread.
    pub stack: Option<u32>,
    /// Whether it may need more than `stack`, as a recursion does.
    pub dynamic_stack: bool,
    /// Bytes of static shared memory, or LDS. From sm_90 a linked cubin counts the reserved 1 KiB.
    pub shared: Option<u64>,
    /// Bytes of parameters.
    pub parameters: Option<u32>,
    /// The barriers that it uses in a cubin.
    pub barriers: Option<u32>,
    /// In its own code: the VGPRs that are spilled, or a cubin's instructions that spill or refill.
    pub spills: Option<u32>,
    /// The SGPRs that are spilled.
    pub sgpr_spills: Option<u32>,
    /// The most threads in a block that it admits.
    pub max_block_size: Option<u32>,
    /// For linked code, on a chip whose limits are known.
    pub occupancy: Option<Occupancy>,
    /// How often the image's metadata lists the kernel beyond the first time.
    #[serde(skip)]
    pub(crate) repeats: usize,
    /// `None` if the image has only metadata or a name for it.
    #[serde(skip)]
    pub(crate) granted: Option<Granted>,
}

/// The most of a kernel that a GPU can keep in flight: at the best block size that the kernel admits,
/// and with no dynamic shared memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Occupancy {
    /// Warps for each multiprocessor on NVIDIA, and waves for each SIMD on AMDGPU.
    pub waves: u32,
    /// What the chip has room for.
    pub max_waves: u32,
    /// What keeps it below that: `registers`, `sgprs`, `shared`, `barriers` or `block-size`.
    pub limit: Option<&'static str>,
}

impl From<occupancy::Occupancy> for Occupancy {
    fn from(occupancy::Occupancy { waves, max_waves, limit }: occupancy::Occupancy) -> Self {
        Self { waves, max_waves, limit }
    }
}

/// The memory that a launch gives a kernel, as a link's budgets count it.
#[derive(Debug, Clone, Copy)]
pub struct Granted {
    /// `u32::MAX` if a recursion makes it unknown in a cubin.
    pub stack: u32,
    pub shared: u64,
}

impl Kernel {
    pub(crate) fn named(name: &[u8]) -> Self {
        let (name, demangled) = (String::from_utf8_lossy(name).into(), demangle(name));
        Self { name, demangled, ..Self::default() }
    }
}

/// Whether a loader can take the file as it is.
pub fn is_linked(file: &Elf) -> bool {
    file.header().e_type != elf::ET_REL
}

pub fn of_elf(format: Format, file: &Elf) -> Result<Vec<Kernel>> {
    match format {
        Format::Amdgpu => of_code_object(file),
        Format::Cubin => of_cubin(file),
        _ => of_host_device(file),
    }
}

fn of_cubin(file: &Elf) -> Result<Vec<Kernel>> {
    let linked_for = cuda::Arch::of(file).ok().filter(|_| is_linked(file));
    // We know that compilers mark spills only from CUDA 12.9 on, and version 8 is no older.
    let marks_spills = file.header().abi_version >= 8;
    let convert = |kernel: cuda::Kernel| {
        let shared =
            kernel.shared.saturating_sub(linked_for.map_or(0, cuda::Arch::reserved_shared));
        let needs = Needs { registers: kernel.registers, shared, block_size: kernel.block_size };
        let occupancy =
            linked_for.and_then(|arch| occupancy::of_cubin(arch, needs, kernel.barriers));
        Kernel {
            code_size: Some(kernel.code_size),
            registers: Some(kernel.registers),
            stack: kernel.stack,
            dynamic_stack: kernel.stack.is_none(),
            shared: Some(kernel.shared),
            parameters: Some(kernel.parameters),
            barriers: Some(kernel.barriers),
            spills: kernel.spills.or((marks_spills || kernel.stack == Some(0)).then_some(0)),
            max_block_size: kernel.block_size.largest(),
            occupancy: occupancy.map(Into::into),
            granted: Some(Granted { stack: kernel.stack.unwrap_or(u32::MAX), shared }),
            ..Kernel::named(kernel.name)
        }
    };
    Ok(cuda::kernels(file)?.into_iter().map(convert).collect())
}

/// A kernel may lack its metadata or, after garbage collection, all but that.
fn of_code_object(file: &Elf) -> Result<Vec<Kernel>> {
    let mut kernels =
        IndexMap::<&[u8], (Kernel, BlockSize), foldhash::fast::RandomState>::default();
    for (note, _) in
        code_object::all_notes(file)?.iter().filter(|(note, _)| metadata::is_metadata(note))
    {
        for entry in Metadata::parse(note.description)?.kernels.into_iter().flatten() {
            // Of several entries, the runtime takes the last.
            let name = code_name(entry.symbol);
            let repeats = kernels.get(name).map_or(0, |(earlier, _)| earlier.repeats + 1);
            kernels.insert(name, (Kernel { repeats, ..from_metadata(&entry) }, entry.block_size()));
        }
    }
    let hardware = Hardware::of(TargetId::from_flags(file.header().e_flags.0));
    for (symbol, descriptor) in code_object::descriptors(file)? {
        let name = code_name(symbol.name());
        let (kernel, block_size) =
            kernels.entry(name).or_insert_with(|| (Kernel::named(name), BlockSize::Any));
        add_descriptor(kernel, descriptor, hardware);
        kernel.max_block_size = block_size.largest();
        kernel.occupancy = (hardware.filter(|_| is_linked(file)))
            .map(|hardware| occupancy_on(hardware, descriptor, kernel.sgprs, *block_size));
    }
    for symbol in
        code_object::best_symbols(file)?.iter().filter(|symbol| symbol.place() != Place::Undefined)
    {
        if let Some((kernel, _)) = kernels.get_mut(symbol.name()) {
            kernel.code_size = Some(symbol.size());
        }
    }
    Ok(kernels.into_values().map(|(kernel, _)| kernel).collect())
}

fn code_name(descriptor_name: &[u8]) -> &[u8] {
    descriptor_name.strip_suffix(descriptor::SUFFIX).unwrap_or(descriptor_name)
}

fn from_metadata(entry: &metadata::Kernel) -> Kernel {
    let [spills, sgpr_spills] = entry.spills();
    Kernel {
        registers: entry.get(Field::Vgprs),
        sgprs: entry.get(Field::Sgprs),
        agprs: entry.get(Field::Agprs),
        stack: entry.get(Field::StackSize),
        dynamic_stack: entry.get(Field::DynamicStack) == Some(1),
        shared: entry.get(Field::LdsSize).map(u64::from),
        spills,
        sgpr_spills,
        ..Kernel::named(code_name(entry.symbol))
    }
}

/// Fills in what the metadata left out. A descriptor has only rounded register counts.
fn add_descriptor(kernel: &mut Kernel, descriptor: Descriptor, hardware: Option<Hardware>) {
    let granted = Granted { stack: descriptor.stack_size(), shared: descriptor.lds_size().into() };
    kernel.registers = kernel.registers.or(hardware.map(|hardware| descriptor.vgprs(hardware)));
    kernel.stack.get_or_insert(granted.stack);
    kernel.dynamic_stack |= descriptor.dynamic_stack();
    kernel.shared.get_or_insert(granted.shared);
    kernel.parameters = Some(descriptor.kernarg_size());
    kernel.granted = Some(granted);
}

/// The hardware goes by the descriptor, which may grant more VGPRs than the code uses.
fn occupancy_on(
    hardware: Hardware,
    descriptor: Descriptor,
    sgprs: Option<u32>,
    block_size: BlockSize,
) -> Occupancy {
    let (registers, shared) = (descriptor.vgprs(hardware), descriptor.lds_size().into());
    let sgprs = sgprs.or(descriptor.sgprs(hardware)).unwrap_or(0);
    let needs = Needs { registers, shared, block_size };
    occupancy::of_code_object(hardware, needs, sgprs, descriptor.lanes(), descriptor.wgp_mode())
        .into()
}

/// The target regions of an OpenMP image for a CPU, which only their names mark.
fn of_host_device(file: &Elf) -> Result<Vec<Kernel>> {
    let regions = code_object::best_symbols(file)?.iter();
    let is_region = |symbol: &Symbol| {
        symbol.kind() == elf::STT_FUNC
            && !symbol.is_local()
            && symbol.name().starts_with(b"__omp_offloading_")
    };
    let kernel =
        |symbol: Symbol| Kernel { code_size: Some(symbol.size()), ..Kernel::named(symbol.name()) };
    Ok(regions.filter(is_region).map(kernel).collect())
}
