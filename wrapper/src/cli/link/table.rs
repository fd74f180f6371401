//! Linker options as rows: spellings, help and effect in one place.

use super::{Request, Value, common, gnu, lto, nvlink};
use clap::{Arg, ArgAction, Command, builder::ValueParser};
use gpuld_linker::Result;

pub(super) const INPUTS: &str = "FILE";

pub struct Row {
    /// Separated by spaces, without dashes. One dash or two may go before a long one.
    pub(super) spellings: &'static str,
    pub(super) effect: Effect,
    /// Only the rows that have this are listed by `--help`.
    help: Option<&'static str>,
}

pub(super) enum Effect {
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

    pub fn id(&self) -> &'static str {
        self.spellings.split(' ').next().unwrap_or_default()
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

pub(super) fn rows() -> impl Iterator<Item = &'static Row> {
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
        .arg(Arg::new(INPUTS).help("Objects, archives and scripts").action(ArgAction::Append).num_args(1..).value_parser(ValueParser::os_string()))
        .args(rows().map(Row::arg))
        .arg(Arg::new("help").long("help").action(ArgAction::Help).hide(true))
}
