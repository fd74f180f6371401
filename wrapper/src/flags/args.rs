//! Command lines as the replaced tools spell them, made fit for clap.

use clap::Arg;
use clap::error::ErrorKind::{InvalidValue, UnknownArgument, ValueValidation};
use gpuld_linker::base::path::{os_str, os_string};
use gpuld_linker::base::text;
use gpuld_linker::{Code, Diagnostic, Files, Result};
use std::ffi::{OsStr, OsString};

/// How deeply response files may name each other.
const MAX_NESTING: usize = 64;
/// Files that each name the next twice would stay within that depth, and take for ever.
const MAX_NESTED_FILES: usize = 10_000;

/// Parses with clap, taking long options after a single dash too. A request for help comes back as clap's error.
pub fn split(command: clap::Command, args: Vec<OsString>) -> clap::error::Result<clap::ArgMatches> {
    let args = double_dashes(&command, args);
    command.no_binary_name(true).args_override_self(true).try_get_matches_from(args)
}

/// The options of a command, for the library, which cannot print.
pub trait InMemory: clap::Parser {
    fn parse_in_memory(words: Vec<OsString>, files: &dyn Files) -> Result<Self> {
        let command = Self::command().disable_help_flag(true);
        let matches = split(command, expand_response_files(words, files)?);
        Ok(matches.and_then(|matches| Self::from_arg_matches(&matches)).map_err(usage_error)?)
    }
}

impl<T: clap::Parser> InMemory for T {}

pub fn usage_error(error: clap::Error) -> Diagnostic {
    let text = error.to_string();
    let mut lines = text
        .lines()
        .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
    let message = lines.next().unwrap_or_default().trim_start_matches("error: ");
    // clap's advice to pass the word after `--` is wrong for a misspelt option.
    let notes =
        lines.map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("tip: to pass"));
    let mut diagnostic = Diagnostic::error(Code::Usage, message).help("--help lists the options");
    diagnostic.is_unknown =
        matches!(error.kind(), UnknownArgument | InvalidValue | ValueValidation);
    notes.fold(diagnostic, Diagnostic::note)
}

/// An option's name as a message shows it.
pub fn dashed(name: &str) -> String {
    format!("{}{name}", if name.len() == 1 { "-" } else { "--" })
}

/// A function that tells of a name without its dashes whether `command` has such an option, and if so
/// whether it takes a value.
pub fn option_lookup(mut command: clap::Command) -> impl Fn(&[u8]) -> Option<bool> {
    command.build();
    move |name| {
        let option = command.get_arguments().find(|option| {
            let mut names =
                option.get_long().into_iter().chain(option.get_all_aliases().unwrap_or_default());
            names.any(|known| known.as_bytes() == name)
                || option.get_short().is_some_and(|short| name == [short as u8])
        });
        Some(option?.get_action().takes_values())
    }
}

/// Replaces each `@file` with the words in the file.
pub fn expand_response_files(args: Vec<OsString>, files: &dyn Files) -> Result<Vec<OsString>> {
    let mut expanded = Vec::with_capacity(args.len());
    let mut pending: Vec<_> = args.into_iter().rev().map(|word| (word, 0)).collect();
    let mut nested_files = 0;
    while let Some((word, depth)) = pending.pop() {
        let Some(name) = word.as_encoded_bytes().strip_prefix(b"@").map(os_str) else {
            expanded.push(word);
            continue;
        };
        nested_files += usize::from(depth > 0);
        if depth == MAX_NESTING {
            let problem = format!("response files nest more than {MAX_NESTING} deep");
            return Err(endless(name, &problem).help("does the file name itself?").into());
        } else if nested_files > MAX_NESTED_FILES {
            let problem = format!("response files name more than {MAX_NESTED_FILES} others");
            return Err(endless(name, &problem).help("join them into one").into());
        }
        let words = split_words(files.open(name.as_ref())?);
        pending.extend(words.into_iter().rev().map(|word| (word, depth + 1)));
    }
    Ok(expanded)
}

/// Replaces each `--options-file` of NVIDIA's tools with the words in its files.
pub fn expand_option_files(args: Vec<OsString>, files: &dyn Files) -> Result<Vec<OsString>> {
    let (mut expanded, mut files_read) = (Vec::with_capacity(args.len()), 0);
    let mut pending: Vec<_> = args.into_iter().rev().collect();
    while let Some(word) = pending.pop() {
        let name = word.as_encoded_bytes().strip_prefix(b"-").unwrap_or_default();
        let name = name.strip_prefix(b"-").unwrap_or(name);
        let lacks_file = || Diagnostic::error(Code::Usage, "--options-file needs a file");
        let list = match name.strip_prefix(b"options-file").or(name.strip_prefix(b"optf")) {
            Some([]) => pending.pop().ok_or_else(lacks_file)?,
            Some([b'=', list @ ..]) => os_str(list).to_owned(),
            _ => {
                expanded.push(word);
                continue;
            }
        };
        // The value is a list, unless a file has this very name.
        let is_list = !files.exists(list.as_ref());
        for name in list.as_encoded_bytes().rsplit(|&byte| byte == b',' && is_list).map(os_str) {
            files_read += 1;
            if files_read > MAX_NESTED_FILES {
                return Err(endless(name, "options files include each other without end").into());
            }
            pending.extend(split_at_spaces(files.open(name.as_ref())?, b"\"").into_iter().rev());
        }
    }
    Ok(expanded)
}

fn endless(file: &OsStr, problem: &str) -> Diagnostic {
    Diagnostic::error(Code::Usage, format!("{}: {problem}", file.display()))
}

/// Splits the text of a response file as GNU tools do: at white space, with quotes and backslashes.
pub fn split_words(file: &[u8]) -> Vec<OsString> {
    split_at_spaces(file, b"\"'")
}

/// For NVIDIA's tools, an apostrophe is not among the `quotes`.
fn split_at_spaces(file: &[u8], quotes: &[u8]) -> Vec<OsString> {
    let text = text::decode(file);
    let mut words = Vec::new();
    let mut word: Option<Vec<u8>> = None;
    let mut quote = None;
    let mut bytes = text.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' if bytes.next_if_eq(&b'\n').is_some() => {}
            b'\\' => word.get_or_insert_default().push(bytes.next().unwrap_or(byte)),
            _ if quote == Some(byte) => quote = None,
            _ if quote.is_none() && quotes.contains(&byte) => {
                quote = Some(byte);
                word.get_or_insert_default();
            }
            _ if quote.is_none() && byte.is_ascii_whitespace() => {
                words.extend(word.take().map(os_string))
            }
            _ => word.get_or_insert_default().push(byte),
        }
    }
    words.extend(word.map(os_string));
    words
}

/// Turns `-export-dynamic` into `--export-dynamic`, which clap would read as `-e xport-dynamic`.
fn double_dashes(command: &clap::Command, mut args: Vec<OsString>) -> Vec<OsString> {
    let long = |name: &[u8]| {
        let is_named = |known: &&str| known.as_bytes() == name;
        command.get_arguments().find(|arg| {
            arg.get_long().iter().any(is_named)
                || arg.get_all_aliases().is_some_and(|all| all.iter().any(is_named))
        })
    };
    let short = |name: &[u8]| {
        command
            .get_arguments()
            .find(|arg| name.len() == 1 && arg.get_short() == Some(name[0].into()))
    };
    let mut is_value = false;
    for arg in &mut args {
        let word = arg.as_encoded_bytes();
        if std::mem::take(&mut is_value) || !word.starts_with(b"-") {
            continue;
        }
        if word == b"--" {
            break;
        }
        let has_two_dashes = word.starts_with(b"--");
        let spelling = &word[1 + usize::from(has_two_dashes)..];
        let name = spelling.split(|&byte| byte == b'=').next().unwrap_or_default();
        let as_long = long(name);
        is_value = name == spelling
            && as_long.or_else(|| short(name)).is_some_and(|option| {
                option.get_action().takes_values()
                    && option.get_num_args().is_none_or(|count| count.takes_values())
                    && !option.is_require_equals_set()
            });
        // clap would name an unknown `-word` by one of its letters.
        let is_flag =
            |short: &Option<&Arg>| short.is_some_and(|arg| !arg.get_action().takes_values());
        let first_other = name.chunks(1).map(short).find(|short| !is_flag(short));
        let is_unknown = name.len() > 1 && matches!(first_other, Some(None));
        if (as_long.is_some() || is_unknown) && !has_two_dashes {
            *arg = os_string([b"-", word].concat());
        }
    }
    args
}

#[cfg(test)]
mod tests {
    use super::split_words;

    #[test]
    fn splits_quoted_and_escaped_words() {
        let words = split_words(b"\xef\xbb\xbf-o \"a b\"\r\n'c\"d' e\\ f ''\r\n");
        assert_eq!(words, ["-o", "a b", "c\"d", "e f", ""]);
    }
}
