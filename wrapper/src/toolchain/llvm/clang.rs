//! The command line of a clang that stands in for `llvm-lto2`.

use super::job::{INTERNALIZE, Job, ROLE};
use crate::flags::link::Emit;
use crate::offload::Target;
use crate::toolchain::step::{Files, Step};
use gpuld_linker::Result;
use std::collections::BTreeSet;
use std::path::Path;

pub fn generate(program: &Path, job: &Job) -> Result<Files> {
    let (roots, mut files) = (roots(job), Files::new());
    let mut step = command(program, job, &roots);
    // clang writes one file a run, and shows the module only before and after all its passes.
    for (stage, ending) in job.saved_stages() {
        let skip: &[_] = match stage {
            "preopt" => &["-Xclang", "-disable-llvm-passes"],
            "opt" | "precodegen" => &[],
            _ => continue,
        };
        let (mut step, name) = (step.clone(), format!("out{}", ending.replace('N', "0")));
        step.tool.args(skip).args(["-c", "-emit-llvm", "-o", &name]);
        files.extend(job.session.run(&step)?);
    }
    let tool = match job.options.emit {
        Some(Emit::Bitcode) => step.tool.args(["-c", "-emit-llvm"]),
        None if !job.is_nvptx() => step.tool.arg("-c"),
        _ => step.tool.arg("-S"),
    };
    tool.args(job.options.compiler_options.iter().map(|[_, for_clang]| for_clang));
    tool.args(["-o", "out.0"]);
    files.extend(job.session.run(&step)?);
    Ok(files)
}

fn command<'s>(program: &Path, job: &Job<'s>, roots: &'s str) -> Step<'s> {
    let (options, is_amdgpu) = (&job.options, matches!(job.platform, Target::Amdgpu(_)));
    let mut step = Step::new(ROLE, program);
    let tool = &mut step.tool;
    tool.args(["--no-default-config", "-Qunused-arguments", "-Wno-override-module", "-nogpulib"]);
    tool.args([
        format!("--target={}", job.modules[0].bitcode.triple),
        format!("-O{}", job.level()),
    ]);
    let processor_option = if is_amdgpu { "-mcpu" } else { "-march" };
    tool.args(job.processor.iter().map(|name| format!("{processor_option}={name}")));
    let for_objects = ["-fPIC", "-ffunction-sections", "-fdata-sections"];
    tool.args(if job.is_nvptx() { &["-Wno-unknown-cuda-version"][..] } else { &for_objects });
    for feature in &options.features {
        tool.args(["-Xclang", "-target-feature", "-Xclang", feature]);
    }
    if is_amdgpu && !options.has_llvm_option(INTERNALIZE) {
        tool.args(["-mllvm", &format!("-{INTERNALIZE}")]);
    }
    tool.args(options.llvm_options.iter().flat_map(|option| ["-mllvm", option]));
    tool.args(["-x", "ir"]);
    step.input("roots.ll", roots.as_bytes());
    for (index, module) in job.modules.iter().enumerate() {
        step.tool.args(["-Xclang", "-mlink-bitcode-file", "-Xclang"]);
        step.input(format!("{index}.bc"), module.file.bytes);
    }
    step
}

/// A symbol for which clang would bind another module's reference to a definition that the link does
/// not use. Only `llvm-lto2` can be told otherwise.
pub fn misbound_symbol<'j>(job: &Job<'j>) -> Option<&'j [u8]> {
    let symbols = || job.modules.iter().flat_map(|module| module.symbols());
    let defined = symbols().filter(|(symbol, _)| symbol.is_defined());
    let overridden = defined.filter(|(symbol, resolution)| {
        resolution.is_redefined
            || !(resolution.prevails
                || symbol.is_weak()
                || symbol.is_common()
                || symbol.comdat.is_some())
    });
    let overridden: BTreeSet<_> = overridden.map(|(symbol, _)| symbol.name).collect();
    let mut references =
        symbols().filter(|(symbol, _)| !symbol.is_defined()).map(|(symbol, _)| symbol.name);
    references.find(|name| overridden.contains(name))
}

/// The module that clang starts from. It holds on to the symbols that the link needs, which is how
/// clang learns of the resolution. A link that asks for internalization itself wants them gone.
fn roots(job: &Job) -> String {
    let symbols = job.modules.iter().flat_map(|module| module.symbols());
    let needed = symbols.filter(|(symbol, resolution)| resolution.is_needed && symbol.is_defined());
    let escape = |name: &[u8]| name.iter().map(|byte| format!("\\{byte:02X}")).collect::<String>();
    let names: BTreeSet<_> = needed.map(|(symbol, _)| escape(symbol.name)).collect();
    let mut text = "source_filename = \"ld-temp.o\"\n".to_owned();
    if !names.is_empty() && !job.options.has_llvm_option(INTERNALIZE) {
        text.extend(names.iter().map(|name| format!("@\"{name}\" = external global i8\n")));
        let list = Vec::from_iter(names.iter().map(|name| format!("ptr @\"{name}\""))).join(", ");
        let array = format!("[{} x ptr] [{list}]", names.len());
        // The lists of all modules are joined, so ours must be where the compiler puts theirs.
        let space = u8::from(matches!(job.platform, Target::Amdgpu(_)));
        text += &format!(
            "@llvm.used = appending addrspace({space}) global {array}, section \"llvm.metadata\"\n"
        );
    }
    text
}
