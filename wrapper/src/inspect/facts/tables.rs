//! The facts that both vendors' files state in the same way.

use super::names::{Names, Symbols};
use super::{Hex, Rank, Subject, constant};
use gpuld_formats::Result;
use gpuld_formats::elf::{Elf, Place, Relocations, Section, Symbol};
use object::LittleEndian;
use object::elf::{self, SectionFlags};
use object::write::elf::ProgramHeader;

/// The header's line. The flags are the vendor's to spell.
pub fn header<'a>(file: &Elf, flags: String) -> Subject<'a> {
    let header = file.header();
    let summary = format!(
        "type={} machine={} version={:#x} osabi={} abiversion={} entry={:#x} flags={flags}",
        constant(header.e_type.name(), header.e_type),
        constant(header.e_machine.name(), header.e_machine),
        file.version(),
        header.os_abi,
        header.abi_version,
        header.e_entry,
    );
    let mut subject = Subject::new(Rank::Header, "header", summary);
    let (padding, size) = (&file.bytes()[9..16], &file.bytes()[52..54]);
    if padding != [0; 7] || size != [64, 0] {
        subject.add(format!("odd padding {} or size {}", Hex(padding), Hex(size)));
    }
    subject
}

/// A segment's type and permissions.
pub fn segment_kind(segment: &ProgramHeader) -> (String, String) {
    let flags = letters(segment.p_flags.0.into(), &[(4, 'R'), (2, 'W'), (1, 'X')]);
    (constant(segment.p_type.name(), segment.p_type), flags)
}

/// A section with its type and flags, and with its address, entry size and link if it has them.
pub fn section<'a>(section: Section, flags: SectionFlags, names: &Names) -> Result<Subject<'a>> {
    #[rustfmt::skip]
    const LETTERS: &[(u64, char)] = &[
        (1, 'W'), (2, 'A'), (4, 'X'), (0x10, 'M'), (0x20, 'S'), (0x40, 'I'), (0x80, 'L'), (0x200, 'G'), (0x400, 'T'),
    ];
    let kind = constant(section.kind().name(), section.kind());
    let rank = match section.has(elf::SHF_ALLOC) {
        true => Rank::Loaded(section.address()),
        false => Rank::Unloaded,
    };
    let title = format!("section {}", names.section(section.index())?);
    let mut subject = Subject::new(rank, title, format!("{kind} {}", letters(flags.0, LETTERS)));
    subject.summary += &unless_zero("addr", section.address());
    subject.summary += &unless_zero("entsize", section.entry_size());
    if section.link() != 0 {
        subject.summary += &format!(" link={}", names.section(section.link())?);
    }
    Ok(subject)
}

/// Whether this is the first symbol of a table, and as empty as it should be.
pub fn is_null(symbol: &Symbol) -> bool {
    symbol.index() == 0
        && (symbol.name(), symbol.place(), symbol.kind())
            == (b"", Place::Undefined, elf::STT_NOTYPE)
        && symbol.is_local()
        && (symbol.value(), symbol.size(), symbol.other().0) == (0, 0, 0)
}

pub fn symbol(symbol: Symbol, symbols: Symbols, names: &Names) -> Result<String> {
    let place = match symbol.place() {
        Place::Undefined => "undefined".into(),
        Place::Absolute => "absolute".into(),
        Place::Common => "common".into(),
        Place::Special(index) => format!("special={index:#x}"),
        Place::Section(index) => format!("in {}", names.section(index)?),
    };
    Ok(format!(
        "{} {} {} {place}{}{}{}",
        symbols.node(symbol),
        constant(symbol.binding().name(), symbol.binding()),
        constant(symbol.kind().name(), symbol.kind()),
        unless_zero("value", symbol.value()),
        unless_zero("size", symbol.size()),
        unless_zero("other", symbol.other().0.into()),
    ))
}

pub fn add_relocations(
    subject: &mut Subject,
    section: Section,
    names: &Names,
    kind_name: impl Fn(u32) -> String,
) -> Result<()> {
    let symbols = names.symbols(section.link());
    for relocation in Relocations::unchecked(section)?.iter() {
        let addend = match relocation.addend.unwrap_or(0) {
            0 => String::new(),
            addend @ ..0 => format!(" - {:#x}", addend.unsigned_abs()),
            addend => format!(" + {addend:#x}"),
        };
        let (offset, kind) = (relocation.offset, kind_name(relocation.kind));
        let symbol = symbols.mention(relocation.symbol)?;
        subject.add_at(offset, format!("{offset:#x} {kind} {symbol}{addend}"));
    }
    Ok(())
}

/// ` key=value`, or nothing for the usual value of 0.
pub fn unless_zero(key: &str, value: u64) -> String {
    if value == 0 { String::new() } else { format!(" {key}={value:#x}") }
}

/// Whole little-endian words; a shorter rest is dropped.
pub fn words(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word))
}

/// Flags as letters, and those without one as a number.
fn letters(flags: u64, known: &[(u64, char)]) -> String {
    let set = known.iter().filter(|(bit, _)| flags & bit != 0);
    let text: String = set.map(|(_, letter)| letter).collect();
    match known.iter().fold(flags, |rest, (bit, _)| rest & !bit) {
        _ if flags == 0 => "-".into(),
        0 => text,
        rest if text.is_empty() => format!("{rest:#x}"),
        rest => format!("{text}+{rest:#x}"),
    }
}

/// `e_phoff`.
pub fn program_headers_offset(file: &Elf) -> u64 {
    let header = object::pod::from_bytes::<elf::FileHeader64<LittleEndian>>(file.bytes());
    header.map_or(0, |(header, _)| header.e_phoff.get(LittleEndian))
}
