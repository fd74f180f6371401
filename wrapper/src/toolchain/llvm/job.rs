//! One code generation, whichever program does it.

use crate::flags::link::{CodegenOptions, Request};
use crate::offload::Target;
use crate::sys::process::{Scratch, Tool};
use gpuld_linker::input::Vendor;
use gpuld_linker::input::codegen::Module;
use gpuld_linker::{Code, Diagnostic, Result};

pub const DEFAULT_LEVEL: u8 = 2;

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

    /// Returns the generated files: objects, or PTX for NVIDIA.
    pub fn run(&self, tool: Tool) -> Result<Vec<Vec<u8>>> {
        tool.run_in(&self.scratch, self.options.verbose)?;
        let outputs =
            (0..=self.modules.len()).map(|index| self.scratch.read(format!("out.{index}")));
        Ok(outputs.flatten().collect())
    }
}
