//! Cuts the live code into functions, which are the nodes of the call graph.

mod aliases;
pub mod code_place;
mod frame_sizes;
pub mod info;

use super::link::Link;
use crate::amdgpu::units::Unit;
use crate::graph::callgraph::Node;
use crate::input::object::{FileId, Object, SectionId};
use crate::resolve::{Location, Resolution, own_location};
use crate::{Errors, Result};
use aliases::Aliases;
use code_place::CodePlace;
use frame_sizes::FrameSizes;
use gpuld_formats::amdgpu::reloc;
use gpuld_formats::elf::{Place, Relocation, Section};
use gpuld_formats::names::demangle;
use info::Info;
use object::elf;
use std::ops::Range;
use std::sync::OnceLock;

/// The symbol type of a kernel in Mesa objects and in code object version 2.
const OLD_KERNEL: elf::SymbolType = elf::SymbolType(10);
/// `s_nop`, `s_code_end` and zeros.
const PADDING: [u32; 3] = [0xbf80_0000, 0xbf9f_0000, 0];

#[derive(Clone, Copy)]
pub struct Function {
    pub start: CodePlace,
    pub end: u64,
    /// Its index in the object's symbol table; 0 for code that has no symbol.
    pub symbol: u32,
    /// Without a stated size it may run on into the next function.
    pub sized: bool,
}

struct Body<'a> {
    function: Function,
    bytes: &'a [u8],
    /// Of its object's.
    relocations: Range<u32>,
}

/// The code of one object.
pub struct Code<'a> {
    /// Without overlap. They move to [`Functions`].
    functions: Vec<Body<'a>>,
    /// Sorted; without those for the high half of an address.
    relocations: Vec<(SectionId, Relocation)>,
    pub info: Info<'a>,
    frame_sizes: OnceLock<FrameSizes>,
    /// Some of it refers to another object.
    pub is_open: bool,
    /// Where the compiler's tables of LDS addresses lie.
    lds_tables: Vec<Range<CodePlace>>,
    /// It has symbols in LDS, which are the linker's to place.
    pub names_lds: bool,
}

pub struct Functions<'r, 'a> {
    link: &'r Link<'r, 'a>,
    resolution: &'r Resolution<'a>,
    /// By `FileId`.
    pub objects: Vec<Code<'a>>,
    /// By node. Nodes follow link order, as it was before any `-r`, since their order breaks ties.
    bodies: Vec<Body<'a>>,
    /// The nodes, sorted by place.
    by_place: Vec<Node>,
    /// By `SectionId`, and once more for the end: where its functions start in `by_place`.
    first_of_section: Vec<u32>,
    aliases: Aliases,
}

pub fn is_code(section: Section) -> bool {
    section.flags().contains(elf::SHF_EXECINSTR) && !section.data().is_empty()
}

impl<'r, 'a> Functions<'r, 'a> {
    pub fn find(link: &'r Link<'r, 'a>) -> Result<Self> {
        let _span = link.workers.span("find functions");
        let resolution = link.resolution;
        let mut objects = Errors::gather(
            link.workers.map(&resolution.objects, |object| Code::read(link, object)),
        )?;
        let mut bodies = Vec::with_capacity(objects.iter().map(|code| code.functions.len()).sum());
        objects.iter_mut().for_each(|code| bodies.extend(std::mem::take(&mut code.functions)));
        let mut by_place = Vec::from_iter(0..bodies.len() as Node);
        by_place.sort_by_key(|&node| bodies[node as usize].function.start);
        let mut first_of_section = Vec::with_capacity(resolution.section_count() + 1);
        for (position, &node) in (0..).zip(&by_place) {
            first_of_section
                .resize(bodies[node as usize].function.start.section.index() + 1, position);
        }
        first_of_section.resize(resolution.section_count() + 1, bodies.len() as u32);
        let aliases = aliases::find(link.config.script, resolution);
        Ok(Self { link, resolution, objects, bodies, by_place, first_of_section, aliases })
    }

    pub fn count(&self) -> usize {
        self.bodies.len()
    }

    pub fn file(&self, node: Node) -> FileId {
        self.resolution.owner(self.get(node).start.section)
    }

    pub fn unit(&self, node: Node) -> Unit {
        let CodePlace { section, offset } = self.get(node).start;
        self.link.unit_at(section, offset)
    }

    /// Whether the function looks up an LDS address in a table, by the number of its kernel.
    pub fn reads_lds_table(&self, node: Node) -> bool {
        let object = self.resolution.object(self.file(node));
        let tables = &self.objects[object.id.index()].lds_tables;
        let mut places =
            self.relocations(node).filter_map(|relocation| self.place_of(object, relocation));
        !tables.is_empty() && places.any(|place| tables.iter().any(|table| table.contains(&place)))
    }

    pub fn get(&self, node: Node) -> Function {
        self.bodies[node as usize].function
    }

    /// The function that holds a place, if that is live code.
    pub fn at(&self, place: CodePlace) -> Option<Node> {
        let [first, end] = [0, 1].map(|next| self.first_of_section[place.section.index() + next]);
        let nodes = &self.by_place[first as usize..end as usize];
        let node = *nodes[..nodes.partition_point(|&node| self.get(node).start <= place)].last()?;
        (place.offset < self.get(node).end).then_some(node)
    }

    /// The function that a relocation in `object` names.
    pub fn named_by(&self, object: &Object, relocation: &Relocation) -> Option<Node> {
        self.at(self.place_of(object, relocation)?)
    }

    fn place_of(&self, object: &Object, relocation: &Relocation) -> Option<CodePlace> {
        // The addend of a PC-relative literal also holds its distance from the PC, which is at
        // least 4. Taking off only that much leaves a place within the function's first words.
        let distance =
            if [reloc::REL32_LO, reloc::REL64].contains(&relocation.kind) { 4 } else { 0 };
        let addend = match object.symbols.get(relocation.symbol).kind() {
            elf::STT_SECTION => relocation.addend?.saturating_sub(distance).max(0),
            _ => 0,
        };
        CodePlace::of(self.locate(object, relocation.symbol), addend)
    }

    /// What a symbol stands for, seen through a script's aliases.
    pub fn locate(&self, object: &Object, symbol: u32) -> Location {
        let location = self.resolution.locate(object, symbol);
        let alias = object.global(symbol).filter(|_| location == Location::Linker);
        alias.and_then(|id| self.aliases.get(&id).copied()).unwrap_or(location)
    }

    /// The size of a function's frame, if its object happens to state it.
    pub fn stated_frame(&self, node: Node) -> Option<u32> {
        let file = self.file(node);
        let read = || frame_sizes::read(self.resolution.object(file));
        self.objects[file.index()].frame_sizes.get_or_init(read).get(&self.get(node).start).copied()
    }

    pub fn bytes(&self, node: Node) -> &'a [u8] {
        self.bodies[node as usize].bytes
    }

    pub fn relocations(&self, node: Node) -> impl Iterator<Item = &Relocation> + Clone {
        let Range { start, end } = self.bodies[node as usize].relocations;
        let all = &self.objects[self.file(node).index()].relocations;
        all[start as usize..end as usize].iter().map(|(_, relocation)| relocation)
    }

    /// The name as the object spells it, or the place of code that has none.
    pub fn symbol(&self, node: Node) -> Vec<u8> {
        let Function { start, symbol, .. } = self.get(node);
        let (object, section) = self.resolution.section(start.section);
        match symbol {
            0 => [section.name(), format!("+{:#x}", start.offset).as_bytes()].concat(),
            _ => object.symbols.get(symbol).name().to_vec(),
        }
    }

    pub fn name(&self, node: Node) -> String {
        demangle(&self.symbol(node))
    }
}

impl<'a> Code<'a> {
    fn read(link: &Link, object: &Object<'a>) -> Result<Self> {
        let info = object.file.blame(info::read(link.resolution, object))?;
        let mut starts = &starts(object, &info)[..];
        let in_lds =
            |symbol| matches!(link.resolution.locate(object, symbol), Location::Special { .. });
        let names_lds = (0..object.symbols.len()).any(in_lds);
        let mut code = Self {
            functions: Vec::new(),
            relocations: Vec::new(),
            info,
            frame_sizes: OnceLock::new(),
            is_open: false,
            lds_tables: lds_tables(object),
            names_lds,
        };
        for (id, section) in object.sections() {
            let own;
            (own, starts) = starts.split_at(
                starts.iter().take_while(|function| function.start.section == id).count(),
            );
            if is_code(section) && link.live.contains(id) {
                code.cut(id, section.data(), own);
                let relocations =
                    object.relocations(section.index()).filter(|entry| !is_high_half(entry));
                code.relocations.extend(relocations.map(|relocation| (id, relocation)));
            }
        }
        code.relocations.sort_by_key(|(section, relocation)| (*section, relocation.offset));
        for Body { function, relocations, .. } in &mut code.functions {
            let before = |offset| {
                let place = (function.start.section, offset);
                code.relocations
                    .partition_point(|(section, entry)| (*section, entry.offset) < place)
                    as u32
            };
            *relocations = before(function.start.offset)..before(function.end);
        }
        let units = &link.units[object.id.index()];
        code.functions.sort_by_key(|Body { function: Function { start, .. }, .. }| {
            units.original_order(start.section, start.offset)
        });
        let is_foreign = |symbol| link.resolution.winner(object, symbol).file != object.id;
        code.is_open = code.relocations.iter().any(|(_, relocation)| is_foreign(relocation.symbol));
        Ok(code)
    }

    /// Adds the functions of a section. Code that no symbol covers becomes a function too.
    fn cut(&mut self, section: SectionId, bytes: &'a [u8], starts: &[Function]) {
        let size = bytes.len() as u64;
        let mut covered = 0;
        for (index, &function) in starts.iter().enumerate() {
            let start = function.start.offset;
            if start < covered || start >= size {
                continue;
            }
            self.cover_gap(
                CodePlace { section, offset: covered },
                &bytes[covered as usize..start as usize],
            );
            let next =
                starts[index..].iter().map(|other| other.start.offset).find(|&next| next > start);
            covered = if function.sized { function.end } else { next.unwrap_or(size) }.min(size);
            self.add(
                Function { end: covered, ..function },
                &bytes[start as usize..covered as usize],
            );
        }
        self.cover_gap(CodePlace { section, offset: covered }, &bytes[covered as usize..]);
    }

    fn cover_gap(&mut self, start: CodePlace, bytes: &'a [u8]) {
        if bytes.as_chunks().0.iter().any(|&word| !PADDING.contains(&u32::from_le_bytes(word))) {
            let end = start.offset + bytes.len() as u64;
            self.add(Function { start, end, symbol: 0, sized: false }, bytes);
        }
    }

    fn add(&mut self, function: Function, bytes: &'a [u8]) {
        self.functions.push(Body { function, bytes, relocations: 0..0 });
    }
}

fn lds_tables(object: &Object) -> Vec<Range<CodePlace>> {
    // `llvm.amdgcn.lds.offset.table`, and the same with `dynlds`.
    const SUFFIX: &[u8] = b"lds.offset.table";
    if memchr::memmem::find(object.symbols.strings(), SUFFIX).is_none() {
        return Vec::new();
    }
    let tables = object.symbols.iter().filter(|symbol| symbol.name().ends_with(SUFFIX));
    let extents = tables.filter_map(|symbol| {
        let place = |offset| CodePlace::of(own_location(object, symbol), offset);
        Some(place(0)?..place(symbol.size().try_into().ok()?)?)
    });
    extents.collect()
}

/// Where functions may start, sorted, with the best name for each place first.
fn starts(object: &Object, info: &Info) -> Vec<Function> {
    let recorded = info.functions.iter().map(|record| Function {
        start: record.start,
        end: 0,
        symbol: 0,
        sized: false,
    });
    let named = object.symbols.iter().filter_map(|symbol| {
        let is_label = symbol.kind() == elf::STT_NOTYPE && !symbol.is_local();
        let Place::Section(index) = symbol.place() else { return None };
        (matches!(symbol.kind(), elf::STT_FUNC | OLD_KERNEL) || is_label).then(|| Function {
            start: CodePlace { section: object.section_id(index), offset: symbol.value() },
            end: symbol.value().saturating_add(symbol.size()),
            symbol: symbol.index(),
            sized: symbol.size() > 0,
        })
    });
    let mut starts: Vec<_> = named.chain(recorded).collect();
    starts.sort_by_key(|function| (function.start, std::cmp::Reverse(function.end)));
    starts
}

fn is_high_half(relocation: &Relocation) -> bool {
    [reloc::REL32_HI, reloc::GOTPCREL32_HI, reloc::ABS32_HI, reloc::NONE].contains(&relocation.kind)
}
