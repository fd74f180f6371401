/// Why some bytes are not what their format demands. The caller adds the file's name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A part of the file lies beyond its end.
    #[error("truncated: {what} at offset {offset:#x} runs past the end")]
    Truncated { what: &'static str, offset: u64 },
    /// A field holds a value that cannot be right.
    #[error("malformed {what}: {problem}")]
    Malformed { what: &'static str, problem: String },
    /// The file may be sound, but in a variant that we do not know.
    #[error("unsupported {what}: {found}")]
    Unsupported { what: &'static str, found: String },
    /// A size is above one of the documented limits.
    #[error("{what} is {size} bytes, above the limit of {limit}")]
    TooLarge { what: &'static str, size: u64, limit: u64 },
    /// The file may be sound, but the process cannot get the memory for it.
    #[error("out of memory for {what}")]
    OutOfMemory { what: &'static str },
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn malformed(what: &'static str, problem: impl ToString) -> Self {
        Self::Malformed { what, problem: problem.to_string() }
    }

    pub fn unsupported(what: &'static str, found: impl ToString) -> Self {
        Self::Unsupported { what, found: found.to_string() }
    }

    /// The failure of a reader or writer that works on bytes in memory.
    pub(crate) fn of_io(what: &'static str, error: std::io::Error) -> Self {
        // zstd tells why it failed only in words.
        let is_from_zstd = || error.to_string().contains("not enough memory");
        if error.kind() == std::io::ErrorKind::OutOfMemory || is_from_zstd() {
            return Self::OutOfMemory { what };
        }
        Self::malformed(what, error)
    }

    /// Returns `size` bytes at `offset`, or the error that says `what` is cut short.
    #[inline]
    pub fn slice<'a>(
        bytes: &'a [u8],
        offset: u64,
        size: u64,
        what: &'static str,
    ) -> Result<&'a [u8]> {
        let range = || {
            let start = usize::try_from(offset).ok()?;
            bytes.get(start..start.checked_add(usize::try_from(size).ok()?)?)
        };
        range().ok_or(Self::Truncated { what, offset })
    }
}
