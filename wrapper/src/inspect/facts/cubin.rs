//! The facts of a cubin. It has no addresses, and indices of sections and symbols are everywhere.

use super::names::{Names, Symbols};
use super::tables::{self, unless_zero};
use super::{Bytes, Hex, Rank, Scope, Subject};
use gpuld_formats::Result;
use gpuld_formats::cuda::callgraph::{self, Part};
use gpuld_formats::cuda::{self, nvinfo};
use gpuld_formats::elf::{Elf, Section, string_at};
use gpuld_linker::base::text::Escaped;
use object::elf;
use object::write::elf::ProgramHeader;

/// The bits of a 128-bit instruction that say which scoreboards it sets and waits for.
const SCOREBOARD_BITS: u128 = 0xfff << 110;
/// The low bits of `e_flags`, and of a function's `sh_info`, whose top byte is a field of its own.
const LOW_24_BITS: u32 = 0xff_ffff;
/// An attribute's payload up to this size is spelt out.
const MAX_SPELT_PAYLOAD: usize = 64;

pub fn read<'a>(file: &Elf<'a>, names: &Names, scope: Scope) -> Result<Vec<Subject<'a>>> {
    let mut subjects = vec![tables::header(file, flags(file, names)?)];
    for (index, segment) in file.segments()?.iter().enumerate() {
        subjects.push(describe_segment(file, index, segment, names)?);
    }
    for section in file.sections().skip(1).filter(|section| counts(section, scope)) {
        let mut subject = tables::section(section, section.flags(), names)?;
        subject.summary += &format!(" align={}{}", section.align(), info(section, names)?);
        if !section.data().is_empty() && section.file_offset() % section.align() != 0 {
            subject.summary += " misaligned";
        }
        add_contents(&mut subject, section, names, scope)?;
        subjects.push(subject);
    }
    Ok(subjects)
}

pub fn counts(section: &Section, scope: Scope) -> bool {
    !(scope.no_mercury && section.has(cuda::SHF_MERCURY))
}

/// From ABI version 8 the top byte of the flags is the index of a note section, if that fits.
fn flags(file: &Elf, names: &Names) -> Result<String> {
    let (abi_version, flags) = (file.header().abi_version, file.header().e_flags.0);
    let note = flags >> 24;
    if abi_version >= 8 && (1..file.section_count().min(0xff)).contains(&note) {
        return Ok(format!("{:#x} note={}", flags & LOW_24_BITS, names.section(note)?));
    }
    Ok(format!("{flags:#x}"))
}

/// A segment is given by what it holds, since its exact size includes padding.
fn describe_segment<'a>(
    file: &Elf,
    index: usize,
    segment: &ProgramHeader,
    names: &Names,
) -> Result<Subject<'a>> {
    let (kind, flags) = tables::segment_kind(segment);
    let ProgramHeader { p_offset, p_vaddr, p_paddr, p_filesz, p_memsz, p_align, .. } = *segment;
    let addresses = unless_zero("addr", p_vaddr) + &unless_zero("paddr", p_paddr);
    let summary = format!("{kind} {flags} align={p_align}{addresses}");
    let mut subject = Subject::new(Rank::Segment(index), format!("segment {index}"), summary);
    if p_offset == tables::program_headers_offset(file) {
        subject.summary += &format!(" program-headers filesz={p_filesz:#x} memsz={p_memsz:#x}");
        return Ok(subject);
    }
    let start = |section: &Section| i128::from(section.file_offset()) - i128::from(p_offset);
    let end = |section: &Section| start(section) + section.data().len() as i128;
    let is_zeroed = |section: &Section| section.kind() == elf::SHT_NOBITS;
    let holds = |section: &Section| match is_zeroed(section) {
        true => segment.p_flags.contains(elf::PF_W) && start(section) <= p_memsz.into(),
        false => !section.data().is_empty() && end(section) <= p_filesz.into(),
    };
    let loaded =
        file.sections().filter(|section| section.has(elf::SHF_ALLOC) && start(section) >= 0);
    let held: Vec<_> = loaded.filter(holds).collect();
    for section in &held {
        subject.add(names.section(section.index())?);
    }
    let before = held.iter().map(start).min().unwrap_or(0);
    let after = i128::from(p_filesz) - held.iter().map(end).max().unwrap_or(0);
    if (before, after) != (0, 0) {
        subject.summary += &format!(" before={before} after={after}");
    }
    let zeroed = || held.iter().filter(|section| is_zeroed(section));
    let least =
        i128::from(p_filesz) + zeroed().map(|section| i128::from(section.size())).sum::<i128>();
    let most_padding: i128 = zeroed().map(|section| i128::from(section.align() - 1)).sum();
    if !(least..=least + most_padding).contains(&p_memsz.into()) {
        subject.summary += &format!(" memsz={p_memsz:#x}");
    }
    Ok(subject)
}

fn is_relocation_table(section: Section) -> bool {
    use cuda::{SHT_MERCURY_RELA, SHT_RESOLVED_RELA};
    matches!(section.kind(), elf::SHT_REL | elf::SHT_RELA | SHT_RESOLVED_RELA | SHT_MERCURY_RELA)
}

/// What `sh_info` says.
fn info(section: Section, names: &Names) -> Result<String> {
    let info = section.info();
    let last_local = names.symbols(section.index()).table.iter().rfind(|symbol| symbol.is_local());
    Ok(if last_local.is_some_and(|symbol| symbol.index() + 1 == info) {
        String::new()
    } else if section.has(elf::SHF_EXECINSTR) || section.kind() == cuda::SHT_CAPSULE {
        let function = names.symbols(section.link()).mention(info & LOW_24_BITS)?;
        format!(" function={function}{}", unless_zero("registers", (info >> 24).into()))
    } else if info != 0 && (section.has(elf::SHF_INFO_LINK) || is_relocation_table(section)) {
        format!(" for={}", names.section(info)?)
    } else {
        unless_zero("info", info.into())
    })
}

fn add_contents<'a>(
    subject: &mut Subject<'a>,
    section: Section<'a>,
    names: &Names,
    scope: Scope,
) -> Result<()> {
    let linked = names.symbols(section.link());
    match section.kind() {
        elf::SHT_STRTAB | elf::SHT_SYMTAB_SHNDX => {}
        _ if section.name() == b".note.nv.tkinfo" => {}
        elf::SHT_SYMTAB | cuda::SHT_MERCURY_SYMTAB => {
            let symbols = names.symbols(section.index());
            for symbol in symbols.table.iter().filter(|symbol| !tables::is_null(symbol)) {
                subject.add(tables::symbol(symbol, symbols, names)?);
            }
        }
        _ if is_relocation_table(section) => {
            tables::add_relocations(subject, section, names, |kind| {
                // Version 1 of the dump shows the types of 64-bit instructions by number.
                let name = cuda::reloc::name(kind).filter(|_| !matches!(kind, 42..=51 | 54));
                name.map_or_else(|| format!("type {kind:#x}"), str::to_owned)
            })?
        }
        cuda::SHT_INFO | cuda::SHT_MERCURY_INFO | cuda::SHT_COMPAT => {
            for record in nvinfo::records(section.data()) {
                subject.add(attribute(record?, section.kind() != cuda::SHT_COMPAT, linked, scope)?);
            }
        }
        cuda::SHT_CALLGRAPH => add_calls(subject, section, linked)?,
        cuda::SHT_PROTOTYPE => {
            for [function, offset] in callgraph::pairs(section.data())? {
                subject.add(format!("{} {}", linked.mention(function)?, prototype(linked, offset)));
            }
        }
        _ => add_bytes(subject, section, names, scope)?,
    }
    Ok(())
}

fn add_bytes<'a>(
    subject: &mut Subject<'a>,
    section: Section<'a>,
    names: &Names,
    scope: Scope,
) -> Result<()> {
    subject.summary += &format!(" size={:#x}", section.size());
    subject.contents = section.data().into();
    if let (cuda::SHT_CAPSULE, Some(code)) = (section.kind(), tables::words(section.data()).next())
    {
        subject.summary += &format!(" code={}", names.section(code)?);
        subject.contents.to_mut()[..size_of::<u32>()].fill(0);
    } else if section.has(elf::SHF_EXECINSTR) && scope.no_scoreboards {
        for instruction in subject.contents.to_mut().as_chunks_mut().0 {
            *instruction = (u128::from_le_bytes(*instruction) & !SCOREBOARD_BITS).to_le_bytes();
        }
    }
    Ok(())
}

/// A record of `.nv.info`, or of `.nv.compat`, whose attributes have no names and no symbols.
fn attribute(
    record: nvinfo::Record,
    is_info: bool,
    symbols: Symbols,
    scope: Scope,
) -> Result<String> {
    let name = nvinfo::name(record.attribute).filter(|_| is_info);
    let name = name.map_or_else(|| format!("{:#04x}", record.attribute), str::to_owned);
    if record.format != nvinfo::FORMAT_SIZED {
        return Ok(format!("{name} format={} {:#x}", record.format, record.value));
    }
    let symbol_words = if is_info { record.symbol_words() } else { 0 };
    let mentions = record.words().take(symbol_words).map(|index| symbols.mention(index));
    let mut parts = mentions.collect::<Result<Vec<_>>>()?;
    if scope.sorts_lists {
        parts.sort();
    }
    let rest = &record.payload[4 * symbol_words..];
    if rest.len() > MAX_SPELT_PAYLOAD {
        parts.push(format!("size={:#x} {}", rest.len(), Bytes(rest)));
    } else if !rest.len().is_multiple_of(4) {
        parts.push(format!("bytes {}", Hex(rest)));
    } else {
        parts.extend(tables::words(rest).map(|word| format!("{word:#x}")));
    }
    Ok(format!("{name} {}", parts.join(" ")))
}

fn add_calls(subject: &mut Subject, section: Section, symbols: Symbols) -> Result<()> {
    let mut part = None;
    let mut markers = Vec::new();
    for pair @ [source, target] in callgraph::pairs(section.data())? {
        if let Some(opened) = Part::ALL.into_iter().find(|part| part.marker() == pair) {
            part = Some(opened);
            markers.push((target as i32).to_string());
            continue;
        }
        let (verb, target) = match part {
            None => ("precedes", symbols.mention(target)?),
            Some(Part::Call) => ("calls", symbols.mention(target)?),
            Some(Part::Reference) => ("refers-to", symbols.mention(target)?),
            Some(Part::AddressTaken) => ("address-taken", prototype(symbols, target)),
            Some(Part::IndirectCall) => ("calls-indirectly", prototype(symbols, target)),
        };
        subject.add(format!("{} {verb} {target}", symbols.mention(source)?));
    }
    subject.summary += &format!(" parts={}", markers.join(","));
    Ok(())
}

fn prototype(symbols: Symbols, offset: u32) -> String {
    format!("\"{}\"", Escaped::quoted(string_at(symbols.table.strings(), offset)))
}
