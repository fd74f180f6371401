//! Decides what a kernel is allocated at launch, and writes that to its descriptor and metadata.

use super::hidden::Demand;
use super::kernels::{ASSUMED_STACK, Allocation, Kernel};
use super::link::Link;
use super::needs::{DEFAULT_STACK, Need};
use crate::Result;
use crate::input::object::SectionId;
use gpuld_formats::amdgpu::descriptor::Descriptor;
use gpuld_formats::amdgpu::hardware::{Hardware, Registers};
use gpuld_formats::amdgpu::metadata::Field;

/// ROCm up to 6.3 gives a kernel with the dynamic-stack bit at most this much, and libomptarget by
/// default exactly this much, whatever its fixed size.
pub const LARGEST_DYNAMIC_STACK: u64 = 16 << 10;

impl Allocation {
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
        let (is_unbounded, may_grow) = (need.total.unbounded_by.is_some(), need.total.may_grow);
        if need.is_gcc || !link.is_version_5() {
            self.stack = self.stack.max(need.stack + if is_unbounded { ASSUMED_STACK } else { 0 });
            return;
        }
        let wanted = match need.stack_with_headroom {
            // The dynamic-stack bit alone gives this much.
            ..=DEFAULT_STACK => need.stack,
            more if may_grow => more.min(LARGEST_DYNAMIC_STACK).max(need.stack),
            more => more,
        };
        self.stack = self.stack.max(wanted);
        // For an estimate above the cap, the fixed size alone gives more than the bit would.
        self.dynamic_stack = is_unbounded && (may_grow || self.stack <= LARGEST_DYNAMIC_STACK);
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

    /// Makes the kernel's hidden arguments those that its callees need.
    pub fn adjust_arguments(
        &self,
        link: &Link,
        kernel: &mut Kernel,
        has_formats: bool,
        has_dynamic_lds: bool,
    ) -> Result<()> {
        // Within one unit the compiler has done that.
        let need = self
            .need
            .filter(|need| !need.is_gcc && (!need.is_within_unit || need.total.has_unknown_callee));
        let Some((need, entry)) = need.zip(kernel.entry.as_mut()) else { return Ok(()) };
        let mut arguments =
            link.resolution.object(kernel.unit.file).file.blame(entry.arguments().collect())?;
        let demand = Demand {
            reads: need.total.hidden,
            is_version_5: link.is_version_5(),
            has_formats,
            has_dynamic_lds,
        };
        if demand.adjust(&mut arguments, entry.get(Field::KernargSize).unwrap_or(0)) {
            entry.set_arguments(&arguments);
        }
        Ok(())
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
            entry.set(Field::DynamicStack, new.dynamic_stack.into());
            entry.raise(Field::LdsSize, lds);
        }
        let (section, offset) = kernel.descriptor_at;
        (descriptor != kernel.descriptor).then_some((section, offset, descriptor))
    }
}
