//! Applies the words of a command line to a request.
//!
//! Most options have an opposite and some change the meaning of the inputs after them, so they take
//! effect in command-line order, and the last word wins.

use super::refused::refusal;
use super::request::Request;
use super::row::{Action, Value};
use super::table::{Spelling, spellings};
use crate::flags::args::{dashed, expand_option_files, expand_response_files};
use gpuld_linker::base::path::os_str;
use gpuld_linker::input::Vendor;
use gpuld_linker::{Code, Diagnostic, Files, Result, Source};
use std::ffi::{OsStr, OsString};

/// An option with its value, or else an input file.
type Item<'w> = (Option<Spelling>, &'w [u8]);

impl Request {
    /// Applies a whole command line, with its response files and option files.
    pub fn apply_command_line(&mut self, words: Vec<OsString>, files: &dyn Files) -> Result<()> {
        let words = expand_option_files(expand_response_files(words, files)?, files)?;
        // With anything after it, `-h` is lld's short form of `--soname`.
        let words = if words == ["-h"] { vec!["--help".into()] } else { words };
        self.apply_items(split(&words, self.is_nvlink)?, files)
    }

    /// Applies the user's words for a link that is one step of another command.
    pub fn apply(&mut self, words: Vec<OsString>, files: &dyn Files) -> Result<()> {
        self.apply_command_line(words, files)?;
        let error = Diagnostic::error(Code::Usage, "--help is not passed on to the device link");
        if self.shows_help { Err(error.help("run gpuld link --help").into()) } else { Ok(()) }
    }

    /// Applies the words of a caller for whom nothing may be printed, written or started.
    pub fn apply_in_memory(&mut self, words: &[OsString], files: &dyn Files) -> Result<()> {
        self.is_in_memory = true;
        self.apply_items(split(words, false)?, files)
    }

    fn apply_items(&mut self, items: Vec<Item>, files: &dyn Files) -> Result<()> {
        for Spelling { group, name, .. } in items.iter().filter_map(|item| item.0) {
            if let Some(effect) = group.side_effect.filter(|_| self.is_in_memory) {
                return Err(not_in_memory(name, effect).into());
            }
        }
        for (option, value) in items {
            let raw = os_str(value).to_owned();
            let Some(Spelling { group, row, name }) = option else {
                self.add(Source::Path(raw.into()));
                continue;
            };
            self.vendor_options.extend(group.vendor.map(|vendor| (name, vendor)));
            match row.action {
                Action::Flag(action) => action(self),
                Action::Valued(_, action) => action(self, Value { option: name, raw, files })?,
            }
        }
        let has_script = self.inputs.iter().any(|input| matches!(input.source, Source::Script(_)));
        if let Some(script) = self.default_script.take().filter(|_| !has_script) {
            self.add(Source::Script(script));
        }
        Ok(())
    }
}

/// The library's error for an option that does more than shape the result.
pub fn not_in_memory(name: &str, effect: &str) -> Diagnostic {
    let message = format!("{} {effect}, which no flag of the library may do", dashed(name));
    let help = "drop the flag: the result has the image, the map and the diagnostics, and the \
                options' toolchain names compilers";
    Diagnostic::error(Code::Usage, message).help(help)
}

fn split(words: &[OsString], is_nvlink: bool) -> Result<Vec<Item<'_>>> {
    let mut items = Vec::with_capacity(words.len());
    let mut words = words.iter().map(|word| word.as_encoded_bytes());
    while let Some(word) = words.next() {
        match word {
            b"--" => items.extend(words.by_ref().map(|file| (None, file))),
            [b'-', _, ..] => {
                for (option, attached) in
                    options_in(word, is_nvlink).ok_or_else(|| unknown(word))?
                {
                    items.push((Some(option), value(option, attached, &mut words)?));
                }
            }
            _ => items.push((None, word)),
        }
    }
    Ok(items)
}

/// The options that one word spells, each with what is attached to its name. It is one long option
/// if it can be, and else a short one with its value, or a run of short flags.
fn options_in(word: &[u8], is_nvlink: bool) -> Option<Vec<(Spelling, &[u8])>> {
    let long = word.strip_prefix(b"--").unwrap_or(&word[1..]);
    let (name, attached) = long.split_at(memchr::memchr(b'=', long).unwrap_or(long.len()));
    if let Some(option) = Some(name).filter(|name| name.len() > 1).and_then(find) {
        return Some(vec![(option, attached)]);
    }
    let (letter, rest) = word[1..].split_at(1);
    let first = find(letter).filter(|_| str::from_utf8(name).ok().and_then(refusal).is_none())?;
    // nvlink's long options mostly have one dash, and one that we do not know must not pass for lld's
    // `-e` or `-u` with a value.
    if is_nvlink && !rest.is_empty() && !b"lLmoT".contains(&letter[0]) {
        return None;
    }
    if let Action::Valued(..) = first.row.action {
        return Some(vec![(first, rest)]);
    }
    let flag = |letter| find(letter).filter(|option| matches!(option.row.action, Action::Flag(_)));
    word[1..].chunks(1).map(|letter| Some((flag(letter)?, &[][..]))).collect()
}

/// Whether a word asks for something that only gpuld can do, and `tool` cannot.
pub fn own_option(tool: &str, word: &OsStr) -> bool {
    const OF_NO_TOOL: &str = "no-repair llvm map-format T script default-script dT reproduce cache-dir cache-size gc-variables";
    const OF_NVLINK_TOO: &str = "o output-file l library L library-path r relocatable-link m machine w \
        disable-warnings Werror warning-as-error v verbose v2 verbose2 V version help";
    const OF_THE_WRAPPER_TOO: &str = "relocatable u undefined whole-archive no-whole-archive z plugin plugin-opt \
        mllvm save-temps lto-emit-asm lto-emit-llvm lto-debug-pass-manager help-hidden";
    let word = word.as_encoded_bytes();
    let options = if let [b'-', _, ..] = word { options_in(word, tool == "nvlink") } else { None };
    // A map in JSON, or a script among the inputs.
    [".json", ".ld", ".lds"].iter().any(|ending| word.ends_with(ending.as_bytes()))
        || options.into_iter().flatten().any(|(Spelling { name, group, .. }, _)| {
            let is_in = |names: &str| names.split(' ').any(|known| known == name);
            let is_nvlinks =
                (group.vendor == Some(Vendor::Cuda) && !is_in(OF_NO_TOOL)) || is_in(OF_NVLINK_TOO);
            match tool {
                "nvlink" => !is_nvlinks,
                "clang-nvlink-wrapper" => !is_nvlinks && !is_in(OF_THE_WRAPPER_TOO),
                _ => is_in(OF_NO_TOOL),
            }
        })
}

fn value<'w>(
    Spelling { row, name, .. }: Spelling,
    attached: &'w [u8],
    words: &mut impl Iterator<Item = &'w [u8]>,
) -> Result<&'w [u8]> {
    let (value, problem) = match (&row.action, attached) {
        (Action::Flag(_), _) => (attached.is_empty().then_some(attached), "no value is allowed"),
        (Action::Valued(value, _), []) if !value.starts_with('[') => {
            (words.next(), "a value is required")
        }
        _ => return Ok(attached.strip_prefix(b"=").unwrap_or(attached)),
    };
    value.ok_or_else(|| {
        Diagnostic::error(Code::Usage, format!("{problem} for {}", dashed(name))).into()
    })
}

fn find(name: &[u8]) -> Option<Spelling> {
    spellings().find(|known| known.name.as_bytes() == name)
}

fn unknown(word: &[u8]) -> Diagnostic {
    let word = String::from_utf8_lossy(word);
    let name = word.trim_start_matches('-').split('=').next().unwrap_or_default();
    if let Some(error) = refusal(name) {
        return error;
    }
    let nearest =
        spellings().map(|known| (strsim::damerau_levenshtein(name, known.name), known.name)).min();
    let help = match nearest.filter(|&(distance, _)| distance <= name.len() / 4) {
        Some((_, known)) => format!("did you mean {}?", dashed(known)),
        None => "gpuld link --help and docs/link.md list the options".into(),
    };
    Diagnostic::error(Code::Usage, format!("unknown option '{word}'")).help(help).unknown()
}
