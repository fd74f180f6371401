//! How many bytes were saved, by cause.

use gpuld_linker::base::text::{Escaped, size};
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    LinkInputs,
    OtherGpus,
    Ptx,
    DebugInfo,
    Compression,
}

impl Cause {
    /// Its key in JSON.
    pub fn name(self) -> &'static str {
        ["link_inputs", "other_gpus", "ptx", "debug_info", "compression"][self as usize]
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::LinkInputs => "inputs of a finished device link",
            Self::OtherGpus => "code for other GPUs",
            Self::Ptx => "PTX",
            Self::DebugInfo => "device debug information",
            Self::Compression => "better compression",
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Savings(BTreeMap<Cause, u64>);

impl Savings {
    /// The causes that saved something.
    pub fn rows(&self) -> impl Iterator<Item = (Cause, u64)> + '_ {
        self.0.iter().map(|(&cause, &bytes)| (cause, bytes))
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }

    pub(super) fn add(&mut self, cause: Cause, bytes: u64) {
        if bytes != 0 {
            *self.0.entry(cause).or_default() += bytes;
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        other.rows().for_each(|(cause, bytes)| self.add(cause, bytes));
    }

    /// These savings count bytes of a stream that expands to `expanded` bytes. Returns each cause's
    /// share of what the stream lost as it is stored. The rest is owed to compression.
    pub(super) fn as_stored(&self, expanded: u64, before: u64, after: u64) -> Self {
        let (mut stored, mut rest) = (Self::default(), before.saturating_sub(after));
        for (cause, bytes) in self.rows() {
            let share = scale(before, bytes, expanded).min(rest);
            stored.add(cause, share);
            rest -= share;
        }
        stored.add(Cause::Compression, rest);
        stored
    }
}

/// `amount * part / whole`, without overflow.
pub(super) fn scale(amount: u64, part: u64, whole: u64) -> u64 {
    (u128::from(amount) * u128::from(part) / u128::from(whole.max(1))) as u64
}

/// What became of one file.
#[derive(Debug, Clone)]
pub struct Summary {
    pub file: String,
    pub before: u64,
    pub after: u64,
    /// For a wheel, these count the members' bytes once they are installed.
    pub savings: Savings,
    /// For a wheel, the size of all members before and after.
    pub installed: Option<[u64; 2]>,
}

impl Summary {
    /// What the causes do not explain. It is negative where freed bytes could not be cut out.
    fn padding(&self) -> i64 {
        let [before, after] = self.installed.unwrap_or([self.before, self.after]);
        before.wrapping_sub(after).wrapping_sub(self.savings.total()) as i64
    }

    pub fn to_json(&self) -> String {
        #[derive(Serialize)]
        struct Json<'s> {
            version: u32,
            file: &'s str,
            before: u64,
            after: u64,
            #[serde(skip_serializing_if = "Option::is_none")]
            installed_before: Option<u64>,
            #[serde(skip_serializing_if = "Option::is_none")]
            installed_after: Option<u64>,
            saved: BTreeMap<&'static str, i64>,
        }
        let causes = self.savings.rows().map(|(cause, bytes)| (cause.name(), bytes as i64));
        let json = Json {
            version: 1,
            file: &self.file,
            before: self.before,
            after: self.after,
            installed_before: self.installed.map(|[before, _]| before),
            installed_after: self.installed.map(|[_, after]| after),
            saved: causes.chain([("padding", self.padding())]).collect(),
        };
        serde_json::to_string_pretty(&json).expect("it holds only text and numbers") + "\n"
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = Escaped::text(&self.file);
        if self.savings.total() == 0 && self.before == self.after {
            return writeln!(f, "{file}: {}, with nothing to save", size(self.before));
        }
        let change = |before: u64, after: u64| {
            let percent = 100.0 * (1.0 - after as f64 / before.max(1) as f64);
            format!("{} -> {} ({percent:.1}% less)", size(before), size(after))
        };
        writeln!(f, "{file}: {}", change(self.before, self.after))?;
        if let Some([before, after]) = self.installed {
            writeln!(f, "installed: {}", change(before, after))?;
        }
        for (cause, bytes) in self.savings.rows() {
            writeln!(f, "{:>11}  {}", size(bytes), cause.describe())?;
        }
        match self.padding() {
            0 => Ok(()),
            bytes @ 1.. => writeln!(f, "{:>11}  padding", size(bytes.unsigned_abs())),
            bytes => {
                writeln!(f, "{:>11}  left as padding", format!("-{}", size(bytes.unsigned_abs())))
            }
        }
    }
}
