//! What slimming with no option would save, in about a second.
//!
//! What is dropped is counted exactly. The gain of compression is measured on a few samples, each the
//! start of an image. Large images gain more than their starts do, so the figure is low for them.

use super::containers::Roles;
use super::fatbins::Plan;
use super::host::{self, Region};
use super::run::{Notes, Result, Run, Shared};
use super::savings::{Cause, Savings, scale};
use crate::flags::slim::Options;
use gpuld_formats::bundle::Packing;
use gpuld_formats::compress::{self, Effort, Method, read_exactly};
use gpuld_formats::elf::Elf;
use gpuld_formats::fatbin::Compression;
use gpuld_formats::wheel::Wheel;
use gpuld_formats::{FileKind, archive};
use gpuld_linker::base::workers::Workers;

const SAMPLES: u64 = 16;
const SAMPLE_SIZE: u64 = 2 << 20;

/// `name` is for errors.
pub fn estimate(name: &str, bytes: &[u8], workers: &Workers) -> gpuld_linker::Result<Savings> {
    let (options, shared) = (Options::default(), Shared::default());
    let run = Run::new(bytes, &options, workers, &shared);
    let (savings, stride) = (Savings::default(), bytes.len() as u64 / SAMPLES + 1);
    let mut survey = Survey { run, savings, stride, compressible: 0, sampled: 0, gain: 0 };
    survey.input(bytes).map_err(|failure| failure.blame(name))?;
    let Survey { mut savings, compressible, sampled, gain, .. } = survey;
    savings.add(Cause::Compression, scale(compressible, gain, sampled));
    Ok(savings)
}

struct Survey<'r> {
    run: Run<'r>,
    savings: Savings,
    /// A sample is taken each time that this many more stored bytes have gone by.
    stride: u64,
    /// The stored bytes that would be compressed again.
    compressible: u64,
    /// The stored bytes that the samples stand for, and how many of those would go.
    sampled: u64,
    gain: u64,
}

/// A payload as it is stored.
struct Stream<'a> {
    method: Option<Method>,
    bytes: &'a [u8],
    size: u64,
}

impl Survey<'_> {
    fn input(&mut self, bytes: &[u8]) -> Result<()> {
        if !self.run.is_in_wheel {
            return self.archive_or_file(bytes);
        }
        let wheel = Wheel::parse(bytes)?;
        for member in wheel.members() {
            if super::is_slimmed(wheel.kind(member)?) {
                self.archive_or_file(&wheel.read(member)?)?;
            }
        }
        Ok(())
    }

    fn archive_or_file(&mut self, bytes: &[u8]) -> Result<()> {
        if FileKind::of(bytes) != FileKind::Archive {
            return self.file(bytes);
        }
        archive::members(bytes)?
            .iter()
            .try_for_each(|member| self.file(member.bytes.unwrap_or_default()))
    }

    fn file(&mut self, bytes: &[u8]) -> Result<()> {
        match FileKind::of(bytes) {
            FileKind::HostElf if super::is_elf64(bytes) => {
                let Some(host) = host::read(Elf::parse(bytes)?, &mut Notes::default())? else {
                    return Ok(());
                };
                let roles = Roles::of(&host, self.run)?;
                host.regions.iter().try_for_each(|region| self.region(region, &roles))
            }
            kind if super::is_container(kind) => {
                self.region(&Region::of_file(bytes)?, &Roles::default())
            }
            _ => Ok(()),
        }
    }

    fn region(&mut self, region: &Region, roles: &Roles) -> Result<()> {
        for container in &region.containers {
            let Some(role) = roles.role(region, container)? else { continue };
            if let Some(packing) = Packing::of(container.bytes)? {
                let bytes = &container.bytes[packing.header_size() as usize..];
                let stream =
                    Stream { method: Some(packing.method), bytes, size: packing.expanded_size };
                self.count(&stream, packing.method)?;
            } else if FileKind::of(container.bytes) == FileKind::Fatbin {
                let plan = Plan::new(container.bytes, role, self.run, &mut Notes::default())?;
                for (part, drops) in &plan.parts {
                    let outer = &part.outer;
                    let stream = Stream {
                        method: outer.compression(),
                        bytes: outer.stored,
                        size: outer.size,
                    };
                    match plan.compression(part, self.run) {
                        _ if !drops.contains(&None) => {
                            self.savings.add(Cause::LinkInputs, part.bytes.len() as u64)
                        }
                        Some(Compression::Lz4) => self.count(&stream, Method::Lz4)?,
                        Some(Compression::Zstd(_)) => self.count(&stream, Method::Zstd)?,
                        None => {}
                    }
                }
            }
        }
        Ok(())
    }

    fn count(&mut self, stream: &Stream, new_method: Method) -> Result<()> {
        let marks_before = self.compressible.div_ceil(self.stride);
        self.compressible += stream.bytes.len() as u64;
        let weight = (self.compressible.div_ceil(self.stride) - marks_before) * self.stride;
        if weight == 0 {
            return Ok(());
        }
        let (size, mut rest) = (stream.size.min(SAMPLE_SIZE), stream.bytes);
        let sample = match stream.method {
            Some(method) => {
                let mut start =
                    std::io::Read::take(compress::decoder(method, &mut rest, stream.size)?, size);
                read_exactly(&mut start, size, size)?
            }
            None => rest[..size as usize].to_vec(),
        };
        let before = match stream.method {
            // These decoders take only as much as they need.
            Some(Method::Zlib | Method::Zstd) => (stream.bytes.len() - rest.len()) as u64,
            _ => scale(stream.bytes.len() as u64, size, stream.size),
        };
        let after = match new_method {
            Method::Zstd => Effort::Compact.compress(&*sample, size, 1)?.len(),
            method => {
                compress::compress(method, &sample, None).map_or(usize::MAX, |stream| stream.len())
            }
        };
        self.sampled += weight;
        self.gain += scale(weight, before.saturating_sub(after as u64), before);
        Ok(())
    }
}
