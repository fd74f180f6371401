//! The drivers' only way to other programs.

use super::host_tools::HostTools;
use crate::flags::link::Request;
use gpuld_linker::Codegen;

pub trait Toolchain: HostTools {
    /// The compilers for one link.
    fn codegen(&self, request: &Request) -> Box<dyn Codegen>;
}

/// Refuses whatever needs another program.
pub struct NoTools;

impl Toolchain for NoTools {
    fn codegen(&self, _: &Request) -> Box<dyn Codegen> {
        Box::new(Self)
    }
}

impl Codegen for NoTools {}

impl HostTools for NoTools {}
