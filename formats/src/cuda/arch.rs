//! GPU architectures, and how a cubin's header states its own.
//!
//! CUDA 12 writes ABI version 7 up to sm_90a and version 8 from sm_100; CUDA 13 always writes 8.
//! The two keep the SM number in different bits of `e_flags`.

use super::note::Toolkit;
use super::{SHT_COMPAT, nvinfo};
use crate::elf::Elf;
use crate::{Error, Result};
use std::{fmt, str::FromStr};

/// The `e_flags` bit of an `a` target in ABI 7.
pub const EF_SPECIFIC_ABI7: u32 = 0x800;
/// The same in ABI 8 as CUDA 12 writes it. CUDA 13 uses a record of `.nv.compat`.
pub const EF_SPECIFIC_ABI8: u32 = 0x8;

/// Pairs of an SM number and that of a later chip for which nvlink accepts its machine code.
const LATER_CHIPS: &[(u16, u16)] = &[
    (50, 52),
    (60, 61),
    (70, 75),
    (80, 86),
    (80, 89),
    (86, 89),
    (100, 103),
    (100, 107),
    (103, 107),
    (120, 121),
];

/// Such as `sm_80`, `sm_90a` or `sm_100f`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Arch {
    pub sm: u16,
    pub variant: Variant,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Variant {
    Plain,
    /// `f`: with the features of a family of chips. A cubin's header does not record this.
    Family,
    /// `a`: with the features of one chip alone.
    Specific,
}

impl Arch {
    pub const fn plain(sm: u16) -> Self {
        Self { sm, variant: Variant::Plain }
    }

    /// The architecture that a cubin was compiled or linked for.
    pub fn of(cubin: &Elf) -> Result<Self> {
        let flags = cubin.header().e_flags.0;
        let (sm, specific) = match cubin.header().abi_version {
            7 => (flags & 0xff, flags & EF_SPECIFIC_ABI7 != 0),
            8 => {
                let sm = flags >> 8 & 0xff;
                (sm, flags & EF_SPECIFIC_ABI8 != 0 || (sm >= 90 && compat_says_specific(cubin)?))
            }
            other => return Err(Error::unsupported("cubin ABI version", other)),
        };
        let variant = if specific { Variant::Specific } else { Variant::Plain };
        Ok(Self { sm: sm as u16, variant })
    }

    /// From sm_90 the system keeps this much at the start of each kernel's shared memory.
    pub fn reserved_shared(self) -> u64 {
        if self.sm >= 90 { 0x400 } else { 0 }
    }

    /// Whether machine code for `self` may go into a link for `target`, under any toolkit.
    pub fn links_for(self, target: Self) -> bool {
        // CUDA 13 renamed sm_101 to sm_110.
        let renamed = |sm| if sm == 101 { 110 } else { sm };
        let (from, to) = (renamed(self.sm), renamed(target.sm));
        let runs_on_later_chip = LATER_CHIPS.contains(&(from, to));
        from == to || (runs_on_later_chip && self.variant != Variant::Specific)
    }

    /// The same for code that `toolkit` made. From CUDA 13.5, sm_87 and sm_88 are like their neighbours.
    pub fn links_for_under(self, target: Self, toolkit: impl FnOnce() -> Option<Toolkit>) -> bool {
        let is_later_ampere = (80..=target.sm).contains(&self.sm) && target.sm <= 89;
        self.links_for(target) || (is_later_ampere && toolkit() >= Some(Toolkit::CUDA_13_5))
    }

    /// Whether ptxas can compile PTX with `.target` `self` for `target`.
    pub fn compiles_for(self, target: Self) -> bool {
        match self.variant {
            Variant::Plain => self.sm <= target.sm,
            Variant::Family => self.sm <= target.sm && self.sm / 10 == target.sm / 10,
            Variant::Specific => self == target,
        }
    }
}

fn compat_says_specific(cubin: &Elf) -> Result<bool> {
    let compat = cubin.sections().find(|section| section.kind() == SHT_COMPAT);
    for record in nvinfo::records(compat.map_or(&[], |section| section.data())) {
        let record = record?;
        if record.attribute == nvinfo::compat::ACCELERATOR_TARGET {
            return Ok(record.number() != 0);
        }
    }
    Ok(false)
}

/// Reads `sm_80`, and `compute_80` and `lto_80` as the same.
impl FromStr for Arch {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let parsed = || {
            let prefixes = ["sm_", "compute_", "lto_"];
            let rest = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix))?;
            let digits = rest.trim_end_matches(['a', 'f']);
            let variant = match &rest[digits.len()..] {
                "" => Variant::Plain,
                "f" => Variant::Family,
                "a" => Variant::Specific,
                _ => return None,
            };
            let sm: u16 = digits.parse().ok().filter(|_| !digits.starts_with(['+', '0']))?;
            (sm >= 10).then_some(Self { sm, variant })
        };
        parsed().ok_or_else(|| {
            let problem = format!("`{name}`; write it like sm_80 or sm_90a");
            Error::unsupported("GPU architecture", problem)
        })
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.variant {
            Variant::Plain => "",
            Variant::Family => "f",
            Variant::Specific => "a",
        };
        write!(f, "sm_{}{suffix}", self.sm)
    }
}

#[cfg(test)]
mod tests {
    use super::{Arch, Toolkit};

    fn arch(name: &str) -> Arch {
        name.parse().unwrap()
    }

    #[test]
    fn names_round_trip() {
        for name in ["sm_75", "sm_90a", "sm_100f", "sm_1000a"] {
            assert_eq!(arch(name).to_string(), name);
        }
        assert_eq!(arch("compute_80"), arch("sm_80"));
        for bad in ["80", "sm_", "sm_90af", "sm_+80", "sm_90000", "gfx90a"] {
            assert!(bad.parse::<Arch>().is_err(), "{bad}");
        }
    }

    #[test]
    fn retargets_as_nvlink_does() {
        let links = |from, to| arch(from).links_for(arch(to));
        assert!(links("sm_80", "sm_89") && links("sm_90a", "sm_90") && links("sm_100", "sm_103a"));
        assert!(
            !links("sm_80", "sm_87") && !links("sm_86", "sm_80") && !links("sm_100a", "sm_103")
        );
        let under = |release| arch("sm_86").links_for_under(arch("sm_87"), || Some(release));
        assert!(under(Toolkit::CUDA_13_5) && !under(Toolkit::CUDA_13_0));
    }
}
