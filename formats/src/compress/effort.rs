//! zstd's settings for device code.
//!
//! A large image is mostly instances of a few templates, which lie megabytes apart. So a search for
//! long matches over a wide window gains more than a higher level does, and costs far less.

use super::WHAT;
use crate::{Error, Result};
use std::io::{self, Read, Write};
use zstd::zstd_safe::CParameter;

/// 8 MiB, the widest window that NVIDIA's fatbinary was seen to write.
const VENDOR_WINDOW_LOG: u32 = 23;
/// 128 MiB, the widest that zstd's decoders take without being told to.
const WIDE_WINDOW_LOG: u32 = 27;
/// Up to this size, the level's own search covers the whole input.
const SHORT_INPUT: u64 = 2 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    Balance,
    Size,
    Compact,
    Max,
}

impl Effort {
    /// Whether an input of this size is cut into jobs, which zstd's own threads compress.
    pub fn takes_threads(self, size: u64) -> bool {
        size > self.job_size().into()
    }

    /// One zstd frame for the `size` bytes of `input`. It is the same for any number of threads,
    /// unless the system will not start even one.
    pub fn compress(self, mut input: impl Read, size: u64, threads: usize) -> Result<Vec<u8>> {
        let threads = if self.takes_threads(size) { threads.max(1) as u32 } else { 0 };
        let mut run = || {
            let mut encoder = self.start(size, threads).or_else(|_| self.start(size, 0))?;
            io::copy(&mut input, &mut encoder)?;
            encoder.finish()
        };
        run().map_err(|error| Error::of_io(WHAT, error))
    }

    fn start(self, size: u64, threads: u32) -> io::Result<zstd::Encoder<'static, Vec<u8>>> {
        let mut encoder = zstd::Encoder::new(Vec::new(), self.level())?;
        encoder.set_pledged_src_size(Some(size))?;
        if size > SHORT_INPUT {
            self.for_long_input().into_iter().try_for_each(|value| encoder.set_parameter(value))?;
        }
        if threads != 0 {
            encoder.set_parameter(CParameter::NbWorkers(threads))?;
            encoder.set_parameter(CParameter::JobSize(self.job_size()))?;
            // The first write starts the threads.
            let _written = encoder.write(&[])?;
        }
        Ok(encoder)
    }

    fn level(self) -> i32 {
        match self {
            Self::Balance => 3,
            Self::Compact => 12,
            Self::Size | Self::Max => 19,
        }
    }

    fn job_size(self) -> u32 {
        if self == Self::Balance { 8 << 20 } else { 32 << 20 }
    }

    fn for_long_input(self) -> Vec<CParameter> {
        use CParameter::*;
        // The level's own search finds better matches among the shorter ones.
        let wide = [
            EnableLongDistanceMatching(true),
            WindowLog(WIDE_WINDOW_LOG),
            LdmMinMatch(512),
            LdmHashLog(20),
        ];
        match self {
            // Every build pays for `Balance`, and at its level long matches would double the time.
            Self::Balance | Self::Size => vec![WindowLog(VENDOR_WINDOW_LOG)],
            // With these two logs, each job knows the 16 MiB before it.
            Self::Compact => {
                [wide, [ChainLog(23), OverlapSizeLog(9), HashLog(22), MinMatch(6)]].concat()
            }
            Self::Max => wide.into(),
        }
    }
}
