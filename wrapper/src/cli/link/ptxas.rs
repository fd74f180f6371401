//! Compiles PTX with the user's own ptxas.

use crate::sys::process::{Scratch, Tool, find_program, is_executable};
use gpuld_linker::cuda::{Assembler, Ptx};
use gpuld_linker::{Code, Diagnostic, Result};
use std::path::PathBuf;
use std::{env, fs};

#[derive(Debug, Default)]
pub struct Ptxas {
    /// `--ptxas-path`: the program, or its folder.
    pub program: Option<PathBuf>,
    /// `--cuda-path`
    pub toolkit: Option<PathBuf>,
    pub options: Vec<String>,
    pub debug: bool,
    pub verbose: bool,
}

impl Ptxas {
    /// Where the options say or else, as nvcc's children do, on `PATH`.
    fn find(&self) -> Option<PathBuf> {
        let in_toolkit = |toolkit: PathBuf| toolkit.join("bin/ptxas");
        if let Some(path) = &self.program {
            return [path.clone(), path.join("ptxas")].into_iter().find(|path| is_executable(path));
        }
        let from_environment = ["CUDA_PATH", "CUDA_HOME"]
            .into_iter()
            .filter_map(env::var_os)
            .map(|it| in_toolkit(it.into()));
        self.toolkit
            .clone()
            .map(in_toolkit)
            .into_iter()
            .chain(find_program("ptxas"))
            .chain(from_environment)
            .find(|path| is_executable(path))
    }

    fn run(&self, program: PathBuf, ptx: Ptx) -> Result<Vec<u8>> {
        let scratch = Scratch::new()?;
        // ptxas records its arguments in the cubin, so they must not name the temporary folder.
        scratch.write("input.ptx", &[ptx.text])?;
        let recorded =
            ptx.options.split_whitespace().filter(|&word| word != "--compile-only" && word != "-c");
        let mut tool = Tool::new("the PTX assembler", program);
        tool.folder = Some(scratch.path(""));
        tool.args(["-c", &format!("-arch={}", ptx.target)]).args(recorded).args(&self.options);
        tool.args(
            (self.debug && ptx.options.is_empty() && has_debug_target(ptx.text)).then_some("-g"),
        );
        tool.args(["input.ptx", "-o", "output.cubin"]);
        if self.verbose {
            tool.show();
        }
        tool.run()?;
        let output = scratch.path("output.cubin");
        Ok(fs::read(&output).map_err(|error| Diagnostic::io("read", &output, error))?)
    }
}

fn has_debug_target(text: &[u8]) -> bool {
    let mut lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    lines.find(|line| line.starts_with(b".target")).is_some_and(|line| line.ends_with(b"debug"))
}

impl Assembler for Ptxas {
    fn assemble(&self, ptx: Ptx<'_>) -> std::result::Result<Vec<u8>, Diagnostic> {
        let Ptx { file, target, .. } = ptx;
        let Some(program) = self.find() else {
            let error = Diagnostic::error(
                Code::Tool,
                format!("{file} has only PTX for {target}, and there is no ptxas to compile it"),
            );
            return Err(error.file(file).help(format!(
                "pass --cuda-path=DIR or put ptxas on PATH, or compile the file with -arch={target}"
            )));
        };
        self.run(program, ptx).map_err(|errors| {
            let error = Diagnostic::error(
                Code::Tool,
                format!("cannot compile the PTX of {file} for {target}"),
            )
            .file(file);
            errors.into_iter().fold(error, |error, cause| error.note(cause.message))
        })
    }
}
