//! The synthetic sections: those that the linker makes itself, with their section headers.

use super::pieces::{Sections, Synthetic, Table};
use crate::amdgpu::BuildId;
use crate::amdgpu::config::Config;
use crate::amdgpu::units;
use crate::layout::Piece;
use crate::script::ast::Command;
use gpuld_formats::elf::Note;
use object::elf::{self, SectionFlags};

impl Sections<'_> {
    /// In lld's order, which decides between output sections of equal rank.
    pub(super) fn add_tables(&mut self, config: &Config) {
        use {Synthetic::Unused, Table::*};
        let (none, r) = (SectionFlags(0), elf::SHF_ALLOC);
        let (rw, rx) = (r | elf::SHF_WRITE, r | elf::SHF_EXECINSTR);
        let (script, linked, pic) = (config.script, !config.relocatable, config.is_pic());
        let is_versioned = pic && script.versions.iter().any(|version| version.name.is_some());
        let is_scripted = !script.commands.is_empty() || script.replaces_layout;
        let pads_relro = (!script.replaces_layout && script.segments.is_empty())
            || script.commands.iter().any(|command| matches!(command, Command::RelroEnd));
        let has_symbols = !config.strips_symbols() || config.repair;
        let of = Synthetic::Table;
        #[rustfmt::skip]
        let rows = [
            (linked,                                  of(Comment), ".comment", elf::SHT_PROGBITS, elf::SHF_MERGE | elf::SHF_STRINGS, 1, 1),
            (linked && !config.is_shared() && config.segments.interpreter.is_some(), of(Interpreter), ".interp", elf::SHT_PROGBITS, r, 1, 0),
            (linked && is_scripted,                   Unused, ".bss", elf::SHT_NOBITS, rw, 1, 0),
            (linked && is_scripted,                   Unused, ".bss.rel.ro", elf::SHT_NOBITS, rw, 1, 0),
            (config.sections.build_id.is_some(),      of(BuildId), ".note.gnu.build-id", elf::SHT_NOTE, r, 4, 0),
            (pic,                                     of(DynamicSymbols), ".dynsym", elf::SHT_DYNSYM, r, 8, 24),
            (is_versioned,                            of(Versions), ".gnu.version", elf::SHT_GNU_VERSYM, r, 2, 2),
            (is_versioned,                            of(VersionDefinitions), ".gnu.version_d", elf::SHT_GNU_VERDEF, r, 4, 0),
            (pic && !config.dynamic.no_gnu_hash,      of(GnuHash), ".gnu.hash", elf::SHT_GNU_HASH, r, 8, 0),
            (pic && !config.dynamic.no_sysv_hash,     of(Hash), ".hash", elf::SHT_HASH, r, 4, 4),
            (pic,                                     of(Dynamic), ".dynamic", elf::SHT_DYNAMIC, if config.dynamic.read_only { r } else { rw }, 8, 16),
            (pic,                                     of(DynamicNames), ".dynstr", elf::SHT_STRTAB, r, 1, 0),
            (linked,                                  of(DynamicRelocations), ".rela.dyn", elf::SHT_RELA, r, 8, 24),
            (linked && config.sections.eh_frame_header, of(EhFrameHeader), ".eh_frame_hdr", elf::SHT_PROGBITS, r, 4, 0),
            (linked,                                  of(EhFrame), ".eh_frame", elf::SHT_PROGBITS, r, 1, 0),
            (linked,                                  of(Got), ".got", elf::SHT_PROGBITS, rw, 8, 0),
            (linked && config.has_relro() && pads_relro, of(RelroPadding), ".relro_padding", elf::SHT_NOBITS, rw, 1, 0),
            (linked && is_scripted,                   Unused, ".got.plt", elf::SHT_PROGBITS, rw, 8, 0),
            (linked && is_scripted,                   Unused, ".rela.plt", elf::SHT_RELA, r, 8, 24),
            (linked && is_scripted,                   Unused, ".plt", elf::SHT_PROGBITS, rx, 16, 0),
            (linked && is_scripted,                   Unused, ".iplt", elf::SHT_PROGBITS, rx, 16, 0),
            (!linked,                                 of(StackNote), ".note.GNU-stack", elf::SHT_PROGBITS, none, 1, 0),
            (!linked && config.repair,                of(Units), units::SECTION, elf::SHT_PROGBITS, elf::SHF_EXCLUDE, 8, 0),
            (has_symbols,                             of(Symbols), ".symtab", elf::SHT_SYMTAB, none, 8, 24),
            (has_symbols,                             of(SymbolSections), ".symtab_shndx", elf::SHT_SYMTAB_SHNDX, none, 4, 4),
            (true,                                    of(SectionNames), ".shstrtab", elf::SHT_STRTAB, none, 1, 0),
            (has_symbols,                             of(SymbolNames), ".strtab", elf::SHT_STRTAB, none, 1, 0),
        ];
        for (_, made, name, kind, flags, align, entry_size) in rows.into_iter().filter(|row| row.0)
        {
            let piece = self.add(
                made,
                Piece { entry_size, ..Piece::made(0, name.as_bytes(), kind, flags, align) },
            );
            self.set(piece, first_contents(made, config));
        }
    }
}

/// The bytes of the tables that depend on the options alone.
fn first_contents(made: Synthetic, config: &Config) -> Vec<u8> {
    match (made, &config.segments.interpreter, &config.sections.build_id) {
        (Synthetic::Table(Table::Comment), ..) => {
            format!("Linker: gpuld {}\0", env!("CARGO_PKG_VERSION")).into()
        }
        (Synthetic::Table(Table::Interpreter), Some(path), _) => format!("{path}\0").into(),
        (Synthetic::Table(Table::BuildId), _, Some(build_id)) => {
            let description = match build_id {
                BuildId::Digest(size) => &vec![0; *size],
                BuildId::Fixed(bytes) => bytes,
            };
            let mut bytes = Vec::new();
            Note { owner: b"GNU", kind: elf::NT_GNU_BUILD_ID.0, description }.write(&mut bytes);
            bytes.truncate(BUILD_ID_OFFSET + description.len());
            bytes
        }
        _ => Vec::new(),
    }
}

/// Where the id starts in its note.
pub const BUILD_ID_OFFSET: usize = 16;
