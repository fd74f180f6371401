//! What the repair reads of a link.

use crate::amdgpu::config::Config;
use crate::amdgpu::select::exports::Exports;
use crate::base::workers::Workers;
use crate::graph::gc::Live;
use crate::resolve::Resolution;
use gpuld_formats::amdgpu::hardware::Hardware;
use gpuld_formats::amdgpu::target_id::TargetId;

pub struct Link<'r, 'a> {
    pub config: &'r Config<'a>,
    pub resolution: &'r Resolution<'a>,
    pub exports: &'r Exports<'a>,
    pub live: &'r Live,
    pub target: TargetId,
    /// Of the ELF header: 3 is code object version 5.
    pub abi_version: u8,
    pub workers: &'r Workers,
}

impl Link<'_, '_> {
    pub fn hardware(&self) -> Option<Hardware> {
        Hardware::of(self.target)
    }

    /// The dynamic-stack bit came with code object version 5.
    pub fn has_dynamic_stack_bit(&self) -> bool {
        self.abi_version >= 3
    }
}
