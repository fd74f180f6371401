//! The fixed-size little-endian records of containers, and runs of containers in one section.

use crate::{Error, Result};
use scroll::ctx::{FromCtx, IntoCtx, SizeWith};
use scroll::{Endian, LE};

/// An integer, or a struct that derives scroll's `IOread`, `IOwrite` and `SizeWith`.
pub(crate) trait Record: FromCtx<Endian> + IntoCtx<Endian> + SizeWith<Endian> {
    fn size() -> u64 {
        Self::size_with(&LE) as u64
    }

    fn read(bytes: &[u8], offset: u64, what: &'static str) -> Result<Self> {
        Ok(Self::from_ctx(Error::slice(bytes, offset, Self::size(), what)?, LE))
    }

    /// The `count` records at `offset`. The count is checked before anything is read.
    fn read_table(
        bytes: &[u8],
        offset: u64,
        count: u64,
        what: &'static str,
    ) -> Result<impl ExactSizeIterator<Item = Self>> {
        let table = Error::slice(bytes, offset, count.saturating_mul(Self::size()), what)?;
        Ok(table.chunks_exact(Self::size() as usize).map(|record| Self::from_ctx(record, LE)))
    }

    fn to_bytes(self) -> Vec<u8> {
        let mut bytes = vec![0; Self::size() as usize];
        self.into_ctx(&mut bytes, LE);
        bytes
    }
}

impl<T: FromCtx<Endian> + IntoCtx<Endian> + SizeWith<Endian>> Record for T {}

/// Cuts up containers that follow each other with zeros between them, as a host linker leaves
/// them. `measure` gives the size of the container at the start of its argument.
pub(crate) fn split_run(
    bytes: &[u8],
    measure: impl Fn(&[u8]) -> Result<u64>,
) -> Result<Vec<&[u8]>> {
    let mut containers = Vec::new();
    let mut offset = 0;
    while let Some(padding) = bytes[offset..].iter().position(|&byte| byte != 0) {
        offset += padding;
        let size = measure(&bytes[offset..]).map_err(|error| match error {
            Error::Truncated { what, offset: inner } => {
                Error::Truncated { what, offset: inner.saturating_add(offset as u64) }
            }
            other => other,
        })?;
        containers.push(Error::slice(bytes, offset as u64, size.max(1), "a container")?);
        offset += size.max(1) as usize;
    }
    Ok(containers)
}
