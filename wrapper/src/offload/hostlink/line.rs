//! The host linker's command line. It is passed on untouched, and read only to learn the inputs.

use super::members::{Family, Statement};
use gpuld_linker::base::path::os_str;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The long options of GNU ld, lld and mold whose value may be the next word.
const LONG_WITH_VALUE: &str = "Map Tbss Tdata Tldata-segment Trodata-segment Ttext Ttext-segment \
    architecture assert audit auxiliary call-graph-ordering-file chroot compress-debug-sections \
    compress-sections dT default-script defsym depaudit dynamic-linker dynamic-list entry \
    error-handling-script error-limit exclude-libs export-dynamic-symbol export-dynamic-symbol-list \
    filler filter fini flavor format gpsize hash-style ignore-unresolved-symbol image-base init \
    just-symbols keep-unique library library-path mri-script oformat opt-remarks-filename \
    opt-remarks-format opt-remarks-passes orphan-handling out-implib output pack-dyn-relocs plugin \
    plugin-opt remap-inputs remap-inputs-file reproduce require-defined retain-symbols-file rpath \
    rpath-link script section-start soname sort-section spare-dynamic-tags symbol-ordering-file \
    sysroot thinlto-cache-policy thread-count trace-symbol undefined undefined-glob \
    unresolved-symbols version-exports-section version-script wrap";
/// Short options with a value, which is the next word or the rest of this one.
const SHORT_WITH_VALUE: &[u8] = b"AFGILOPRTYabcefhlmouyz";
/// The short options that we read. Any other word with one dash is taken for a long option.
const SHORT_AND_JOINED: &[u8] = b"LTelou";
/// Long options without a value that would otherwise be read as one of those and its value.
const LOOKALIKES: &[&str] = &[
    "eh-frame-",
    "emit-",
    "enable-",
    "end-",
    "error-",
    "exec",
    "export-",
    "ld-generated-",
    "lto-",
    "omagic",
    "optimize-",
    "undefined-",
    "unique",
    "use-",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Item {
    /// A word that follows an option we do not know may be that option's value instead.
    File {
        path: PathBuf,
        is_certain: bool,
    },
    Library(OsString),
    Script(PathBuf),
    /// The text of a `--defsym`.
    Definition(Vec<u8>),
    /// A script's assignment or other expression.
    Statement(Statement),
    /// A script's `EXTERN`.
    Extern(Vec<u8>),
    Static(bool),
    AsNeeded(bool),
    WholeArchive(bool),
    /// `--start-lib` and `--end-lib`
    Lazy(bool),
    Group(bool),
    PushState,
    PopState,
}

#[derive(Default)]
pub struct HostLine {
    pub words: Vec<OsString>,
    pub items: Vec<Item>,
    /// Where in `words` another object can go: before every library, and outside every bracket.
    pub first_input: usize,
    pub output: PathBuf,
    /// The index of the word that ends with the output's name, if the line has one.
    pub output_word: Option<usize>,
    /// The value of `-Map`.
    pub map: Option<PathBuf>,
    pub sysroot: PathBuf,
    pub library_paths: Vec<PathBuf>,
    /// The lists of `-rpath` and `-rpath-link`.
    pub run_paths: Vec<Vec<u8>>,
    pub required: Vec<Vec<u8>>,
    pub required_patterns: Vec<Vec<u8>>,
    pub entry: Option<Vec<u8>>,
    pub wrapped: Vec<Vec<u8>>,
    /// Files that the host linker reads and that are no inputs, such as version scripts.
    pub side_files: Vec<PathBuf>,
    /// The options that another link for the same machine needs too.
    pub environment: Vec<OsString>,
    pub relocatable: bool,
    pub shared: bool,
    /// lld's `--fortran-common`.
    pub replaces_commons: bool,
    pub gc_sections: bool,
    pub no_default_paths: bool,
    has_soname: bool,
    has_version_script: bool,
    /// The linker reads its old output, or goes on working beside the new one after it has returned.
    returns_to_output: bool,
    /// Input files are raw data (`-b binary`).
    is_binary: bool,
}

impl HostLine {
    pub fn parse(words: Vec<OsString>) -> Self {
        let mut line = Self { output: "a.out".into(), ..Self::default() };
        let mut first_input = None;
        let mut follows_unknown = false;
        let mut rest = words.iter().map(|word| word.as_encoded_bytes());
        while let (at, Some(word)) = (words.len() - rest.len(), rest.next()) {
            let is_certain = !std::mem::take(&mut follows_unknown);
            let mut starts_inputs = false;
            match split_option(word) {
                None if line.is_binary => {}
                None => line.items.push(Item::File { path: path(word), is_certain }),
                Some((name, None)) if !takes_value(name) => follows_unknown = !line.flag(name),
                Some((name, value)) => {
                    line.option(name, value.or_else(|| rest.next()).unwrap_or_default());
                    starts_inputs = line.is_binary;
                    if matches!(name, b"o" | b"output") {
                        line.output_word = Some(words.len() - rest.len() - 1);
                    }
                }
            }
            let is_input = |item: &Item| match item {
                Item::File { path, is_certain } => *is_certain || is_named_as_input(path),
                Item::Definition(_) | Item::AsNeeded(_) => false,
                _ => true,
            };
            if starts_inputs || line.items.last().is_some_and(is_input) {
                first_input.get_or_insert(at);
            }
        }
        line.first_input = first_input.unwrap_or(words.len());
        Self { words, ..line }
    }

    /// Whether the result would differ if the linker wrote it into another folder.
    pub fn needs_real_output(&self, family: Family) -> bool {
        let has_script = self.items.iter().any(|item| matches!(item, Item::Script(_)));
        // All but GNU ld name the base version after the output's whole path.
        let has_path_as_version = self.has_version_script && !self.has_soname;
        // GNU ld puts that path in place of a `%`.
        let has_path_in_map = self.map.iter().any(|map| map.to_string_lossy().contains('%'));
        self.returns_to_output
            || has_path_in_map
            || has_path_as_version && family != Family::Bfd
            || has_script && self.output_word.is_none()
    }

    /// Returns whether the flag is one that we know.
    fn flag(&mut self, name: &[u8]) -> bool {
        match name {
            b"Bstatic" | b"static" | b"dn" | b"non_shared" => self.items.push(Item::Static(true)),
            b"Bdynamic" | b"dy" | b"call_shared" => self.items.push(Item::Static(false)),
            b"whole-archive" => self.items.push(Item::WholeArchive(true)),
            b"no-whole-archive" => self.items.push(Item::WholeArchive(false)),
            b"start-lib" | b"end-lib" => self.items.push(Item::Lazy(name == b"start-lib")),
            b"start-group" | b"(" => self.items.push(Item::Group(true)),
            b"end-group" | b")" => self.items.push(Item::Group(false)),
            b"push-state" => self.items.push(Item::PushState),
            b"pop-state" => self.items.push(Item::PopState),
            b"r" | b"i" | b"Ur" | b"relocatable" => self.relocatable = true,
            b"gc-sections" | b"no-gc-sections" => self.gc_sections = name == b"gc-sections",
            b"nostdlib" => self.no_default_paths = true,
            b"as-needed" | b"no-as-needed" => self.items.push(Item::AsNeeded(name == b"as-needed")),
            b"fortran-common" | b"no-fortran-common" => {
                self.replaces_commons = name == b"fortran-common"
            }
            b"shared" | b"Bshareable" => self.shared = true,
            b"pie" => {}
            b"incremental"
            | b"incremental-full"
            | b"incremental-update"
            | b"separate-debug-file" => self.returns_to_output = true,
            _ => return false,
        }
        true
    }

    fn option(&mut self, name: &[u8], value: &[u8]) {
        let mut share = |option: &str| {
            self.environment.extend([option.into(), os_str(value).to_owned()]);
        };
        match name {
            b"o" | b"output" => self.output = path(value),
            b"l" | b"library" => self.items.push(Item::Library(os_str(value).into())),
            b"T" | b"script" | b"dT" | b"default-script" => {
                self.items.push(Item::Script(path(value)))
            }
            b"L" | b"library-path" => {
                share("-L");
                self.library_paths.push(path(value));
            }
            b"sysroot" => self.sysroot = path(value),
            b"m" => share("-m"),
            b"flavor" => share("-flavor"),
            b"rpath" | b"rpath-link" => {
                share(if name == b"rpath" { "-rpath" } else { "-rpath-link" });
                self.run_paths.push(value.into());
            }
            b"u" | b"undefined" | b"require-defined" => self.required.push(value.into()),
            b"undefined-glob" => self.required_patterns.push(value.into()),
            b"e" | b"entry" => self.entry = Some(value.into()),
            b"defsym" => self.items.push(Item::Definition(value.into())),
            b"wrap" => self.wrapped.push(value.into()),
            b"b" | b"format" => self.is_binary = value == b"binary",
            b"h" | b"soname" => self.has_soname = true,
            b"Map" => self.map = Some(path(value)),
            b"separate-debug-file" => self.returns_to_output = true,
            b"version-script"
            | b"dynamic-list"
            | b"symbol-ordering-file"
            | b"retain-symbols-file" => {
                self.has_version_script |= name == b"version-script";
                self.side_files.push(path(value));
            }
            _ => {}
        }
    }
}

/// Splits a command line into the wrapper's words and the host linker's. `own_option` knows the names
/// of the wrapper's options, and tells whether each takes a value.
pub fn partition(
    words: Vec<OsString>,
    own_option: impl Fn(&[u8]) -> Option<bool>,
) -> (Vec<OsString>, Vec<OsString>) {
    let (mut own, mut host) = (Vec::new(), Vec::with_capacity(words.len()));
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        let (to, value_follows) = match split_option(word.as_encoded_bytes()) {
            _ if word == "--" => continue,
            None => (&mut host, false),
            Some((name, value)) => match own_option(name) {
                Some(true) => (&mut own, value.is_none()),
                // With a value the name is the host linker's, as in lld's `--save-temps=prelink`.
                Some(false) if value.is_none() => (&mut own, false),
                _ => (&mut host, value.is_none() && takes_value(name)),
            },
        };
        to.push(word);
        to.extend(words.by_ref().take(value_follows.into()));
    }
    (own, host)
}

/// Whether the name alone shows that a word is meant as an input.
pub fn is_named_as_input(path: &Path) -> bool {
    path.extension().is_some_and(|end| {
        ["o", "a", "so", "bc", "lo", "obj", "rlib"].iter().any(|known| end == *known)
    })
}

fn path(word: &[u8]) -> PathBuf {
    os_str(word).into()
}

fn takes_value(name: &[u8]) -> bool {
    match name {
        [letter] => SHORT_WITH_VALUE.contains(letter),
        _ => LONG_WITH_VALUE.split(' ').any(|known| known.as_bytes() == name),
    }
}

/// An option's name without its dashes, and the value that is in the same word.
fn split_option(word: &[u8]) -> Option<(&[u8], Option<&[u8]>)> {
    let short = word.strip_prefix(b"-").filter(|rest| !rest.is_empty())?;
    let long = short.strip_prefix(b"-").unwrap_or(short);
    let mut parts = long.splitn(2, |&byte| byte == b'=');
    let (name, value) = (parts.next()?, parts.next());
    let is_long = || {
        name.len() > 1 && takes_value(name)
            || LOOKALIKES.iter().any(|start| name.starts_with(start.as_bytes()))
    };
    Some(match short {
        [letter, rest @ ..]
            if !rest.is_empty() && SHORT_AND_JOINED.contains(letter) && !is_long() =>
        {
            (&short[..1], Some(rest))
        }
        _ => (name, value),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> HostLine {
        HostLine::parse(line.split(' ').map(OsString::from).collect())
    }

    #[test]
    fn tells_inputs_from_the_values_of_options() {
        let line = parse(
            "-z now -export-dynamic -dynamic-linker /ld.so -oapp -L=/lib -umain --library x \
             -plugin p.so a.o -b binary data -b elf -Ttext 0x10 -T s.ld -l:y.a",
        );
        let file = Item::File { path: "a.o".into(), is_certain: true };
        let (x, y) = (Item::Library("x".into()), Item::Library(":y.a".into()));
        assert_eq!(line.items, [x, file, Item::Script("s.ld".into()), y]);
        assert_eq!((line.output, line.library_paths), ("app".into(), vec!["=/lib".into()]));
        assert_eq!(line.required, [b"main"]);
        assert_eq!(line.words[line.first_input], "--library");
    }

    #[test]
    fn a_flag_of_ours_with_a_value_is_the_host_linkers() {
        let words = ["--save-temps", "--save-temps=opt"].map(OsString::from);
        let (own, host) = partition(words.to_vec(), |_| Some(false));
        assert_eq!([own, host], words.map(|word| vec![word]));
    }

    #[test]
    fn an_object_never_goes_between_an_unknown_option_and_its_value() {
        let line = parse("--newfangled 7 --eh-frame-hdr a.o");
        assert_eq!(line.words[line.first_input], "a.o");
    }
}
