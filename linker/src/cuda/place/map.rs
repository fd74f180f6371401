//! The link map of a cubin, and what a script's budgets can see of it.

use super::kernels::{self, sizes};
use super::merged::{MergedOffset, SymbolValue};
use super::pieces::{Container, Content, Placement};
use super::{Memory, shared};
use crate::cuda::analyse::Analysis;
use crate::cuda::program::FunctionId;
use crate::cuda::program::roles::{Part, Role, Space, View};
use crate::input::object::SymbolRef;
use crate::layout::{OutputSection, PieceId};
use crate::report::map::{self, Located, Map};
use crate::resolve::Location;
use crate::script::shown;
use gpuld_formats::elf::Place;
use object::elf;

pub fn build(analysis: &Analysis, memory: &Memory, placement: &Placement) -> Map {
    let container = |space| placement.containers.get_index(space);
    let space = |section: &OutputSection| match section.space.and_then(container) {
        Some(Container::Section(Space::Global, _)) => "global".into(),
        Some(Container::Section(Space::Constant(bank), _)) => format!("constant{bank}"),
        Some(Container::Shared(_)) => "shared".into(),
        Some(Container::Code(_)) => "code".into(),
        _ => "none".into(),
    };
    let (objects, symbols) = (&analysis.program.resolution.objects, symbols(analysis, placement));
    let mut sections = map::sections(&placement.layout, objects, symbols, space);
    sections.retain(|section| !section.pieces.is_empty() || section.size != 0);
    // Each function is a section of the file and starts at 0, whatever rule gathered it.
    let (code, mut sections): (Vec<_>, Vec<_>) =
        sections.into_iter().partition(|section| section.space == "code");
    sections.extend(code.into_iter().flat_map(|section| section.pieces).map(|mut piece| {
        piece.symbols.iter_mut().for_each(|symbol| symbol.address -= piece.address);
        whole("code", map::Piece { address: 0, ..piece })
    }));
    for position in 0..memory.shared.windows.len() {
        sections.extend(kernel_sections(analysis, memory, position));
    }
    Map {
        target: analysis.target.arch.to_string(),
        sections,
        symbols: defined_symbols(analysis, memory),
        kernels: kernels::kernels(analysis, memory),
    }
}

fn whole(space: &str, piece: map::Piece) -> map::Section {
    let (name, size, align) = (piece.name.clone(), piece.size, piece.align);
    map::Section { name, space: space.into(), address: 0, size, align, pieces: vec![piece] }
}

fn symbols<'a>(analysis: &Analysis<'a>, placement: &Placement) -> Vec<Located<'a>> {
    let (program, layout) = (&analysis.program, &placement.layout);
    let pieces: foldhash::HashMap<Content, PieceId> =
        placement.pieces().map(|(id, content)| (content, id)).collect();
    let locate = |symbol: SymbolRef| {
        let entry = program.symbol(symbol);
        let (content, offset) = match (program.home(symbol), entry.place()) {
            (Some(Role::Merged(space)), Place::Section(index)) => {
                let section = program.object(symbol.file).section_id(index);
                (Content::Section(section, space), analysis.cuts.moved(section, entry.value())?)
            }
            (Some(Role::Own(function, Part::Code)), _) => (Content::Code(function), entry.value()),
            (_, Place::Common) => (Content::Common(symbol), 0),
            _ => (Content::SharedVariable(symbol), 0),
        };
        let piece = *pieces.get(&content).filter(|_| program.locate(symbol) != Location::Linker)?;
        let address = layout.address(piece)?.wrapping_add(offset);
        Some(Located { piece, name: entry.name(), address, size: entry.size() })
    };
    let mentions = program.resolution.objects.iter().flat_map(|object| {
        let named = object.symbols.iter().filter(|symbol| symbol.kind() != elf::STT_SECTION);
        named.map(|symbol| SymbolRef { file: object.id, index: symbol.index() })
    });
    program.once_each(mentions).filter_map(locate).collect()
}

/// The symbols that a script or the link has defined.
fn defined_symbols(analysis: &Analysis, memory: &Memory) -> Vec<map::Symbol> {
    let program = &analysis.program;
    let mut symbols = Vec::new();
    let mut add = |name: &[u8], at, size| {
        let (SymbolValue::In(MergedOffset { offset: [address, _], .. })
        | SymbolValue::Shared(address)
        | SymbolValue::Absolute(address)) = at;
        symbols.push(map::Symbol { name: shown(name).into(), address, size });
    };
    for (&symbol, &at) in &memory.merged.moved {
        if program.locate(symbol) == Location::Linker {
            add(program.symbol(symbol).name(), at, program.symbol(symbol).size());
        }
    }
    memory.merged.added.iter().for_each(|added| add(added.name, added.at, added.size));
    symbols.sort_by(|a, b| (a.address, &a.name).cmp(&(b.address, &b.name)));
    symbols
}

/// The shared memory and the constant banks of the kernel at this position.
fn kernel_sections(analysis: &Analysis, memory: &Memory, position: usize) -> Vec<map::Section> {
    let (program, kernel) = (&analysis.program, analysis.alive.kernels[position]);
    let piece = |symbol: SymbolRef, name: &[u8], address, size, align| {
        let file = Some(program.object(symbol.file).file.to_string());
        map::Piece { file, name: shown(name).into(), address, size, align, symbols: Vec::new() }
    };
    let bank = |function: FunctionId, part, address| {
        let section = program.part_in(View::Native, function, part)?;
        let symbol = program.symbol_of(function);
        Some(piece(symbol, section.name(), address, section.size(), section.align()))
    };
    let variable = |&shared::Variable { symbol, size, align, offset, .. }: &shared::Variable| {
        let (name, address) = (program.symbol(symbol).name(), offset.unwrap_or(0));
        let piece = piece(symbol, &[b".nv.shared.", name].concat(), address, size, align);
        let symbols = vec![map::Symbol { name: shown(name).into(), address, size }];
        map::Piece { symbols, ..piece }
    };
    let block = |function| bank(function, Part::Literals, memory.literals.offsets[&function]);
    let mut literals =
        Vec::from_iter(memory.literals.blocks(&analysis.alive, kernel).filter_map(block));
    literals.sort_by_key(|piece| piece.address);
    let pieces = [
        Vec::from_iter(bank(kernel, Part::Parameters, 0)),
        literals,
        memory.shared.of_kernel(position).into_iter().map(variable).collect(),
    ];
    let sections = sizes(analysis, memory, position).into_iter().zip(pieces);
    let describe = |((space, size), pieces): ((&str, u64), Vec<map::Piece>)| map::Section {
        name: format!(".nv.{space}.{}", shown(program.name(kernel))),
        space: space.into(),
        address: 0,
        size,
        align: pieces.iter().map(|piece| piece.align).fold(1, u64::max),
        pieces,
    };
    sections.filter(|((_, size), _)| *size != 0).map(describe).collect()
}
