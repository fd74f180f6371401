//! Keeps what compiler steps have made, so that none runs twice.
//!
//! An entry is one file, named after a hash of the step. It gets that name only when it is whole and
//! never changes in place, so links that share the folder need no lock. It starts with a hash of its
//! name and contents, and one that fails that test counts as absent.

use super::step::{Files, Made, Step, version_text};
use crate::flags::link::CacheOptions;
use crate::sys::{free_space, write_file};
use foldhash::HashMap;
use gpuld_linker::{Code, Diagnostic};
use sha1::{Digest, Sha1};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::SystemTime;
use std::{fs, io};

/// A part of every key. Change it when the layout of an entry changes.
const FORMAT: &[u8] = b"gpuld cache 1";
const PREFIX: &str = "gpuld-";
const HASH_SIZE: usize = 20;
/// The starts of the names of the libraries that hold most of a compiler.
const LIBRARIES: [&str; 3] = ["libLLVM", "libclang-cpp", "libnvvm"];
/// The variables that change what a compiler does.
const VARIABLES: [&str; 1] = ["CCC_OVERRIDE_OPTIONS"];

type Hash = [u8; HASH_SIZE];

pub struct Cache {
    folder: PathBuf,
    options: CacheOptions,
    identities: Mutex<HashMap<PathBuf, Hash>>,
    /// Set by the first store.
    has_grown: OnceLock<()>,
    failure: OnceLock<Diagnostic>,
}

/// The place of one step's result.
pub struct Entry<'c> {
    cache: &'c Cache,
    key: Hash,
}

impl Cache {
    /// `None` if the options do not turn it on.
    pub fn new(options: CacheOptions) -> Option<Self> {
        let folder = options.folder.clone().filter(|folder| !folder.as_os_str().is_empty())?;
        let (identities, has_grown, failure) = Default::default();
        Some(Self { folder, options, identities, has_grown, failure })
    }

    /// `None` if an argument may name a file outside the step's folder. Nothing tells whether the
    /// compiler would read that file or write it.
    pub fn entry(&self, step: &Step) -> Option<Entry<'_>> {
        let (words, root) = (step.tool.words(), step.library_root.as_deref());
        let names_file = |word: &OsString| {
            let word = word.as_encoded_bytes();
            let is_root = |root: &Path| word.ends_with(root.as_os_str().as_encoded_bytes());
            word.contains(&b'/') && !root.is_some_and(is_root)
        };
        if words.iter().any(names_file) {
            return None;
        }
        let words = hash(words.iter().map(|word| word.as_encoded_bytes()));
        let inputs = hash(step.inputs.iter().flat_map(|(name, bytes)| [name.as_bytes(), bytes]));
        let stamps = String::from_iter(step.stamped.iter().map(|path| stamp(path)));
        let key = hash([FORMAT, &self.identity(step), &words, &inputs, stamps.as_bytes()]);
        Some(Entry { cache: self, key })
    }

    /// Changes when the compiler does. Its version counts too, since the program may be a script
    /// that starts the real one.
    fn identity(&self, step: &Step) -> Hash {
        let program = step.tool.program();
        let compute = || {
            let real = program.canonicalize().unwrap_or_else(|_| program.to_owned());
            let root = step.library_root.clone().unwrap_or_else(|| real.with_file_name(".."));
            let entries = ["lib", "lib64"].into_iter().flat_map(|name| root.join(name).read_dir());
            let mut files = Vec::from_iter(entries.flatten().flatten().filter_map(|entry| {
                let name = entry.file_name().into_string().ok()?;
                let is_known = LIBRARIES.iter().any(|start| name.starts_with(start));
                (is_known && name.contains(".so")).then(|| entry.path())
            }));
            files.sort();
            let stamps = files.iter().chain([&real]).map(|path| stamp(path));
            let files = stamps.chain([format!("{:?}", VARIABLES.map(std::env::var_os))]);
            hash([String::from_iter(files).as_bytes(), &version_text(program).unwrap_or_default()])
        };
        let mut identities = self.identities.lock().unwrap_or_else(PoisonError::into_inner);
        *identities.entry(program.to_owned()).or_insert_with(compute)
    }

    /// Brings the folder back within its limits. Returns a warning if a result could not be kept.
    pub fn close(&self) -> Option<Diagnostic> {
        self.has_grown.get()?;
        self.trim();
        self.failure.get().cloned()
    }

    /// Removes the entries that have gone unused the longest. Another link may be doing the same, so
    /// a file that has vanished is no error.
    fn trim(&self) {
        let ours = self.folder.read_dir().into_iter().flatten().flatten().filter_map(|entry| {
            let key = entry.file_name().into_string().ok()?.strip_prefix(PREFIX)?.to_owned();
            let is_key =
                key.len() == 2 * HASH_SIZE && key.bytes().all(|digit| digit.is_ascii_hexdigit());
            let file = entry.metadata().ok().filter(|_| is_key)?;
            Some((file.modified().ok()?, file.len(), entry.path()))
        });
        let mut entries = Vec::from_iter(ours);
        entries.sort();
        let CacheOptions { most_files, most_percent, longest_unused, .. } = self.options;
        let total: u64 = entries.iter().map(|(_, size, _)| size).sum();
        let share = most_percent
            .and_then(|percent| Some((free_space(&self.folder).ok()? + total) / 100 * percent));
        let room = self.options.most_bytes().min(share.unwrap_or(u64::MAX));
        let mut kept = 0;
        for (count, (used, size, path)) in (1..).zip(entries.iter().rev()) {
            let age = used.elapsed().unwrap_or_default();
            // An entry that could never fit must not push all others out.
            kept += if *size > room { 0 } else { *size };
            if kept.max(*size) > room
                || most_files.is_some_and(|most| count > most)
                || longest_unused.is_some_and(|longest| age > longest)
            {
                let _ = fs::remove_file(path);
            }
        }
    }
}

impl Entry<'_> {
    fn path(&self) -> PathBuf {
        let digits = self.key.map(|byte| format!("{byte:02x}"));
        self.cache.folder.join(PREFIX.to_owned() + &digits.concat())
    }

    pub fn load(&self) -> Option<Made> {
        let path = Some(self.path()).filter(|path| path.is_file())?;
        let bytes = fs::read(&path).ok()?;
        let (checksum, mut rest) = bytes.split_first_chunk::<HASH_SIZE>()?;
        if *checksum != hash([&self.key[..], rest]) {
            return None;
        }
        // A cache that is only readable still serves.
        let _ = fs::File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
        let mut next = || {
            let (size, after) = rest.split_first_chunk()?;
            let (part, after) = after.split_at_checked(u64::from_le_bytes(*size) as usize)?;
            rest = after;
            Some(part.to_vec())
        };
        let messages = next()?;
        let files = std::iter::from_fn(|| Some((String::from_utf8(next()?).ok()?, next()?)));
        Some(Made { files: Files::from_iter(files), messages })
    }

    /// A result that cannot be kept costs only time, so the link goes on.
    pub fn store(&self, Made { files, messages }: &Made) {
        if files.is_empty() {
            return;
        }
        let parts = files.iter().flat_map(|(name, bytes)| [name.as_bytes(), bytes]);
        let mut body = Vec::new();
        for part in [&messages[..]].into_iter().chain(parts) {
            body.extend((part.len() as u64).to_le_bytes());
            body.extend_from_slice(part);
        }
        let Cache { folder, has_grown, failure, .. } = self.cache;
        let path = self.path();
        let written = make_room(&path, folder)
            .map_err(|error| Diagnostic::io("create", folder, error).into())
            .and_then(|()| write_file(&path, &[&hash([&self.key[..], &body]), &body]));
        has_grown.get_or_init(|| ());
        if let Err(errors) = written {
            let message = format!("the cache {} cannot be added to", folder.display());
            failure.get_or_init(|| Diagnostic::warning(Code::Io, message).note(errors.to_string()));
        }
    }
}

/// A file's path, size and time.
fn stamp(path: &Path) -> String {
    let state = fs::metadata(path).ok().map(|file| (file.len(), file.modified().ok()));
    format!("{path:?} {state:?}")
}

/// Makes the folder, and clears the way if something other than a file has the entry's name.
fn make_room(path: &Path, folder: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(old) if old.is_dir() => fs::remove_dir(path),
        Ok(old) if !old.is_file() => fs::remove_file(path),
        _ => fs::create_dir_all(folder),
    }
}

/// Each part's size is hashed too, so that no two lists of parts read alike.
fn hash<'p>(parts: impl IntoIterator<Item = &'p [u8]>) -> Hash {
    let add = |hasher: Sha1, part: &[u8]| {
        hasher.chain_update((part.len() as u64).to_le_bytes()).chain_update(part)
    };
    parts.into_iter().fold(Sha1::new(), add).finalize().into()
}
