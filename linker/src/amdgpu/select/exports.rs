//! Which symbols the loader sees, in which version, and which it may replace.

use crate::amdgpu::Symbolic;
use crate::amdgpu::config::Config;
use crate::base::glob::{Glob, GlobIndex};
use crate::input::extract::GlobalId;
use crate::input::object::split_version;
use crate::resolve::{Location, Resolution};
use crate::script::ast::{Statement, SymbolPattern};
use crate::script::shown;
use crate::{Code, Diagnostic, Errors, Report, Result};
use gpuld_formats::names::demangle;
use object::elf::{self, SymbolType};

const LOCAL: u16 = 0;
const GLOBAL: u16 = 1;
pub const FIRST_NAMED_VERSION: u16 = 2;
/// Added to a version that only a reference naming it can reach.
const NOT_DEFAULT: u16 = 0x8000;

pub struct Exports<'a> {
    config: &'a Config<'a>,
    /// By `GlobalId`; names that are defined later are beyond its end, and unversioned.
    versions: Vec<u16>,
    /// By `GlobalId`: a dynamic list or `--export-dynamic-symbol` names it.
    listed: Vec<bool>,
    /// Defined in `OVERWRITE_SECTIONS`, which lld reads only after it has chosen the exports.
    late: foldhash::HashSet<GlobalId>,
}

impl<'a> Exports<'a> {
    pub fn new(
        resolution: &Resolution,
        config: &'a Config<'a>,
        report: &mut Report,
    ) -> Result<Self> {
        let count = resolution.globals.len();
        let statements = config.script.overwrites.iter().flat_map(|rule| rule.statements());
        let assigned = statements.filter_map(Statement::target);
        let late = assigned
            .filter_map(|name| resolution.find(name))
            .filter(|&id| resolution.global(id).location == Location::Linker)
            .collect();
        let mut exports =
            Self { config, versions: vec![GLOBAL; count], listed: vec![false; count], late };
        if !config.relocatable {
            exports.assign_versions(resolution, report)?;
            exports.read_versions_in_names(resolution)?;
            exports.exclude_libraries(resolution);
            let given: Vec<_> = config
                .exports
                .patterns
                .iter()
                .map(|pattern| Glob::new(pattern.as_bytes()))
                .collect();
            let patterns =
                config.script.exported.iter().map(|pattern| (&pattern.glob, pattern.demangled));
            let patterns: Vec<_> = patterns.chain(given.iter().map(|glob| (glob, false))).collect();
            for_each_match(resolution, &patterns, |id, _| exports.listed[id.index()] = true);
        }
        Ok(exports)
    }

    /// An exact name beats a wildcard, which beats a lone `*`. Among exact names the first wins;
    /// among wildcards the last version does, and in it `global` beats `local`.
    fn assign_versions(&mut self, resolution: &Resolution, report: &mut Report) -> Result<()> {
        let script = self.config.script;
        let mut rules: Vec<(&SymbolPattern, u16)> = Vec::new();
        let mut precedences = Vec::new();
        for (index, node) in script.versions.iter().enumerate() {
            let version = if node.name.is_some() {
                FIRST_NAMED_VERSION.saturating_add(index as u16)
            } else {
                GLOBAL
            };
            let globals = node.globals.iter().map(|pattern| (pattern, version));
            for (pattern, version) in
                globals.chain(node.locals.iter().map(|pattern| (pattern, LOCAL)))
            {
                let (index, is_local) = (index as i64, version == LOCAL);
                precedences.push(match &pattern.glob {
                    glob if glob.is_literal() && node.name.is_none() => (0, 0, !is_local),
                    glob if glob.is_literal() => (0, index, is_local),
                    glob => (1 + u8::from(glob.matches_everything()), -index, is_local),
                });
                rules.push((pattern, version));
            }
        }
        let mut winners = vec![None; if rules.is_empty() { 0 } else { self.versions.len() }];
        let mut matched = vec![false; rules.len()];
        let patterns: Vec<_> =
            rules.iter().map(|(pattern, _)| (&pattern.glob, pattern.demangled)).collect();
        for_each_match(resolution, &patterns, |id, rule| {
            matched[rule] = true;
            let winner: &mut Option<usize> = &mut winners[id.index()];
            if let Some(other) = winner.filter(|&other| rules[other].1 != rules[rule].1)
                && [other, rule].iter().all(|&index| rules[index].0.glob.is_literal())
            {
                report.warn(script.error(
                    rules[rule.max(other)].0.span,
                    "this symbol already has another version",
                ));
            }
            if winner.is_none_or(|other| precedences[rule] < precedences[other]) {
                (*winner, self.versions[id.index()]) = (Some(rule), rules[rule].1);
            }
        });
        let unmatched = rules
            .iter()
            .zip(matched)
            .filter(|((pattern, _), matched)| !matched && pattern.glob.is_literal());
        let errors = unmatched.filter(|_| !self.config.exports.allow_undefined_version).map(
            |((pattern, _), _)| {
                let message = format!(
                    "version script assignment to '{}' failed: symbol not defined",
                    shown(pattern.glob.prefix())
                );
                script
                    .error(pattern.span, message)
                    .help("remove the name, or pass --undefined-version")
            },
        );
        Errors(errors.collect()).check()
    }

    /// `.symver` gives a definition a name such as `f@V1`, or `f@@V1` for the default version.
    fn read_versions_in_names(&mut self, resolution: &Resolution) -> Result<()> {
        let mut errors = Errors::default();
        for object in resolution.objects.iter().filter(|object| object.may_have_versions) {
            for symbol in object.symbols.iter() {
                let Some(id) =
                    object.global(symbol.index()).filter(|&id| resolution.global(id).is_defined())
                else {
                    continue;
                };
                let (_, Some(suffix)) = split_version(symbol.name()) else { continue };
                let (name, flag) =
                    suffix.strip_prefix(b"@").map_or((suffix, NOT_DEFAULT), |name| (name, 0));
                let declared = &self.config.script.versions;
                match declared.iter().position(|version| version.name.as_deref() == Some(name)) {
                    Some(index) => {
                        self.versions[id.index()] =
                            FIRST_NAMED_VERSION.saturating_add(index as u16) | flag
                    }
                    None if self.config.is_shared() && self.version(id) != LOCAL => {
                        let message = format!(
                            "{}: symbol {} has undefined version {}",
                            object.file,
                            shown(symbol.name()),
                            shown(name)
                        );
                        errors.push(
                            Diagnostic::error(Code::Script, message)
                                .file(&object.file)
                                .help("declare it in a version script"),
                        );
                    }
                    None => {}
                }
            }
        }
        errors.check()
    }

    fn exclude_libraries(&mut self, resolution: &Resolution) {
        let libraries = &self.config.exports.excluded_libraries;
        for (id, version) in
            resolution.global_ids().zip(&mut self.versions).filter(|_| !libraries.is_empty())
        {
            let Some(file) = resolution.source(id) else { continue };
            let archive = file.member.and(file.path.file_name());
            if archive.is_some_and(|name| {
                libraries.iter().any(|library| {
                    library == "ALL" || library.as_bytes() == name.as_encoded_bytes()
                })
            }) {
                *version = LOCAL;
            }
        }
    }

    pub fn version(&self, id: GlobalId) -> u16 {
        self.versions.get(id.index()).copied().unwrap_or(GLOBAL)
    }

    fn is_listed(&self, id: GlobalId) -> bool {
        self.listed.get(id.index()) == Some(&true)
    }

    /// Whether the output has the name as a local symbol.
    #[inline]
    pub fn is_local(&self, resolution: &Resolution, id: GlobalId) -> bool {
        let is_hidden =
            matches!(resolution.global(id).visibility, elf::STV_HIDDEN | elf::STV_INTERNAL);
        !self.config.relocatable && (is_hidden || self.version(id) == LOCAL)
    }

    /// Whether a definition is meant to be seen from outside.
    #[inline]
    pub fn is_exported(&self, resolution: &Resolution, id: GlobalId) -> bool {
        let exports_all = self.config.is_shared() || self.config.exports.export_dynamic;
        resolution.global(id).is_defined()
            && self.config.is_pic()
            && (exports_all || self.is_listed(id))
            && !self.late.contains(&id)
            && !self.is_local(resolution, id)
    }

    /// Whether references to a symbol of this type are left to the loader.
    pub fn is_preemptible(
        &self,
        resolution: &Resolution,
        id: GlobalId,
        kind: SymbolType,
        is_absolute: bool,
    ) -> bool {
        let (config, global) = (self.config, resolution.global(id));
        if !config.is_pic() || global.visibility != elf::STV_DEFAULT {
            return false;
        }
        if !global.is_defined() {
            // AMD's loader refuses any symbol that it cannot find, weak or not. Under
            // --no-undefined the user has said that it will be given none.
            let is_known_absent = config.repair && global.weak && config.reports_undefined();
            return config
                .exports
                .dynamic_undefined
                .unwrap_or(config.is_shared() && !is_known_absent);
        }
        // AMD's loader looks for an untyped symbol everywhere but in the file that defines it, and
        // adds the load address even to an absolute one.
        let is_lost_on_loader = config.repair && (kind == elf::STT_NOTYPE || is_absolute);
        let is_bound = match config.exports.symbolic {
            _ if config.exports.bind_unlisted => true,
            Symbolic::None => false,
            Symbolic::All => true,
            Symbolic::Functions => kind == elf::STT_FUNC,
            Symbolic::NonWeak => !global.weak,
            Symbolic::NonWeakFunctions => kind == elf::STT_FUNC && !global.weak,
        };
        config.is_shared()
            && self.is_exported(resolution, id)
            && !is_lost_on_loader
            && (!is_bound || self.is_listed(id))
    }
}

/// Calls `visit` with each defined symbol and the index of each pattern that it matches. The flag
/// beside a pattern says that it is for demangled names.
fn for_each_match(
    resolution: &Resolution,
    patterns: &[(&Glob, bool)],
    mut visit: impl FnMut(GlobalId, usize),
) {
    for demangled in [false, true] {
        let mut of_this_kind =
            patterns.iter().enumerate().filter(|(_, pattern)| pattern.1 == demangled).peekable();
        if of_this_kind.peek().is_none() {
            continue;
        }
        let index = GlobIndex::new(of_this_kind.map(|(number, &(glob, _))| (number, glob)));
        for id in resolution.global_ids().filter(|&id| resolution.global(id).is_defined()) {
            let readable = demangled.then(|| demangle(resolution.name(id)));
            let name = readable.as_ref().map_or(resolution.name(id), String::as_bytes);
            index.candidates(name, |number| {
                if patterns[number].0.matches(name) {
                    visit(id, number);
                }
            });
        }
    }
}
