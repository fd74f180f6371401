//! The one way from the linker to a compiler.
//!
//! The linker generates no code and starts no process. It decides which modules a link takes and
//! what each of their symbols resolves to, and its caller's [`Codegen`] makes machine code of them.

use super::source::{InputFile, Vendor};
use crate::{Code, Diagnostic, Result};
use gpuld_formats::bitcode::{Bitcode, Symbol};
use gpuld_formats::cuda::Arch;

/// Owns the files that a link makes for itself, so that they can be borrowed like its inputs.
pub type Arena = elsa::FrozenVec<Vec<u8>>;

/// Each method refuses by default, which suits a caller that may start no compiler.
pub trait Codegen: Sync {
    /// Compiles all the chosen modules together, into one or more relocatable objects.
    /// `with_records` says that other inputs leave their LDS to the linker, so these should too.
    fn compile_bitcode(
        &self,
        modules: &[Module],
        _: Vendor,
        _with_records: bool,
    ) -> Result<Vec<Vec<u8>>> {
        refuse(&modules[0].file.to_string(), "is LLVM bitcode", "compile it to machine code first")
    }

    /// Turns PTX into a relocatable cubin.
    fn assemble_ptx(&self, Ptx { file, target, .. }: Ptx) -> Result<Vec<u8>> {
        let help = format!("compile it with -arch={target}, so that it holds a cubin");
        refuse(file, &format!("has only PTX for {target}"), &help)
    }

    /// Optimizes NVIDIA's LTO IR as one program, and returns its PTX.
    fn optimize_lto_ir(&self, program: LtoProgram) -> Result<Vec<u8>> {
        refuse(&program.files[0].to_string(), "holds LTO IR", "compile and link it without -dlto")
    }

    /// Ends the link's code generation, and returns its warnings.
    fn finish(&self) -> Vec<Diagnostic> {
        Vec::new()
    }
}

fn refuse<T>(file: &str, problem: &str, help: &str) -> Result<T> {
    let message = format!("{file} {problem}, and this link has no compiler");
    let help = format!("name a compiler in the options' toolchain, or {help}");
    Err(Diagnostic::error(Code::Tool, message).file(file).help(help).into())
}

/// A bitcode file that the link takes.
pub struct Module<'a> {
    pub file: InputFile<'a>,
    pub bitcode: Bitcode<'a>,
    /// One for each of the bitcode's symbols.
    pub resolutions: Vec<SymbolResolution>,
}

impl<'a> Module<'a> {
    pub fn symbols(&self) -> impl Iterator<Item = (&Symbol<'a>, &SymbolResolution)> {
        self.bitcode.symbols.iter().zip(&self.resolutions)
    }
}

/// What the compiler may assume of a symbol, in the terms of LLVM's LTO interface.
#[derive(Debug, Clone, Copy)]
pub struct SymbolResolution {
    /// This is the definition that the link uses.
    pub prevails: bool,
    /// No loader can replace the definition.
    pub is_final: bool,
    /// Something other than bitcode may use it.
    pub is_needed: bool,
    /// The linker changes what the name stands for (`--wrap`, or an assignment in a script).
    pub is_redefined: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Ptx<'a> {
    /// The input that it came from, for messages.
    pub file: &'a str,
    pub text: &'a [u8],
    /// The ptxas options that the compiler recorded beside it.
    pub options: &'a str,
    pub target: Arch,
}

pub struct LtoProgram<'p, 'a> {
    /// Host objects and fatbins, each with one module. The IR is in a private encoding, and a host
    /// object also tells which kernels and variables the host uses, so the files are given whole.
    pub files: Vec<&'p InputFile<'a>>,
    /// The files with other device code, which may use the program's symbols.
    pub plain: Vec<&'p InputFile<'a>>,
    /// The members of `libcudadevrt.a`, if the link names it.
    pub runtime: Vec<&'p InputFile<'a>>,
    pub target: Arch,
    /// A later link may use any symbol, or an option names some.
    pub is_partial: bool,
    /// Host code outside of `files` may use any kernel or variable.
    pub has_other_users: bool,
}

/// What messages and maps call the code that is generated from some files.
pub fn generated_name<'f>(sources: impl Iterator<Item = &'f InputFile<'f>>) -> String {
    let sources: Vec<_> = sources.collect();
    match sources[..] {
        [only] => format!("the code of {only}"),
        [first, second] => format!("the code of {first} and {second}"),
        _ => format!("the code of {} and {} other files", sources[0], sources.len() - 1),
    }
}
