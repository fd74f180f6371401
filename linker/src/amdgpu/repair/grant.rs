//! Turns a kernel's needs into what its descriptor and metadata say.

use super::Link;
use super::kernels::Kernel;
use super::needs::Need;
use crate::input::object::SectionId;
use gpuld_formats::amdgpu::descriptor::Descriptor;
use gpuld_formats::amdgpu::hardware::{Hardware, Launch, Registers};
use gpuld_formats::amdgpu::metadata::{self, Field};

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
        let total_vgprs =
            stated(Field::Vgprs).or(hardware.map(|it| descriptor.vgprs(it))).unwrap_or(0);
        let split = hardware.and_then(|it| descriptor.accum_offset(it));
        let vgprs = split.map_or(total_vgprs, |split| split.min(total_vgprs));
        Self {
            total_vgprs,
            vgprs,
            agprs: stated(Field::Agprs).unwrap_or(0),
            total_sgprs: stated(Field::Sgprs)
                .or(hardware.and_then(|it| descriptor.sgprs(it)))
                .unwrap_or(0),
            stack: descriptor.stack_size().into(),
            dynamic_stack: descriptor.dynamic_stack(),
            lds: descriptor.lds_size().into(),
        }
    }

    /// Grants all that is certainly needed, and as much of the bound as the workgroup leaves room for.
    fn raise_registers(
        &mut self,
        hardware: Hardware,
        limit: u32,
        certain: Registers,
        bound: Registers,
    ) {
        let mut granted =
            certain.union(Registers { vgprs: self.vgprs, agprs: self.agprs, ..bound });
        let unified = hardware.has_unified_registers();
        let room_beside =
            |other: u32| if unified { limit.saturating_sub(other) & !3 } else { limit };
        granted.vgprs = granted.vgprs.max(bound.vgprs.min(room_beside(granted.agprs)));
        granted.agprs = granted.agprs.max(bound.agprs.min(room_beside(granted.vgprs)));
        (self.vgprs, self.agprs) = (granted.vgprs, granted.agprs);
        self.total_vgprs = self.total_vgprs.max(hardware.total_vgprs(granted));
        self.total_sgprs = self.total_sgprs.max(hardware.total_sgprs(granted));
    }

    fn raise_stack(&mut self, link: &Link, need: &Need) {
        let is_unbounded = need.total.unbounded_by.is_some();
        let has_bit = link.has_dynamic_stack_bit();
        self.stack =
            self.stack.max(need.stack + if is_unbounded && !has_bit { ASSUMED_STACK } else { 0 });
        self.dynamic_stack |= is_unbounded && has_bit;
    }
}

pub struct Grant {
    pub allocation: Allocation,
    /// `None` if nothing but LDS was considered.
    pub need: Option<Need>,
}

impl Grant {
    pub fn decide(link: &Link, kernel: &Kernel, need: Option<Need>, lds: u64) -> Self {
        let mut allocation = Allocation { lds, ..kernel.declared };
        if let Some(need) = &need {
            if let Some(hardware) = link.hardware() {
                let limit = hardware.vgpr_limit(kernel.launch());
                allocation.raise_registers(hardware, limit, need.total.registers, need.total.bound);
            }
            // GCC's metadata leaves out the special registers, which its descriptor does reserve.
            if need.is_gcc && need.total.bound.sgprs <= kernel.declared.total_sgprs {
                allocation.total_sgprs = kernel.declared.total_sgprs;
            }
            allocation.raise_stack(link, need);
        }
        Self { allocation, need }
    }

    /// Updates the kernel's metadata entry, and returns its descriptor if that changes.
    pub fn apply(&self, link: &Link, kernel: &mut Kernel) -> Option<(SectionId, u64, Descriptor)> {
        let (new, old) = (self.allocation, kernel.declared);
        if new == old {
            return None;
        }
        // A size that does not fit has been reported as a limit error.
        let [stack, lds] = [new.stack, new.lds].map(|size| u32::try_from(size).unwrap_or(u32::MAX));
        let mut descriptor = kernel.descriptor;
        descriptor.set_lds_size(lds);
        descriptor.set_stack(stack, new.dynamic_stack);
        if let Some(hardware) = link.hardware() {
            descriptor.raise_vgprs(hardware, new.vgprs, new.total_vgprs);
            descriptor.raise_sgprs(hardware, new.total_sgprs);
        }
        if let Some(entry) = &mut kernel.entry {
            entry.raise(Field::Vgprs, new.total_vgprs);
            entry.raise(Field::Agprs, new.agprs);
            entry.raise(Field::Sgprs, new.total_sgprs);
            entry.raise(Field::StackSize, stack);
            entry.raise(Field::DynamicStack, new.dynamic_stack.into());
            entry.raise(Field::LdsSize, lds);
        }
        let (section, offset) = kernel.descriptor_at;
        (descriptor != kernel.descriptor).then_some((section, offset, descriptor))
    }
}

impl Kernel<'_> {
    /// The largest workgroup that the kernel admits; without metadata, nothing is known of that.
    pub fn launch(&self) -> Launch {
        let workgroup_size = self.entry.and_then(|entry| entry.get(Field::MaxWorkgroupSize));
        Launch {
            lanes: self.descriptor.lanes(),
            workgroup_size: workgroup_size.unwrap_or(1),
            wgp_mode: self.descriptor.wgp_mode(),
        }
    }

    /// Whether its compiler marked it as it marks a kernel with an external or indirect call.
    pub fn expects_unknown_callees(&self, link: &Link) -> bool {
        self.declared.dynamic_stack
            || (!link.has_dynamic_stack_bit() && self.declared.stack >= ASSUMED_STACK)
    }
}
