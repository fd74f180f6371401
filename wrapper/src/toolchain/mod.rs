//! The user's own programs, found and run: clang or llvm-lto2, ptxas, nvlink and the host linker.

mod cache;
mod host_linker;
mod host_tools;
mod llvm;
mod nvlink;
mod ptxas;
pub mod separate;
mod session;
mod spirv;
mod step;

use crate::driver::host_tools::HostTools;
use crate::driver::{NoTools, Toolchain};
use crate::flags::link::Request;
use gpuld_linker::input::Vendor;
use gpuld_linker::input::codegen::{LtoProgram, Module, Ptx};
use gpuld_linker::{Codegen, Diagnostic, Result};
use session::{Caller, Session};
use std::path::PathBuf;

/// The programs that are installed on this machine.
pub struct Installed;

impl Toolchain for Installed {
    fn codegen(&self, request: &Request) -> Box<dyn Codegen> {
        Box::new(Session::new(request.clone(), Caller::Command))
    }
}

/// The compilers that a caller of the library has named. No other program is looked for.
#[derive(Debug, Clone, Default)]
pub struct Named {
    pub llvm: Option<PathBuf>,
    pub toolkit: Option<PathBuf>,
    pub ptxas: Option<PathBuf>,
}

impl Toolchain for Named {
    fn codegen(&self, request: &Request) -> Box<dyn Codegen> {
        let mut request = request.clone();
        let options = &mut request.codegen;
        (options.llvm, options.toolkit) = (self.llvm.clone(), self.toolkit.clone());
        options.ptxas =
            self.ptxas.clone().or_else(|| Some(self.toolkit.as_ref()?.join("bin/ptxas")));
        Box::new(Session::new(request, Caller::Library))
    }
}

impl HostTools for Named {}

impl Codegen for Session {
    fn compile_bitcode(
        &self,
        modules: &[Module],
        vendor: Vendor,
        with_records: bool,
    ) -> Result<Vec<Vec<u8>>> {
        if !self.may_run(&self.options().llvm) {
            return NoTools.compile_bitcode(modules, vendor, with_records);
        }
        llvm::compile(modules, vendor, with_records, self)
    }

    fn assemble_ptx(&self, ptx: Ptx) -> Result<Vec<u8>> {
        ptxas::assemble(ptx, self)
    }

    fn optimize_lto_ir(&self, program: LtoProgram) -> Result<Vec<u8>> {
        if !self.may_run(&self.options().toolkit) {
            return NoTools.optimize_lto_ir(program);
        }
        nvlink::optimize(program, self)
    }

    fn finish(&self) -> Vec<Diagnostic> {
        self.close()
    }
}
