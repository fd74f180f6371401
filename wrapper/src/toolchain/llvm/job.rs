//! One code generation, whichever program does it.

use crate::flags::link::{CodegenOptions, Request};
use crate::offload::Target;
use crate::sys::process::{Scratch, Tool};
use foldhash::HashSet;
use gpuld_formats::bitcode;
use gpuld_formats::elf::{Elf, Place};
use gpuld_linker::input::Vendor;
use gpuld_linker::input::codegen::Module;
use gpuld_linker::{Code, Diagnostic, Result};
use object::elf::SHT_SYMTAB;

pub const ROLE: &str = "the compiler";
/// LLVM's stages, and how it ends the names of their files. N is 0, or a ThinLTO module's number.
pub const STAGES: [(&str, &str); 8] = [
    ("resolution", ".resolution.txt"),
    ("preopt", ".N.0.preopt.bc"),
    ("promote", ".N.1.promote.bc"),
    ("internalize", ".N.2.internalize.bc"),
    ("import", ".N.3.import.bc"),
    ("opt", ".N.4.opt.bc"),
    ("precodegen", ".N.5.precodegen.bc"),
    ("combinedindex", ".index.bc"),
];
pub const DEFAULT_LEVEL: u8 = 2;
/// Makes all but the kernels and the variables in use private to the module.
pub const INTERNALIZE: &str = "amdgpu-internalize-symbols";

pub struct Job<'j> {
    pub modules: &'j [Module<'j>],
    pub options: &'j CodegenOptions,
    /// The kind of processor that the link, and so every module, is for.
    pub platform: Target,
    pub processor: Option<String>,
    /// The program runs in this folder. It reads `0.bc`, `1.bc` and so on, and writes `out.0` for all
    /// ordinary modules and one more file for each ThinLTO module.
    pub scratch: Scratch,
}

impl<'j> Job<'j> {
    pub fn new(modules: &'j [Module<'j>], vendor: Vendor, request: &'j Request) -> Result<Self> {
        let (options, scratch) = (&request.codegen, Scratch::new()?);
        let platform_of = |triple: &str| Target::parse(triple, "").ok().map(Target::platform);
        let (platform, name) = match (options.host.as_deref().and_then(platform_of), vendor) {
            (Some(host), _) => (host, "the host"),
            (None, Vendor::Amdgpu) => (Target::Amdgpu(None), "AMDGPU"),
            (None, Vendor::Cuda) => (Target::Nvptx(None), "NVIDIA"),
        };
        for (index, Module { file, bitcode, .. }) in modules.iter().enumerate() {
            if platform_of(bitcode.triple) != Some(platform) {
                let triple = bitcode.triple;
                let message = format!("{file} is bitcode for {triple}, but the link is for {name}");
                return Err(Diagnostic::error(Code::TargetMismatch, message).file(file).into());
            }
            scratch.write(format!("{index}.bc"), &[file.bytes])?;
        }
        let arch = request.options.cuda.arch.map(|arch| arch.to_string());
        Ok(Self {
            modules,
            options,
            platform,
            processor: options.processor.clone().or(arch),
            scratch,
        })
    }

    pub fn is_nvptx(&self) -> bool {
        matches!(self.platform, Target::Nvptx(_))
    }

    pub fn level(&self) -> u8 {
        self.options.optimization.unwrap_or(DEFAULT_LEVEL)
    }

    /// Runs the compiler, and returns the files `out.N` with this ending that it has written.
    pub fn run(&self, tool: &Tool, ending: &str) -> Result<Vec<Vec<u8>>> {
        tool.run_in(&self.scratch, self.options.verbose)?;
        let names = (0..=self.modules.len()).map(|index| format!("out.{index}{ending}"));
        let outputs: Vec<_> = names.filter_map(|name| self.scratch.read(name)).collect();
        if outputs.is_empty() { Err(tool.failure("wrote nothing").into()) } else { Ok(outputs) }
    }

    pub fn saves(&self, stage: &str) -> bool {
        self.options.save_temps || self.options.saved_stages.contains(&stage)
    }

    /// The compiler's files of the stages that are to be saved, by the endings of their names.
    pub fn stage_files(&self) -> impl Iterator<Item = (String, Vec<u8>)> {
        STAGES.into_iter().filter(|(stage, _)| self.saves(stage)).flat_map(|(_, ending)| {
            let endings =
                (0..=self.modules.len()).map(move |index| ending.replace('N', &index.to_string()));
            let endings = endings.take(if ending.contains('N') { usize::MAX } else { 1 });
            endings.filter_map(|ending| {
                Some((ending.clone(), self.scratch.read(format!("out{ending}"))?))
            })
        })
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
