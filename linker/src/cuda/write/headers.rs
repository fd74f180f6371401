//! The section headers and the program headers.

use super::outline::{Class, SectionEntry};
use super::sections::{CubinSection, Key, Table};
use super::symbols;
use super::tables::Tables;
use crate::cuda::analyse::Analysis;
use crate::cuda::place::pieces::GLOBAL_FLAGS;
use crate::cuda::program::FunctionId;
use crate::cuda::program::roles::{Part, Space, View};
use crate::cuda::relocate::fixups::RelocationTable::{self, Rel, Rela, Resolved};
use gpuld_formats::cuda::{self, note};

use object::elf::{self, ProgramFlags, SectionFlags, SectionType};
use object::write::elf::{ProgramHeader, SectionHeader};

pub const PROGRAM_HEADER_SIZE: u64 = 56;

fn header(sh_type: SectionType, sh_flags: SectionFlags, sh_addralign: u64) -> SectionHeader {
    SectionHeader {
        sh_name: 0,
        sh_type,
        sh_flags,
        sh_addr: 0,
        sh_offset: 0,
        sh_size: 0,
        sh_link: 0,
        sh_info: 0,
        sh_addralign,
        sh_entsize: 0,
    }
}

/// The header of a table whose entries have one size.
fn array_header(kind: SectionType, sh_link: u32, sh_entsize: u64, align: u64) -> SectionHeader {
    SectionHeader { sh_link, sh_entsize, ..header(kind, NO_FLAGS, align) }
}

/// The section type for a view.
fn by_view(view: View, native: SectionType, mercury: SectionType) -> SectionType {
    if view == View::Native { native } else { mercury }
}

const NO_FLAGS: SectionFlags = SectionFlags(0);

impl Tables<'_, '_, '_> {
    fn section_index(&self, key: Key, view: View) -> u32 {
        self.outline.section_index(self.linked, key.in_view(view))
    }

    /// All of a header but its name, its place and, for what the link generates, its size.
    pub fn header(&self, section: CubinSection) -> SectionHeader {
        let CubinSection { key, relocations, view } = section;
        let mut header = match (key, relocations) {
            (_, Some(table)) => self.relocation_header(key, view, table),
            (Key::Table(table), _) => self.table_header(table, view),
            (Key::Own(function, part), _) => self.own_header(function, part, view),
            (Key::Merged(id), _) => {
                let merged = self.linked.merged(id);
                let kind = match (view, merged.space) {
                    (View::Mercury, Space::Constant(3)) => cuda::SHT_MERCURY_CONSTANTS,
                    _ => merged.kind,
                };
                let sh_size = merged.size[view as usize];
                SectionHeader { sh_size, ..header(kind, merged.flags, merged.align) }
            }
        };
        let is_loaded = header.sh_flags.0 & elf::SHF_ALLOC.0 != 0;
        if view == View::Mercury {
            header.sh_flags |= cuda::SHF_MERCURY;
        } else if is_loaded && !self.linked.analysis.target.relocatable {
            let is_zeroed = cuda::occupies_no_file_space(header.sh_type);
            header.sh_type = if is_zeroed { elf::SHT_NOBITS } else { elf::SHT_PROGBITS };
        }
        header
    }

    fn relocation_header(&self, key: Key, view: View, table: RelocationTable) -> SectionHeader {
        let (kind, sh_entsize) = match (view, table) {
            (View::Mercury, _) => (cuda::SHT_MERCURY_RELA, 24),
            (_, Rel) => (elf::SHT_REL, 16),
            (_, Rela) => (elf::SHT_RELA, 24),
            (_, Resolved) => (cuda::SHT_RESOLVED_RELA, 24),
        };
        let is_for_slots = table == Rel && self.linked.has_image_slots(key);
        let sh_flags = if is_for_slots { NO_FLAGS } else { elf::SHF_INFO_LINK };
        let symbols = self.section_index(Key::Table(Table::Symbols), view);
        let sh_info = self.section_index(key, view);
        SectionHeader { sh_flags, sh_info, ..array_header(kind, symbols, sh_entsize, 8) }
    }

    fn table_header(&self, table: Table, view: View) -> SectionHeader {
        let index = |table| self.section_index(Key::Table(table), view);
        let sh_link = index(Table::Symbols);
        match table {
            Table::SectionNames | Table::Strings => header(elf::SHT_STRTAB, NO_FLAGS, 1),
            Table::Symbols => {
                let kind = by_view(view, elf::SHT_SYMTAB, cuda::SHT_MERCURY_SYMTAB);
                array_header(kind, index(Table::Strings), symbols::ENTRY_SIZE, 8)
            }
            Table::SymbolIndices => array_header(elf::SHT_SYMTAB_SHNDX, sh_link, 4, 4),
            Table::Tools => header(elf::SHT_NOTE, note::SHF_TOOLS, 4),
            Table::Target => {
                let (sh_link, sh_info) = (index(Table::Tools), index(Table::Compat));
                let flags =
                    note::SHF_TARGET | if sh_info == 0 { NO_FLAGS } else { elf::SHF_INFO_LINK };
                SectionHeader { sh_link, sh_info, ..header(elf::SHT_NOTE, flags, 4) }
            }
            Table::Info => SectionHeader { sh_link, ..header(info_type(view), NO_FLAGS, 4) },
            Table::Compat => header(cuda::SHT_COMPAT, NO_FLAGS, 4),
            Table::CallGraph => {
                let kind = by_view(view, cuda::SHT_CALLGRAPH, cuda::SHT_MERCURY_CALLGRAPH);
                array_header(kind, sh_link, 8, 4)
            }
            Table::Prototypes => {
                let kind = by_view(view, cuda::SHT_PROTOTYPE, cuda::SHT_MERCURY_PROTOTYPE);
                array_header(kind, sh_link, 8, 4)
            }
            Table::RelocationActions => array_header(cuda::SHT_RELOCATION_ACTIONS, 0, 8, 8),
            Table::SharedPool => self.pool_header(),
        }
    }

    /// In a linked cubin the pool only marks dynamic shared memory, and holds symbols for debuggers.
    fn pool_header(&self) -> SectionHeader {
        let (linked, Analysis { program, target, .. }) = (self.linked, self.linked.analysis);
        let mut header = header(cuda::SHT_SHARED, GLOBAL_FLAGS, 1);
        if target.relocatable {
            for pool in program.shared_pools() {
                header.sh_size = header.sh_size.saturating_add(pool.size());
                header.sh_addralign = header.sh_addralign.max(pool.align());
            }
        } else {
            let has_reserved = target.has_mercury_layout() || linked.has_pool_variables();
            header.sh_size =
                linked.pool_size() + if has_reserved { target.reserved_shared() } else { 0 };
            header.sh_addralign = linked.memory.shared.pool_align;
        }
        header
    }

    /// Completes `as_input`, which has the type, flags, size and alignment of the function's code.
    fn code_header(
        &self,
        function: FunctionId,
        view: View,
        as_input: SectionHeader,
    ) -> SectionHeader {
        let Analysis { program, calls, alive, resources, target, .. } = self.linked.analysis;
        let (own, is_kernel) =
            (program.function(function).old_barriers.into(), alive.position(function).is_some());
        let has_barriers = |&callee: &FunctionId| resources.barriers.value(callee) != 0;
        let barriers = match target.note {
            // In a mixed link nvlink converts the count, unless a callee has given the kernel its record.
            Some(_) if is_kernel && calls.graph.callees(function).iter().any(has_barriers) => own,
            Some(_) => 0,
            None if is_kernel && !target.relocatable => resources.barriers.value(function),
            None => own,
        };
        let flags =
            as_input.sh_flags.0 & !cuda::SHF_BARRIERS.0 | barriers << cuda::SHF_BARRIERS_SHIFT;
        // Before sm_90 the top byte is the function's own register count.
        let input = program.part_in(view, function, Part::Code);
        let registers = input.map_or(0, |code| code.info()) & 0xff00_0000;
        let symbol = self.outline.symbol_index(self.linked, program.symbol_of(function));
        SectionHeader { sh_flags: SectionFlags(flags), sh_info: registers | symbol, ..as_input }
    }

    fn own_header(&self, function: FunctionId, part: Part, view: View) -> SectionHeader {
        let (linked, analysis, key) = (self.linked, self.linked.analysis, Key::Own(function, part));
        let sh_link = self.section_index(Key::Table(Table::Symbols), view);
        let input = analysis.program.part_in(view, function, part);
        let as_input = input.map_or(header(elf::SHT_NULL, NO_FLAGS, 4), |input| SectionHeader {
            sh_size: input.size(),
            ..header(input.kind(), input.flags(), input.align())
        });
        let bank_flags = elf::SHF_ALLOC | elf::SHF_INFO_LINK;
        let own = match part {
            Part::Code => {
                return self.code_header(function, view, SectionHeader { sh_link, ..as_input });
            }
            Part::Info => {
                SectionHeader { sh_link, ..header(info_type(view), elf::SHF_INFO_LINK, 4) }
            }
            _ if analysis.target.relocatable => as_input,
            Part::Shared => {
                let (size, align) =
                    linked.window(function).map_or((0, 1), |window| (window.size, window.align));
                let sh_size = size + analysis.target.reserved_shared();
                let flags = GLOBAL_FLAGS | elf::SHF_INFO_LINK;
                SectionHeader { sh_size, ..header(cuda::SHT_SHARED, flags, align) }
            }
            Part::Parameters if linked.has_image_slots(key) => {
                let kind = by_view(view, cuda::SHT_CONSTANT0, cuda::SHT_MERCURY_IMAGE_SLOTS);
                let sh_size = linked.memory.images.end_in(view);
                SectionHeader { sh_size, ..header(kind, bank_flags, as_input.sh_addralign) }
            }
            Part::Parameters => as_input,
            Part::Literals => {
                let (sh_size, align) = linked.memory.literals.extent(&analysis.alive, function);
                let bank_2 = SectionType(cuda::SHT_CONSTANT0.0 + 2);
                let kind = by_view(view, bank_2, cuda::SHT_MERCURY_LITERALS);
                SectionHeader { sh_size, ..header(kind, bank_flags, align) }
            }
        };
        SectionHeader { sh_info: self.section_index(Key::Own(function, Part::Code), view), ..own }
    }
}

fn info_type(view: View) -> SectionType {
    by_view(view, cuda::SHT_INFO, cuda::SHT_MERCURY_INFO)
}

/// The segments of a linked cubin, whose own table lies at `table_offset`. All addresses are 0.
pub fn segments(
    sections: &[SectionEntry],
    headers: &[SectionHeader],
    has_mercury_layout: bool,
    table_offset: u64,
) -> Vec<ProgramHeader> {
    let (read, code, data) = (elf::PF_R, elf::PF_R | elf::PF_X, elf::PF_R | elf::PF_W);
    let load = |classes: &[Class], flags| {
        let members =
            sections.iter().zip(headers).filter(|(section, _)| classes.contains(&section.class));
        load_segment(members.map(|(_, header)| header), flags)
    };
    let writable = load(&[Class::Data, Class::Zeroed], data);
    let loads = match has_mercury_layout {
        true => [
            load(&[Class::Constants], read),
            load(&[Class::Code], code),
            writable,
            load(&[Class::Parameters], read),
        ],
        false => [load(&[Class::Constants, Class::Code], code), writable, None, None],
    };
    let mut segments: Vec<_> = loads.into_iter().flatten().collect();
    let size = (segments.len() as u64 + 2) * PROGRAM_HEADER_SIZE;
    let table = |p_type| ProgramHeader {
        p_type,
        ..segment(if has_mercury_layout { read } else { code }, table_offset, size, size)
    };
    segments.insert(if has_mercury_layout { 0 } else { segments.len() }, table(elf::PT_LOAD));
    segments.insert(0, table(elf::PT_PHDR));
    segments
}

fn load_segment<'h>(
    sections: impl Iterator<Item = &'h SectionHeader>,
    flags: ProgramFlags,
) -> Option<ProgramHeader> {
    let mut sections = sections.peekable();
    let start = sections.peek()?.sh_offset;
    let (mut file_end, mut zeroed) = (start, 0u64);
    for section in sections {
        if section.sh_type == elf::SHT_NOBITS {
            file_end = section.sh_offset;
            zeroed = zeroed.next_multiple_of(section.sh_addralign) + section.sh_size;
        } else {
            // A section that shares the bytes of an earlier one does not end the segment.
            file_end = file_end.max(section.sh_offset + section.sh_size);
        }
    }
    Some(segment(flags, start, file_end - start, file_end - start + zeroed))
}

fn segment(p_flags: ProgramFlags, p_offset: u64, p_filesz: u64, p_memsz: u64) -> ProgramHeader {
    let p_type = elf::PT_LOAD;
    ProgramHeader {
        p_type,
        p_flags,
        p_offset,
        p_vaddr: 0,
        p_paddr: 0,
        p_filesz,
        p_memsz,
        p_align: 8,
    }
}
