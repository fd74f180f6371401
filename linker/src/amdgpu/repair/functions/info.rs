//! An object's `.amdgpu.info` records, with their symbols and types looked up.

use super::code_place::CodePlace;
use crate::Result;
use crate::input::object::{Object, SectionId};
use crate::resolve::{Location, Resolution, own_location};
use gpuld_formats::Error;
use gpuld_formats::amdgpu::hardware::Registers;
use gpuld_formats::amdgpu::info::{self, Record, TypeName};
use gpuld_formats::amdgpu::reloc;
use gpuld_formats::elf::{Relocation, Section, string_at};
use object::elf;

#[derive(Default)]
pub struct Info<'a> {
    /// Sorted by start. After `-r` a function may have several.
    pub functions: Vec<Recorded<'a>>,
    /// The functions whose address this object takes, wherever they are defined, and their types.
    pub address_taken: Vec<(Relocation, &'a [u8])>,
}

/// What a function needs for itself.
pub struct Recorded<'a> {
    /// In its own object, whichever definition of its name wins.
    pub start: CodePlace,
    pub registers: Registers,
    pub frame: u32,
    pub dynamic_stack: bool,
    pub calls: Vec<Relocation>,
    pub indirect_calls: Vec<&'a [u8]>,
    /// Symbol indices.
    pub lds: Vec<u32>,
    /// A function that is only declared has a record too, with nothing but its type.
    complete: bool,
}

impl<'a> Info<'a> {
    pub fn of(&self, start: CodePlace) -> &[Recorded<'a>] {
        let rest = &self.functions[self.functions.partition_point(|record| record.start < start)..];
        &rest[..rest.partition_point(|record| record.start == start)]
    }
}

/// One `.amdgpu.info` section with what its records refer to.
struct Table<'a> {
    section: Section<'a>,
    relocations: Vec<Relocation>,
    strings: &'a [u8],
}

impl<'a> Table<'a> {
    fn all(object: &Object<'a>) -> impl Iterator<Item = Self> {
        let excluded =
            object.elf.sections().filter(|section| !section.flags().contains(elf::SHF_ALLOC));
        excluded
            .filter(|section| {
                section.kind() == elf::SHT_PROGBITS && section.name() == info::SECTION
            })
            .map(|section| {
                let mut relocations: Vec<_> = object.relocations(section.index()).collect();
                relocations.sort_by_key(|relocation| relocation.offset);
                Self { section, relocations, strings: strings(object) }
            })
    }

    fn relocation(&self, at: u64) -> Option<Relocation> {
        let index = self.relocations.binary_search_by_key(&at, |relocation| relocation.offset);
        Some(self.relocations[index.ok()?])
    }

    /// `None` where `-r` dropped the code that the record names.
    fn symbol(&self, at: u64) -> Option<Relocation> {
        self.relocation(at).filter(|entry| entry.kind == reloc::ABS64 && entry.symbol != 0)
    }

    /// Empty if the table is gone, as after lld's `-r`; such a type matches every other.
    fn type_name(&self, name: TypeName) -> &'a [u8] {
        string_at(self.strings, name.offset)
    }
}

fn strings<'a>(object: &Object<'a>) -> &'a [u8] {
    object.elf.section_by_name(info::STRINGS_SECTION).map_or(&[], |section| section.data())
}

pub fn read<'a>(resolution: &Resolution, object: &Object<'a>) -> gpuld_formats::Result<Info<'a>> {
    let mut found = Info::default();
    for table in Table::all(object) {
        let (mut subject, mut current) = (None, None);
        for record in info::records(table.section.data()) {
            let record = record?;
            if let Record::Function(at) | Record::Calls(at) | Record::UsesLds(at) = record
                && table.relocation(at).is_none()
            {
                return Err(Error::malformed(
                    ".amdgpu.info",
                    format!("the symbol at {at:#x} has no relocation"),
                ));
            }
            match record {
                Record::Function(at) => {
                    found.functions.extend(current.take());
                    subject = table.symbol(at);
                    current =
                        subject.and_then(|function| own_start(object, function)).map(Recorded::new);
                }
                Record::AddressTaken(name) => {
                    found
                        .address_taken
                        .extend(subject.map(|function| (function, table.type_name(name))));
                }
                record => current.iter_mut().for_each(|function| function.add(record, &table)),
            }
        }
        found.functions.extend(current);
    }
    found.functions.retain(|function| function.complete);
    found.functions.sort_by_key(|function| function.start);
    let mut variables = found.functions.iter().flat_map(|function| &function.lds);
    let is_elsewhere = |&&symbol: &&u32| {
        !matches!(resolution.locate(object, symbol), Location::Special { .. } | Location::Undefined)
    };
    match variables.find(is_elsewhere) {
        None => Ok(found),
        Some(&symbol) => {
            let name = object.symbol_name(symbol).escape_ascii();
            Err(Error::unsupported("LDS variable", format!("{name} is defined outside LDS")))
        }
    }
}

fn own_start(object: &Object, function: Relocation) -> Option<CodePlace> {
    CodePlace::of(own_location(object, object.symbols.get(function.symbol)), function.addend?)
}

impl<'a> Recorded<'a> {
    fn new(start: CodePlace) -> Self {
        Self {
            start,
            registers: Registers::default(),
            frame: 0,
            dynamic_stack: false,
            calls: Vec::new(),
            indirect_calls: Vec::new(),
            lds: Vec::new(),
            complete: false,
        }
    }

    fn add(&mut self, record: Record, table: &Table<'a>) {
        match record {
            Record::Flags { vcc, flat_scratch, dynamic_stack, .. } => {
                self.registers = Registers { vcc, flat_scratch, ..self.registers };
                self.dynamic_stack = dynamic_stack;
            }
            Record::Sgprs(count) => self.registers.sgprs = count,
            Record::Vgprs(count) => (self.registers.vgprs, self.complete) = (count, true),
            Record::Agprs(count) => self.registers.agprs = count,
            Record::Frame(bytes) => self.frame = bytes,
            Record::UsesLds(at) => self.lds.extend(table.symbol(at).map(|entry| entry.symbol)),
            Record::Calls(at) => self.calls.extend(table.symbol(at)),
            Record::CallsIndirectly(name) => self.indirect_calls.push(table.type_name(name)),
            Record::Function(_) | Record::AddressTaken(_) | Record::Unknown(_) => {}
        }
    }
}

/// The contents of each `.amdgpu.info` section in a `-r` output, whose `.amdgpu.strtab` is the
/// inputs' tables one after another.
///
/// Type offsets move with their table. The needs of a copy that lost are blanked, since its symbol
/// will name the winner.
pub fn relocatable_info(resolution: &Resolution) -> Result<Vec<(SectionId, Vec<u8>)>> {
    let (mut sections, mut base) = (Vec::new(), 0u32);
    for object in &resolution.objects {
        for table in Table::all(object) {
            let bytes = object.file.blame(rebase(resolution, object, &table, base))?;
            sections.push((object.section_id(table.section.index()), bytes));
        }
        base = base.wrapping_add(strings(object).len() as u32);
    }
    Ok(sections)
}

fn rebase(
    resolution: &Resolution,
    object: &Object,
    table: &Table,
    base: u32,
) -> gpuld_formats::Result<Vec<u8>> {
    let mut bytes = table.section.data().to_vec();
    let mut lost = false;
    for record in info::placed_records(table.section.data()) {
        let (at, record) = record?;
        match record {
            Record::Function(at) => {
                lost = table.symbol(at).is_some_and(|function| {
                    resolution.winner(object, function.symbol).file != object.id
                });
            }
            Record::CallsIndirectly(name) | Record::AddressTaken(name) => {
                let offset = if table.type_name(name).is_empty() {
                    u32::MAX
                } else {
                    name.offset.wrapping_add(base)
                };
                bytes[name.stored_at as usize..][..4].copy_from_slice(&offset.to_le_bytes());
            }
            _ => {}
        }
        if lost && !matches!(record, Record::Function(_) | Record::AddressTaken(_)) {
            bytes[at as usize] = info::BLANK_KIND;
        }
    }
    Ok(bytes)
}
