//! What the repair reads of a link.

use crate::amdgpu::config::Config;
use crate::amdgpu::select::exports::Exports;
use crate::amdgpu::units::{Unit, Units};
use crate::base::workers::Workers;
use crate::graph::gc::Live;
use crate::input::object::SectionId;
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
    /// By `FileId`.
    pub units: Vec<Units>,
    pub workers: &'r Workers,
}

impl Link<'_, '_> {
    pub fn hardware(&self) -> Option<Hardware> {
        Hardware::of(self.target)
    }

    pub fn unit_at(&self, section: SectionId, offset: u64) -> Unit {
        self.units[self.resolution.owner(section).index()].at(section, offset)
    }

    /// Code object version 5 brought the dynamic-stack bit and a new layout of hidden arguments.
    pub fn is_version_5(&self) -> bool {
        self.abi_version >= 3
    }
}
