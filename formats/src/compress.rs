//! The compression methods that ELF sections, bundles and fatbins use.

use crate::{Error, Result};
use std::io::{Read, Write};

/// The most that one compressed item may expand to.
pub const MAX_DECOMPRESSED_SIZE: u64 = 16 << 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Zlib,
    Zstd,
    /// One LZ4 block, with no frame.
    Lz4,
}

/// Expands `input`, which must give exactly `size` bytes. Bytes after the stream are ignored.
pub fn decompress(method: Method, input: &[u8], size: u64) -> Result<Vec<u8>> {
    const WHAT: &str = "compressed data";
    const BEST_LZ4_RATIO: u64 = 255;
    if size > MAX_DECOMPRESSED_SIZE {
        return Err(Error::TooLarge {
            what: "decompressed data",
            size,
            limit: MAX_DECOMPRESSED_SIZE,
        });
    }
    // `size` is only a claim, so memory is taken as the stream really delivers.
    let plausible = size.min((input.len() as u64).saturating_mul(BEST_LZ4_RATIO)) as usize;
    let read_all = |reader: &mut dyn Read| {
        let mut output = Vec::new();
        output.try_reserve_exact(plausible).map_err(|error| Error::malformed(WHAT, error))?;
        let read = reader.take(size + 1).read_to_end(&mut output);
        read.map(|_| output).map_err(|error| Error::malformed(WHAT, error))
    };
    let output = match method {
        Method::Zlib => read_all(&mut flate2::bufread::ZlibDecoder::new(input))?,
        Method::Zstd => {
            let open = || {
                let mut decoder = zstd::Decoder::with_buffer(input)?;
                decoder.window_log_max(31)?;
                std::io::Result::Ok(decoder)
            };
            // Stop at `size`, since a further frame would begin with whatever padding follows.
            let decoder = open().map_err(|error| Error::malformed(WHAT, error))?;
            read_all(&mut decoder.take(size))?
        }
        Method::Lz4 => lz4_flex::block::decompress(input, plausible)
            .map_err(|error| Error::malformed(WHAT, error))?,
    };
    if output.len() as u64 != size {
        return Err(Error::malformed(
            WHAT,
            format!("it does not expand to the stated {size} bytes"),
        ));
    }
    Ok(output)
}

/// Compresses `input`. `level` is the method's own scale, and `None` its default.
pub fn compress(method: Method, input: &[u8], level: Option<i32>) -> std::io::Result<Vec<u8>> {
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
