//! Which functions a function calls, and whose addresses it hands out.
//!
//! There is no call instruction with a target in it. Code reads the PC, adds a constant, and jumps
//! to the sum, often much later: the address may be hoisted out of a loop, copied, or parked in a
//! lane of a VGPR. So a dataflow analysis follows addresses through registers. Only the low half
//! is followed, since it alone tells two functions apart. The analysis is conservative:
//! an address that is put to any other use has escaped, and a jump to anything but one
//! certain address is an indirect call.
//!
//! The pointer to the kernel's hidden arguments is followed in the same way, to the loads that use it.

use super::usage::{Callee, Convention, HiddenReads, Reference, Target};
use gpuld_formats::amdgpu::hardware::Family;
use gpuld_formats::amdgpu::isa::{File, Instruction, Op, Span};

/// Each pass carries addresses around one more level of loops.
const MAX_PASSES: usize = 12;
/// More addresses than this in registers at once are not worth following.
const MAX_HELD: usize = 256;

/// The SGPR in which a function is passed the pointer to the hidden arguments.
const HIDDEN_POINTER: u32 = 8;
/// Higher numbers name special registers.
const NUMBERED_SGPRS: u32 = 106;

#[derive(Default)]
pub struct Calls {
    pub hidden: HiddenReads,
    pub callees: Vec<Callee>,
    pub indirect: bool,
    pub falls_through: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Location {
    file: File,
    number: u32,
    lane: u32,
}

impl Location {
    fn of(span: Span) -> Self {
        Self { file: span.file, number: span.first, lane: 0 }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Address {
    /// As `s_getpc_b64` gave it.
    Pc(u32),
    /// Of the GOT slot that holds a function's address.
    Slot(u32),
    Code(Target),
    /// At this distance from the hidden arguments, or at one that is not known.
    Hidden(Option<i64>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Held {
    location: Location,
    address: Address,
    /// On every path to here, rather than on some.
    certain: bool,
}

type State = Vec<Held>;

/// The registers that hold addresses, modulo 64. Most instructions name none of them, and change nothing.
#[derive(Clone, Copy, Default)]
struct Watched {
    scalars: u64,
    vectors: u64,
}

impl Watched {
    fn of(state: &State) -> Self {
        let mut watched = Self::default();
        for &Held { location: Location { file, number, .. }, .. } in state {
            let set =
                if file == File::Scalar { &mut watched.scalars } else { &mut watched.vectors };
            *set |= 1 << (number % 64);
        }
        watched
    }

    #[inline]
    fn may_be_named_by(self, instruction: &Instruction) -> bool {
        let is_watched = |(span, _): (Span, bool)| {
            span.file != File::Scalar
                && self.vectors.rotate_right(span.first).trailing_zeros() < span.count
        };
        self.scalars & instruction.scalars != 0
            || (self.vectors != 0 && instruction.spans().any(is_watched))
    }
}

/// The pointer to the hidden arguments as the code receives it, unless no instruction names it.
fn entry_state(instructions: &[Instruction], convention: Convention) -> Option<Held> {
    let (number, offset) = match convention {
        Convention::Function => (HIDDEN_POINTER, 0),
        Convention::Kernel { arguments, .. } => {
            arguments.map(|(sgpr, start)| (sgpr, -i64::from(start)))?
        }
        Convention::Gcc => return None,
    };
    let (location, address) =
        (Location { file: File::Scalar, number, lane: 0 }, Address::Hidden(Some(offset)));
    let is_named = instructions.iter().any(|instruction| instruction.names(number));
    is_named.then_some(Held { location, address, certain: false })
}

/// As [`trace`], for code whose calls are known already.
pub fn hidden_reads(
    instructions: &[Instruction],
    convention: Convention,
    family: Family,
) -> HiddenReads {
    let traced =
        entry_state(instructions, convention).map(|_| trace(instructions, &[], convention, family));
    traced.unwrap_or_default().hidden
}

pub fn trace(
    instructions: &[Instruction],
    references: &[Reference],
    convention: Convention,
    family: Family,
) -> Calls {
    let size = instructions.last().map_or(0, Instruction::end);
    let mut tracer = Tracer {
        references,
        family,
        entry: entry_state(instructions, convention),
        return_address: if convention == Convention::Gcc { 18 } else { 30 },
        size,
        arrival_at: vec![NO_ARRIVAL; size as usize / 4],
        arrivals: Vec::new(),
        understood: vec![false; references.len()],
        calls: Calls::default(),
        unsettled: false,
        gave_up: false,
    };
    let mut skipped = Vec::new();
    for _ in 0..MAX_PASSES {
        skipped = tracer.pass(instructions);
        if !tracer.unsettled {
            break;
        }
    }
    // Code that no branch leads to may still be entered, through a label or a computed jump.
    for run in skipped {
        let mut state = State::new();
        for instruction in &instructions[run] {
            tracer.step(instruction, &mut state);
        }
    }
    tracer.finish()
}

const NO_ARRIVAL: u32 = u32::MAX;

struct Tracer<'r> {
    references: &'r [Reference],
    family: Family,
    entry: Option<Held>,
    /// The SGPR through which the calling convention returns.
    return_address: u32,
    size: u32,
    /// For each word of the code, the index in `arrivals` of what branches bring there.
    arrival_at: Vec<u32>,
    arrivals: Vec<State>,
    /// For each reference, whether it was seen to enter a register.
    understood: Vec<bool>,
    calls: Calls,
    /// A backward branch changed its target's state during this pass, so another pass is needed.
    unsettled: bool,
    gave_up: bool,
}

impl Tracer<'_> {
    /// Walks the code once, and returns the runs of instructions that nothing has led to.
    fn pass(&mut self, instructions: &[Instruction]) -> Vec<std::ops::Range<usize>> {
        self.unsettled = false;
        let mut skipped: Vec<std::ops::Range<usize>> = Vec::new();
        let mut state = State::from_iter(self.entry);
        let (mut watched, mut reached) = (Watched::of(&state), true);
        for (index, instruction) in instructions.iter().enumerate() {
            let arrival = self.arrival_at[instruction.offset as usize / 4];
            if let Some(arrived) = self.arrivals.get(arrival as usize) {
                if reached {
                    merge(&mut state, arrived);
                } else {
                    state.clone_from(arrived);
                    reached = true;
                }
                watched = Watched::of(&state);
            }
            if !reached {
                match skipped.last_mut() {
                    Some(run) if run.end == index => run.end += 1,
                    _ => skipped.push(index..index + 1),
                }
            } else if instruction.op().is_control() || watched.may_be_named_by(instruction) {
                reached = self.step(instruction, &mut state);
                watched = Watched::of(&state);
            }
        }
        self.calls.falls_through = reached;
        skipped
    }

    /// Applies one instruction, and returns whether the next one runs after it.
    fn step(&mut self, instruction: &Instruction, state: &mut State) -> bool {
        let op = instruction.op();
        match op {
            Op::End => return false,
            Op::Branch | Op::BranchIf => {
                let target = self.near_target(instruction);
                self.jump(instruction, target, state);
                return op == Op::BranchIf;
            }
            Op::AddPc => {
                let distance = instruction.constant(0);
                let local = distance.map(|by| Target::Offset(i64::from(instruction.end()) + by));
                let target = self.relocated_target(instruction).or(local);
                self.calls.indirect |= target.is_none();
                self.jump(instruction, target, state);
                return false;
            }
            Op::SetPc => {
                self.jump_through(instruction, state);
                return false;
            }
            Op::Call => {
                let target = self.near_target(instruction);
                self.note(target, true);
            }
            Op::SwapPc => self.call_through(instruction.register(1), state),
            _ => {}
        }
        if !self.follow_hidden(instruction, state) && !self.carry(instruction, state) {
            self.clobber(instruction, state);
        }
        if state.len() > MAX_HELD {
            self.gave_up = true;
            state.clear();
        }
        true
    }

    /// Applies a load through the pointer to the hidden arguments, or an addition to it; `false` if
    /// the instruction is neither.
    fn follow_hidden(&mut self, instruction: &Instruction, state: &mut State) -> bool {
        let sources = || instruction.spans().filter(|&(_, written)| !written).map(|(span, _)| span);
        let mut pointers = state.iter().filter_map(|held| {
            let Address::Hidden(offset) = held.address else { return None };
            let is_base =
                |span: &Span| span.file == File::Scalar && Location::of(*span) == held.location;
            Some((sources().find(is_base).filter(|span| span.count <= 2)?, offset))
        });
        let Some((base, offset)) = pointers.next() else { return false };
        let is_only_one = pointers.next().is_none();
        let Some((result, _)) = instruction.spans().find(|&(_, written)| written) else {
            return false;
        };
        let has_index = sources()
            .any(|span| span != base && (span.file != File::Scalar || span.first < NUMBERED_SGPRS));
        let offset = offset.filter(|_| is_only_one && !has_index);

        let scalar_offset = instruction.scalar_access_offset(self.family);
        let mut sum = None;
        if base.count == 2 && (scalar_offset.is_some() || instruction.is_global_access(self.family))
        {
            let read = match offset.zip(scalar_offset) {
                Some((offset, by)) => HiddenReads::of(offset + by, 4 * result.count),
                // The sizes of the grid are picked by an index. No pointer is read in halves.
                None if result.count == 1 => HiddenReads::default(),
                None => HiddenReads::UNKNOWN,
            };
            self.calls.hidden = self.calls.hidden.union(read);
        } else if matches!(instruction.op(), Op::Add | Op::AddPair) && result.file == File::Scalar {
            // Only the first additions are followed exactly, so that a loop cannot go on making new ones.
            let is_start = |&offset: &i64| {
                offset == 0
                    || self
                        .entry
                        .is_some_and(|entry| entry.address == Address::Hidden(Some(offset)))
            };
            let by = instruction.constant(2).or(instruction.constant(1));
            let address =
                Address::Hidden(offset.filter(is_start).zip(by).map(|(offset, by)| offset + by));
            sum = Some(Held { location: Location::of(result), address, certain: false });
        } else {
            return false;
        }
        state.retain(|held| !result.covers(held.location.file, held.location.number));
        state.extend(sum);
        true
    }

    /// Applies an instruction that makes or moves an address; `false` if it is not one.
    fn carry(&mut self, instruction: &Instruction, state: &mut State) -> bool {
        if instruction.op() == Op::Other {
            return false;
        }
        let Some(result) = instruction.register(0) else { return false };
        let lane =
            |span| Some(Location { lane: instruction.constant(2)? as u32, ..Location::of(span) });
        let source = instruction.register(1);
        let (from, to) = (source.map(Location::of), Location::of(result));
        let only_certain = || {
            let mut all = state.iter().filter(|held| Some(held.location) == from);
            Some(all.next().filter(|held| held.certain && all.next().is_none())?.address)
        };
        let is_overwritten = |at: Location| result.covers(at.file, at.number);
        let made = match instruction.op() {
            Op::WriteLane => {
                let Some(to) = lane(result) else { return false };
                copy(state, from, to, |at| at == to);
                return true;
            }
            _ if result.file != File::Scalar => return false,
            Op::ReadLane => {
                let Some(from) = source.and_then(lane) else { return false };
                copy(state, Some(from), to, is_overwritten);
                return true;
            }
            Op::Move if source.is_some_and(|span| span.file == File::Scalar) => {
                copy(state, from, to, is_overwritten);
                return true;
            }
            Op::GetPc => Some(Address::Pc(instruction.end())),
            Op::SwapPc | Op::Call => None,
            Op::Add | Op::AddPair => match only_certain() {
                Some(Address::Pc(pc)) => self.sum(instruction, pc),
                _ => return false,
            },
            Op::LoadPair => match only_certain() {
                Some(Address::Slot(id)) => Some(Address::Code(Target::Relocated(id))),
                _ => return false,
            },
            _ => return false,
        };
        state.retain(|held| !is_overwritten(held.location));
        state.extend(made.map(|address| Held { location: to, address, certain: true }));
        true
    }

    /// Applies any other instruction: what it reads escapes, and what it names is no longer known.
    fn clobber(&mut self, instruction: &Instruction, state: &mut State) {
        for (span, written) in instruction.spans() {
            let is_named = |held: &Held| span.covers(held.location.file, held.location.number);
            for held in state.iter_mut().filter(|held| is_named(held)) {
                held.certain = false;
                if !written {
                    self.note(held.address.target(), false);
                    if let Address::Hidden(_) = held.address {
                        self.calls.hidden = self.calls.hidden.union(HiddenReads::UNKNOWN);
                    }
                }
            }
        }
        for (span, _) in instruction.spans().filter(|&(_, written)| written) {
            state.retain(|held| !span.covers(held.location.file, held.location.number));
        }
    }

    /// What an addition to the PC gives; `None` for the address of data.
    fn sum(&mut self, instruction: &Instruction, pc: u32) -> Option<Address> {
        let reference = self.reference_in(instruction).map(|index| self.references[index]);
        let target = match reference {
            Some(_) => self.relocated_target(instruction)?,
            None => Target::Offset(i64::from(pc) + instruction.constant(2)?),
        };
        self.calls.callees.push(Callee { target, called: false, escapes: false });
        Some(match reference {
            Some(Reference { through_got: true, function: Some(id), .. }) => Address::Slot(id),
            _ => Address::Code(target),
        })
    }

    fn reference_in(&self, instruction: &Instruction) -> Option<usize> {
        let index = self.references.partition_point(|other| other.offset < instruction.offset);
        (self.references.get(index)?.offset < instruction.end()).then_some(index)
    }

    fn relocated_target(&mut self, instruction: &Instruction) -> Option<Target> {
        let index = self.reference_in(instruction)?;
        self.understood[index] = true;
        self.references[index].function.map(Target::Relocated)
    }

    /// Where a branch with a 16-bit distance leads.
    fn near_target(&mut self, instruction: &Instruction) -> Option<Target> {
        match self.reference_in(instruction) {
            Some(_) => self.relocated_target(instruction),
            None => Some(Target::Offset(
                i64::from(instruction.end()) + 4 * instruction.short_constant(),
            )),
        }
    }

    /// `s_setpc_b64`: a return, a long branch or a tail call.
    fn jump_through(&mut self, instruction: &Instruction, state: &State) {
        let register = instruction.register(0);
        let at = register.map(Location::of);
        let mut held = state.iter().filter(|held| Some(held.location) == at);
        match held.next() {
            Some(&Held { address: Address::Code(target), certain: true, .. }) => {
                self.jump(instruction, Some(target), state);
            }
            _ if register.is_some_and(|span| span.first == self.return_address) => {}
            _ => self.call_through(register, state),
        }
    }

    fn call_through(&mut self, register: Option<Span>, state: &State) {
        let at = register.map(Location::of);
        let mut known = false;
        for held in state.iter().filter(|held| Some(held.location) == at) {
            known |= held.certain && matches!(held.address, Address::Code(_));
            self.note(held.address.target(), true);
        }
        self.calls.indirect |= !known;
    }

    fn jump(&mut self, instruction: &Instruction, target: Option<Target>, state: &State) {
        let inside = |offset: i64| u32::try_from(offset).ok().filter(|&offset| offset < self.size);
        let Some(offset) = target.and_then(Target::offset).and_then(inside) else {
            return self.note(target, true);
        };
        let arrival = &mut self.arrival_at[offset as usize / 4];
        let changed = match self.arrivals.get_mut(*arrival as usize) {
            Some(arrived) => merge(arrived, state),
            None => {
                *arrival = self.arrivals.len() as u32;
                self.arrivals.push(state.clone());
                true
            }
        };
        self.unsettled |= changed && offset <= instruction.offset;
    }

    /// Records a call of `target`, or else that its address escapes.
    fn note(&mut self, target: Option<Target>, called: bool) {
        let callee = target.map(|target| Callee { target, called, escapes: !called });
        if callee.as_ref() != self.calls.callees.last() {
            self.calls.callees.extend(callee);
        }
    }

    fn finish(self) -> Calls {
        let lost = self.unsettled || self.gave_up;
        let mut calls = self.calls;
        for (reference, understood) in self.references.iter().zip(self.understood) {
            if let Some(id) = reference.function.filter(|_| !understood) {
                calls.callees.push(Callee {
                    target: Target::Relocated(id),
                    called: false,
                    escapes: true,
                });
            }
        }
        calls.callees.sort_unstable_by_key(|callee| callee.target);
        calls.callees.dedup_by(|next, kept| {
            let same = next.target == kept.target;
            kept.called |= same && next.called;
            kept.escapes |= same && next.escapes;
            same
        });
        // The target of a long branch is no function.
        let interior = 1..i64::from(self.size);
        calls.callees.retain(|callee| {
            callee.called || !callee.target.offset().is_some_and(|at| interior.contains(&at))
        });
        calls.callees.iter_mut().for_each(|callee| callee.escapes |= lost || !callee.called);
        calls.indirect |= lost;
        if lost {
            calls.hidden = calls.hidden.union(HiddenReads::UNKNOWN);
        }
        calls
    }
}

impl Address {
    fn target(self) -> Option<Target> {
        match self {
            Self::Pc(_) | Self::Hidden(_) => None,
            Self::Slot(id) => Some(Target::Relocated(id)),
            Self::Code(target) => Some(target),
        }
    }
}

/// Gives `to` what `from` holds, and forgets what the overwritten places held before.
fn copy(
    state: &mut State,
    from: Option<Location>,
    to: Location,
    is_overwritten: impl Fn(Location) -> bool,
) {
    let old_count = state.len();
    for index in 0..old_count {
        if Some(state[index].location) == from {
            state.push(Held { location: to, ..state[index] });
        }
    }
    let mut indices = 0..;
    state.retain(|held| indices.next() >= Some(old_count) || !is_overwritten(held.location));
}

/// Joins what another path holds into `state`, and returns whether that changed it.
fn merge(state: &mut State, other: &State) -> bool {
    let mut changed = false;
    for held in state.iter_mut().filter(|held| held.certain) {
        held.certain = other.contains(held);
        changed |= !held.certain;
    }
    for new in other {
        let same = |held: &Held| (held.location, held.address) == (new.location, new.address);
        if state.len() <= MAX_HELD && !state.iter().any(same) {
            state.push(Held { certain: false, ..*new });
            changed = true;
        }
    }
    changed
}
