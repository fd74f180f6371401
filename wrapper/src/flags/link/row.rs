//! One option: its spellings, its help, and what it does to a request.

use super::request::Request;
use crate::flags::args::dashed;
use gpuld_linker::{Code, Diagnostic, Files, Result};
use std::ffi::OsString;
use std::path::PathBuf;

pub struct Row {
    /// Separated by spaces, without dashes. One dash or two may go before a long one.
    pub spellings: &'static str,
    pub action: Action,
    /// Only the rows that have this are listed by `--help`.
    pub help: Option<&'static str>,
}

pub enum Action {
    Flag(fn(&mut Request)),
    /// The name of the value is in brackets if it may be left out; it must then follow an `=`.
    Valued(&'static str, fn(&mut Request, Value) -> Result<()>),
}

pub const fn flag(spellings: &'static str, action: fn(&mut Request)) -> Row {
    Row { spellings, action: Action::Flag(action), help: None }
}

pub const fn valued(
    spellings: &'static str,
    value: &'static str,
    action: fn(&mut Request, Value) -> Result<()>,
) -> Row {
    Row { spellings, action: Action::Valued(value, action), help: None }
}

/// Makes an action that cannot fail out of an assignment or a call.
pub fn done<T>(_: T) -> Result<()> {
    Ok(())
}

impl Row {
    pub const fn help(self, help: &'static str) -> Self {
        Self { help: Some(help), ..self }
    }

    pub fn id(&self) -> &'static str {
        self.spellings.split(' ').next().unwrap_or_default()
    }
}

/// An option's value, with what it takes to read it.
pub struct Value<'v> {
    pub option: &'static str,
    pub raw: OsString,
    pub files: &'v dyn Files,
}

impl Value<'_> {
    pub fn invalid<T>(&self, expected: &str) -> Result<T> {
        let message = format!("invalid value '{}' for {}", self.raw.display(), dashed(self.option));
        Err(Diagnostic::error(Code::Usage, message)
            .help(format!("expected {expected}"))
            .unknown()
            .into())
    }

    pub fn text(&self) -> Result<String> {
        self.raw.to_str().map_or_else(|| self.invalid("UTF-8 text"), |text| Ok(text.to_owned()))
    }

    pub fn path(&self) -> PathBuf {
        self.raw.clone().into()
    }

    /// Decimal, or hexadecimal after `0x`.
    pub fn number(&self) -> Result<u64> {
        let text = self.text()?.to_ascii_lowercase();
        let parsed = text
            .strip_prefix("0x")
            .map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16));
        parsed.or_else(|_| self.invalid("a number"))
    }

    pub fn choice<T: Clone>(&self, choices: &[(&str, T)]) -> Result<T> {
        let chosen =
            choices.iter().find(|(name, _)| self.raw == *name).map(|(_, value)| Ok(value.clone()));
        let names = || {
            choices
                .iter()
                .map(|(name, _)| *name)
                .filter(|name| !name.is_empty())
                .collect::<Vec<_>>()
        };
        chosen.unwrap_or_else(|| self.invalid(&format!("one of {}", names().join(", "))))
    }
}
