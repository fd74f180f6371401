//! Python wheels: zip archives whose file `NAME.dist-info/RECORD` has each member's hash and size.

use crate::compress::read_exactly;
use crate::{Error, FileKind, Result};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::io::{Cursor, Read};
use std::ops::Range;
use zip::result::ZipError;
use zip::write::{PreparedZipFile, ZipFileBuilder};
use zip::{ZipArchive, ZipWriter};

const WHAT: &str = "wheel";
/// Enough for [`FileKind::of`].
const HEAD_SIZE: u64 = 4096;

/// Whether the file is a zip archive, which is all that a wheel's first bytes tell.
pub fn is_wheel(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04")
}

pub struct Wheel<'a> {
    /// A clone shares the directory, and has a read position of its own.
    archive: ZipArchive<Cursor<&'a [u8]>>,
    members: Vec<Member>,
}

#[derive(Debug, Clone)]
pub struct Member {
    index: usize,
    /// A path with `/` between its parts. It may hold any text, `..` included.
    pub name: String,
    /// The size once expanded.
    pub size: u64,
    /// Where the wheel holds its compressed bytes.
    pub stored: Range<u64>,
}

/// New contents for a member, already compressed.
pub struct Replacement {
    index: usize,
    file: PreparedZipFile,
    /// As RECORD spells it.
    hash: String,
}

impl Replacement {
    pub fn stored_size(&self) -> u64 {
        self.file.compressed_size()
    }
}

impl<'a> Wheel<'a> {
    /// Reads the directory. No member is expanded.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(problem)?;
        if archive.has_duplicate_names() || archive.has_overlapping_files().map_err(problem)? {
            return Err(Error::malformed(WHAT, "two members share a name or their bytes"));
        }
        let mut members = Vec::new();
        for index in 0..archive.len() {
            let file = archive.by_index_raw(index).map_err(problem)?;
            let (start, size) = (file.data_start().unwrap_or_default(), file.compressed_size());
            Error::slice(bytes, start, size, "a member of a wheel")?;
            let name = file.name().map_err(problem)?.into_owned();
            members.push(Member { index, name, size: file.size(), stored: start..start + size });
        }
        Ok(Self { archive, members })
    }

    /// In the order of the archive, folders included.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// What a member is, at the cost of expanding its first bytes.
    pub fn kind(&self, member: &Member) -> Result<FileKind> {
        let (mut archive, mut head) = (self.archive.clone(), Vec::new());
        let file = archive.by_index(member.index).map_err(problem)?;
        file.take(HEAD_SIZE).read_to_end(&mut head).map_err(|error| Error::of_io(WHAT, error))?;
        Ok(FileKind::of(&head))
    }

    /// Expands a member and checks its CRC.
    pub fn read(&self, member: &Member) -> Result<Vec<u8>> {
        let mut archive = self.archive.clone();
        let mut file = archive.by_index(member.index).map_err(problem)?;
        read_exactly(&mut file, member.size, member.stored.end - member.stored.start)
    }

    /// Whether RECORD has a signature, which no longer holds once a member is replaced.
    pub fn is_signed(&self) -> bool {
        self.metadata_file("RECORD.jws").or(self.metadata_file("RECORD.p7s")).is_some()
    }

    /// Compresses `contents` to take the place of `member`, with its name, date and permissions.
    pub fn replacement(&self, member: &Member, contents: &[u8]) -> Result<Replacement> {
        let options = self.archive.clone().by_index_raw(member.index).map_err(problem)?.options();
        let build = || {
            let mut file = ZipFileBuilder::new(&member.name, options)?;
            std::io::Write::write_all(&mut file, contents)?;
            file.finish()
        };
        let hash = format!("sha256={}", URL_SAFE_NO_PAD.encode(Sha256::digest(contents)));
        Ok(Replacement { index: member.index, file: build().map_err(problem)?, hash })
    }

    /// The wheel with these members replaced and its RECORD made to match. All other members keep
    /// their compressed bytes.
    pub fn write(&self, mut replacements: Vec<Replacement>) -> Result<Vec<u8>> {
        if let Some(record) = self.metadata_file("RECORD") {
            let rows = self.new_record(&self.read(record)?, &replacements)?;
            replacements.push(self.replacement(record, &rows)?);
        }
        let mut new_files: BTreeMap<_, _> =
            replacements.into_iter().map(|new| (new.index, new.file)).collect();
        let mut archive = self.archive.clone();
        let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
        writer.set_raw_comment(archive.comment().into()).map_err(problem)?;
        for index in 0..archive.len() {
            let added = match new_files.remove(&index) {
                Some(file) => writer.add_prepared_file(file),
                None => archive.by_index_raw(index).and_then(|file| writer.raw_copy_file(file)),
            };
            added.map_err(problem)?;
        }
        Ok(writer.finish().map_err(problem)?.into_inner())
    }

    /// A file in the wheel's own `.dist-info` folder. Packages that it bundles have theirs deeper.
    fn metadata_file(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|member| {
            let parts = member.name.split_once('/');
            parts.is_some_and(|(folder, file)| folder.ends_with(".dist-info") && file == name)
        })
    }

    fn new_record(&self, record: &[u8], replacements: &[Replacement]) -> Result<Vec<u8>> {
        let malformed = |error: csv::Error| Error::malformed("RECORD of a wheel", error);
        let by_name: BTreeMap<_, _> =
            replacements.iter().map(|new| (self.members[new.index].name.as_bytes(), new)).collect();
        let mut reader =
            csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(record);
        let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
        for row in reader.byte_records() {
            let row = row.map_err(malformed)?;
            let written = match row.get(0).and_then(|name| by_name.get(name)) {
                Some(Replacement { file, hash, .. }) => {
                    let size = file.uncompressed_size().to_string();
                    writer.write_record([&row[0], hash.as_bytes(), size.as_bytes()])
                }
                None => writer.write_record(&row),
            };
            written.map_err(malformed)?;
        }
        writer.into_inner().map_err(|error| Error::of_io(WHAT, error.into_error()))
    }
}

fn problem(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => Error::of_io(WHAT, error),
        ZipError::InvalidArchive(_) => Error::malformed(WHAT, error),
        _ => Error::unsupported(WHAT, error),
    }
}
