//! The command line of `llvm-lto2`, which is told the resolution of every symbol.

use super::job::{DEFAULT_LEVEL, Job};
use crate::sys::process::Tool;
use gpuld_linker::base::path::os_string;
use gpuld_linker::input::codegen::SymbolResolution;
use std::path::PathBuf;

pub fn command(program: PathBuf, job: &Job) -> Tool {
    let (options, level) = (job.options, job.level());
    let codegen_level = options.codegen_level.unwrap_or(level.max(DEFAULT_LEVEL));
    let mut tool = Tool::new("the compiler", program);
    tool.args([
        "run",
        "-o",
        "out",
        &format!("-O{level}"),
        &format!("-cg-opt-level={codegen_level}"),
    ]);
    let for_objects = ["-relocation-model=pic", "-function-sections", "-data-sections", "-addrsig"];
    tool.args(if job.is_nvptx() { &["-filetype=asm"][..] } else { &for_objects });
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
    tool
}
