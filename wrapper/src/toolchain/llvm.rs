//! Finds the user's LLVM and has it generate code.
//!
//! `llvm-lto2` does exactly what lld would. Not every installation has it, so clang can stand in: it
//! joins the modules and optimizes them as one, which gives the same exports and slightly other code.

use super::ptxas;
use crate::flags::link::{CodegenOptions, Request};
use crate::offload::Target;
use crate::sys::process::{Scratch, Tool, calling_clang, find_program, is_executable};
use crate::sys::write_file;
use gpuld_formats::bitcode::Symbol;
use gpuld_linker::base::path::{joined, os_str};
use gpuld_linker::input::Vendor;
use gpuld_linker::input::codegen::{Module, Ptx, SymbolResolution, generated_name};
use gpuld_linker::{Code, Diagnostic, Errors, Result};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const DEFAULT_LEVEL: u8 = 2;
const ROLE: &str = "the compiler";
/// Makes all but the kernels and the variables in use private to the module.
const INTERNALIZE: &str = "amdgpu-internalize-symbols";

pub fn compile(modules: &[Module], vendor: Vendor, request: &Request) -> Result<Vec<Vec<u8>>> {
    let mut settings = request.codegen.clone();
    settings.processor =
        settings.processor.or_else(|| Some(request.options.cuda.arch?.to_string()));
    let platform = platform(modules, vendor, &settings)?;
    let compiler = Compiler::find(settings.llvm.as_deref(), modules)?;
    let name = generated_name(&Vec::from_iter(modules.iter().map(|module| &module.file)));
    let blame = |errors: Errors| {
        Errors(errors.into_iter().map(|error| error.note(format!("while making {name}"))).collect())
    };
    let mut outputs = compiler.generate(modules, platform, &settings).map_err(blame)?;
    for (index, output) in outputs.iter_mut().enumerate() {
        let save = |extension, bytes: &[u8]| {
            let number = if index == 0 { String::new() } else { format!(".{index}") };
            let path = joined(request.output(), format!(".lto{number}.{extension}"));
            if settings.save_temps { write_file(path.as_ref(), &[bytes]) } else { Ok(()) }
        };
        if let Target::Nvptx(_) = platform {
            save("s", output)?;
            *output = assemble(output, &name, request)?;
        }
        save("o", output)?;
    }
    Ok(outputs)
}

/// The kind of processor that the link is for, which every module has to be for too.
fn platform(modules: &[Module], vendor: Vendor, settings: &CodegenOptions) -> Result<Target> {
    let (platform, name) =
        match (settings.host.as_deref().map(|host| Target::parse(host, "")), vendor) {
            (Some(Ok(host)), _) => (host, "the host"),
            (_, Vendor::Amdgpu) => (Target::Amdgpu(None), "AMDGPU"),
            (_, Vendor::Cuda) => (Target::Nvptx(None), "NVIDIA"),
        };
    let is_foreign = |module: &&Module| {
        Target::parse(module.bitcode.triple, "").map(Target::platform) != Ok(platform)
    };
    let Some(Module { file, bitcode, .. }) = modules.iter().find(is_foreign) else {
        return Ok(platform);
    };
    let message = format!("{file} is bitcode for {}, but the link is for {name}", bitcode.triple);
    Err(Diagnostic::error(Code::TargetMismatch, message).file(file).into())
}

fn assemble(text: &[u8], file: &str, request: &Request) -> Result<Vec<u8>> {
    let Some(target) =
        request.options.cuda.arch.or_else(|| request.codegen.processor.as_ref()?.parse().ok())
    else {
        let message = format!("cannot assemble {file} without knowing the architecture");
        return Err(Diagnostic::error(Code::Usage, message)
            .help("give it as in -arch sm_80")
            .into());
    };
    let options = &format!("-O{}", request.codegen.optimization.unwrap_or(DEFAULT_LEVEL));
    ptxas::assemble(Ptx { file, text, options, target }, request)
}

enum Compiler {
    Lto(PathBuf),
    Clang(PathBuf),
}

impl Compiler {
    /// The program that is `named` or in `GPULD_LLVM`; else the first that is new enough of the clang
    /// that started us, and `clang-N` and `clang` on the path, N being the version of the bitcode.
    fn find(named: Option<&Path>, modules: &[Module]) -> Result<Self> {
        let newest = modules
            .iter()
            .rev()
            .max_by_key(|module| module.bitcode.llvm_version())
            .expect("a module");
        let needed = newest.bitcode.llvm_version().unwrap_or(0);
        let from_environment = env::var_os("GPULD_LLVM").filter(|name| !name.is_empty());
        let named = named.map(Path::to_owned).or(from_environment.map(PathBuf::from));
        let candidates = match &named {
            Some(program) => vec![program.clone()],
            None => calling_clang()
                .into_iter()
                .chain([format!("clang-{needed}").into(), "clang".into()])
                .collect(),
        };

        let message =
            format!("{} is LLVM {needed} bitcode, and no compiler for it was found", newest.file);
        let mut error = Diagnostic::error(Code::Tool, message).file(&newest.file);
        for name in candidates {
            let compiler = find_program(&name).map(Self::at);
            let problem = match compiler.map(|compiler| (compiler.version(), compiler)) {
                None => "was not found".into(),
                Some((None, _)) => "does not tell an LLVM version".into(),
                Some((Some(version), _)) if version < needed => {
                    format!("is too old: version {version}")
                }
                Some((_, compiler)) if named.is_some() => return Ok(compiler),
                Some((_, compiler)) => return Ok(compiler.or_lto2()),
            };
            error = error.note(format!("{} {problem}", name.display()));
        }
        Err(error
            .help(format!("name a clang {needed} or newer with --llvm=PROGRAM or GPULD_LLVM"))
            .into())
    }

    fn at(path: PathBuf) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.contains("llvm-lto2") { Self::Lto(path) } else { Self::Clang(path) }
    }

    /// Prefers the `llvm-lto2` beside a clang.
    fn or_lto2(self) -> Self {
        let Self::Clang(clang) = &self else { return self };
        let real = clang.canonicalize().ok();
        let beside = real.map(|real| Self::Lto(real.with_file_name("llvm-lto2")));
        let exists = |compiler: &Self| matches!(compiler, Self::Lto(path) if is_executable(path));
        beside.filter(exists).unwrap_or(self)
    }

    fn version(&self) -> Option<u32> {
        let answer = match self {
            Self::Lto(path) => Command::new(path).args(["run", "--version"]).output(),
            Self::Clang(path) => Command::new(path).arg("--version").output(),
        };
        let text = String::from_utf8(answer.ok()?.stdout).ok()?;
        text.split_once("version ")?.1.split('.').next()?.parse().ok()
    }

    /// Returns the generated files: objects, or PTX for NVIDIA.
    fn generate(
        &self,
        modules: &[Module],
        platform: Target,
        settings: &CodegenOptions,
    ) -> Result<Vec<Vec<u8>>> {
        let scratch = Scratch::new()?;
        let write = |(index, module): (usize, &Module)| {
            scratch.write(format!("{index}.bc"), &[module.file.bytes])
        };
        let paths: Vec<_> = modules.iter().enumerate().map(write).collect::<Result<_>>()?;
        let output = scratch.path("out");
        let tool = match self {
            Self::Lto(program) => {
                lto_command(program, modules, &paths, platform, settings, &output)
            }
            Self::Clang(program) => {
                let roots = scratch.write("roots.ll", &[roots(modules, settings).as_bytes()])?;
                let mut tool =
                    clang_command(program, modules[0].bitcode.triple, platform, settings);
                tool.args(["-x", "ir"]).arg(roots).arg("-o").arg(joined(&output, ".0"));
                for path in &paths {
                    tool.args(["-Xclang", "-mlink-bitcode-file", "-Xclang"]).arg(path);
                }
                tool
            }
        };
        if settings.verbose {
            tool.show();
        }
        tool.run()?;
        // The first is for all ordinary modules, and each ThinLTO module has one more.
        let outputs = (0..=modules.len()).map(|index| joined(&output, format!(".{index}")));
        Ok(outputs
            .filter_map(|path| fs::read(path).ok())
            .filter(|bytes| !bytes.is_empty())
            .collect())
    }
}

fn lto_command(
    program: &Path,
    modules: &[Module],
    paths: &[PathBuf],
    platform: Target,
    settings: &CodegenOptions,
    output: &Path,
) -> Tool {
    let level = settings.optimization.unwrap_or(DEFAULT_LEVEL);
    let codegen_level = settings.codegen_level.unwrap_or(level.max(DEFAULT_LEVEL));
    let mut tool = Tool::new(ROLE, program);
    tool.args(["run", "-o"])
        .arg(output)
        .args([format!("-O{level}"), format!("-cg-opt-level={codegen_level}")]);
    match platform {
        Target::Nvptx(_) => tool.arg("-filetype=asm"),
        _ => {
            tool.args(["-relocation-model=pic", "-function-sections", "-data-sections", "-addrsig"])
        }
    };
    tool.args(settings.processor.iter().map(|name| format!("-mcpu={name}")));
    tool.args(settings.features.iter().map(|feature| format!("-mattr={feature}")));
    tool.args(&settings.llvm_options);
    // A resolution ends its file's name at a comma, and a temporary folder's path may hold one.
    let names = paths.iter().map(|path| path.file_name().unwrap_or_default());
    for (module, name) in modules.iter().zip(names) {
        tool.arg(name);
        for (symbol, resolution) in module.bitcode.symbols.iter().zip(&module.resolutions) {
            let fields =
                [name.as_encoded_bytes(), symbol.name, letters(resolution).as_bytes()].join(&b',');
            tool.arg(joined("-r=", os_str(&fields)));
        }
    }
    tool.folder = output.parent().map(Path::to_owned);
    tool
}

fn letters(
    &SymbolResolution { prevails, is_final, is_needed, is_redefined }: &SymbolResolution,
) -> String {
    let flags = [(prevails, 'p'), (is_final, 'l'), (is_needed, 'x'), (is_redefined, 'r')];
    flags.into_iter().filter_map(|(is_set, letter)| is_set.then_some(letter)).collect()
}

fn clang_command(
    program: &Path,
    triple: &str,
    platform: Target,
    settings: &CodegenOptions,
) -> Tool {
    let mut tool = Tool::new(ROLE, program);
    tool.args(["--no-default-config", "-Qunused-arguments", "-Wno-override-module", "-nogpulib"]);
    tool.arg(format!("--target={triple}"));
    tool.arg(format!("-O{}", settings.optimization.unwrap_or(DEFAULT_LEVEL)));
    let processor_option = match platform {
        Target::Amdgpu(_) => "-mcpu",
        _ => "-march",
    };
    tool.args(settings.processor.iter().map(|name| format!("{processor_option}={name}")));
    match platform {
        Target::Nvptx(_) => tool.args(["-S", "-Wno-unknown-cuda-version"]),
        _ => tool.args(["-c", "-fPIC", "-ffunction-sections", "-fdata-sections"]),
    };
    for feature in &settings.features {
        tool.args(["-Xclang", "-target-feature", "-Xclang", feature]);
    }
    if matches!(platform, Target::Amdgpu(_)) && !settings.has_llvm_option(INTERNALIZE) {
        tool.args(["-mllvm", &format!("-{INTERNALIZE}")]);
    }
    tool.args(settings.llvm_options.iter().flat_map(|option| ["-mllvm", option]));
    tool
}

/// The module that clang starts from. It holds on to the symbols that the link needs, which is how
/// clang learns of the resolution. A link that asks for internalization itself wants them gone.
fn roots(modules: &[Module], settings: &CodegenOptions) -> String {
    let symbols =
        modules.iter().flat_map(|module| module.bitcode.symbols.iter().zip(&module.resolutions));
    let is_root = |(symbol, resolution): &(&Symbol, &SymbolResolution)| {
        resolution.is_needed && symbol.is_defined()
    };
    let escape = |name: &[u8]| name.iter().map(|byte| format!("\\{byte:02X}")).collect::<String>();
    let mut names: Vec<_> =
        symbols.filter(is_root).map(|(symbol, _)| escape(symbol.name)).collect();
    names.sort();
    names.dedup();
    let mut text = "source_filename = \"ld-temp.o\"\n".to_owned();
    if !names.is_empty() && !settings.has_llvm_option(INTERNALIZE) {
        text.extend(names.iter().map(|name| format!("@\"{name}\" = external global i8\n")));
        let list: Vec<_> = names.iter().map(|name| format!("ptr @\"{name}\"")).collect();
        let (count, list) = (list.len(), list.join(", "));
        text += &format!(
            "@llvm.used = appending global [{count} x ptr] [{list}], section \"llvm.metadata\"\n"
        );
    }
    text
}
