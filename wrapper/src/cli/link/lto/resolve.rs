//! Which modules a link takes, and what the compiler may assume about each of their symbols.

use crate::offload::mentions;
use foldhash::{HashMap, HashSet};
use gpuld_formats::FileKind;
use gpuld_formats::bitcode::{Bitcode, Symbol};
use gpuld_formats::elf::{Elf, Place};
use gpuld_formats::names::demangle;
use gpuld_linker::input::extract::{Candidate, Selection};
use gpuld_linker::input::{InputFile, Loaded, Vendor};
use gpuld_linker::script::{Script, ast::Term};
use gpuld_linker::{Code, Diagnostic, Errors, Options, Result, amdgpu};
use object::elf;

pub struct Module<'a> {
    pub file: InputFile<'a>,
    pub bitcode: Bitcode<'a>,
    /// One for each of the bitcode's symbols.
    pub resolutions: Vec<Resolution>,
}

#[derive(Clone, Copy)]
pub struct Resolution {
    /// This is the definition that the link uses.
    pub prevails: bool,
    /// No loader can replace the definition.
    pub is_final: bool,
    /// Something other than bitcode may use it.
    pub is_needed: bool,
    /// The linker changes what the name stands for (`--wrap`).
    pub is_redefined: bool,
}

/// What all the files together say of one name.
#[derive(Default)]
struct Global {
    /// The file that defines it, and whether another definition may take its place.
    definition: Option<(usize, bool)>,
    is_hidden: bool,
    is_protected: bool,
    is_used_by_machine_code: bool,
    /// Some definition is more than a copy of an inline function.
    must_be_kept: bool,
}

/// Also settles which machine-code members are taken, since bitcode may be what asks for them.
pub fn resolve<'a>(loaded: &mut Loaded<'a>, options: &Options) -> Result<Vec<Module<'a>>> {
    let order = select(loaded, options)?;
    let amdgpu::Options { kind, exports, .. } = &options.amdgpu;
    let may_export = loaded.vendor == Vendor::Cuda
        || *kind == amdgpu::Kind::Shared
        || exports.export_dynamic
        || !exports.patterns.is_empty()
        || !exports.dynamic_lists.is_empty();
    let mut table = Table {
        files: &loaded.files,
        options,
        may_export,
        globals: HashMap::default(),
        errors: Errors::default(),
    };
    let mut parsed = Vec::new();
    for &index in &order {
        let file = &table.files[index];
        if file.kind == FileKind::Bitcode {
            let bitcode = file.blame(Bitcode::parse(file.bytes))?;
            bitcode.symbols.iter().for_each(|symbol| table.add_bitcode_symbol(index, symbol));
            parsed.push((index, bitcode));
        } else if file.bytes.starts_with(&elf::ELFMAG) {
            table.add_machine_code(index)?;
        }
    }
    std::mem::take(&mut table.errors).check()?;

    let named = named_outside(&loaded.script, options);
    let module = |(index, bitcode): (usize, Bitcode<'a>)| Module {
        resolutions: bitcode.symbols.iter().map(|it| table.resolution(index, it, &named)).collect(),
        file: table.files[index].clone(),
        bitcode,
    };
    let modules = parsed.into_iter().map(module).collect();
    order.into_iter().for_each(|index| loaded.files[index].on_demand = false);
    Ok(modules)
}

/// The indices of the files that are linked, in link order.
pub fn select(Loaded { files, script, .. }: &Loaded, options: &Options) -> Result<Vec<usize>> {
    let candidates = Errors::gather(files.iter().map(|file| {
        let mentions = mentions(file);
        // A member that cannot be read offers nothing.
        let mentions =
            if file.on_demand { mentions.unwrap_or_default() } else { file.blame(mentions)? };
        Ok(Candidate { mentions, on_demand: file.on_demand })
    }))?;
    let symbols = &options.amdgpu.symbols;
    let mut selection = Selection::new(&candidates);
    options.undefined.iter().for_each(|name| _ = selection.require(name.as_bytes()));
    script.undefined.iter().for_each(|name| _ = selection.require(name));
    selection.visit_all();
    used_by(script).into_iter().for_each(|name| _ = selection.require(name));
    symbols.entry.iter().for_each(|name| _ = selection.require(name.as_bytes()));
    for [name, wrapper, _] in symbols.wraps.iter().map(|wrap| wrap.names()) {
        if selection.names.find(name.as_bytes()).is_some() {
            selection.require(wrapper.as_bytes());
        }
    }
    Ok(selection.order)
}

/// The symbols that the options and the scripts name.
fn named_outside<'t>(script: &'t Script, options: &'t Options) -> HashSet<&'t [u8]> {
    let symbols = &options.amdgpu.symbols;
    let wrapped = symbols.wraps.iter().flat_map(|wrap| wrap.names());
    let names = options.undefined.iter().chain(&symbols.entry).map(String::as_str).chain(wrapped);
    names.map(str::as_bytes).chain(used_by(script)).collect()
}

fn used_by(script: &Script) -> Vec<&[u8]> {
    let mut names: Vec<_> =
        script.undefined.iter().chain(&script.entry).map(|it| &it[..]).collect();
    script.walk(|term| {
        if let Term::Symbol(name) = term {
            names.push(name);
        }
    });
    names
}

struct Table<'t, 'a> {
    files: &'t [InputFile<'a>],
    options: &'t Options,
    /// Whether symbols that are not hidden can be seen from outside the image.
    may_export: bool,
    globals: HashMap<&'a [u8], Global>,
    errors: Errors,
}

impl<'a> Table<'_, 'a> {
    fn add_bitcode_symbol(&mut self, file: usize, symbol: &Symbol<'a>) {
        self.mention(symbol.name, symbol.visibility()).must_be_kept |=
            symbol.is_defined() && !symbol.may_omit();
        if symbol.is_defined() {
            let yields = symbol.is_weak() || symbol.is_common() || symbol.comdat.is_some();
            self.define(file, symbol.name, yields);
        }
    }

    fn add_machine_code(&mut self, index: usize) -> Result<()> {
        let file = &self.files[index];
        let object = file.blame(Elf::parse(file.bytes))?;
        let symbols = file.blame(object.symbols(elf::SHT_SYMTAB))?;
        for symbol in symbols.iter().filter(|symbol| !symbol.is_local()) {
            self.mention(symbol.name(), symbol.visibility()).is_used_by_machine_code = true;
            let yields = match symbol.place() {
                Place::Undefined => continue,
                Place::Section(at) => symbol.is_weak() || object.section(at).has(elf::SHF_GROUP),
                Place::Absolute => symbol.is_weak(),
                Place::Common | Place::Special(_) => true,
            };
            self.define(index, symbol.name(), yields);
        }
        Ok(())
    }

    fn mention(&mut self, name: &'a [u8], visibility: elf::SymbolVisibility) -> &mut Global {
        let global = self.globals.entry(name).or_default();
        global.is_protected |= visibility == elf::STV_PROTECTED;
        global.is_hidden |= visibility == elf::STV_HIDDEN || visibility == elf::STV_INTERNAL;
        global
    }

    fn define(&mut self, file: usize, name: &'a [u8], yields: bool) {
        let definition = &mut self.globals.entry(name).or_default().definition;
        match *definition {
            None => *definition = Some((file, yields)),
            Some((_, true)) if !yields => *definition = Some((file, yields)),
            Some((first, false))
                if !yields && !self.options.amdgpu.symbols.allow_multiple_definition =>
            {
                let error = Diagnostic::error(
                    Code::DuplicateSymbol,
                    format!("duplicate symbol: {}", demangle(name)),
                )
                .note(format!("defined in {}", self.files[first]))
                .note(format!("defined in {}", self.files[file]));
                self.errors.push(error.file(&self.files[file]).symbol(name));
            }
            Some(_) => {}
        }
    }

    fn resolution(&self, file: usize, symbol: &Symbol, named: &HashSet<&[u8]>) -> Resolution {
        let amdgpu::Options { kind, symbols, .. } = &self.options.amdgpu;
        let global = &self.globals[symbol.name];
        let prevails = symbol.is_defined() && global.definition.is_some_and(|(it, _)| it == file);
        let is_shared = *kind == amdgpu::Kind::Shared;
        let is_exported = prevails && self.may_export && !global.is_hidden && global.must_be_kept;
        let is_wrapped =
            |[name, _, real]: [&str; 3]| [name, real].iter().any(|it| it.as_bytes() == symbol.name);
        let is_open = is_shared || self.options.relocatable;
        Resolution {
            prevails,
            is_final: global.definition.is_some()
                && (!is_open || global.is_hidden || global.is_protected),
            is_needed: is_exported
                || global.is_used_by_machine_code
                || named.contains(symbol.name)
                || self.options.relocatable
                || !symbols.undefined_patterns.is_empty(),
            is_redefined: symbols.wraps.iter().map(|wrap| wrap.names()).any(is_wrapped),
        }
    }
}
