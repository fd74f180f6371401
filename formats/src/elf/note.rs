use crate::{Error, Result};
use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::elf::NoteIterator;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Note<'a> {
    /// Without its trailing NUL.
    pub owner: &'a [u8],
    pub kind: u32,
    pub description: &'a [u8],
}

impl Note<'_> {
    /// Appends the note, padded to four bytes.
    pub fn write(&self, out: &mut Vec<u8>) {
        let start = out.len();
        let pad =
            |out: &mut Vec<u8>| out.resize(start + (out.len() - start).next_multiple_of(4), 0);
        for word in [self.owner.len() as u32 + 1, self.description.len() as u32, self.kind] {
            out.extend(word.to_le_bytes());
        }
        out.extend(self.owner);
        out.push(0);
        pad(out);
        out.extend(self.description);
        pad(out);
    }
}

/// The notes in the bytes of a section or segment of this alignment.
pub fn notes(bytes: &[u8], align: u64) -> Result<Vec<Note<'_>>> {
    let malformed = |error: object::Error| Error::malformed("note", error);
    let entries = NoteIterator::<FileHeader64<LE>>::new(LE, if align == 8 { 8 } else { 4 }, bytes);
    let mut notes = Vec::new();
    for note in entries.map_err(malformed)? {
        let note = note.map_err(malformed)?;
        notes.push(Note { owner: note.name(), kind: note.n_type(LE).0, description: note.desc() });
    }
    Ok(notes)
}
