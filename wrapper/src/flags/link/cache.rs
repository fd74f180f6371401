//! Where to keep what compilers have made, and how much of it.

use gpuld_linker::{Code, Diagnostic};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

const DEFAULT_SIZE: u64 = 5 << 30;
pub const SIZE_EXAMPLE: &str = "a size such as 500m or 20g";

/// `None` sets no limit.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct CacheOptions {
    /// Without it there is no cache.
    pub folder: Option<PathBuf>,
    /// The folder is lld's `--thinlto-cache-dir`.
    pub is_as_in_lld: bool,
    /// `None` is the default size, and 0 sets no limit.
    pub size: Option<u64>,
    pub most_files: Option<u64>,
    /// Of the room on the folder's disk.
    pub most_percent: Option<u64>,
    pub longest_unused: Option<Duration>,
}

impl CacheOptions {
    pub fn most_bytes(&self) -> u64 {
        unless_zero(self.size.unwrap_or(DEFAULT_SIZE)).unwrap_or(u64::MAX)
    }

    /// Takes from the environment what no option has said. Returns a warning if that is wrong.
    pub fn fill_in(&mut self, variable: impl Fn(&str) -> Option<OsString>) -> Option<Diagnostic> {
        let variable = |name| variable(name).filter(|value| !value.is_empty());
        self.folder = self.folder.take().or_else(|| variable("GPULD_CACHE_DIR").map(Into::into));
        let text = variable("GPULD_CACHE_SIZE").filter(|_| self.size.is_none())?;
        self.size = text.to_str().and_then(size);
        let message = format!("GPULD_CACHE_SIZE={} has no effect", text.display());
        let warning = Diagnostic::warning(Code::Usage, message);
        self.size.is_none().then(|| warning.help(format!("expected {SIZE_EXAMPLE}")))
    }

    /// Applies one `KEY=VALUE` of lld's `--thinlto-cache-policy`; `None` if it is no such thing.
    pub fn apply_rule(&mut self, rule: &str) -> Option<()> {
        match rule.split_once('=')? {
            ("cache_size_bytes", value) => self.size = Some(size(value)?),
            ("cache_size_files", value) => self.most_files = unless_zero(value.parse().ok()?),
            ("cache_size", value) => {
                let percent = value.strip_suffix('%')?.parse().ok().filter(|&share| share <= 100);
                self.most_percent = unless_zero(percent?);
            }
            ("prune_after", value) => {
                self.longest_unused = unless_zero(seconds(value)?).map(Duration::from_secs);
            }
            // The limits hold after every link.
            ("prune_interval", value) => _ = seconds(value)?,
            _ => return None,
        }
        Some(())
    }
}

pub fn size(text: &str) -> Option<u64> {
    let units = [("k", 1 << 10), ("m", 1 << 20), ("g", 1 << 30), ("", 1)];
    scaled(&text.to_ascii_lowercase(), &units)
}

fn seconds(text: &str) -> Option<u64> {
    scaled(text, &[("s", 1), ("m", 60), ("h", 3600)])
}

fn scaled(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    let in_unit = |&(unit, scale): &(&str, u64)| {
        text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(scale)
    };
    units.iter().find_map(in_unit)
}

fn unless_zero(number: u64) -> Option<u64> {
    Some(number).filter(|&number| number != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_rules_of_lld() {
        let mut options = CacheOptions::default();
        assert_eq!(options.most_bytes(), 5 << 30);
        let rules = "cache_size_bytes=3G cache_size_files=7 cache_size=10% prune_after=2h prune_interval=0s";
        rules.split(' ').for_each(|rule| options.apply_rule(rule).unwrap());
        let limits = (options.most_bytes(), options.most_files, options.most_percent);
        assert_eq!(limits, (3 << 30, Some(7), Some(10)));
        assert_eq!(options.longest_unused, Some(Duration::from_secs(7200)));
        options.apply_rule("cache_size_bytes=0").unwrap();
        assert_eq!(options.most_bytes(), u64::MAX);
        for wrong in ["1", "cache_size=101%", "prune_after=5", "cache_size_bytes=99999999999g"] {
            assert_eq!(options.apply_rule(wrong), None, "{wrong}");
        }
    }
}
