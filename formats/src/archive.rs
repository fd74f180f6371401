//! `ar` archives, ordinary and thin.

mod replace;
mod write;

pub use replace::replace;
pub use write::write;

use crate::{Error, Result};
use object::read::archive::ArchiveFile;

#[derive(Debug, Clone, Copy)]
pub struct Member<'a> {
    pub name: &'a [u8],
    /// `None` in a thin archive, where `name` is a path from the archive's folder.
    pub bytes: Option<&'a [u8]>,
}

/// The members in order, without the symbol index and the name table.
pub fn members(bytes: &[u8]) -> Result<Vec<Member<'_>>> {
    let malformed = |error: object::Error| Error::malformed("archive", error);
    let archive = ArchiveFile::parse(bytes).map_err(malformed)?;
    let mut members = Vec::new();
    for member in archive.members() {
        let member = member.map_err(malformed)?;
        let (offset, size) = member.file_range();
        let contents =
            (!member.is_thin()).then(|| Error::slice(bytes, offset, size, "an archive member"));
        members.push(Member { name: member.name(), bytes: contents.transpose()? });
    }
    // An archive that was cut between two members shows the loss only in its index.
    for symbol in archive.symbols().map_err(malformed)?.into_iter().flatten() {
        let offset = symbol.map_err(malformed)?.offset().0;
        Error::slice(bytes, offset, 1, "an indexed archive member")?;
    }
    Ok(members)
}
