//! One code generation, whichever program does it.

use crate::flags::link::CodegenOptions;
use crate::offload::Target;
use crate::toolchain::session::Session;
use crate::toolchain::step::Files;
use foldhash::HashSet;
use gpuld_formats::bitcode;
use gpuld_formats::elf::{Elf, Place};
use gpuld_linker::input::Vendor;
use gpuld_linker::input::codegen::Module;
use gpuld_linker::{Code, Diagnostic, Result};
use object::elf::SHT_SYMTAB;

pub const ROLE: &str = "the compiler";
/// LLVM's stages, and how it ends the names of their files. N is the number of a partition or of a
/// ThinLTO module.
const STAGES: [(&str, &str); 8] = [
    ("resolution", ".resolution.txt"),
    ("preopt", ".N.0.preopt.bc"),
    ("promote", ".N.1.promote.bc"),
    ("internalize", ".N.2.internalize.bc"),
    ("import", ".N.3.import.bc"),
    ("opt", ".N.4.opt.bc"),
    ("precodegen", ".N.5.precodegen.bc"),
    ("combinedindex", ".index.bc"),
];
const DEFAULT_LEVEL: u8 = 2;
/// Makes all but the kernels and the variables in use private to the module.
pub const INTERNALIZE: &str = "amdgpu-internalize-symbols";

/// The program reads `0.bc`, `1.bc` and so on. It writes `out.0` for all ordinary modules, and one
/// more file for each further partition or each ThinLTO module.
pub struct Job<'j> {
    pub session: &'j Session,
    pub modules: &'j [Module<'j>],
    pub options: CodegenOptions,
    /// The kind of processor that the link, and so every module, is for.
    pub platform: Target,
    pub processor: Option<String>,
}

impl<'j> Job<'j> {
    pub fn new(modules: &'j [Module<'j>], vendor: Vendor, session: &'j Session) -> Result<Self> {
        let options = session.options().clone();
        let platform_of = |triple: &str| Target::parse(triple, "").ok().map(Target::platform);
        let (platform, name) = match (options.host.as_deref().and_then(platform_of), vendor) {
            (Some(host), _) => (host, "the host"),
            (None, Vendor::Amdgpu) => (Target::Amdgpu(None), "AMDGPU"),
            (None, Vendor::Cuda) => (Target::Nvptx(None), "NVIDIA"),
        };
        for Module { file, bitcode, .. } in modules {
            if platform_of(bitcode.triple) != Some(platform) {
                let triple = bitcode.triple;
                let message = format!("{file} is bitcode for {triple}, but the link is for {name}");
                return Err(Diagnostic::error(Code::TargetMismatch, message).file(file).into());
            }
        }
        let arch = session.request.options.cuda.arch.map(|arch| arch.to_string());
        let processor = options.processor.clone().or(arch);
        Ok(Self { session, modules, options, platform, processor })
    }

    pub fn is_nvptx(&self) -> bool {
        matches!(self.platform, Target::Nvptx(_))
    }

    pub fn level(&self) -> u8 {
        self.options.optimization.unwrap_or(DEFAULT_LEVEL)
    }

    pub fn codegen_level(&self) -> u8 {
        self.options.codegen_level.unwrap_or(self.level().max(DEFAULT_LEVEL))
    }

    /// What `llvm-lto2` and `llc` are told of the code to generate.
    pub fn code_options(&self) -> Vec<String> {
        let for_objects =
            ["-relocation-model=pic", "-function-sections", "-data-sections", "-addrsig"];
        (for_objects.into_iter().filter(|_| !self.is_nvptx()).map(String::from))
            .chain(self.processor.iter().map(|name| format!("-mcpu={name}")))
            .chain(self.options.features.iter().map(|feature| format!("-mattr={feature}")))
            .chain(self.options.llvm_options.iter().cloned())
            .collect()
    }

    /// The compiler reports a damaged module better than we could.
    pub fn thin_modules(&self) -> impl Iterator<Item = &'j Module<'j>> {
        self.modules.iter().filter(|module| bitcode::is_thin(module.file.bytes).unwrap_or(false))
    }

    pub fn saves(&self, stage: &str) -> bool {
        self.options.save_temps || self.options.saved_stages.contains(&stage)
    }

    /// The stages whose files are to be saved, each with the ending of their names.
    pub fn saved_stages(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        STAGES.into_iter().filter(|(stage, _)| self.saves(stage))
    }

    /// A function that the link needs and that `objects` lack. LLVM reports some errors and still ends
    /// with status 0, having written an object without code.
    pub fn lost_function(&self, objects: &[Vec<u8>]) -> Option<&'j [u8]> {
        let tables = objects.iter().flat_map(|object| Elf::parse(object)?.symbols(SHT_SYMTAB));
        let defined = tables
            .flat_map(|table| table.iter())
            .filter(|symbol| symbol.place() != Place::Undefined);
        let defined: HashSet<_> = defined.map(|symbol| symbol.name()).collect();
        // Otherwise only the kernels are sure to stay.
        let keeps_all = !self.is_nvptx() && !self.options.has_llvm_option(INTERNALIZE);
        self.modules.iter().find_map(|module| {
            let needed = module
                .symbols()
                .filter(|(_, resolution)| resolution.prevails && resolution.is_needed);
            let functions =
                needed.filter(|(symbol, _)| symbol.is_function()).map(|(symbol, _)| symbol.name);
            let mut lost = functions.filter(|name| !defined.contains(name)).peekable();
            let kernels = lost.peek().and_then(|_| bitcode::kernels(module.file.bytes).ok());
            lost.find(|name| keeps_all || kernels.iter().flatten().any(|kernel| kernel == name))
        })
    }
}

/// The files whose names are `out` and `pattern`, in which N stands for any number, in the order of
/// those numbers. Each comes with what follows `out` in its name.
pub fn matching<'f>(files: &'f Files, pattern: &str) -> Vec<(&'f str, &'f [u8])> {
    let number = |ending: &str| match pattern.split_once('N') {
        Some((before, after)) => ending.strip_prefix(before)?.strip_suffix(after)?.parse().ok(),
        None => (ending == pattern).then_some(0_usize),
    };
    let endings =
        files.iter().filter_map(|(name, bytes)| Some((name.strip_prefix("out")?, &bytes[..])));
    let mut found = Vec::from_iter(endings.filter(|(ending, _)| number(ending).is_some()));
    found.sort_by_key(|(ending, _)| number(ending));
    found
}
