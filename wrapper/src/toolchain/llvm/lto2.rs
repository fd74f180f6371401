//! The command line of `llvm-lto2`, which is told the resolution of every symbol.

use super::job::{DEFAULT_LEVEL, Job, ROLE, STAGES};
use crate::flags::link::Emit;
use crate::sys::process::Tool;
use gpuld_linker::Result;
use gpuld_linker::base::path::os_string;
use gpuld_linker::input::codegen::SymbolResolution;
use std::path::Path;

pub fn generate(program: &Path, job: &Job) -> Result<Vec<Vec<u8>>> {
    let (options, level) = (job.options, job.level());
    let codegen_level = options.codegen_level.unwrap_or(level.max(DEFAULT_LEVEL));
    let mut tool = Tool::new(ROLE, program);
    tool.args([
        "run",
        "-o",
        "out",
        &format!("-O{level}"),
        &format!("-cg-opt-level={codegen_level}"),
    ]);
    let for_objects = ["-relocation-model=pic", "-function-sections", "-data-sections", "-addrsig"];
    tool.args(for_objects.iter().filter(|_| !job.is_nvptx()));
    tool.args((job.is_nvptx() || options.emit == Some(Emit::Assembly)).then_some("-filetype=asm"));
    let emits_bitcode = options.emit == Some(Emit::Bitcode);
    let is_saved = |stage: &&str| job.saves(stage) || (emits_bitcode && *stage == "precodegen");
    let stages = STAGES.iter().map(|&(stage, _)| stage).filter(is_saved);
    tool.args(stages.map(|stage| format!("-select-save-temps={stage}")));
    tool.args(options.compiler_options.iter().map(|[for_lto2, _]| for_lto2));
    tool.args(job.processor.iter().map(|name| format!("-mcpu={name}")));
    tool.args(options.features.iter().map(|feature| format!("-mattr={feature}")));
    tool.args(&options.llvm_options);
    for (index, module) in job.modules.iter().enumerate() {
        tool.arg(format!("{index}.bc"));
        for (symbol, resolution) in module.symbols() {
            let SymbolResolution { prevails, is_final, is_needed, is_redefined } = *resolution;
            let flags =
                [(prevails, b'p'), (is_final, b'l'), (is_needed, b'x'), (is_redefined, b'r')];
            let mut word = [format!("-r={index}.bc,").as_bytes(), symbol.name, b","].concat();
            word.extend(flags.into_iter().filter_map(|(is_set, letter)| is_set.then_some(letter)));
            tool.arg(os_string(word));
        }
    }
    job.run(&tool, if emits_bitcode { ".5.precodegen.bc" } else { "" })
}
