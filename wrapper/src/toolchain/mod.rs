//! The user's own programs, found and run: clang or llvm-lto2, ptxas and the host linker.

mod host_linker;
mod host_tools;
mod llvm;
mod nvlink;
mod ptxas;
pub mod separate;
mod spirv;

use crate::driver::Toolchain;
use crate::flags::link::Request;
use gpuld_linker::input::Vendor;
use gpuld_linker::input::codegen::{LtoProgram, Module, Ptx};
use gpuld_linker::{Codegen, Result};

/// The programs that are installed on this machine.
pub struct Installed;

impl Toolchain for Installed {
    fn codegen<'r>(&self, request: &'r Request) -> Box<dyn Codegen + 'r> {
        Box::new(Compilers(request))
    }
}

struct Compilers<'r>(&'r Request);

impl Codegen for Compilers<'_> {
    fn compile_bitcode(
        &self,
        modules: &[Module],
        vendor: Vendor,
        with_records: bool,
    ) -> Result<Vec<Vec<u8>>> {
        llvm::compile(modules, vendor, with_records, self.0)
    }

    fn assemble_ptx(&self, ptx: Ptx) -> Result<Vec<u8>> {
        ptxas::assemble(ptx, self.0)
    }

    fn optimize_lto_ir(&self, program: LtoProgram) -> Result<Vec<u8>> {
        nvlink::optimize(program, self.0)
    }
}
