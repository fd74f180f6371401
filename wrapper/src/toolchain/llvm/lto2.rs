//! The command line of `llvm-lto2`, which is told the resolution of every symbol.

use super::job::{Job, ROLE};
use super::partitions::Partitions;
use super::thin;
use crate::flags::link::Emit;
use crate::toolchain::step::{Files, Step};
use gpuld_linker::Result;
use gpuld_linker::base::path::os_string;
use gpuld_linker::input::codegen::SymbolResolution;
use std::path::Path;

pub fn generate(program: &Path, job: &Job) -> Result<Files> {
    let bare = without_inputs(program, job);
    let mut step = bare.clone();
    for (index, module) in job.modules.iter().enumerate() {
        step.input(format!("{index}.bc"), module.file.bytes);
        for (symbol, resolution) in module.symbols() {
            let SymbolResolution { prevails, is_final, is_needed, is_redefined } = *resolution;
            let flags =
                [(prevails, b'p'), (is_final, b'l'), (is_needed, b'x'), (is_redefined, b'r')];
            let mut word = [format!("-r={index}.bc,").as_bytes(), symbol.name, b","].concat();
            word.extend(flags.into_iter().filter_map(|(is_set, letter)| is_set.then_some(letter)));
            step.tool.arg(os_string(word));
        }
    }
    if job.thin_modules().next().is_some() {
        return thin::generate(job, &bare, &step);
    }
    match Partitions::plan(program, job) {
        Some(partitions) => partitions.generate(step),
        None => job.session.run(&step),
    }
}

fn without_inputs(program: &Path, job: &Job) -> Step<'static> {
    let (options, mut step) = (&job.options, Step::new(ROLE, program));
    let tool = step.tool.args(["run", "-o", "out", &format!("-O{}", job.level())]);
    tool.arg(format!("-cg-opt-level={}", job.codegen_level()));
    tool.args((job.is_nvptx() || options.emit == Some(Emit::Assembly)).then_some("-filetype=asm"));
    let emitted = (options.emit == Some(Emit::Bitcode)).then_some("precodegen");
    let stages = job.saved_stages().map(|(stage, _)| stage).chain(emitted);
    tool.args(stages.map(|stage| format!("-select-save-temps={stage}")));
    tool.args(options.compiler_options.iter().map(|[for_lto2, _]| for_lto2));
    tool.args(job.code_options());
    step
}
