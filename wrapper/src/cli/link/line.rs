//! A linker's command line, split by the table of options.
//!
//! Most options have an opposite and some change the meaning of the inputs after them, so the effects
//! run in command-line order, and the last word wins. Setting clap up for all the options takes
//! longer than a small link, so it only gives the help and words the errors.

use super::table::{Effect, Row, command, rows};
use super::{Request, Value};
use clap::error::ErrorKind;
use gpuld_linker::{Files, Result, Source};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

/// Options with their values, and input files, in their order.
pub(super) struct Line(Vec<(Option<&'static Row>, OsString)>);

impl Line {
    /// A request for help comes back as clap's error.
    pub fn split(words: Vec<OsString>) -> clap::error::Result<Self> {
        Self::read(&words).ok_or_else(|| {
            let unexplained =
                || command().error(ErrorKind::UnknownArgument, "invalid command line");
            crate::flags::args::split(command(), words).err().unwrap_or_else(unexplained)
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

impl Row {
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
}

fn find(name: &[u8]) -> Option<&'static Row> {
    rows().find(|row| row.spellings.as_bytes().split(|&byte| byte == b' ').any(|it| it == name))
}

#[cfg(test)]
mod tests {
    use super::super::table::INPUTS;
    use super::*;

    /// The options and values that clap finds, in order; `None` if it refuses the line.
    fn by_clap(words: &[OsString]) -> Option<Vec<(String, OsString)>> {
        let matches = crate::flags::args::split(command(), words.to_vec()).ok()?;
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
