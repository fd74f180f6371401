//! The facts of an AMDGPU code object, or of any other ELF file that has addresses.
//!
//! Addresses count: equal facts mean the same link, not merely an equivalent program.

use super::names::Names;
use super::tables::{self, unless_zero};
use super::{Bytes, Rank, Subject, constant, hash_tables, metadata};
use gpuld_formats::amdgpu::reloc;
use gpuld_formats::amdgpu::target_id::TargetId;
use gpuld_formats::elf::{Elf, Section, string_at};
use gpuld_formats::{Error, Result};
use gpuld_linker::base::text::Escaped;
use object::elf::{self, DynamicTag, FileHeader64, ProgramHeader64, SectionFlags};
use object::write::elf::ProgramHeader;
use std::ops::Range;

pub fn read<'a>(file: &Elf<'a>, names: &Names) -> Result<Vec<Subject<'a>>> {
    let segments = file.segments()?;
    let (machine, flags) = (file.header().e_machine, file.header().e_flags.0);
    let mut header = tables::header(file, format!("{flags:#x}"));
    if machine == elf::EM_AMDGPU {
        header.add(format!("target {}", TargetId::from_flags(flags)));
    }
    let mut subjects = vec![header];
    subjects.extend(describe_segments(file, &segments)?);
    for section in file.sections().skip(1).filter(counts) {
        let mut subject = describe_section(file, section, names)?;
        if section.has(elf::SHF_ALLOC) && !section.data().is_empty() {
            // The loader reads some data by section and some by segment, so the two must agree.
            subject.summary +=
                unless_mapped(&segments, section.file_offset(), section.address(), section.size());
        }
        subjects.push(subject);
    }
    subjects.extend(metadata::read(file, &segments)?);
    Ok(subjects)
}

fn counts(section: &Section) -> bool {
    match section.kind() {
        elf::SHT_STRTAB => !matches!(section.name(), b".strtab" | b".shstrtab"),
        elf::SHT_SYMTAB_SHNDX => false,
        _ => section.name() != b".comment",
    }
}

fn describe_segments<'a>(file: &Elf, segments: &[ProgramHeader]) -> Result<Vec<Subject<'a>>> {
    let gaps = gaps(file, segments.len());
    let mut subjects = Vec::new();
    let mut loads = 0;
    for segment in segments {
        let (kind, flags) = tables::segment_kind(segment);
        let ProgramHeader { p_offset, p_vaddr, p_paddr, p_filesz, p_memsz, p_align, .. } = *segment;
        Error::slice(file.bytes(), p_offset, p_filesz, "a segment")?;
        let mut summary = format!(
            "{flags} addr={p_vaddr:#x} filesz={p_filesz:#x} memsz={p_memsz:#x} align={p_align:#x}"
        );
        if p_paddr != p_vaddr {
            summary += &format!(" paddr={p_paddr:#x}");
        }
        if segment.p_type != elf::PT_LOAD {
            summary += unless_mapped(segments, p_offset, p_vaddr, p_filesz);
            let title = format!("segment {kind}");
            subjects.push(Subject::new(Rank::Segment(usize::MAX), title, summary));
            continue;
        }
        // The order of these counts: the loader sizes the image by the first and the last.
        let mut subject =
            Subject::new(Rank::Segment(loads), format!("segment LOAD[{loads}]"), summary);
        loads += 1;
        let first = gaps.partition_point(|gap| gap.end <= p_offset);
        for gap in gaps[first..].iter().take_while(|gap| gap.start < p_offset + p_filesz) {
            let (start, end) = (gap.start.max(p_offset), gap.end.min(p_offset + p_filesz));
            let fill = &file.bytes()[start as usize..end as usize];
            if fill.iter().any(|&byte| byte != 0) {
                let address = p_vaddr.wrapping_add(start - p_offset);
                let line = format!("fill addr={address:#x} size={:#x} {}", fill.len(), Bytes(fill));
                subject.add_at(address, line);
            }
        }
        subjects.push(subject);
    }
    Ok(subjects)
}

/// The stretches of the file that belong to no section and to no header that is loaded, in order.
fn gaps(file: &Elf, segment_count: usize) -> Vec<Range<u64>> {
    let stored = file.sections().filter(|section| !section.data().is_empty());
    let mut taken: Vec<_> = stored.map(|section| (section.file_offset(), section.size())).collect();
    let table_size = (segment_count * size_of::<ProgramHeader64<object::LittleEndian>>()) as u64;
    taken.push((tables::program_headers_offset(file), table_size));
    taken.push((file.bytes().len() as u64, 0));
    taken.sort_unstable();
    let mut end = size_of::<FileHeader64<object::LittleEndian>>() as u64;
    let mut gaps = Vec::new();
    for (offset, size) in taken {
        gaps.extend((end < offset).then_some(end..offset));
        end = end.max(offset.saturating_add(size));
    }
    gaps
}

/// A remark if no loaded segment puts these bytes of the file at this address.
fn unless_mapped(segments: &[ProgramHeader], offset: u64, address: u64, size: u64) -> &'static str {
    let maps = |segment: &ProgramHeader| {
        let into = address.wrapping_sub(segment.p_vaddr);
        segment.p_type == elf::PT_LOAD
            && into.saturating_add(size) <= segment.p_filesz
            && offset.wrapping_sub(segment.p_offset) == into
    };
    if size == 0 || segments.is_empty() || segments.iter().any(maps) { "" } else { " unmapped" }
}

fn describe_section<'a>(file: &Elf, section: Section<'a>, names: &Names) -> Result<Subject<'a>> {
    let (contents, _) = section.decompressed()?;
    let flags = SectionFlags(section.flags().0 & !elf::SHF_COMPRESSED.0);
    let mut subject = tables::section(section, flags, names)?;
    let size = if section.has_bytes() { contents.len() as u64 } else { section.size() };
    let is_table = add_entries(&mut subject, file, section, names)?;
    if section.has(elf::SHF_ALLOC) {
        subject.summary += &format!(" align={} size={size:#x}", section.align());
    } else if !is_table {
        subject.summary += &format!(" size={size:#x}");
    }
    if !is_table {
        subject.contents = contents;
    }
    Ok(subject)
}

/// Decodes a section whose bytes depend on an order that does not count. Returns whether it is one.
fn add_entries(subject: &mut Subject, file: &Elf, section: Section, names: &Names) -> Result<bool> {
    let linked = names.symbols(section.link());
    match section.kind() {
        elf::SHT_SYMTAB | elf::SHT_DYNSYM => add_symbols(subject, section, names)?,
        elf::SHT_REL | elf::SHT_RELA => {
            // The loader skips a table that names a section.
            if section.info() != 0 {
                subject.summary += &format!(" for={}", names.section(section.info())?);
            }
            let is_amdgpu = file.header().e_machine == elf::EM_AMDGPU;
            let name = |kind| if is_amdgpu { reloc::name(kind) } else { format!("type {kind}") };
            tables::add_relocations(subject, section, names, name)?;
        }
        elf::SHT_DYNAMIC => add_tags(subject, section, file.try_section(section.link())?.data()),
        elf::SHT_HASH | elf::SHT_GNU_HASH => hash_tables::add(subject, section, linked),
        elf::SHT_GROUP => {
            let mut words = tables::words(section.data());
            subject.summary += &format!(" signature={}", linked.mention(section.info())?);
            subject.summary += &unless_zero("flags", words.next().unwrap_or(0).into());
            for member in words {
                subject.add(names.section(member)?);
            }
        }
        elf::SHT_GNU_VERSYM => {
            for (symbol, &version) in linked.table.iter().zip(section.data().as_chunks().0).skip(1)
            {
                subject.add(format!("{} {:#x}", linked.node(symbol), u16::from_le_bytes(version)));
            }
        }
        elf::SHT_NOTE => {}
        elf::SHT_STRTAB if section.has(elf::SHF_ALLOC) => {}
        _ => return Ok(false),
    }
    Ok(true)
}

fn add_symbols(subject: &mut Subject, section: Section, names: &Names) -> Result<()> {
    let symbols = names.symbols(section.index());
    for symbol in symbols.table.iter().filter(|symbol| !tables::is_null(symbol)) {
        let is_misplaced = symbol.is_local() != (symbol.index() < section.info());
        let remark = if is_misplaced { " (on the wrong side of sh_info)" } else { "" };
        subject.add(tables::symbol(symbol, symbols, names)? + remark);
    }
    Ok(())
}

fn add_tags(subject: &mut Subject, section: Section, strings: &[u8]) {
    for &[tag, value] in section.data().as_chunks::<8>().0.as_chunks().0 {
        let (tag, value) = (DynamicTag(i64::from_le_bytes(tag)), u64::from_le_bytes(value));
        let name = constant(tag.name(), tag);
        match tag {
            elf::DT_NULL => return subject.add_at(1, name),
            elf::DT_NEEDED | elf::DT_SONAME | elf::DT_RPATH | elf::DT_RUNPATH => {
                let text = string_at(strings, value.try_into().unwrap_or(u32::MAX));
                subject.add(format!("{name} \"{}\"", Escaped::quoted(text)));
            }
            _ => subject.add(format!("{name} {value:#x}")),
        }
    }
}
