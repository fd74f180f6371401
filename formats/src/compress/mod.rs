//! The compression methods that ELF sections, bundles and fatbins use.

mod effort;

pub use effort::Effort;

use crate::{Error, Result};
use std::io::{self, BufRead, Read, Write};

/// The most that one compressed item may expand to.
pub const MAX_DECOMPRESSED_SIZE: u64 = 16 << 30;

const WHAT: &str = "compressed data";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Zlib,
    Zstd,
    /// One LZ4 block, with no frame.
    Lz4,
}

/// Expands `input`, which must give exactly `size` bytes. Bytes after the stream are ignored.
pub fn decompress(method: Method, input: &[u8], size: u64) -> Result<Vec<u8>> {
    let stored_size = input.len() as u64;
    if method == Method::Zstd
        && let Some(output) = expand_frame(input, reserve(size, stored_size)?)
        && output.len() as u64 == size
    {
        return Ok(output);
    }
    if method != Method::Lz4 {
        return read_exactly(&mut decoder(method, input, size)?, size, stored_size);
    }
    let mut output = reserve(size, stored_size)?;
    output.resize(output.capacity(), 0);
    let written = lz4_flex::block::decompress_into(input, &mut output);
    output.truncate(written.map_err(|error| Error::malformed(WHAT, error))?);
    check_size(output, size)
}

/// The first zstd frame, if it is sound and fits. It is written in place, where a stream would go
/// through a window of its own.
fn expand_frame(input: &[u8], mut room: Vec<u8>) -> Option<Vec<u8>> {
    let frame = &input[..zstd::zstd_safe::find_frame_compressed_size(input).ok()?];
    zstd::zstd_safe::DCtx::try_create()?.decompress(&mut room, frame).ok()?;
    Some(room)
}

/// As [`decompress`], a piece at a time. The caller checks that `size` bytes came.
pub fn decoder<'a>(
    method: Method,
    mut input: impl BufRead + 'a,
    size: u64,
) -> Result<Box<dyn Read + 'a>> {
    let failed = |error| Error::of_io(WHAT, error);
    check_limit(size)?;
    Ok(match method {
        Method::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(input)),
        Method::Zstd => {
            let mut decoder = zstd::Decoder::with_buffer(input).map_err(failed)?;
            decoder.window_log_max(31).map_err(failed)?;
            // Stop at `size`, since a further frame would begin with whatever padding follows.
            Box::new(decoder.take(size))
        }
        Method::Lz4 => {
            let mut block = Vec::new();
            input.read_to_end(&mut block).map_err(failed)?;
            Box::new(io::Cursor::new(decompress(method, &block, size)?))
        }
    })
}

/// Whether two decoders give the same bytes. Neither's output is held as a whole.
pub fn are_equal(mut first: impl Read, mut second: impl Read) -> Result<bool> {
    const PIECE: u64 = 128 << 10;
    let next = |decoder: &mut dyn Read, piece: &mut Vec<u8>| {
        piece.clear();
        decoder.take(PIECE).read_to_end(piece).map_err(|error| Error::of_io(WHAT, error))
    };
    let (mut left, mut right) = (Vec::new(), Vec::new());
    while next(&mut first, &mut left)? + next(&mut second, &mut right)? != 0 {
        if left != right {
            return Ok(false);
        }
    }
    Ok(true)
}

/// All that a decoder gives for `stored_size` bytes of input, which must be `size` bytes.
pub fn read_exactly(decoder: &mut dyn Read, size: u64, stored_size: u64) -> Result<Vec<u8>> {
    let mut output = reserve(size, stored_size)?;
    decoder.take(size + 1).read_to_end(&mut output).map_err(|error| Error::of_io(WHAT, error))?;
    check_size(output, size)
}

/// `size` is only a claim, so what a stream of this length is unlikely to give is not reserved.
fn reserve(size: u64, stored_size: u64) -> Result<Vec<u8>> {
    const BEST_LZ4_RATIO: u64 = 255;
    check_limit(size)?;
    let mut output = Vec::new();
    let plausible = size.min(stored_size.saturating_mul(BEST_LZ4_RATIO));
    output.try_reserve_exact(plausible as usize).map_err(|_| Error::OutOfMemory { what: WHAT })?;
    Ok(output)
}

fn check_limit(size: u64) -> Result<()> {
    let (what, limit) = ("decompressed data", MAX_DECOMPRESSED_SIZE);
    if size > limit { Err(Error::TooLarge { what, size, limit }) } else { Ok(()) }
}

fn check_size(output: Vec<u8>, size: u64) -> Result<Vec<u8>> {
    if output.len() as u64 != size {
        let problem = format!("it does not expand to the stated {size} bytes");
        return Err(Error::malformed(WHAT, problem));
    }
    Ok(output)
}

/// Compresses `input`. `level` is the method's own scale, and `None` its default.
pub fn compress(method: Method, input: &[u8], level: Option<i32>) -> io::Result<Vec<u8>> {
    match method {
        Method::Zlib => {
            let level = flate2::Compression::new(level.unwrap_or(6).clamp(0, 9) as u32);
            let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), level);
            encoder.write_all(input)?;
            encoder.finish()
        }
        Method::Zstd => {
            zstd::bulk::compress(input, level.unwrap_or(zstd::DEFAULT_COMPRESSION_LEVEL))
        }
        Method::Lz4 => Ok(lz4_flex::block::compress(input)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn round_trips_and_refuses_a_size_that_is_too_large() {
        let text = b"kernel ".repeat(100);
        for method in [Method::Zlib, Method::Zstd, Method::Lz4] {
            let packed = compress(method, &text, None).unwrap();
            assert_eq!(decompress(method, &packed, 700).unwrap(), text);
            assert!(decompress(method, &packed, 1 << 33).is_err());
            assert!(decompress(method, &packed[..packed.len() / 2], 700).is_err());
        }
    }
}
