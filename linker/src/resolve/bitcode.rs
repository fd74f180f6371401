//! Bitcode inputs, which the same resolver resolves by the same rules as machine code.
//!
//! Each module is stood in for by a stub: an ELF object that has its symbols and COMDAT groups, and
//! no code. Resolving the stubs with the real objects tells which modules are linked and which of
//! their definitions prevail. All those modules go into one code generation, since a compiler that
//! sees a kernel without its callees cannot know the registers, stack and shared memory that it
//! needs. The link then goes on with the generated code in their place.

use super::resolution::Resolution;
use super::rules::{Rules, Settled};
use super::symbols::{parse, resolve_unwrapped};
use crate::base::workers::Workers;
use crate::input::codegen::{Arena, Codegen, Module, SymbolResolution, generated_name};
use crate::input::extract::GlobalId;
use crate::input::object::{FileId, Object, SymbolRef};
use crate::input::{InputFile, Vendor};
use crate::report::explain::{self, Explain};
use crate::{Errors, Report, Result};
use gpuld_formats::FileKind;
use gpuld_formats::amdgpu::info;
use gpuld_formats::bitcode::Bitcode;
use gpuld_formats::elf::{Elf, Place};
use object::elf;
use std::path::PathBuf;

/// What the output is, as far as a compiler needs to know.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Openness {
    /// Nothing outside the link sees its symbols.
    Closed,
    /// A loader may look up the symbols that are not hidden.
    Exporting,
    /// A loader may also replace those of default visibility.
    Shared,
    /// A later link may use any symbol.
    Relocatable,
}

/// Code generation for one link.
pub struct Compilation<'a, 'c> {
    pub vendor: Vendor,
    pub openness: Openness,
    pub codegen: &'c dyn Codegen,
    pub arena: &'a Arena,
    pub explain: &'c Explain,
}

impl<'a> Compilation<'a, '_> {
    /// Replaces the bitcode among `files` with the code of the modules that the link takes, and notes
    /// in `rules` what has been settled. Returns `None` if the link is to end here; what the compiler
    /// has written is then in the report.
    pub fn run(
        &self,
        files: Vec<InputFile<'a>>,
        rules: &mut Rules<'a, '_>,
        workers: &Workers,
        report: &mut Report,
    ) -> Result<Option<Vec<InputFile<'a>>>> {
        if !files.iter().any(is_bitcode) {
            return Ok(Some(files));
        }
        let stubs = Errors::gather(files.iter().map(|file| self.stub(file)))?;
        let resolution = resolve_unwrapped(parse(stubs, workers)?, rules, workers)?;
        explain::symbols(&resolution, self.explain, report);
        let modules = self.modules(&files, &resolution, rules)?;
        rules.settled = settle(&resolution);

        // As in lld: the objects in link order, the generated code, and the members that it may need.
        let mut files: Vec<_> =
            files.into_iter().map(|file| Some(file).filter(|file| !is_bitcode(file))).collect();
        let taken = resolution.positions.iter().filter_map(|&position| files[position].take());
        let mut lowered: Vec<_> =
            taken.map(|file| InputFile { on_demand: false, ..file }).collect();
        if let Some(Module { file, .. }) = modules.first() {
            let name = generated_name(modules.iter().map(|module| &module.file));
            let with_records = lowered.iter().any(has_records);
            let objects = self.codegen.compile_bitcode(&modules, self.vendor, with_records)?;
            if self.explain.generated_code {
                report.generated_code = Some(objects.concat());
                return Ok(None);
            }
            for object in objects {
                let (path, bytes) = (PathBuf::from(&name).into(), self.arena.push_get(object));
                let kind = FileKind::of(bytes);
                lowered.push(InputFile {
                    path,
                    member: None,
                    bytes,
                    kind,
                    on_demand: false,
                    ..*file
                });
            }
        }
        Ok(Some(lowered.into_iter().chain(files.into_iter().flatten()).collect()))
    }

    fn stub(&self, file: &InputFile<'a>) -> Result<InputFile<'a>> {
        if !is_bitcode(file) {
            return Ok(file.clone());
        }
        let stub = Bitcode::parse(file.bytes).and_then(|bitcode| bitcode.stub_object());
        Ok(InputFile { bytes: self.arena.push_get(file.blame(stub)?), ..file.clone() })
    }

    fn modules(
        &self,
        files: &[InputFile<'a>],
        resolution: &Resolution,
        rules: &Rules,
    ) -> Result<Vec<Module<'a>>> {
        let mut modules = Vec::new();
        for (stub, &position) in resolution.objects.iter().zip(&resolution.positions) {
            if is_bitcode(&stub.file) {
                let file = files[position].clone();
                modules.push((stub, file.blame(Bitcode::parse(file.bytes))?, file));
            }
        }

        let wrapped = rules.wraps.iter().flat_map(|wrap| [&wrap.name, &wrap.real]);
        let redefined: Vec<_> =
            wrapped.map(String::as_bytes).chain(rules.assigned.clone()).collect();
        let mut needed = used_outside_bitcode(resolution, rules, &redefined);
        for (stub, bitcode, _) in modules.iter().filter(|_| self.openness != Openness::Closed) {
            for ((_, id), symbol) in globals(stub).zip(&bitcode.symbols) {
                let is_hidden = !matches!(
                    resolution.global(id).visibility,
                    elf::STV_DEFAULT | elf::STV_PROTECTED
                );
                needed[id.index()] |= symbol.is_defined() && !symbol.may_omit() && !is_hidden;
            }
        }
        let resolve = |(symbol, id): (SymbolRef, GlobalId)| {
            let global = resolution.global(id);
            let is_replaceable =
                self.openness >= Openness::Shared && global.visibility == elf::STV_DEFAULT;
            SymbolResolution {
                prevails: global.is_defined() && global.symbol == Some(symbol),
                is_final: global.is_defined() && !is_replaceable,
                is_needed: needed[id.index()] || self.openness == Openness::Relocatable,
                // LLVM never looks into a common symbol, and would turn a redefined one into a weak one.
                is_redefined: redefined.contains(&resolution.name(id))
                    && !is_common(resolution, symbol),
            }
        };
        let module = |(stub, bitcode, file)| Module {
            file,
            bitcode,
            resolutions: globals(stub).map(resolve).collect(),
        };
        Ok(modules.into_iter().map(module).collect())
    }
}

/// Whether it is an AMDGPU object with resource records.
fn has_records(file: &InputFile) -> bool {
    Elf::parse(file.bytes).is_ok_and(|elf| elf.section_by_name(info::SECTION).is_some())
}

fn is_bitcode(file: &InputFile) -> bool {
    file.kind == FileKind::Bitcode
}

fn is_common(resolution: &Resolution, symbol: SymbolRef) -> bool {
    matches!(resolution.symbol(symbol).place(), Place::Common | Place::Special(_))
}

fn globals<'o>(object: &'o Object) -> impl Iterator<Item = (SymbolRef, GlobalId)> + 'o {
    (0..object.symbols.len())
        .filter_map(|index| Some((SymbolRef { file: object.id, index }, object.global(index)?)))
}

/// By `GlobalId`: machine code, an option or a script mentions the name.
fn used_outside_bitcode(resolution: &Resolution, rules: &Rules, redefined: &[&[u8]]) -> Vec<bool> {
    let is_matched =
        |id| rules.required_patterns.iter().any(|pattern| pattern.matches(resolution.name(id)));
    let mut used: Vec<_> = resolution.global_ids().map(is_matched).collect();
    let named = (rules.required.iter().chain(rules.wraps.iter().map(|wrap| &wrap.wrapper)))
        .map(String::as_bytes)
        .chain(rules.also_required.iter().chain(redefined).copied())
        .chain(
            rules.provisions.iter().flat_map(|(name, reads)| reads.iter().chain([name])).copied(),
        );
    let machine_code = resolution.objects.iter().filter(|object| !is_bitcode(&object.file));
    let mentioned = machine_code.flat_map(globals).map(|(_, id)| id);
    for id in named.filter_map(|name| resolution.find(name)).chain(mentioned) {
        used[id.index()] = true;
    }
    used
}

fn settle<'a>(resolution: &Resolution<'a>) -> Settled<'a> {
    let mut settled = Settled::default();
    for id in resolution.global_ids() {
        let (global, source) = (resolution.global(id), resolution.source(id));
        settled.names.push((resolution.name(id), global.visibility));
        let bitcode = source.filter(|file| is_bitcode(file));
        settled.sources.extend(bitcode.map(|file| (id, (file.clone(), global.weak))));
    }
    // The objects that are machine code keep their order in the next resolution, and come first.
    let machine_code = resolution.objects.iter().filter(|object| !is_bitcode(&object.file));
    for (file, object) in (0..).map(FileId).zip(machine_code) {
        let groups = object.groups.iter().map(|group| group.section);
        let lost = groups.filter(|&section| resolution.is_duplicate(object.section_id(section)));
        settled.lost_groups.extend(lost.map(|section| (file, section)));
        for (symbol, id) in globals(object) {
            // Of several common symbols, the next resolution takes the largest.
            if settled.sources.contains_key(&id) && !is_common(resolution, symbol) {
                settled.lost_definitions.insert(SymbolRef { file, ..symbol });
            }
        }
    }
    settled
}
