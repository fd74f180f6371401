//! Compressed bundles: a header, then the whole bundle as one zlib or zstd stream.
//!
//! The header is `CCOB`, a 16-bit version and method, the sizes, and the first eight bytes of the
//! bundle's MD5. Version 1 has only the expanded size, version 2 (LLVM 19) puts the total size before
//! it, and version 3 (LLVM 22) widens both from 32 to 64 bits.

use crate::compress::{self, Effort, Method, decompress};
use crate::record::Record;
use crate::{Error, Parts, Result};
use md5::{Digest, Md5};
use std::borrow::Cow;
use std::collections::VecDeque;
use std::io::{self, Write};

pub const MAGIC: &[u8] = b"CCOB";

const WHAT: &str = "compressed bundle";
const ZLIB: u16 = 0;
const ZSTD: u16 = 1;

/// How to compress a bundle. The method is always zstd.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Compression {
    /// The header's version: 1, 2 or 3.
    pub version: u16,
    pub level: i32,
}

impl Default for Compression {
    fn default() -> Self {
        Self { version: 3, level: 3 }
    }
}

struct Header {
    version: u16,
    method: Method,
    total_size: Option<u64>,
    expanded_size: u64,
    hash: u64,
    size: u64,
}

impl Header {
    fn read(bytes: &[u8]) -> Result<Self> {
        const HEADER: &str = "a compressed bundle's header";
        let narrow = |offset| u32::read(bytes, offset, HEADER).map(u64::from);
        let wide = |offset| u64::read(bytes, offset, HEADER);
        let version = u16::read(bytes, 4, HEADER)?;
        let size = header_size(version)?;
        let (total_size, expanded_size) = match version {
            1 => (None, narrow(8)?),
            2 => (Some(narrow(8)?), narrow(12)?),
            _ => (Some(wide(8)?), wide(16)?),
        };
        let method = match u16::read(bytes, 6, HEADER)? {
            ZLIB => Method::Zlib,
            ZSTD => Method::Zstd,
            other => return Err(Error::unsupported("bundle compression method", other)),
        };
        if total_size.is_some_and(|total| total < size) {
            return Err(Error::malformed(WHAT, "it is smaller than its own header"));
        }
        Ok(Self { version, method, total_size, expanded_size, hash: wide(size - 8)?, size })
    }

    fn stream<'a>(&self, bytes: &'a [u8]) -> Result<&'a [u8]> {
        let end = self.total_size.unwrap_or(bytes.len() as u64);
        Error::slice(bytes, self.size, end - self.size, "a compressed bundle")
    }
}

fn header_size(version: u16) -> Result<u64> {
    match version {
        1 => Ok(20),
        2 => Ok(24),
        3 => Ok(32),
        _ => Err(Error::unsupported("compressed bundle version", version)),
    }
}

/// The size of the compressed bundle at the start of `bytes`.
pub(super) fn measure(bytes: &[u8]) -> Result<u64> {
    let header = Header::read(bytes)?;
    let stream = header.stream(bytes)?;
    // Version 1 does not say where it ends, but its stream does.
    let stream_size = match header.method {
        _ if header.total_size.is_some() => stream.len() as u64,
        Method::Zstd => zstd::zstd_safe::find_frame_compressed_size(stream)
            .map_err(|code| Error::malformed(WHAT, zstd::zstd_safe::get_error_name(code)))?
            as u64,
        _ => {
            let mut decoder = flate2::bufread::ZlibDecoder::new(stream);
            let mut limited = io::Read::take(&mut decoder, header.expanded_size + 1);
            io::copy(&mut limited, &mut io::sink())
                .map_err(|error| Error::malformed(WHAT, error))?;
            decoder.total_in()
        }
    };
    Ok(header.size + stream_size)
}

/// Undoes the compression of the bundle at the start of `bytes`. Anything else is returned as it is.
pub fn expand(bytes: &[u8]) -> Result<Cow<'_, [u8]>> {
    if !bytes.starts_with(MAGIC) {
        return Ok(bytes.into());
    }
    let header = Header::read(bytes)?;
    let bundle = decompress(header.method, header.stream(bytes)?, header.expanded_size)?;
    // The zstd stream has no checksum, so only the hash shows a flipped bit. Zero means none.
    if header.hash != 0 && header.hash != hash(&[&bundle]) {
        return Err(Error::malformed(WHAT, "the contents do not match their hash"));
    }
    Ok(bundle.into())
}

/// Compresses a bundle, whether binary or text.
pub fn compress(bundle: &Parts, how: Compression) -> Result<Parts<'static>> {
    let stream = zstd_stream(bundle, how.level).map_err(|error| Error::of_io(WHAT, error))?;
    with_header(bundle, stream, how.version, ZSTD)
}

/// How a bundle is compressed. A runtime that reads one bundle reads another that is packed alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Packing {
    version: u16,
    pub method: Method,
    pub expanded_size: u64,
}

/// The HIP runtime takes a bundle's size from where version 2 has it.
impl Default for Packing {
    fn default() -> Self {
        Self { version: 2, method: Method::Zstd, expanded_size: 0 }
    }
}

impl Packing {
    /// `None` unless `bytes` start with a compressed bundle.
    pub fn of(bytes: &[u8]) -> Result<Option<Self>> {
        let read = || {
            let Header { version, method, expanded_size, .. } = Header::read(bytes)?;
            Ok(Self { version, method, expanded_size })
        };
        bytes.starts_with(MAGIC).then(read).transpose()
    }

    pub fn with_zstd(self) -> Self {
        Self { method: Method::Zstd, ..self }
    }

    pub fn header_size(&self) -> u64 {
        header_size(self.version).expect("the version has been checked")
    }

    /// The result does not depend on the number of threads.
    pub fn compress(
        &self,
        bundle: &Parts,
        effort: Effort,
        threads: usize,
    ) -> Result<Parts<'static>> {
        let slices = bundle.slices();
        let (stream, method) = if self.method == Method::Zstd {
            (effort.compress(PieceReader(slices.into()), bundle.size(), threads)?, ZSTD)
        } else {
            let stream = compress::compress(Method::Zlib, &slices.concat(), Some(9));
            (stream.map_err(|error| Error::of_io(WHAT, error))?, ZLIB)
        };
        with_header(bundle, stream, self.version, method)
    }
}

/// Reads slices, none of them empty, one after the other.
struct PieceReader<'a>(VecDeque<&'a [u8]>);

impl io::Read for PieceReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(piece) = self.0.front_mut() else { return Ok(0) };
        let size = piece.read(buffer)?;
        if piece.is_empty() {
            self.0.pop_front();
        }
        Ok(size)
    }
}

fn with_header(
    bundle: &Parts,
    stream: Vec<u8>,
    version: u16,
    method: u16,
) -> Result<Parts<'static>> {
    let narrow = |size: u64| {
        let what = "a bundle to be compressed in a version before 3";
        let too_large = Error::TooLarge { what, size, limit: u32::MAX.into() };
        u32::try_from(size).map(u32::to_le_bytes).map_err(|_| too_large)
    };
    let total_size = header_size(version)? + stream.len() as u64;
    let sizes = match version {
        1 => narrow(bundle.size())?.to_vec(),
        2 => [narrow(total_size)?, narrow(bundle.size())?].concat(),
        _ => [total_size.to_le_bytes(), bundle.size().to_le_bytes()].concat(),
    };
    let hash = hash(&bundle.slices()).to_le_bytes();
    let mut parts = Parts::default();
    parts.push([MAGIC, &version.to_le_bytes(), &method.to_le_bytes(), &sizes, &hash].concat());
    parts.push(stream);
    Ok(parts)
}

fn zstd_stream(bundle: &Parts, level: i32) -> io::Result<Vec<u8>> {
    let mut encoder = zstd::Encoder::new(Vec::new(), level)?;
    // Images for sibling processors are much alike, but lie far apart.
    encoder.long_distance_matching(true)?;
    encoder.set_pledged_src_size(Some(bundle.size()))?;
    bundle.slices().into_iter().try_for_each(|piece| encoder.write_all(piece))?;
    encoder.finish()
}

fn hash(pieces: &[&[u8]]) -> u64 {
    let digest = pieces.iter().fold(Md5::new(), Md5::chain_update).finalize();
    u128::from_le_bytes(digest.into()) as u64
}
