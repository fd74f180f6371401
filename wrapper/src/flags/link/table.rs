//! All the rows, with what holds for each group of them.

use super::row::{Action, Row};
use super::{codegen, common, gnu, nvlink};
use clap::{Arg, ArgAction, Command, builder::ValueParser};
use gpuld_linker::input::Vendor::{self, Amdgpu, Cuda};

pub struct Group {
    /// The only kind of link in which the options do anything. In the other they get a warning.
    pub vendor: Option<Vendor>,
    /// What the options do besides shaping the image. The library refuses those that have this.
    pub side_effect: Option<&'static str>,
    rows: &'static [Row],
}

const WRITES: Option<&str> = Some("writes a file");
const PRINTS: Option<&str> = Some("prints");
const COMPILES: Option<&str> = Some("starts a compiler");

#[rustfmt::skip]
const GROUPS: &[Group] = &[
    Group { rows: common::LINK,       vendor: None,         side_effect: None },
    Group { rows: common::FILES,      vendor: None,         side_effect: WRITES },
    Group { rows: common::PRINTING,   vendor: None,         side_effect: PRINTS },
    Group { rows: gnu::LINK,          vendor: Some(Amdgpu), side_effect: None },
    Group { rows: gnu::IGNORED,       vendor: None,         side_effect: None },
    Group { rows: nvlink::LINK,       vendor: Some(Cuda),   side_effect: None },
    Group { rows: nvlink::FILES,      vendor: Some(Cuda),   side_effect: WRITES },
    Group { rows: nvlink::PRINTING,   vendor: Some(Cuda),   side_effect: PRINTS },
    Group { rows: nvlink::PROGRAMS,   vendor: Some(Cuda),   side_effect: COMPILES },
    Group { rows: codegen::SETTINGS,  vendor: None,         side_effect: None },
    Group { rows: codegen::FILES,     vendor: None,         side_effect: WRITES },
    Group { rows: codegen::PROGRAMS,  vendor: None,         side_effect: COMPILES },
];

/// One name of an option, without dashes.
#[derive(Clone, Copy)]
pub struct Spelling {
    pub name: &'static str,
    pub row: &'static Row,
    pub group: &'static Group,
}

pub fn spellings() -> impl Iterator<Item = Spelling> {
    rows().flat_map(|(group, row)| {
        row.spellings.split(' ').map(move |name| Spelling { name, row, group })
    })
}

fn rows() -> impl Iterator<Item = (&'static Group, &'static Row)> {
    GROUPS.iter().flat_map(|group| group.rows.iter().map(move |row| (group, row)))
}

/// For the help and the manual. Setting clap up takes longer than a small link, so it parses nothing.
pub fn command() -> Command {
    Command::new("gpuld link")
        .about("Link AMDGPU or NVIDIA device code. The inputs decide which")
        .after_help(
            "Most other options of ld.lld and nvlink work too; docs/link.md lists them.\n\n\
             Examples:\n  gpuld link -shared a.o b.o -o kernels.hsaco\n  gpuld link -arch=sm_80 a.cubin b.cubin -o kernels.cubin",
        )
        .disable_help_flag(true)
        .arg(Arg::new("FILE").help("Objects, archives and scripts").action(ArgAction::Append).num_args(1..).value_parser(ValueParser::os_string()))
        .args(rows().map(|(_, row)| arg(row)))
}

fn arg(row: &Row) -> Arg {
    let mut arg =
        Arg::new(row.id()).action(ArgAction::Append).value_parser(ValueParser::os_string());
    for spelling in row.spellings.split(' ') {
        arg = match spelling.parse::<char>() {
            Ok(short) if arg.get_short().is_none() => arg.short(short),
            Ok(short) => arg.short_alias(short),
            Err(_) if arg.get_long().is_none() => arg.long(spelling),
            Err(_) => arg.alias(spelling),
        };
    }
    arg = match row.action {
        Action::Flag(_) => arg.num_args(0).default_missing_value(""),
        Action::Valued(name, _) if name.starts_with('[') => arg
            .value_name(name.trim_matches(['[', ']']))
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value(""),
        Action::Valued(name, _) => arg.value_name(name).allow_hyphen_values(true),
    };
    match row.help {
        Some(help) => arg.help(help),
        None => arg.hide(true),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_spelling_is_in_two_rows() {
        let mut seen = std::collections::HashSet::new();
        for spelling in super::spellings().map(|spelling| spelling.name) {
            assert!(seen.insert(spelling), "{spelling}");
        }
    }
}
