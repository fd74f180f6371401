//! What a symbol stands for, as far as its entry or its name tells.

use gpuld_formats::cuda;
use gpuld_formats::elf::Symbol;

pub fn is_shared(symbol: Symbol) -> bool {
    symbol.other().0 & cuda::STO_SPACE == cuda::STO_SHARED
}

pub fn is_reserved_shared(symbol: Symbol) -> bool {
    symbol.other().0 & cuda::STO_SPACE == cuda::STO_RESERVED_SHARED
}

/// Whether the symbol is a texture, sampler or surface reference.
pub fn is_image(symbol: Symbol) -> bool {
    matches!(symbol.kind(), cuda::STT_TEXTURE | cuda::STT_SAMPLER | cuda::STT_SURFACE)
}

/// Whether an undefined symbol is an `extern __shared__` array, which the launch sizes.
pub fn is_dynamic_shared(symbol: Symbol) -> bool {
    is_shared(symbol) && symbol.size() == 0
}

/// The functions that the driver supplies when it loads a cubin, besides `__cuda_syscall*`.
const DRIVER_FUNCTIONS: &str = "vprintf vfprintf malloc free __assertfail __profile \
    cudaGraphLaunch cudaGraphSetConditional cudaGraphKernelNodeSetParam cudaGraphKernelNodeSetEnabled \
    cudaGraphKernelNodeSetGridDim cudaGraphKernelNodeUpdatesApply \
    cnpCtxSynchronize cnpDeviceGetAttribute cnpEventCreate cnpEventDestroy cnpEventRecord \
    cnpFuncGetAttribute cnpGetCacheConfig cnpGetDevice cnpGetDeviceCount cnpGetLastError cnpGetLimit \
    cnpGetParameterBuffer cnpGetParameterBufferV2 cnpGetSharedMemConfig cnpLaunchDevice \
    cnpLaunchDeviceV2 cnpSetLastError cnpStreamCreate cnpStreamDestroy cnpStreamWaitEvent";

pub fn is_driver_function(name: &[u8]) -> bool {
    name.starts_with(b"__cuda_syscall")
        || DRIVER_FUNCTIONS.split(' ').any(|known| known.as_bytes() == name)
}

/// The symbols that the compiler leaves undefined for the link or the driver to settle.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reserved {
    /// For unified tables of functions or data, in every object from sm_90 on. Without such tables
    /// they count as 0.
    UnifiedTable,
    /// A bound of the shared memory that the system keeps. The driver fills it in.
    SharedBound,
    /// The size of constant bank 3, which `isspacep` compares addresses with.
    ConstantSize,
}

pub fn reserved(symbol: Symbol) -> Option<Reserved> {
    let name = symbol.name();
    let table = name.strip_prefix(b"__UFT").or_else(|| name.strip_prefix(b"__UDT"));
    match (table, name.strip_prefix(b".nv.reservedSmem.")) {
        (Some(b"" | b"_CANONICAL" | b"_END" | b"_OFFSET"), _) => Some(Reserved::UnifiedTable),
        (_, Some(b"begin" | b"end" | b"cap" | b"offset0" | b"offset1")) => {
            Some(Reserved::SharedBound)
        }
        _ => (name == b".nv.ptx.const0.size").then_some(Reserved::ConstantSize),
    }
}

/// What decides between the weak copies of a function.
#[derive(Clone, Copy)]
pub struct WeakCopy {
    pub registers: u32,
    pub virtual_sm: u16,
}

impl WeakCopy {
    /// nvlink takes a copy with fewer registers than the best so far. With as many, it takes one
    /// that is from a later virtual architecture than the very first copy.
    pub fn replaces(self, best: Self, first: Self) -> bool {
        self.registers < best.registers
            || (self.registers == best.registers && self.virtual_sm > first.virtual_sm)
    }
}
