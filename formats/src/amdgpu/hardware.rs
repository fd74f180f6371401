//! What a processor has to give: registers, LDS and scratch, and the steps in which it gives them.
//!
//! The figures agree with the limits and occupancies that clang 22 and 23 report for each processor.

use super::target_id::{Feature, Processor, TargetId};

/// Processors that share an instruction encoding and a register file, oldest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    Gfx6,
    Gfx7,
    Gfx8,
    Gfx9,
    /// Adds a second register file, of AGPRs.
    Gfx908,
    /// Keeps VGPRs and AGPRs in one file.
    Gfx90a,
    Gfx942,
    Gfx950,
    Gfx101,
    Gfx103,
    Gfx11,
    Gfx12,
    Gfx125,
    Gfx13,
}

/// Registers in use: for each file, the highest number plus one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Registers {
    pub vgprs: u32,
    pub agprs: u32,
    /// Numbered SGPRs only; see [`Hardware::total_sgprs`].
    pub sgprs: u32,
    pub vcc: bool,
    pub flat_scratch: bool,
}

impl Registers {
    /// What code needs that runs both.
    #[must_use]
    pub fn union(self, other: Self) -> Self {
        Self {
            vgprs: self.vgprs.max(other.vgprs),
            agprs: self.agprs.max(other.agprs),
            sgprs: self.sgprs.max(other.sgprs),
            vcc: self.vcc || other.vcc,
            flat_scratch: self.flat_scratch || other.flat_scratch,
        }
    }
}

/// How a kernel's work-items are grouped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Launch {
    pub lanes: u32,
    pub workgroup_size: u32,
    /// From gfx10: a workgroup may spread over both compute units of a workgroup processor.
    pub wgp_mode: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Hardware {
    pub family: Family,
    /// Half as many VGPRs again as the rest of its family.
    large_register_file: bool,
    xnack: bool,
}

impl Hardware {
    /// `None` for a processor whose limits we do not know.
    pub fn of(target: TargetId) -> Option<Self> {
        let large = [
            "gfx1100",
            "gfx1101",
            "gfx1151",
            "gfx1200",
            "gfx1201",
            "gfx12-generic",
            "gfx1310",
            "gfx13-generic",
        ];
        Some(Self {
            family: family(target.processor)?,
            large_register_file: large.contains(&target.processor.name()?),
            xnack: matches!(target.xnack, Feature::Any | Feature::On),
        })
    }

    /// Whether AGPRs follow the VGPRs in one file, from the descriptor's accumulator offset.
    pub fn has_unified_registers(self) -> bool {
        (Family::Gfx90a..=Family::Gfx950).contains(&self.family)
    }

    pub fn has_agprs(self) -> bool {
        (Family::Gfx908..=Family::Gfx950).contains(&self.family)
    }

    /// Before gfx10 a descriptor states its SGPRs; later every wave gets them all.
    pub fn allocates_sgprs(self) -> bool {
        self.family < Family::Gfx101
    }

    /// Whether the stack is always reached by scratch instructions, rather than through a buffer.
    pub fn has_flat_stack(self) -> bool {
        matches!(self.family, Family::Gfx942 | Family::Gfx950) || self.family >= Family::Gfx11
    }

    /// The unit of the VGPR count in a descriptor.
    pub fn vgpr_granule(self, lanes: u32) -> u32 {
        match self.family {
            Family::Gfx125 => 16,
            _ if self.has_unified_registers() || lanes == 32 => 8,
            _ => 4,
        }
    }

    /// The metadata's `.vgpr_count`, which covers the AGPRs too.
    pub fn total_vgprs(self, registers: Registers) -> u32 {
        if self.has_unified_registers() && registers.agprs > 0 {
            (registers.vgprs.saturating_add(3) & !3).saturating_add(registers.agprs)
        } else {
            registers.vgprs.max(registers.agprs)
        }
    }

    /// The metadata's `.sgpr_count`. Before gfx10 the special registers are taken from the end of
    /// a wave's SGPRs in a fixed order (VCC, XNACK mask, flat scratch), so one brings those before it.
    pub fn total_sgprs(self, registers: Registers) -> u32 {
        let special = match self.family {
            Family::Gfx942 | Family::Gfx950 => 6,
            Family::Gfx6 | Family::Gfx7 if registers.flat_scratch => 4,
            _ if self.allocates_sgprs() && registers.flat_scratch => 6,
            _ if self.allocates_sgprs() && self.xnack => 4,
            _ if registers.vcc => 2,
            _ => 0,
        };
        registers.sgprs.saturating_add(special)
    }

    /// The most of each file that instructions can name.
    pub fn addressable(self) -> Registers {
        Registers {
            vgprs: if self.family == Family::Gfx125 { 1024 } else { 256 },
            agprs: if self.has_agprs() { 256 } else { 0 },
            sgprs: match self.family {
                Family::Gfx6 | Family::Gfx7 => 104,
                _ if self.allocates_sgprs() => 102,
                _ => 106,
            },
            vcc: true,
            flat_scratch: self.family > Family::Gfx6,
        }
    }

    /// The VGPRs that the waves of one SIMD share, and the step in which a wave gets them.
    pub fn vgpr_file(self, lanes: u32) -> (u32, u32) {
        let halved = if lanes == 32 { 1 } else { 2 };
        match self.family {
            Family::Gfx125 => (1024, 16),
            _ if self.large_register_file => (1536 / halved, 24 / halved),
            Family::Gfx101 => (1024 / halved, 8 / halved),
            Family::Gfx103 | Family::Gfx11 | Family::Gfx12 | Family::Gfx13 => {
                (1024 / halved, 16 / halved)
            }
            _ if self.has_unified_registers() => (512, 8),
            _ => (256, 4),
        }
    }

    /// The SIMDs over which a workgroup may spread.
    pub fn simds(self, wgp_mode: bool) -> u32 {
        // A gfx13 descriptor does not say whether `-mcumode` was given, so the default is assumed.
        if (Family::Gfx101..=Family::Gfx12).contains(&self.family) && !wgp_mode { 2 } else { 4 }
    }

    /// The largest [`Self::total_vgprs`] with which all waves of a workgroup are resident at once.
    pub fn vgpr_limit(self, launch: Launch) -> u32 {
        let ((file, step), simds) = (self.vgpr_file(launch.lanes), self.simds(launch.wgp_mode));
        let waves = launch.workgroup_size.clamp(1, 1024).div_ceil(launch.lanes).div_ceil(simds);
        (file / waves / step * step).min(self.total_vgprs(self.addressable()))
    }

    /// Bytes of LDS that one workgroup can have.
    pub fn lds_limit(self) -> u64 {
        1024 * match self.family {
            Family::Gfx6 => 32,
            Family::Gfx950 => 160,
            Family::Gfx125 => 320,
            _ => 64,
        }
    }

    /// Bytes of scratch that one lane can have.
    pub fn stack_limit(self, lanes: u32) -> u64 {
        let per_wave: u64 = match self.family {
            Family::Gfx12 | Family::Gfx125 | Family::Gfx13 => ((1 << 18) - 1) * 256,
            Family::Gfx11 => ((1 << 15) - 1) * 256,
            _ => ((1 << 13) - 1) * 1024,
        };
        per_wave / u64::from(lanes)
    }
}

fn family(processor: Processor) -> Option<Family> {
    // The first match counts, so the longer prefixes come first.
    const PREFIXES: &[(&str, Family)] = &[
        ("gfx6", Family::Gfx6),
        ("gfx7", Family::Gfx7),
        ("gfx8", Family::Gfx8),
        ("gfx908", Family::Gfx908),
        ("gfx90a", Family::Gfx90a),
        ("gfx94", Family::Gfx942),
        ("gfx9-4", Family::Gfx942),
        ("gfx950", Family::Gfx950),
        ("gfx9", Family::Gfx9),
        ("gfx101", Family::Gfx101),
        ("gfx10-1", Family::Gfx101),
        ("gfx10", Family::Gfx103),
        ("gfx11", Family::Gfx11),
        ("gfx125", Family::Gfx125),
        ("gfx12-5", Family::Gfx125),
        ("gfx12", Family::Gfx12),
        ("gfx13", Family::Gfx13),
    ];
    let name = processor.name()?;
    PREFIXES.iter().find(|(prefix, _)| name.starts_with(prefix)).map(|&(_, family)| family)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hardware(name: &str) -> Hardware {
        Hardware::of(TargetId::parse(name).unwrap()).unwrap()
    }

    #[test]
    fn a_large_workgroup_leaves_each_wave_fewer_vgprs() {
        for (name, lanes, workgroup_size, wgp_mode, limit) in [
            ("gfx900", 64, 1024, false, 64),
            ("gfx900", 64, 256, false, 256),
            ("gfx90a", 64, 1024, false, 128),
            ("gfx942", 64, 256, false, 512),
            ("gfx1030", 32, 1024, true, 128),
            ("gfx1030", 32, 1024, false, 64),
            ("gfx1100", 32, 1024, true, 192),
            ("gfx1100", 64, 1024, true, 192),
            ("gfx1250", 32, 128, false, 1024),
            ("gfx1310", 32, 1024, false, 192),
            ("gfx13-generic", 32, 1024, false, 192),
            ("gfx13-generic", 32, 512, false, 256),
        ] {
            let launch = Launch { lanes, workgroup_size, wgp_mode };
            assert_eq!(hardware(name).vgpr_limit(launch), limit, "{name} {launch:?}");
        }
    }

    #[test]
    fn totals_are_the_compilers() {
        let used = Registers { vgprs: 46, agprs: 1, sgprs: 38, vcc: true, flat_scratch: false };
        for (name, vgprs, sgprs) in
            [("gfx908:xnack-", 46, 40), ("gfx90a", 49, 42), ("gfx942", 49, 44), ("gfx1100", 46, 40)]
        {
            assert_eq!(hardware(name).total_vgprs(used), vgprs, "{name}");
            assert_eq!(hardware(name).total_sgprs(used), sgprs, "{name}");
        }
    }
}
