//! The kernels of an image and what they need, in terms common to both vendors.

use super::code_object;
use gpuld_formats::amdgpu::descriptor::{self, Descriptor};
use gpuld_formats::amdgpu::hardware::Hardware;
use gpuld_formats::amdgpu::metadata::{self, Field, Metadata};
use gpuld_formats::amdgpu::target_id::TargetId;
use gpuld_formats::elf::{Elf, Place, Symbol};
use gpuld_formats::names::demangle;
use gpuld_formats::{Result, cuda};
use indexmap::IndexMap;
use object::elf;
use serde::Serialize;

/// A number is `None` where the image does not state it, as before code generation.
#[derive(Default, Serialize)]
pub struct Kernel {
    pub name: String,
    pub demangled: String,
    pub code_size: Option<u64>,
    /// For each thread: on AMDGPU the vector registers, AGPRs included.
    pub registers: Option<u32>,
    pub sgprs: Option<u32>,
    pub agprs: Option<u32>,
    /// Bytes for each thread.
    pub stack: Option<u32>,
    /// Whether it may need more than `stack`, as a recursion does.
    pub dynamic_stack: bool,
    /// Bytes of static shared memory, or LDS.
    pub shared: Option<u64>,
    pub parameters: Option<u32>,
    pub barriers: Option<u32>,
    /// How often the image's metadata lists the kernel beyond the first time.
    #[serde(skip)]
    pub repeats: usize,
}

impl Kernel {
    pub fn named(name: &[u8]) -> Self {
        let (name, demangled) = (String::from_utf8_lossy(name).into(), demangle(name));
        Self { name, demangled, ..Self::default() }
    }
}

pub fn of_cubin(file: &Elf) -> Result<Vec<Kernel>> {
    let convert = |kernel: cuda::Kernel| Kernel {
        code_size: Some(kernel.code_size),
        registers: Some(kernel.registers),
        stack: kernel.stack,
        dynamic_stack: kernel.stack.is_none(),
        shared: Some(kernel.shared),
        parameters: Some(kernel.parameters),
        barriers: Some(kernel.barriers),
        ..Kernel::named(kernel.name)
    };
    Ok(cuda::kernels(file)?.into_iter().map(convert).collect())
}

/// A kernel may lack its metadata or, after garbage collection, all but that.
pub fn of_code_object(file: &Elf) -> Result<Vec<Kernel>> {
    let mut kernels = IndexMap::<&[u8], Kernel, foldhash::fast::RandomState>::default();
    for (note, _) in
        code_object::all_notes(file)?.iter().filter(|(note, _)| metadata::is_metadata(note))
    {
        for entry in Metadata::parse(note.description)?.kernels.into_iter().flatten() {
            // Of several entries, the runtime takes the last.
            let name = code_name(entry.symbol);
            let repeats = kernels.get(name).map_or(0, |earlier| earlier.repeats + 1);
            kernels.insert(name, Kernel { repeats, ..from_metadata(&entry) });
        }
    }
    let hardware = Hardware::of(TargetId::from_flags(file.header().e_flags.0));
    for (symbol, descriptor) in code_object::descriptors(file)? {
        let name = code_name(symbol.name());
        let kernel = kernels.entry(name).or_insert_with(|| Kernel::named(name));
        add_descriptor(kernel, descriptor, hardware);
    }
    for symbol in
        code_object::best_symbols(file)?.iter().filter(|symbol| symbol.place() != Place::Undefined)
    {
        if let Some(kernel) = kernels.get_mut(symbol.name()) {
            kernel.code_size = Some(symbol.size());
        }
    }
    Ok(kernels.into_values().collect())
}

fn code_name(descriptor_name: &[u8]) -> &[u8] {
    descriptor_name.strip_suffix(descriptor::SUFFIX).unwrap_or(descriptor_name)
}

fn from_metadata(entry: &metadata::Kernel) -> Kernel {
    Kernel {
        registers: entry.get(Field::Vgprs),
        sgprs: entry.get(Field::Sgprs),
        agprs: entry.get(Field::Agprs),
        stack: entry.get(Field::StackSize),
        dynamic_stack: entry.get(Field::DynamicStack) == Some(1),
        shared: entry.get(Field::LdsSize).map(u64::from),
        ..Kernel::named(code_name(entry.symbol))
    }
}

/// Fills in what the metadata left out. A descriptor has only rounded register counts.
fn add_descriptor(kernel: &mut Kernel, descriptor: Descriptor, hardware: Option<Hardware>) {
    kernel.registers = kernel.registers.or(hardware.map(|hardware| descriptor.vgprs(hardware)));
    kernel.stack.get_or_insert(descriptor.stack_size());
    kernel.dynamic_stack |= descriptor.dynamic_stack();
    kernel.shared.get_or_insert(descriptor.lds_size().into());
    kernel.parameters = Some(descriptor.kernarg_size());
}

/// The target regions of an OpenMP image for a CPU, which only their names mark.
pub fn of_host_device(file: &Elf) -> Result<Vec<Kernel>> {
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
