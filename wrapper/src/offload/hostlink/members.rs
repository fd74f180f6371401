//! Which archive members the host linker is going to take, worked out before it runs.
//!
//! The device linker's own [`Selection`] has lld's rule: an archive serves the whole command line,
//! and the first one to offer a name supplies it. The other linkers' rules are expressed through it:
//!
//! - GNU ld and gold go through an archive's members again and again until none is taken, and then
//!   forget the archive. They treat a group of archives in the same way.
//! - mold picks one definition for each name before it takes anything, and prefers strong ones.
//!
//! These rules were found by probing GNU ld and gold 2.40, lld 22 and mold 1.10. No prediction is
//! complete, so [`check`](super::check) looks at the host linker's output afterwards.

use super::archives::Archives;
use super::symbols::{Global, globals, is_shared_library};
use foldhash::{HashMap, HashSet};
use gpuld_formats::FileKind;
use gpuld_linker::base::glob::Glob;
use gpuld_linker::base::workers::Workers;
use gpuld_linker::input::InputFile;
use gpuld_linker::input::extract::{Candidate, Mention, Role, Selection};
use std::ops::Range;
use std::path::PathBuf;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Family {
    /// GNU ld.
    Bfd,
    Gold,
    Lld,
    Mold,
    /// Gets the rules that take the most members.
    #[default]
    Unknown,
}

/// What a script or an option says about symbols. It acts like a small object file.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Statement {
    pub defines: Option<Vec<u8>>,
    pub refers: Vec<Vec<u8>>,
    /// The names in `DEFINED()`.
    pub tests: Vec<Vec<u8>>,
    /// `PROVIDE`: like an archive member, it counts only if its name is wanted.
    pub is_provided: bool,
}

/// The inputs of a host link, with archives opened.
#[derive(Default)]
pub struct HostInputs<'a> {
    pub family: Family,
    /// A shared library is linked on demand if the linker drops it, and its symbols, when it is not needed.
    pub files: Vec<InputFile<'a>>,
    /// The files of each outermost `--start-group`.
    pub groups: Vec<Range<usize>>,
    /// Each with the index of the file before which it takes effect.
    pub statements: Vec<(usize, Statement)>,
    /// `--undefined-glob`
    pub required_patterns: Vec<Vec<u8>>,
    /// `--wrap`: a reference to such a name means `__wrap_NAME`, and `__real_NAME` means the name.
    pub wrapped: Vec<Vec<u8>>,
    /// Whether a common symbol takes the member that has a real definition of it.
    pub replaces_commons: bool,
}

/// Names that no file spells out, by the name that they are derived from.
type Derived<'n> = HashMap<&'n [u8], Vec<u8>>;

impl HostInputs<'_> {
    /// For each file, whether the host link includes it.
    pub fn taken(&self, workers: &Workers) -> Vec<bool> {
        let mut symbols = workers.map(&self.files, globals);
        let wrappers: Derived =
            self.wrapped.iter().map(|name| (&name[..], [b"__wrap_", &name[..]].concat())).collect();
        if self.family != Family::Lld && !wrappers.is_empty() {
            self.redirect_wrapped(&mut symbols, &wrappers);
        }
        if self.family == Family::Mold {
            self.keep_best_definitions(&mut symbols);
        }
        // A common symbol asks for a second name, which only a real definition has.
        let commons =
            symbols.iter().flatten().filter(|symbol| symbol.is_common && self.replaces_commons);
        let real_names: Derived =
            commons.map(|symbol| (symbol.name, [symbol.name, b"\0"].concat())).collect();
        let candidates = self.candidates(&symbols, &real_names);

        let mut selection = Selection::new(&candidates);
        match self.family {
            Family::Bfd | Family::Gold => self.select_in_one_pass(&candidates, &mut selection),
            _ => self.order().into_iter().for_each(|candidate| selection.visit(candidate)),
        }
        for glob in self.required_patterns.iter().map(|pattern| Glob::new(pattern)) {
            let matching: Vec<_> =
                selection.names.all().iter().copied().filter(|name| glob.matches(name)).collect();
            matching.into_iter().for_each(|name| _ = selection.require(name));
        }
        // lld first resolves the names as they are written, and then adds what wrapping needs.
        for name in self.wrapped.iter().filter(|_| self.family == Family::Lld) {
            if selection.names.find(name).is_some() {
                selection.require(&wrappers[&name[..]]);
                if selection.names.find(&[b"__real_", &name[..]].concat()).is_some() {
                    selection.require(name);
                }
            }
        }
        selection.ids[..self.files.len()].iter().map(Option::is_some).collect()
    }

    fn redirect_wrapped<'n>(&self, symbols: &mut [Vec<Global<'n>>], wrappers: &'n Derived) {
        let is_spared = |file| self.family == Family::Mold && is_shared_library(file);
        let redirected = self.files.iter().zip(symbols).filter(|(file, _)| !is_spared(file));
        for symbol in
            redirected.flat_map(|(_, symbols)| symbols).filter(|symbol| !symbol.is_defined)
        {
            let real =
                symbol.name.strip_prefix(b"__real_").filter(|name| wrappers.contains_key(name));
            symbol.name =
                wrappers.get(symbol.name).map(Vec::as_slice).or(real).unwrap_or(symbol.name);
        }
    }

    /// Leaves each name only the definition that mold prefers. A common symbol that loses is a reference.
    fn keep_best_definitions(&self, symbols: &mut [Vec<Global>]) {
        let mut best = HashMap::default();
        for (index, (file, symbols)) in self.files.iter().zip(&*symbols).enumerate() {
            let is_library = file.on_demand || is_shared_library(file);
            for symbol in symbols.iter().filter(|symbol| symbol.is_defined) {
                let rank = (symbol.is_common, is_library, symbol.is_weak, index);
                let best = best.entry(symbol.name).or_insert(rank);
                *best = rank.min(*best);
            }
        }
        for (index, (file, symbols)) in self.files.iter().zip(symbols).enumerate() {
            for symbol in symbols {
                if symbol.is_defined && best[symbol.name].3 != index {
                    (symbol.is_defined, symbol.is_weak) = (false, !symbol.is_common);
                } else if !symbol.is_defined && is_shared_library(file) {
                    symbol.is_weak = false;
                }
            }
        }
    }

    /// The files, and after them the statements.
    fn candidates<'n>(
        &'n self,
        symbols: &[Vec<Global<'n>>],
        real_names: &'n Derived,
    ) -> Vec<Candidate<'n>> {
        // lld asks only the archives that follow the common symbol.
        let mut commons = HashSet::default();
        let files = self.files.iter().zip(symbols).map(|(file, symbols)| {
            commons
                .extend(symbols.iter().filter(|symbol| symbol.is_common).map(|symbol| symbol.name));
            let real_name = |symbol: &Global| {
                let is_too_early =
                    self.family == Family::Lld && file.on_demand && !commons.contains(symbol.name);
                let is_passed_over = is_too_early
                    || symbol.is_weak
                    || symbol.is_function && self.family == Family::Bfd;
                let counts = symbol.is_defined && !is_passed_over && !is_shared_library(file);
                let role = if symbol.is_common { Role::Reference } else { Role::Definition };
                Some(Mention::new(real_names.get(symbol.name).filter(|_| counts)?, role))
            };
            let mentions =
                symbols.iter().map(Global::mention).chain(symbols.iter().filter_map(real_name));
            Candidate { mentions: mentions.collect(), on_demand: file.on_demand }
        });
        let statements = self.statements.iter().map(|(_, statement)| {
            let defined = statement.defines.iter().map(|name| Mention::new(name, Role::Definition));
            let used = statement.refers.iter().map(|name| Mention::new(name, Role::Reference));
            Candidate { mentions: defined.chain(used).collect(), on_demand: statement.is_provided }
        });
        files.chain(statements).collect()
    }

    /// The index of the file that a candidate is, or that it stands before.
    fn position(&self, candidate: usize) -> usize {
        candidate.checked_sub(self.files.len()).map_or(candidate, |index| self.statements[index].0)
    }

    /// The candidates as the linker meets them.
    fn order(&self) -> Vec<usize> {
        let mut order = Vec::from_iter(0..self.files.len() + self.statements.len());
        order.sort_by_key(|&candidate| (self.position(candidate), candidate < self.files.len()));
        order
    }

    fn select_in_one_pass(&self, candidates: &[Candidate], selection: &mut Selection) {
        let mut archives = Archives::new(&self.files, candidates);
        let group = |candidate| {
            let position = self.position(candidate);
            let first = self.groups.partition_point(|group| group.end <= position);
            self.groups.get(first).filter(|group| group.contains(&position))
        };
        // One member stands for its archive.
        let mut stops = self.order();
        stops.dedup_by(|a, b| {
            archives.of(*a).is_some()
                && archives.of(*a) == archives.of(*b)
                && group(*a) == group(*b)
        });
        // Whatever is outside any group is a group of its own.
        for stops in stops.chunk_by(|&a, &b| group(a).is_some() && group(a) == group(b)) {
            let mut count = None;
            while count.replace(selection.order.len()) != Some(selection.order.len()) {
                stops.iter().for_each(|&stop| archives.search(stop, selection));
            }
        }
    }

    /// Adds a further mention of an archive, as a member of it that has no symbols.
    pub fn name_again(&mut self, archive: PathBuf) {
        self.files.push(InputFile {
            path: archive.into(),
            member: Some(b""),
            bytes: b"",
            kind: FileKind::Other,
            on_demand: true,
            from_library_search: false,
        });
    }
}
