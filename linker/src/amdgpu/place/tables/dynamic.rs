//! The tables that a loader reads: dynamic symbols with their hash and version tables, the GOT,
//! dynamic relocations, and `.dynamic`, which points to them all.

use super::dynsym::{Dynsym, add_name};
use super::symtab::{self, SYMBOL_SIZE};
use crate::amdgpu::place::action::Action;
use crate::amdgpu::place::bound::{Binding, Bound};
use crate::amdgpu::place::placed::Placed;
use crate::amdgpu::place::scan::{DynamicRelocation, Needs, SLOT_SIZE};
use crate::amdgpu::place::sections::pieces::Table;
use crate::amdgpu::select::exports::FIRST_NAMED_VERSION;
use crate::amdgpu::{Kind, Symbolic};
use crate::input::extract::GlobalId;
use crate::input::object::SymbolRef;
use crate::{Code, Diagnostic, Result};
use gpuld_formats::amdgpu::reloc;
use gpuld_formats::elf::encoder;
use object::elf::{self, DynamicTag};
use object::write::elf::{Rel, Verdef};

pub const RELOCATION_SIZE: usize = 24;

#[derive(Default)]
pub struct Dynamic {
    /// In table order, after the null symbol, each with its name's offset.
    symbols: Vec<(GlobalId, u32)>,
    /// The tags whose values are offsets of names.
    named_tags: Vec<(DynamicTag, u64)>,
    pub version_count: u32,
}

impl Dynamic {
    /// Sizes the tables, and fills those that hold no address.
    pub fn plan(image: &mut Bound, exported: Dynsym, needs: &mut Needs) -> Result<Self> {
        plan_got(image, needs)?;
        image
            .sections_mut()
            .reserve(Table::DynamicRelocations, needs.dynamic.len() * RELOCATION_SIZE);
        if !image.config.is_pic() {
            return Ok(Self::default());
        }
        let Dynsym { symbols, mut names, gnu_hash, sysv_hash } = exported;
        let mut dynamic = Self { symbols, ..Self::default() };
        image.sections_mut().set_table(Table::GnuHash, gnu_hash);
        image.sections_mut().set_table(Table::Hash, sysv_hash);
        let mut known = foldhash::HashMap::default();
        let mut intern =
            |name: &[u8]| *known.entry(name.to_vec()).or_insert_with(|| add_name(&mut names, name));
        dynamic.version_tables(image, &mut intern);
        let options = image.config.dynamic;
        let path_tag = if options.old_run_path_tag { elf::DT_RPATH } else { elf::DT_RUNPATH };
        let run_path = Some(options.run_paths.join(":")).filter(|path| !path.is_empty());
        for (tag, name) in [(path_tag, &run_path), (elf::DT_SONAME, &options.soname)] {
            dynamic
                .named_tags
                .extend(name.as_ref().map(|name| (tag, intern(name.as_bytes()).into())));
        }
        image.sections_mut().set_table(Table::DynamicNames, names);
        image
            .sections_mut()
            .reserve(Table::DynamicSymbols, (1 + dynamic.symbols.len()) * SYMBOL_SIZE);
        Ok(dynamic)
    }

    fn version_tables(&mut self, image: &mut Bound, mut intern: impl FnMut(&[u8]) -> u32) {
        let (options, versions) = (image.config.dynamic, &image.config.script.versions);
        let mut named: Vec<&[u8]> =
            versions.iter().filter_map(|version| version.name.as_deref()).collect();
        if named.is_empty() {
            return;
        }
        named.insert(0, options.soname.as_ref().unwrap_or(&options.output_name).as_bytes());
        self.version_count = named.len() as u32;
        let mut definitions = Vec::new();
        for (name, index) in named.iter().zip(FIRST_NAMED_VERSION - 1..=u16::MAX) {
            let definition = Verdef {
                version: elf::VER_DEF_CURRENT,
                flags: if index < FIRST_NAMED_VERSION {
                    elf::VER_FLG_BASE
                } else {
                    elf::VersionFlags(0)
                },
                index: elf::VersionIndex(index),
                aux_count: 1,
                name: intern(name),
                hash: elf::hash(name),
            };
            encoder(elf::EM_AMDGPU).gnu_verdef(
                &mut definitions,
                usize::from(index) < named.len(),
                &definition,
            );
        }
        let version = |&(id, _): &_| {
            if image.resolution.global(id).is_defined() { image.exports.version(id) } else { 0 }
        };
        let of_symbols = [0]
            .into_iter()
            .chain(self.symbols.iter().map(version))
            .flat_map(u16::to_le_bytes)
            .collect();
        image.sections_mut().set_table(Table::Versions, of_symbols);
        image.sections_mut().set_table(Table::VersionDefinitions, definitions);
    }

    /// The bytes of `.dynamic`. Their number is final as soon as the sections are arranged.
    pub fn entries(&self, image: &Bound, needs: &Needs) -> Vec<u8> {
        let (config, sections) = (image.config, &image.sections);
        let address = |table| sections.address_of(table);
        let size = |table| sections.output_of(table).map(|output| sections.layout[output].size);
        let nonzero = |value: u64| Some(value).filter(|&value| value != 0);
        let flag = |is_set: bool, flag: u64| if is_set { flag } else { 0 };
        let flags = config.dynamic.flags.0
            | flag(config.exports.symbolic == Symbolic::All, elf::DF_SYMBOLIC.0)
            | flag(config.dynamic.text_relocations, elf::DF_TEXTREL.0);
        let relative_count = needs
            .dynamic
            .iter()
            .filter(|word| word.action == Action::Rebase && !config.dynamic.unsorted)
            .count();

        let names = sections.table(Table::DynamicNames);
        let mut entries: Vec<_> =
            self.named_tags.iter().map(|&(tag, name)| (tag, Some(name))).collect();
        entries.extend([
            (elf::DT_FLAGS, nonzero(flags)),
            (
                elf::DT_FLAGS_1,
                nonzero(config.dynamic.flags_1.0 | flag(config.kind == Kind::Pie, elf::DF_1_PIE.0)),
            ),
            (elf::DT_DEBUG, (!config.is_shared() && !config.dynamic.read_only).then_some(0)),
            (elf::DT_RELA, address(Table::DynamicRelocations)),
            (elf::DT_RELASZ, size(Table::DynamicRelocations)),
            (elf::DT_RELAENT, size(Table::DynamicRelocations).and(Some(RELOCATION_SIZE as u64))),
            (
                elf::DT_RELACOUNT,
                size(Table::DynamicRelocations).and(nonzero(relative_count as u64)),
            ),
            (elf::DT_SYMTAB, address(Table::DynamicSymbols).or(Some(0))),
            (elf::DT_SYMENT, Some(SYMBOL_SIZE as u64)),
            (elf::DT_STRTAB, address(Table::DynamicNames).or(Some(0))),
            (elf::DT_STRSZ, Some(names.map_or(0, |piece| sections.layout[piece].size))),
            (elf::DT_TEXTREL, config.dynamic.text_relocations.then_some(0)),
            (elf::DT_GNU_HASH, address(Table::GnuHash)),
            (elf::DT_HASH, address(Table::Hash)),
        ]);
        for (name, start, size) in [
            (".preinit_array", elf::DT_PREINIT_ARRAY, elf::DT_PREINIT_ARRAYSZ),
            (".init_array", elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ),
            (".fini_array", elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ),
        ] {
            let array = sections.layout.find(name.as_bytes()).map(|id| &sections.layout[id]);
            entries.extend([
                (start, array.map(|array| array.address)),
                (size, array.map(|array| array.size)),
            ]);
        }
        for (tag, name) in [elf::DT_INIT, elf::DT_FINI].into_iter().zip(config.init_and_fini()) {
            let id =
                image.resolution.find(name).filter(|&id| image.resolution.global(id).is_defined());
            entries.push((tag, id.map(|id| image.current_value(id).unwrap_or_default().number)));
        }
        entries.extend([
            (elf::DT_VERSYM, address(Table::Versions)),
            (elf::DT_VERDEF, address(Table::VersionDefinitions)),
            (
                elf::DT_VERDEFNUM,
                address(Table::VersionDefinitions).and(Some(self.version_count.into())),
            ),
            (elf::DT_NULL, Some(0)),
        ]);
        let present = entries.into_iter().filter_map(|(tag, value)| Some([tag.0 as u64, value?]));
        present.flatten().flat_map(u64::to_le_bytes).collect()
    }

    pub fn symbols(&self, image: &Placed) -> Vec<u8> {
        let (encoder, mut bytes) =
            (encoder(elf::EM_AMDGPU), Vec::with_capacity((1 + self.symbols.len()) * SYMBOL_SIZE));
        encoder.null_symbol(&mut bytes);
        self.symbols.iter().for_each(|&(id, name)| {
            _ = encoder.symbol(&mut bytes, &symtab::global(image, id, name))
        });
        bytes
    }

    pub fn relocations(&self, image: &Placed, needs: &Needs) -> Vec<u8> {
        let mut indices = vec![0; if needs.dynamic.is_empty() { 0 } else { image.globals.len() }];
        self.symbols
            .iter()
            .zip(1..)
            .for_each(|((id, _), index)| _ = indices.get_mut(id.index()).map(|slot| *slot = index));
        let mut relocations = image.workers.map(&needs.dynamic, |word| {
            let object = image.resolution.object(word.symbol.file);
            let (kind, r_sym, r_addend) = match (word.action, object.global(word.symbol.index)) {
                (Action::Import, Some(id)) => (reloc::ABS64, indices[id.index()], word.addend),
                _ => (reloc::RELATIVE64, 0, address(image, word.symbol, word.addend) as i64),
            };
            let r_offset =
                image.layout().address(word.piece).unwrap_or(0).wrapping_add(word.offset);
            Rel { r_offset, r_sym, r_type: elf::RelocationType(kind), r_addend }
        });
        if !image.config.dynamic.unsorted {
            relocations.sort_unstable_by_key(|entry| (entry.r_sym, entry.r_offset, entry.r_addend));
        }
        let mut bytes = Vec::with_capacity(relocations.len() * RELOCATION_SIZE);
        relocations
            .iter()
            .for_each(|entry| encoder(elf::EM_AMDGPU).relocation(&mut bytes, true, entry));
        bytes
    }
}

fn address(image: &Placed, symbol: SymbolRef, addend: i64) -> u64 {
    let object = image.resolution.object(symbol.file);
    image.value(object, symbol.index, addend).unwrap_or_default().number
}

/// What the loader has to do for a GOT slot, if anything.
fn slot_action(image: &Bound, symbol: SymbolRef) -> Option<Action> {
    match image.binding(image.resolution.object(symbol.file), symbol.index) {
        Binding::Preemptible => Some(Action::Import),
        Binding::Relative if image.config.is_pic() => Some(Action::Rebase),
        _ => None,
    }
}

fn plan_got(image: &mut Bound, needs: &mut Needs) -> Result<()> {
    if !needs.slots.is_empty() || !image.definitions.markers.marks_got {
        image.sections_mut().reserve(Table::Got, needs.slots.len() * SLOT_SIZE as usize);
    }
    let got = image.sections.table(Table::Got);
    if let Some(piece) = got {
        let slots = needs.slots.iter().zip((0..).step_by(SLOT_SIZE as usize));
        needs.dynamic.extend(slots.filter_map(|(&(_, symbol), offset)| {
            Some(DynamicRelocation {
                piece,
                offset,
                symbol,
                addend: 0,
                action: slot_action(image, symbol)?,
            })
        }));
    }
    let is_lost = |table| image.config.repair && image.sections.table(table).is_none();
    let lost = [
        (!needs.slots.is_empty() && got.is_none(), ".got"),
        (!needs.dynamic.is_empty() && is_lost(Table::DynamicRelocations), ".rela.dyn"),
        (
            needs.dynamic.iter().any(|word| word.action == Action::Import)
                && is_lost(Table::DynamicSymbols),
            ".dynsym",
        ),
    ];
    lost.iter().find(|(is_lost, _)| *is_lost).map_or(Ok(()), |(_, name)| {
        let error = Diagnostic::error(
            Code::Script,
            format!("the script discards {name}, which relocations need"),
        );
        Err(error.help("name it in an output section before /DISCARD/").into())
    })
}

pub fn got(image: &Placed, needs: &Needs) -> Vec<u8> {
    let contents = needs.slots.iter().map(|&(_, symbol)| match slot_action(image, symbol) {
        Some(Action::Import) => 0,
        Some(_) if !image.config.dynamic.store_addends => 0,
        _ => address(image, symbol, 0),
    });
    contents.flat_map(u64::to_le_bytes).collect()
}
