//! Errors about memory that does not fit, each with what takes the room.

use super::banks::BANK_SIZE;
use super::merged::{Merged, SymbolValue};
use super::pieces::{Container, Placement};
use super::{Memory, script_limits};
use crate::cuda::analyse::Analysis;
use crate::cuda::analyse::resources::limit_error;
use crate::cuda::program::roles::{Part, Space, View};
use crate::input::object::SymbolRef;
use crate::layout::{OutputId, OutputSection};
use crate::script::shown;
use crate::{Code, Diagnostic, Errors};
use gpuld_formats::cuda;
use gpuld_formats::elf::Place;

use std::cmp::Reverse;

/// How many of the largest contributors an error lists.
const LISTED: usize = 8;
/// Listing contributors takes a sort, so only this many errors get a list.
const EXPLAINED: usize = 100;

pub fn check(
    analysis: &Analysis,
    memory: &Memory,
    placement: &Placement,
    has_script: bool,
) -> Errors {
    let mut errors = Errors::default();
    let is_overfull =
        |merged: &&Merged| matches!(merged.space, Space::Constant(_)) && merged.size[0] > BANK_SIZE;
    let overfull = memory.merged.sections.iter().filter(is_overfull);
    errors.0.extend(overfull.map(|bank| too_much_constant(analysis, bank)));
    for (position, window) in memory.shared.windows.iter().enumerate() {
        if window.size > analysis.target.shared_limit() {
            errors.push(too_much_shared(analysis, memory, position, errors.0.len() < EXPLAINED));
        }
        if memory.literals.extent(&analysis.alive, analysis.alive.kernels[position]).0 > BANK_SIZE {
            errors.push(too_many_literals(analysis, memory, position, errors.0.len() < EXPLAINED));
        }
    }
    if memory.images.end_in(View::Native) > BANK_SIZE {
        let count = memory.images.references.len();
        let message =
            format!("{count} texture and surface references do not fit in constant bank 0");
        errors.push(Diagnostic::error(Code::ResourceLimit, message).help("use texture objects"));
    }
    if has_script {
        errors.0.extend(overlapping_sections(placement));
        errors.0.extend(addressed_code(placement));
        let mut positions = 0..memory.shared.windows.len();
        errors
            .0
            .extend(positions.find_map(|position| overlapping_shared(analysis, memory, position)));
    }
    errors.0.extend(misplaced_symbols(analysis, memory));
    errors
}

/// Adds the largest of `contributors`, which are sizes with symbols.
fn with_largest(
    analysis: &Analysis,
    mut error: Diagnostic,
    mut contributors: Vec<(u64, SymbolRef)>,
) -> Diagnostic {
    contributors.sort_by_key(|&(size, symbol)| (Reverse(size), symbol));
    let (listed, rest) = contributors.split_at(contributors.len().min(LISTED));
    for &(size, symbol) in listed {
        error.notes.push(format!("{size:>8} bytes  {}", analysis.program.describe(symbol)));
    }
    if !rest.is_empty() {
        let size: u64 = rest.iter().map(|&(size, _)| size).sum();
        error.notes.push(format!("{size:>8} bytes  in {} more", rest.len()));
    }
    error
}

fn too_much_constant(analysis: &Analysis, bank: &Merged) -> Diagnostic {
    let mut variables = Vec::new();
    for (object, section) in bank.pieces.iter().map(|&id| analysis.program.resolution.section(id)) {
        for symbol in object.symbols.iter() {
            if symbol.place() == Place::Section(section.index()) && symbol.size() != 0 {
                variables
                    .push((symbol.size(), SymbolRef { file: object.id, index: symbol.index() }));
            }
        }
    }
    let message = format!(
        "the program uses too much global constant data: {} bytes in {}, and the limit is {BANK_SIZE}",
        bank.size[0],
        shown(&bank.name)
    );
    with_largest(analysis, Diagnostic::error(Code::ResourceLimit, message), variables)
        .help("make the largest tables `__device__ const`, which has no such limit")
}

fn too_much_shared(
    analysis: &Analysis,
    memory: &Memory,
    position: usize,
    explained: bool,
) -> Diagnostic {
    let (size, limit) = (memory.shared.windows[position].size, analysis.target.shared_limit());
    let problem = format!("uses too much shared data: {size} bytes, and the limit is {limit}");
    let error = limit_error(&analysis.program, analysis.alive.kernels[position], problem);
    let variables = if explained { memory.shared.of_kernel(position) } else { Vec::new() };
    let gaps = size.saturating_sub(variables.iter().map(|variable| variable.size).sum());
    let contributors = variables.iter().map(|variable| (variable.size, variable.symbol));
    let mut error = with_largest(analysis, error, contributors.collect());
    if explained && gaps != 0 {
        error.notes.push(format!("{gaps:>8} bytes  in gaps, since a variable has one offset in all the kernels that use it"));
    }
    error.help("shrink the largest, or make it dynamic shared memory, which can be larger")
}

fn too_many_literals(
    analysis: &Analysis,
    memory: &Memory,
    position: usize,
    explained: bool,
) -> Diagnostic {
    let (program, kernel) = (&analysis.program, analysis.alive.kernels[position]);
    let (size, _) = memory.literals.extent(&analysis.alive, kernel);
    let problem = format!(
        "uses too much constant data for literals and switch tables: {size} bytes, and the limit is {BANK_SIZE}"
    );
    let block = |id| {
        Some((program.part_in(View::Native, id, Part::Literals)?.size(), program.symbol_of(id)))
    };
    let blocks =
        memory.literals.blocks(&analysis.alive, kernel).filter(|_| explained).filter_map(block);
    with_largest(analysis, limit_error(program, kernel, problem), blocks.collect())
        .help("compile the largest with -Xptxas --disable-optimizer-constants")
}

fn overlapping_sections(placement: &Placement) -> Vec<Diagnostic> {
    let holds_data =
        |&id: &OutputId| matches!(placement.container(id), Some(Container::Section(..)));
    let sections = placement.layout.order().filter(holds_data).map(|id| &placement.layout[id]);
    let mut sections: Vec<_> = sections.filter(|section| section.size != 0).collect();
    sections.sort_by_key(|section| (section.space, section.address));
    let clashes = sections
        .windows(2)
        .filter(|pair| pair[0].space == pair[1].space && pair[0].end() > pair[1].address);
    let describe = |pair: &[&OutputSection]| {
        let [first, second] = [pair[0], pair[1]].map(|section| {
            format!("{} [{:#x}, {:#x})", shown(&section.name), section.address, section.end())
        });
        Diagnostic::error(Code::Layout, format!("section {first} overlaps {second}"))
            .help("they are in one address space; move one of them")
    };
    clashes.map(describe).collect()
}

/// A section of functions before which the script has moved the location counter.
fn addressed_code(placement: &Placement) -> Option<Diagnostic> {
    let holds_code = |&id: &OutputId| matches!(placement.container(id), Some(Container::Code(_)));
    let code = placement.layout.order().filter(holds_code);
    let section = code.map(|id| &placement.layout[id]).find(|section| section.address != 0)?;
    let message = format!(
        "a cubin cannot express an absolute code address: the script puts {} at {:#x}",
        shown(&section.name),
        section.address
    );
    Some(Diagnostic::error(Code::Script, message).help(script_limits::CODE_HAS_NO_ADDRESS))
}

fn overlapping_shared(analysis: &Analysis, memory: &Memory, position: usize) -> Option<Diagnostic> {
    let variables = memory.shared.of_kernel(position);
    let pair = variables.windows(2).find(|pair| Some(pair[0].end()) > pair[1].offset)?;
    let [first, second] =
        [pair[0], pair[1]].map(|variable| analysis.program.describe(variable.symbol));
    let problem =
        format!("uses both {first} and {second}, which the script puts at the same offset");
    let error = limit_error(&analysis.program, analysis.alive.kernels[position], problem);
    Some(Diagnostic { code: Code::Layout, ..error.help("list the two in one output section") })
}

/// Symbols that a script has defined in another space than the code expects them in.
fn misplaced_symbols(analysis: &Analysis, memory: &Memory) -> Vec<Diagnostic> {
    let is_misplaced = |(&symbol, at): (&SymbolRef, &SymbolValue)| {
        let declared = analysis.program.symbol(symbol).other().0 & cuda::STO_SPACE;
        let actual = match *at {
            SymbolValue::Absolute(_) if declared != 0 => declared,
            SymbolValue::Absolute(_) => u8::MAX,
            SymbolValue::Shared(_) => cuda::STO_SHARED,
            SymbolValue::In(place) => memory.merged.get(place.section).space.symbol_bits(),
        };
        (declared != actual).then_some(symbol)
    };
    let mut misplaced: Vec<_> = memory.merged.moved.iter().filter_map(is_misplaced).collect();
    misplaced.sort_unstable();
    let describe = |symbol: SymbolRef| {
        let message = format!(
            "the memory space doesn't match for {}: the script defines it in another",
            analysis.program.describe(symbol)
        );
        Diagnostic::error(Code::SymbolMismatch, message)
            .symbol(analysis.program.symbol(symbol).name())
            .help("declare it __device__, __constant__ or __shared__, as its section is")
    };
    misplaced.into_iter().map(describe).collect()
}
