//! Which of a script's patterns a piece matches, in time that does not grow with their number.

use super::model::Piece;
use crate::base::glob::GlobIndex;
use crate::input::object::Object;
use crate::script::ast::{FilePattern, InputRule, SectionPattern, SectionRule};

/// One pattern of one input rule.
pub struct Entry<'a> {
    /// The position of its output section among those that the matcher was given.
    pub section: usize,
    pub input: &'a InputRule,
    pub pattern: &'a SectionPattern,
}

/// What patterns see of a file.
#[derive(Default)]
struct FileNames {
    /// `path`, or `archive:member`, first.
    spellings: Vec<Vec<u8>>,
    is_member: bool,
    archives: Vec<Vec<u8>>,
    /// The entries that name files, and name this one.
    entries: Vec<usize>,
}

pub struct Matcher<'a> {
    /// In script order, which is their precedence.
    pub entries: Vec<Entry<'a>>,
    /// The entries that take any file.
    by_section_name: GlobIndex,
    /// By `FileId`; empty if no pattern looks at file names.
    files: Vec<FileNames>,
    no_file: FileNames,
}

impl<'a> Matcher<'a> {
    /// With `short_names`, a file also answers to its name without folder or archive.
    pub fn new(
        sections: impl Iterator<Item = &'a SectionRule>,
        objects: &[Object],
        short_names: bool,
    ) -> Self {
        let mut entries = Vec::new();
        for (section, rule) in sections.enumerate() {
            for input in rule.inputs() {
                entries.extend(input.patterns.iter().map(|pattern| Entry {
                    section,
                    input,
                    pattern,
                }));
            }
        }
        let (mut by_section_name, mut by_file_name) = (Vec::new(), Vec::new());
        let mut looks_at_files = false;
        for (index, Entry { input, pattern, .. }) in entries.iter().enumerate() {
            looks_at_files |= !pattern.excluded_files.is_empty();
            match &input.file {
                FilePattern::Any(glob) if glob.matches_everything() => {
                    by_section_name.extend(pattern.names.iter().map(|name| (index, name)));
                }
                FilePattern::Any(glob) | FilePattern::Archive(glob) | FilePattern::Plain(glob) => {
                    looks_at_files = true;
                    by_file_name.push((index, glob));
                }
            }
        }
        let [by_section_name, by_file_name] = [by_section_name, by_file_name].map(GlobIndex::new);
        let with_entries = |mut names: FileNames| {
            let mut found = Vec::new();
            for spelling in names.spellings.iter().chain(&names.archives) {
                by_file_name.candidates(spelling, |index| found.push(index));
            }
            found.retain(|&index| names.matches(&entries[index].input.file));
            names.entries = found;
            names
        };
        let objects = if looks_at_files { objects } else { &[] };
        let files =
            objects.iter().map(|object| with_entries(FileNames::of(object, short_names))).collect();
        let no_file = with_entries(FileNames {
            spellings: vec![b"<internal>".to_vec()],
            ..FileNames::default()
        });
        Self { entries, by_section_name, files, no_file }
    }

    /// The first entry that matches the piece, among those that `accept` lets through.
    #[inline]
    pub fn first(&self, piece: &Piece, accept: impl Fn(&Entry) -> bool) -> Option<usize> {
        self.first_even_if_excluded(piece, |entry, is_excluded| !is_excluded && accept(entry))
    }

    /// As `first`, but it is left to `accept` to heed `EXCLUDE_FILE`.
    #[inline]
    pub fn first_even_if_excluded(
        &self,
        piece: &Piece,
        accept: impl Fn(&Entry, bool) -> bool,
    ) -> Option<usize> {
        let file =
            piece.file.and_then(|file| self.files.get(file.index())).unwrap_or(&self.no_file);
        let mut first = None;
        let mut consider = |index: usize| {
            let entry @ Entry { input, pattern, .. } = &self.entries[index];
            if first.is_none_or(|first| index < first)
                && piece.flags & input.required_flags == input.required_flags
                && !piece.has(input.forbidden_flags)
                && pattern.names.iter().any(|name| name.matches(piece.name))
                && accept(
                    entry,
                    pattern.excluded_files.iter().any(|excluded| file.matches(excluded)),
                )
            {
                first = Some(index);
            }
        };
        self.by_section_name.candidates(piece.name, &mut consider);
        file.entries.iter().copied().for_each(consider);
        first
    }
}

impl FileNames {
    fn of(object: &Object, short_names: bool) -> Self {
        let file = &object.file;
        let short = file.path.file_name().filter(|_| short_names);
        let paths: Vec<_> = [file.path.as_os_str()]
            .into_iter()
            .chain(short)
            .map(|part| part.as_encoded_bytes().to_vec())
            .collect();
        let Some(member) = file.member else { return Self { spellings: paths, ..Self::default() } };
        let in_archives = paths.iter().map(|path| [path, &b":"[..], member].concat());
        let spellings = in_archives.chain(short_names.then(|| member.to_vec())).collect();
        Self { spellings, is_member: true, archives: paths, entries: Vec::new() }
    }

    fn matches(&self, pattern: &FilePattern) -> bool {
        let (glob, names) = match pattern {
            FilePattern::Plain(_) if self.is_member => return false,
            FilePattern::Any(glob) | FilePattern::Plain(glob) => (glob, &self.spellings),
            FilePattern::Archive(glob) => (glob, &self.archives),
        };
        names.iter().any(|name| glob.matches(name))
    }
}
