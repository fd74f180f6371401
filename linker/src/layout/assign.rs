//! Gives everything an address, and every script symbol a value.
//!
//! A script may use a size or a symbol before the walk has reached it, so the walk is repeated
//! with the previous round's values until a round changes nothing. Only that round's errors count.

use super::model::{Item, Layout, Start, Step};
use crate::input::extract::GlobalId;
use crate::report::budgets::Budgets;
use crate::report::map::model::Kernel;
use crate::resolve::{Global, Resolution};
use crate::script::ast::{Expression, Statement};
use crate::script::eval::align_up;
use crate::script::eval::{Anchor, Failure, MAX_ROUNDS, OutputId, Sizes, Value, evaluate};
use crate::script::symbols::{ScriptSymbols, takes_effect};
use crate::script::{Script, shown};
use crate::{Code, Diagnostic, Errors, Result};
use std::cell::OnceCell;

/// What the back end tells the walk.
pub struct Setting<'s, 'a> {
    pub script: &'a Script,
    pub resolution: &'s Resolution<'a>,
    /// Where every location counter starts.
    pub origin: u64,
    pub sizes: Sizes,
    /// For budgets.
    pub kernels: &'s [Kernel],
    /// The value of a symbol that no script defines; `None` if it has none.
    pub value_of: &'s dyn Fn(&Layout, GlobalId, &Global) -> Option<Value>,
}

pub type Walker =
    for<'a> fn(&mut Layout<'a>, &mut ScriptSymbols<'a>, &Setting<'_, 'a>) -> Result<()>;

/// One round, in which whatever the walk has not reached yet is 0.
pub fn try_once<'a>(
    layout: &mut Layout<'a>,
    symbols: &mut ScriptSymbols<'a>,
    setting: &Setting<'_, 'a>,
) -> Result<()> {
    let mut walk = Walk::new(layout, symbols, setting);
    walk.round();
    walk.errors().check()
}

/// On errors the layout is still complete, so that a map can show what went wrong.
pub fn assign<'a>(
    layout: &mut Layout<'a>,
    symbols: &mut ScriptSymbols<'a>,
    setting: &Setting<'_, 'a>,
) -> Result<()> {
    let mut walk = Walk::new(layout, symbols, setting);
    let mut last = Vec::new();
    for _ in 0..MAX_ROUNDS {
        walk.round();
        let state = walk.state();
        if setting.script.is_empty() || state == last {
            return walk.errors().check();
        }
        last = state;
    }
    let error = Diagnostic::error(
        Code::Script,
        format!("addresses have not settled after {MAX_ROUNDS} rounds"),
    );
    Err(error.help("an address or a symbol in the script depends on itself").into())
}

#[derive(Clone, Copy, Default)]
pub(super) struct RegionState {
    pub origin: u64,
    pub length: u64,
    next: u64,
}

pub(super) struct Walk<'w, 'a> {
    pub layout: &'w mut Layout<'a>,
    pub symbols: &'w mut ScriptSymbols<'a>,
    pub setting: &'w Setting<'w, 'a>,
    /// By script symbol: this round has passed an assignment to it.
    pub assigned: Vec<bool>,
    pub regions: Vec<RegionState>,
    /// Anchored to the section that the walk is in, or was in last.
    pub dot: Value,
    budgets: OnceCell<Budgets<'w>>,
    previous: Option<OutputId>,
    failures: Vec<Failure>,
}

impl<'w, 'a> Walk<'w, 'a> {
    fn new(
        layout: &'w mut Layout<'a>,
        symbols: &'w mut ScriptSymbols<'a>,
        setting: &'w Setting<'w, 'a>,
    ) -> Self {
        let (assigned, regions) = (
            vec![false; symbols.len()],
            vec![RegionState::default(); setting.script.regions.len()],
        );
        Self {
            layout,
            symbols,
            setting,
            assigned,
            regions,
            dot: Value::default(),
            budgets: OnceCell::new(),
            previous: None,
            failures: Vec::new(),
        }
    }

    pub fn budgets(&self) -> &Budgets<'w> {
        self.budgets.get_or_init(|| Budgets::new(self.setting.script, self.setting.kernels))
    }

    fn round(&mut self) {
        self.failures.clear();
        (self.dot, self.previous) = (Value::anchored(self.setting.origin, Anchor::Start), None);
        for (index, region) in self.setting.script.regions.iter().enumerate() {
            let (origin, length) = (self.number(&region.origin), self.number(&region.length));
            self.regions[index] = RegionState { origin, length, next: origin };
        }
        self.assigned.fill(false);

        let steps = self.layout.steps.clone();
        let mut counters = foldhash::HashMap::default();
        let mut current = None;
        for (step, space) in steps.iter().zip(self.spaces(&steps)) {
            if space != current {
                counters.insert(std::mem::replace(&mut current, space), self.dot.number);
                self.dot.number = counters.get(&space).copied().unwrap_or(self.setting.origin);
            }
            match *step {
                Step::Section(id) => self.section(id),
                Step::Statement(statement) => self.statement(statement),
                Step::RelroEnd => {}
            }
        }
        let segments =
            self.setting.script.segments.iter().map(|rule| [&rule.flags, &rule.load_address]);
        let values =
            segments.map(|pair| pair.map(|expression| Some(self.number(expression.as_ref()?))));
        self.layout.segment_values = values.collect();
    }

    /// Whose location counter each step sees. Between sections, a move is meant for the section
    /// that follows, and a symbol for the one before.
    fn spaces(&self, steps: &[Step]) -> Vec<Option<usize>> {
        let space_of = |step: &Step| self.layout[step.section()?].space;
        let mut following = vec![None; steps.len() + 1];
        for (index, step) in steps.iter().enumerate().rev() {
            following[index] = space_of(step).or(following[index + 1]);
        }
        let mut current = following[0];
        let choose = |(step, following): (&Step, Option<usize>)| {
            let is_move = matches!(step, Step::Statement(Statement::Move(_)));
            current = if is_move { following } else { space_of(step) }.or(current);
            current
        };
        steps.iter().zip(following).map(choose).collect()
    }

    fn statement(&mut self, statement: &'a Statement) {
        if !takes_effect(statement, self.symbols) {
            return;
        }
        let Some(value) = self.value(statement.expression()) else { return };
        match statement {
            Statement::Move(_) => self.dot.number = value.number,
            Statement::Check(_) => {}
            Statement::Assign(assignment) => {
                if let Some((index, _, symbol)) = self.symbols.get_full_mut(&*assignment.name) {
                    (symbol.value, self.assigned[index]) = (value, true);
                }
            }
        }
    }

    fn section(&mut self, id: OutputId) {
        let resume = self.dot.number;
        let rule = self.layout[id].rule;
        let input_align = self.alignment(rule.and_then(|rule| rule.input_align.as_ref()));
        let least_align = self.alignment(rule.and_then(|rule| rule.align.as_ref()));
        let section = &self.layout[id];
        let of_pieces = input_align.map_or(section.input_align, |align| {
            let adopted = section.items[section.subaligned_items()..].iter().flat_map(Item::pieces);
            let of_listed = if section.is_subaligned { align } else { 1 };
            adopted.map(|&piece| self.layout[piece].align).fold(of_listed, u64::max)
        });
        self.layout[id].align = of_pieces.max(least_align.unwrap_or(1));

        self.begin(id);
        self.contents(id, input_align);
        let section = &mut self.layout[id];
        section.size =
            align_up(self.dot.number, section.pad_to.unwrap_or(1)).wrapping_sub(section.address);
        self.fill(id);
        self.consume_regions(id);
        if self.layout[id].space.is_none() {
            self.dot.number = resume;
        }
        self.previous = Some(id);
    }

    /// Sets the section's address and load address, and moves there.
    fn begin(&mut self, id: OutputId) {
        let section = &self.layout[id];
        let (rule, region, load_region, align) =
            (section.rule, section.region, section.load_region, section.align);
        if let Some(region) = region {
            self.dot.number = self.regions[region].next;
        }
        let (dot, page) = (self.dot.number, self.setting.sizes.max_page);
        let (wanted, is_exact) =
            match (section.space, section.start, rule.and_then(|rule| rule.address.as_ref())) {
                (None, ..) => (0, true),
                (_, Start::At(address), _) => (address, true),
                (_, _, Some(address)) => (self.number(address), true),
                (_, Start::Follows, _) => (dot, false),
                (_, Start::OnNewPage, _) => (align_up(dot, page), false),
                (_, Start::InNextPage, _) => (align_up(dot, page).wrapping_add(dot % page), false),
            };
        let address = if is_exact && self.setting.script.replaces_layout {
            wanted
        } else {
            align_up(wanted, align)
        };
        // Padding counts against the load region as well, which keeps the two in step.
        if let Some(load_region) = load_region.filter(|&load| Some(load) != region) {
            let next = &mut self.regions[load_region].next;
            *next = next.wrapping_add(address.wrapping_sub(wanted));
        }
        self.layout[id].address = address;
        self.dot = Value::anchored(address, Anchor::Section(id));

        // A section that says nothing of its load address follows its neighbour in the same region.
        let neighbour = self.previous.map(|previous| &self.layout[previous]);
        let neighbour =
            neighbour.filter(|other| other.region == region && other.load_region.is_none());
        let shift = neighbour.map_or(0, |other| other.load_address.wrapping_sub(other.address));
        self.layout[id].load_address =
            match (rule.and_then(|rule| rule.load_address.as_ref()), load_region) {
                (Some(explicit), _) => self.number(explicit),
                (None, Some(load_region)) if Some(load_region) == region => {
                    align_up(address, align)
                }
                (None, Some(load_region)) => align_up(self.regions[load_region].next, align),
                (None, None) => address.wrapping_add(shift),
            };
    }

    fn contents(&mut self, id: OutputId, input_align: Option<u64>) {
        let start = self.dot.number;
        let subaligned = self.layout[id].subaligned_items();
        let mut items = std::mem::take(&mut self.layout[id].items);
        for (index, item) in items.iter_mut().enumerate() {
            let input_align = input_align.filter(|_| index < subaligned);
            let before = self.dot.number;
            self.layout[id].size = before.wrapping_sub(start);
            match item {
                Item::Pieces(pieces) => {
                    for &piece in &*pieces {
                        let piece = &mut self.layout[piece];
                        let address = align_up(self.dot.number, input_align.unwrap_or(piece.align));
                        piece.offset = address.wrapping_sub(start);
                        // Saturating, so that `errors` sees an overflow at the section's end.
                        self.dot.number = address.max(self.dot.number).saturating_add(piece.size);
                    }
                }
                Item::Data { size, value, offset, number } => {
                    (*offset, *number) = (before.wrapping_sub(start), self.number(value));
                    self.dot.number = before.saturating_add(*size);
                }
                Item::Statement(statement) => {
                    self.statement(statement);
                    if self.dot.number < before {
                        let (name, to) = (shown(&self.layout[id].name), self.dot.number);
                        let message = format!(
                            "unable to move location counter backward in {name}, from {before:#x} to {to:#x}"
                        );
                        self.failures.push(Failure::new(statement.expression().span, message));
                        self.dot.number = before;
                    }
                }
            }
        }
        self.layout[id].items = items;
    }

    fn fill(&mut self, id: OutputId) {
        let Some(fill) = self.layout[id].rule.and_then(|rule| rule.fill.as_ref()) else { return };
        match u32::try_from(self.number(fill)) {
            Ok(pattern) => self.layout[id].fill = pattern.to_be_bytes(),
            Err(_) => {
                self.failures.push(Failure::new(fill.span, "a fill pattern must fit in 32 bits"))
            }
        }
    }

    fn consume_regions(&mut self, id: OutputId) {
        let section = &self.layout[id];
        let load_region = section.load_region.filter(|&region| Some(region) != section.region);
        for (region, start) in
            [(section.region, section.address), (load_region, section.load_address)]
        {
            let Some(index) = region else { continue };
            let RegionState { origin, length, next } = &mut self.regions[index];
            let shares_space = section.rule.is_some_and(|rule| rule.in_overlay);
            let end =
                if shares_space { start } else { start.max(*next) }.wrapping_add(section.size);
            *next = end.max(*next);
            if let Some(excess @ 1..) = end.wrapping_sub(*origin).checked_sub(*length) {
                let region = &self.setting.script.regions[index];
                let (name, region_name) = (shown(&section.name), shown(&region.name));
                let message = format!(
                    "section '{name}' will not fit in region '{region_name}': overflowed by {excess} bytes"
                );
                self.failures
                    .push(Failure { code: Code::Layout, ..Failure::new(region.span, message) });
            }
        }
    }

    fn value(&mut self, expression: &Expression) -> Option<Value> {
        evaluate(expression, self).map_err(|failure| self.failures.push(failure)).ok()
    }

    fn number(&mut self, expression: &Expression) -> u64 {
        self.value(expression).map_or(0, |value| value.number)
    }

    fn alignment(&mut self, expression: Option<&Expression>) -> Option<u64> {
        let align = self.number(expression?).max(1);
        if !align.is_power_of_two() {
            self.failures.push(Failure::new(expression?.span, "an alignment must be a power of 2"));
            return None;
        }
        Some(align)
    }

    /// All that an expression can read, apart from the offsets of pieces, which follow from it.
    fn state(&self) -> Vec<Value> {
        let of_sections = self
            .layout
            .sections
            .iter()
            .flat_map(|section| [section.address, section.load_address, section.size]);
        let of_regions = self.regions.iter().flat_map(|region| [region.origin, region.length]);
        of_sections
            .chain(of_regions)
            .map(Value::absolute)
            .chain(self.symbols.values().map(|symbol| symbol.value))
            .collect()
    }

    fn errors(self) -> Errors {
        let show = |Failure { span, code, message, notes }| {
            let mut error = Diagnostic { code, ..self.setting.script.error(span, message) };
            error.notes.extend(notes);
            error
        };
        let overflowing = self
            .layout
            .order()
            .map(|id| &self.layout[id])
            .find(|section| section.address.saturating_add(section.size) == u64::MAX);
        let overflow = overflowing.map(|section| {
            Diagnostic::error(
                Code::Layout,
                format!("section {} exceeds the address space", shown(&section.name)),
            )
        });
        Errors(self.failures.iter().cloned().map(show).chain(overflow).collect())
    }
}
