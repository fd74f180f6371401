//! Target IDs such as `gfx90a:sramecc-:xnack+`, as text and as ELF header flags.

use crate::{Error, Result};
use std::fmt;

const MACH_MASK: u32 = 0xff;
const XNACK_SHIFT: u32 = 8;
const SRAMECC_SHIFT: u32 = 10;
const GENERIC_VERSION_SHIFT: u32 = 24;

/// Each processor's number in `e_flags`, as clang 22 and 23 write it.
#[rustfmt::skip]
const PROCESSORS: &[(u8, &str)] = &[
    (0x20, "gfx600"), (0x21, "gfx601"), (0x3a, "gfx602"),
    (0x22, "gfx700"), (0x23, "gfx701"), (0x24, "gfx702"), (0x25, "gfx703"), (0x26, "gfx704"), (0x3b, "gfx705"),
    (0x28, "gfx801"), (0x29, "gfx802"), (0x2a, "gfx803"), (0x3c, "gfx805"), (0x2b, "gfx810"),
    (0x2c, "gfx900"), (0x2d, "gfx902"), (0x2e, "gfx904"), (0x2f, "gfx906"), (0x30, "gfx908"), (0x31, "gfx909"),
    (0x3f, "gfx90a"), (0x32, "gfx90c"), (0x40, "gfx940"), (0x4b, "gfx941"), (0x4c, "gfx942"), (0x4f, "gfx950"),
    (0x33, "gfx1010"), (0x34, "gfx1011"), (0x35, "gfx1012"), (0x42, "gfx1013"),
    (0x36, "gfx1030"), (0x37, "gfx1031"), (0x38, "gfx1032"), (0x39, "gfx1033"), (0x3e, "gfx1034"),
    (0x3d, "gfx1035"), (0x45, "gfx1036"),
    (0x41, "gfx1100"), (0x46, "gfx1101"), (0x47, "gfx1102"), (0x44, "gfx1103"),
    (0x43, "gfx1150"), (0x4a, "gfx1151"), (0x55, "gfx1152"), (0x58, "gfx1153"), (0x57, "gfx1154"),
    (0x5d, "gfx1170"), (0x5e, "gfx1171"), (0x5c, "gfx1172"),
    (0x48, "gfx1200"), (0x4e, "gfx1201"), (0x49, "gfx1250"), (0x5a, "gfx1251"), (0x50, "gfx1310"),
    (0x51, "gfx9-generic"), (0x5f, "gfx9-4-generic"), (0x52, "gfx10-1-generic"), (0x53, "gfx10-3-generic"),
    (0x54, "gfx11-generic"), (0x62, "gfx11-7-generic"), (0x59, "gfx12-generic"), (0x5b, "gfx12-5-generic"),
    (0x63, "gfx13-generic"),
];

/// A processor by its number, so that one newer than our table still links.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Processor(pub u8);

impl Processor {
    pub fn from_name(name: &str) -> Option<Self> {
        PROCESSORS.iter().find(|(_, known)| *known == name).map(|&(number, _)| Self(number))
    }

    pub fn name(self) -> Option<&'static str> {
        PROCESSORS.iter().find(|(number, _)| *number == self.0).map(|&(_, name)| name)
    }
}

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.write_str(name),
            None => write!(f, "processor {:#x}", self.0),
        }
    }
}

/// The setting of xnack or sramecc. The values are those in `e_flags`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Feature {
    Unsupported = 0,
    Any = 1,
    Off = 2,
    On = 3,
}

impl Feature {
    fn from_bits(bits: u32) -> Self {
        [Self::Unsupported, Self::Any, Self::Off, Self::On][bits as usize & 3]
    }

    /// Whether the setting is on or off, rather than left open.
    pub fn is_set(self) -> bool {
        self >= Self::Off
    }

    /// The setting of code made from both, or `None` if they contradict each other.
    pub fn merge(self, other: Self) -> Option<Self> {
        match (self, other) {
            (Self::Unsupported, _) | (Self::Any, Self::Unsupported) => Some(other.min(self)),
            (Self::Any, _) => Some(other),
            (_, Self::Any) => Some(self),
            _ => (self == other).then_some(self),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TargetId {
    pub processor: Processor,
    pub sramecc: Feature,
    pub xnack: Feature,
    /// The revision of a generic processor such as `gfx11-generic`; 0 for a real one and in text.
    pub generic_version: u8,
}

impl TargetId {
    /// Reads the header flags of code object version 4 or later.
    pub fn from_flags(flags: u32) -> Self {
        Self {
            processor: Processor((flags & MACH_MASK) as u8),
            sramecc: Feature::from_bits(flags >> SRAMECC_SHIFT),
            xnack: Feature::from_bits(flags >> XNACK_SHIFT),
            generic_version: (flags >> GENERIC_VERSION_SHIFT) as u8,
        }
    }

    pub fn flags(self) -> u32 {
        u32::from(self.processor.0)
            | (self.xnack as u32) << XNACK_SHIFT
            | (self.sramecc as u32) << SRAMECC_SHIFT
            | u32::from(self.generic_version) << GENERIC_VERSION_SHIFT
    }

    /// Reads text such as `gfx90a:xnack+`. A feature that is not named is `Any`.
    pub fn parse(text: &str) -> Result<Self> {
        let unsupported = || Error::unsupported("target ID", text);
        let mut parts = text.split(':');
        let processor = parts.next().and_then(Processor::from_name).ok_or_else(unsupported)?;
        let mut id =
            Self { processor, sramecc: Feature::Any, xnack: Feature::Any, generic_version: 0 };
        for part in parts {
            match part {
                "sramecc+" => id.sramecc = Feature::On,
                "sramecc-" => id.sramecc = Feature::Off,
                "xnack+" => id.xnack = Feature::On,
                "xnack-" => id.xnack = Feature::Off,
                _ => return Err(unsupported()),
            }
        }
        Ok(id)
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.processor)?;
        for (name, feature) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            if feature.is_set() {
                write!(f, ":{name}{}", if feature == Feature::On { '+' } else { '-' })?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_and_flags_agree() {
        let id = TargetId::parse("gfx90a:xnack+").unwrap();
        assert_eq!(id.flags(), 0x73f);
        assert_eq!(TargetId::from_flags(0xb3f).to_string(), "gfx90a:sramecc-:xnack+");
        assert!(TargetId::parse("gfx90a:xnack").is_err());
    }
}
