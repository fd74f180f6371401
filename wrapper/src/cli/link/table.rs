//! Linker options as rows: spellings, help and effect in one place.
//!
//! Most options have an opposite and some change the meaning of the inputs after them, so the effects
//! run in command-line order, and the last word wins. The rows split a line themselves, since setting
//! up clap for them all takes longer than a small link. clap gives the help and words the errors.

use super::{Request, Value, common, gnu, lto, nvlink};
use crate::cli::args;
use clap::{Arg, ArgAction, Command, builder::ValueParser, error::ErrorKind};
use gpuld_linker::{Files, Result, Source};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

const INPUTS: &str = "FILE";

pub struct Row {
    /// Separated by spaces, without dashes. One dash or two may go before a long one.
    spellings: &'static str,
    effect: Effect,
    /// Only the rows that have this are listed by `--help`.
    help: Option<&'static str>,
}

enum Effect {
    Flag(fn(&mut Request)),
    /// The name of the value is in brackets if it may be left out; it must then follow an `=`.
    Valued(&'static str, fn(&mut Request, Value) -> Result<()>),
}

pub(super) const fn flag(spellings: &'static str, effect: fn(&mut Request)) -> Row {
    Row { spellings, effect: Effect::Flag(effect), help: None }
}

pub(super) const fn valued(
    spellings: &'static str,
    value: &'static str,
    effect: fn(&mut Request, Value) -> Result<()>,
) -> Row {
    Row { spellings, effect: Effect::Valued(value, effect), help: None }
}

/// Makes an effect that cannot fail out of an assignment or a call.
pub(super) fn done<T>(_: T) -> Result<()> {
    Ok(())
}

impl Row {
    pub const fn help(self, help: &'static str) -> Self {
        Self { help: Some(help), ..self }
    }

    fn id(&self) -> &'static str {
        self.spellings.split(' ').next().unwrap_or_default()
    }

    /// The row's value, given what follows its name in the same word.
    fn value<'w>(
        &self,
        attached: &'w [u8],
        words: &mut impl Iterator<Item = &'w [u8]>,
    ) -> Option<&'w [u8]> {
        match (&self.effect, attached) {
            (Effect::Flag(_), _) => attached.is_empty().then_some(attached),
            (Effect::Valued(name, _), []) if !name.starts_with('[') => words.next(),
            _ => Some(attached.strip_prefix(b"=").unwrap_or(attached)),
        }
    }

    fn arg(&self) -> Arg {
        let mut arg =
            Arg::new(self.id()).action(ArgAction::Append).value_parser(ValueParser::os_string());
        for spelling in self.spellings.split(' ') {
            arg = match spelling.parse::<char>() {
                Ok(short) if arg.get_short().is_none() => arg.short(short),
                Ok(short) => arg.short_alias(short),
                Err(_) if arg.get_long().is_none() => arg.long(spelling),
                Err(_) => arg.alias(spelling),
            };
        }
        arg = match self.effect {
            Effect::Flag(_) => arg.num_args(0).default_missing_value(""),
            Effect::Valued(name, _) if name.starts_with('[') => arg
                .value_name(name.trim_matches(['[', ']']))
                .num_args(0..=1)
                .require_equals(true)
                .default_missing_value(""),
            Effect::Valued(name, _) => arg.value_name(name).allow_hyphen_values(true),
        };
        match self.help {
            Some(help) => arg.help(help),
            None => arg.hide(true),
        }
    }
}

fn rows() -> impl Iterator<Item = &'static Row> {
    [common::ROWS, gnu::ROWS, nvlink::ROWS, lto::ROWS].into_iter().flatten()
}

pub fn command() -> Command {
    Command::new("gpuld link")
        .about("Link AMDGPU or NVIDIA device code. The inputs decide which")
        .after_help(
            "Most other options of ld.lld and nvlink work too; docs/link.md lists them.\n\n\
             Examples:\n  gpuld link -shared a.o b.o -o kernels.hsaco\n  gpuld link -arch=sm_80 a.cubin b.cubin -o kernels.cubin",
        )
        .disable_help_flag(true)
        .arg(Arg::new(INPUTS).action(ArgAction::Append).num_args(1..).value_parser(ValueParser::os_string()))
        .args(rows().map(Row::arg))
        .arg(Arg::new("help").long("help").action(ArgAction::Help).hide(true))
}

/// Options with their values, and input files, in their order.
pub(super) struct Line(Vec<(Option<&'static Row>, OsString)>);

impl Line {
    /// A request for help comes back as clap's error.
    pub fn split(words: Vec<OsString>) -> clap::error::Result<Self> {
        Self::read(&words).ok_or_else(|| {
            let unexplained =
                || command().error(ErrorKind::UnknownArgument, "invalid command line");
            args::split(command(), words).err().unwrap_or_else(unexplained)
        })
    }

    fn read(words: &[OsString]) -> Option<Self> {
        let mut line = Self(Vec::with_capacity(words.len()));
        let mut words = words.iter().map(|word| word.as_bytes());
        while let Some(word) = words.next() {
            match word {
                b"--" => words.by_ref().for_each(|file| line.push(None, file)),
                [b'-', option @ ..] if !option.is_empty() => line.option(option, &mut words)?,
                _ => line.push(None, word),
            }
        }
        Some(line)
    }

    /// `option` lacks its first dash. It is one long option if it can be, and else a run of short ones.
    fn option<'w>(
        &mut self,
        option: &'w [u8],
        words: &mut impl Iterator<Item = &'w [u8]>,
    ) -> Option<()> {
        let long = option.strip_prefix(b"-").unwrap_or(option);
        let (name, attached) = long.split_at(memchr::memchr(b'=', long).unwrap_or(long.len()));
        if let Some(row) = Some(name).filter(|name| name.len() > 1).and_then(find) {
            return row.value(attached, words).map(|value| self.push(Some(row), value));
        }
        let mut shorts = Some(option).filter(|_| long != b"help")?;
        while let Some((name, rest)) = shorts.split_at_checked(1) {
            let row = find(name)?;
            let attached;
            (attached, shorts) =
                if let Effect::Flag(_) = row.effect { (&[][..], rest) } else { (rest, &[][..]) };
            self.push(Some(row), row.value(attached, words)?);
        }
        Some(())
    }

    fn push(&mut self, row: Option<&'static Row>, value: &[u8]) {
        self.0.push((row, OsStr::from_bytes(value).to_owned()));
    }

    /// Whether it has the option whose first spelling this is.
    pub fn has(&self, option: &str) -> bool {
        self.0.iter().any(|(row, _)| row.is_some_and(|row| row.id() == option))
    }

    pub fn apply(self, request: &mut Request, files: &dyn Files) -> Result<()> {
        for (row, raw) in self.0 {
            match row.map(|row| (row.id(), &row.effect)) {
                None => request.add(Source::Path(raw.into())),
                Some((_, Effect::Flag(effect))) => effect(request),
                Some((option, Effect::Valued(_, effect))) => {
                    effect(request, Value { option, raw, files })?
                }
            }
        }
        Ok(())
    }
}

fn find(name: &[u8]) -> Option<&'static Row> {
    rows().find(|row| row.spellings.as_bytes().split(|&byte| byte == b' ').any(|it| it == name))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The options and values that clap finds, in order; `None` if it refuses the line.
    fn by_clap(words: &[OsString]) -> Option<Vec<(String, OsString)>> {
        let matches = args::split(command(), words.to_vec()).ok()?;
        let mut found = Vec::new();
        for id in matches.ids().map(clap::Id::as_str) {
            let places = matches.indices_of(id)?.zip(matches.get_many::<OsString>(id)?);
            found.extend(places.map(|(place, value)| (place, (id.to_owned(), value.clone()))));
        }
        found.sort();
        Some(found.into_iter().map(|(_, option)| option).collect())
    }

    #[test]
    fn lines_are_split_as_the_help_and_the_errors_assume() {
        let mut words = Vec::from(
            [
                "-",
                "--",
                "-help",
                "--help",
                "-sS",
                "-sofile",
                "-s=",
                "--o",
                "---o",
                "-o=",
                "-nonsense",
                "--nonsense",
            ]
            .map(String::from),
        );
        for row in rows() {
            let (first, last) = (row.id(), row.spellings.rsplit(' ').next().unwrap());
            words.extend([format!("-{first}"), format!("--{last}=a=b"), format!("-{first}=a")]);
        }
        for word in words {
            let line = ["in.o", &word, "-s", "next"].map(OsString::from);
            let name =
                |(row, value): (Option<&Row>, _)| (row.map_or(INPUTS, Row::id).into(), value);
            let ours = Line::read(&line).map(|line| line.0.into_iter().map(name).collect());
            assert_eq!(ours, by_clap(&line), "{word}");
        }
    }
}
