//! Which entries of the inputs' attributes, call graphs and prototypes stay in the output.

use super::sections::Linked;
use super::sections::is_kept;
use crate::cuda::analyse::calls::{Declaration, Entry, PrototypeId};
use crate::cuda::attributes::{self, records};
use crate::cuda::program::roles::View;
use crate::cuda::program::scan::Unit;
use crate::input::object::{Object, SymbolRef};
use gpuld_formats::cuda::callgraph;
use gpuld_formats::cuda::nvinfo::{self, Record};
use indexmap::IndexSet;

/// The records of an object's `.nv.info` that are still about something in the output.
pub fn module_records<'a>(
    linked: &Linked<'_, 'a>,
    view: View,
    object: &Object,
    unit: &Unit,
) -> Vec<Record<'a>> {
    let analysis = linked.analysis;

    let stays = |record: &Record| {
        let subject = attributes::symbols(*record).next();
        let function = subject
            .and_then(|index| analysis.program.function_at(SymbolRef { file: object.id, index }));
        let is_recomputed =
            matches!(record.attribute, nvinfo::MAX_STACK_SIZE | nvinfo::MIN_STACK_SIZE)
                && !analysis.target.relocatable;
        !is_recomputed && function.is_none_or(|function| analysis.alive.contains(function))
    };
    records(analysis.program.bytes_in(view, object.id, unit.info)).filter(stays).collect()
}

/// The functions that `.nv.prototype` lists, each with its prototype.
pub fn prototypes(linked: &Linked) -> Vec<(SymbolRef, u32)> {
    let (program, calls) = (&linked.analysis.program, &linked.analysis.calls);
    let mut is_listed = program.per_symbol(false);
    for entry in calls.entries.iter().filter(|entry| entry.part == callgraph::Part::AddressTaken) {
        is_listed[entry.from] = true;
    }
    let mut listed = Vec::new();
    for &Declaration { symbol, prototype, .. } in &calls.declarations {
        let symbol = program.winner(symbol);
        // A kernel's prototype is empty, and only the call graph gives it.
        let is_empty = calls.prototypes[prototype as usize].is_empty();
        if !is_empty && !std::mem::replace(&mut is_listed[symbol], true) {
            listed.extend(is_kept(linked, symbol).then_some((symbol, prototype)));
        }
    }
    listed.sort_by_cached_key(|&(symbol, _)| program.first_mention(symbol));
    listed
}

/// The entries of `.nv.callgraph`, in order.
pub fn call_graph(linked: &Linked) -> Vec<Entry> {
    let (program, calls) = (&linked.analysis.program, &linked.analysis.calls);
    let is_kept = |symbol| is_kept(linked, symbol);
    let stays = |entry: &&Entry| is_kept(entry.from) && entry.to.function().is_none_or(is_kept);
    let mut entries: Vec<_> = calls.entries.iter().rev().filter(stays).copied().collect();
    entries.sort_by_cached_key(|entry| (entry.part as u8, program.first_mention(entry.from)));
    entries
}

/// The prototypes that the two tables name, in the order of their first use.
pub fn used_prototypes(linked: &Linked) -> IndexSet<PrototypeId> {
    let of_calls = call_graph(linked).into_iter().filter_map(|entry| entry.to.prototype());
    of_calls.chain(prototypes(linked).into_iter().map(|(_, prototype)| prototype)).collect()
}
