//! The drivers' only way to other programs.

use super::host_tools::HostTools;
use crate::flags::link::Request;
use gpuld_linker::Codegen;

pub trait Toolchain: HostTools {
    /// The compilers for one link.
    fn codegen<'r>(&self, request: &'r Request) -> Box<dyn Codegen + 'r>;
}

/// The library's toolchain, which refuses whatever needs another program.
pub struct NoTools;

impl Toolchain for NoTools {
    fn codegen<'r>(&self, _: &'r Request) -> Box<dyn Codegen + 'r> {
        Box::new(Self)
    }
}

impl Codegen for NoTools {}

impl HostTools for NoTools {}
