//! Gives each piece to an output section.

use super::matcher::Matcher;
use super::model::{Item, Layout, Piece, PieceId, Step};
use crate::base::workers::Workers;
use crate::input::object::Object;
use crate::script::Script;
use crate::script::ast::{Command, Content, Expression, InputRule, SectionRule, Sort, Term};
use crate::script::eval::OutputId;
use object::elf;
use std::borrow::Cow;
use std::cmp::Reverse;

/// A script's output sections, and the default ones beneath them, ready to be matched.
pub struct Rules<'a> {
    script: &'a Script,
    /// In order of precedence: those from `OVERWRITE_SECTIONS` first.
    sections: Vec<&'a SectionRule>,
    overwrite_count: usize,
    matcher: Matcher<'a>,
    has_keep: bool,
    defaults: Vec<&'a SectionRule>,
    default_matcher: Matcher<'a>,
}

pub struct Placed<'a> {
    pub layout: Layout<'a>,
    /// The pieces that `/DISCARD/` took.
    pub discarded: Vec<PieceId>,
    /// The pieces that no rule took, for [`Layout::adopt`].
    pub orphans: Vec<PieceId>,
}

/// Where an orphan goes.
pub enum Home<'a> {
    /// To the section of this name, which is made if there is none.
    Shared(Cow<'a, [u8]>),
    /// To a new section, even if another has the name.
    Alone(Cow<'a, [u8]>),
}

impl<'a> Rules<'a> {
    /// `defaults` is the back end's default script. With `short_names`, a pattern also matches a
    /// file by its name without folder or archive.
    pub fn new(
        script: &'a Script,
        defaults: &'a Script,
        objects: &[Object],
        short_names: bool,
    ) -> Self {
        let defaults: Vec<_> = defaults.sections().collect();
        // A default rule is in force anyway, so an overwrite that only repeats it changes nothing.
        let is_new = |rule: &&SectionRule| !defaults.iter().any(|default| default.restates(rule));
        let mut sections: Vec<_> = script.overwrites.iter().filter(is_new).collect();
        let overwrite_count = sections.len();
        for command in &script.commands {
            if let Command::Section(rule) = command
                && !sections[..overwrite_count].iter().any(|overwrite| overwrite.name == rule.name)
            {
                sections.push(rule);
            }
        }
        let matcher = Matcher::new(sections.iter().copied(), objects, short_names);
        let has_keep = matcher.entries.iter().any(|entry| entry.input.keep);
        let default_matcher = Matcher::new(defaults.iter().copied(), &[], false);
        Self { script, sections, overwrite_count, matcher, has_keep, defaults, default_matcher }
    }

    /// Whether any rule has a `KEEP`; if not, nothing need be asked of `keeps`.
    pub fn has_keep(&self) -> bool {
        self.has_keep
    }

    /// As in lld, `EXCLUDE_FILE` says where a piece does not go, not that it may be collected.
    pub fn keeps(&self, piece: &Piece) -> bool {
        self.matcher.first_even_if_excluded(piece, |entry, _| entry.input.keep).is_some()
    }

    /// The output section that the default script gives the piece to.
    #[inline]
    pub fn default_name(&self, piece: &Piece) -> Option<&'a [u8]> {
        let entry = self.default_matcher.first(piece, |_| true)?;
        Some(&self.defaults[self.default_matcher.entries[entry].section].name)
    }

    /// `sort` is `--sort-section`.
    pub fn place(
        &self,
        pieces: Vec<Piece<'a>>,
        sort: Option<Sort>,
        workers: &Workers,
    ) -> Placed<'a> {
        let (matches, refused) = self.match_all(&pieces, workers);
        let mut gathered = vec![Vec::new(); self.matcher.entries.len()];
        let mut placed = Placed {
            layout: Layout { pieces, ..Layout::default() },
            discarded: Vec::new(),
            orphans: Vec::new(),
        };
        for (entry, piece) in matches.into_iter().zip((0..).map(PieceId)) {
            entry.map_or(&mut placed.orphans, |entry| &mut gathered[entry]).push(piece);
        }

        let mut gathered = gathered.into_iter();
        let mut outputs = Vec::new();
        let mut classes: indexmap::IndexMap<&[u8], Vec<PieceId>> = Default::default();
        for (&rule, is_refused) in self.sections.iter().zip(refused) {
            let items = rule.contents.iter().map(|content| match content {
                Content::Statement(statement) => Item::Statement(statement),
                Content::Class(name) => {
                    Item::Pieces(classes.shift_remove(&**name).unwrap_or_default())
                }
                Content::Data { size, value } => {
                    Item::Data { size: *size, value, offset: 0, number: 0 }
                }
                Content::Inputs(input) => {
                    Item::Pieces(arrange(input, &mut gathered, sort, &placed.layout))
                }
            });
            let items: Vec<_> = items.collect();
            if rule.is_class {
                classes.insert(&rule.name, items.iter().flat_map(Item::pieces).copied().collect());
            }
            outputs.push((!rule.is_class).then(|| placed.add(rule, items, is_refused)).flatten());
        }
        placed.orphans.extend(classes.into_values().flatten());
        self.list_steps(&mut placed.layout, &outputs);
        placed
    }

    /// Each piece's entry, and for each section whether its `ONLY_IF_RO` or `ONLY_IF_RW` fails.
    fn match_all(&self, pieces: &[Piece], workers: &Workers) -> (Vec<Option<usize>>, Vec<bool>) {
        let mut refused = vec![false; self.sections.len()];
        if self.sections.is_empty() {
            return (vec![None; pieces.len()], refused);
        }
        let mut matches = workers.map(pieces, |piece| self.matcher.first(piece, |_| true));
        for (index, rule) in self.sections.iter().enumerate() {
            let Some(must_be_writable) = rule.only_if_writable else { continue };
            let is_taken = |entry: &Option<usize>| {
                entry.is_some_and(|entry| self.matcher.entries[entry].section == index)
            };
            let mut taken: Vec<_> =
                pieces.iter().zip(&mut matches).filter(|(_, entry)| is_taken(entry)).collect();
            if taken.iter().any(|(piece, _)| piece.has(elf::SHF_WRITE)) != must_be_writable {
                refused[index] = true;
                for (piece, entry) in &mut taken {
                    **entry = self.matcher.first(piece, |entry| !refused[entry.section]);
                }
            }
        }
        (matches, refused)
    }

    /// `outputs` are those of `self.sections`. An overwrite stands where the section that it
    /// replaces stood; the others are orphans.
    fn list_steps(&self, layout: &mut Layout<'a>, outputs: &[Option<OutputId>]) {
        let (overwrites, listed) = outputs.split_at(self.overwrite_count);
        let (mut overwrites, mut listed) = (overwrites.to_vec(), listed.iter().copied());
        for command in &self.script.commands {
            let step = match command {
                Command::Statement(statement) => Step::Statement(statement),
                Command::RelroEnd => Step::RelroEnd,
                Command::Section(rule) => {
                    let overwrite = self.sections[..self.overwrite_count]
                        .iter()
                        .position(|other| other.name == rule.name);
                    let output = overwrite
                        .map_or_else(|| listed.next().flatten(), |index| overwrites[index].take());
                    let Some(output) = output else { continue };
                    layout[output].is_orphan = false;
                    Step::Section(output)
                }
            };
            layout.steps.push(step);
        }
        layout.steps.extend(overwrites.into_iter().flatten().map(Step::Section));
    }
}

impl<'a> Placed<'a> {
    fn add(
        &mut self,
        rule: &'a SectionRule,
        items: Vec<Item<'a>>,
        is_refused: bool,
    ) -> Option<OutputId> {
        let pieces = items.iter().flat_map(Item::pieces);
        if rule.is_discard() || is_refused {
            self.discarded.extend(pieces);
            return None;
        }
        let output = self.layout.add_section(Cow::Borrowed(&rule.name), Some(rule));
        for &piece in pieces {
            self.layout[output].is_subaligned = rule.input_align.is_some();
            let piece = &mut self.layout[piece];
            piece.output = Some(output);
            // `SUBALIGN` holds for each merged string too, and merging comes before expressions.
            if let Some(Expression { term: Term::Number(align), .. }) = rule.input_align
                && piece.has(elf::SHF_MERGE)
                && align.is_power_of_two()
            {
                piece.align = align;
            }
        }
        self.layout[output].items = items;
        Some(output)
    }
}

impl<'a> Layout<'a> {
    /// Appends an orphan to its home. A section that is made for it becomes the last step.
    #[inline]
    pub fn adopt(&mut self, piece: PieceId, home: Home<'a>) -> OutputId {
        let output = match home {
            Home::Shared(name) => self.find(&name).ok_or(name),
            Home::Alone(name) => Err(name),
        };
        let output = output.unwrap_or_else(|name| {
            // A group's member stays on its own, so its name must not lead later pieces to it.
            let is_private = self[piece].has(elf::SHF_GROUP) && self.find(&name).is_none();
            let output = self.add_section(name, None);
            if is_private {
                self.by_name.remove(&self.sections[output.0 as usize].name);
            }
            self.steps.push(Step::Section(output));
            output
        });
        self.append(piece, output);
        output
    }

    #[inline]
    pub fn append(&mut self, piece: PieceId, output: OutputId) {
        self[piece].output = Some(output);
        let is_apart = self[output].items.len() == self[output].subaligned_items();
        match self[output].items.last_mut() {
            Some(Item::Pieces(run)) if !is_apart => run.push(piece),
            _ => self[output].items.push(Item::Pieces(vec![piece])),
        }
    }
}

/// Puts what each pattern of an input rule gathered in order. Neighbouring unsorted patterns
/// gather together, in input order: `*(.a .b)` interleaves where `*(.a) *(.b)` does not.
fn arrange(
    input: &InputRule,
    gathered: &mut impl Iterator<Item = Vec<PieceId>>,
    default: Option<Sort>,
    layout: &Layout,
) -> Vec<PieceId> {
    let mut arranged = Vec::new();
    for patterns in input.patterns.chunk_by(|a, b| a.sorts.is_empty() && b.sorts.is_empty()) {
        let mut run: Vec<_> = gathered.take(patterns.len()).flatten().collect();
        run.sort();
        let sorts = match *patterns[0].sorts {
            [] => [None, default],
            [Sort::None, ..] => [None, None],
            [outer] => [Some(outer), default],
            [outer, inner, ..] => [Some(outer), Some(inner)],
        };
        for sort in sorts.into_iter().rev().flatten() {
            match sort {
                Sort::Name => run.sort_by_key(|&piece| layout[piece].name),
                Sort::Alignment => run.sort_by_key(|&piece| Reverse(layout[piece].align)),
                Sort::InitPriority => run.sort_by_key(|&piece| init_priority(layout[piece].name)),
                Sort::Reverse => run.reverse(),
                Sort::None => {}
            }
        }
        arranged.extend(run);
    }
    arranged
}

/// The priority in a name like `.init_array.101`; lower runs first. `.ctors` count down.
pub fn init_priority(name: &[u8]) -> i64 {
    const LAST: i64 = 65536;
    let parsed = std::str::from_utf8(name).ok().and_then(|name| name.rsplit_once('.'));
    match parsed.map(|(stem, suffix)| (stem, suffix.parse::<i32>())) {
        Some((".ctors" | ".dtors", Ok(priority))) => LAST - 1 - i64::from(priority),
        Some((_, Ok(priority))) => priority.into(),
        _ => LAST,
    }
}
