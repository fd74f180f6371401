//! `--lto-partitions`: code generation for one module in several processes.
//!
//! `llvm-lto2` has no such option. So it stops after optimizing, `llvm-split` divides the module with
//! the code that lld uses for that, and `llc` compiles each part. The objects are the same as lld's.

use super::find::beside;
use super::job::{Job, ROLE};
use crate::offload::Target;
use crate::toolchain::step::{Files, Step};
use gpuld_linker::Result;
use indexmap::IndexSet;
use std::path::{Path, PathBuf};

/// The optimized module, as `llvm-lto2` saves it.
const WHOLE: &str = "out.0.5.precodegen.bc";
/// With these, `llvm-lto2` saves that and stops before the first pass of code generation.
const ONLY_OPTIMIZE: [&str; 3] =
    ["-select-save-temps=precodegen", "-filetype=null", "-stop-before=pre-isel-intrinsic-lowering"];

pub struct Partitions<'j> {
    job: &'j Job<'j>,
    splitter: PathBuf,
    /// `llc` with its options.
    generator: Step<'static>,
}

impl<'j> Partitions<'j> {
    /// `None` if the job is to be one partition.
    pub fn plan(lto2: &Path, job: &'j Job<'j>) -> Option<Self> {
        let options = &job.options;
        let is_possible = matches!(job.platform, Target::Amdgpu(_))
            && options.emit.is_none()
            && options.compiler_options.is_empty();
        if options.partitions < 2 || !is_possible {
            return None;
        }
        let mut generator = Step::new(ROLE, beside(lto2, "llc")?);
        generator.tool.args([&format!("-O{}", job.codegen_level()), "-filetype=obj", "-o", "out"]);
        generator.tool.args(job.code_options());
        let plan = Self { job, splitter: beside(lto2, "llvm-split")?, generator };
        plan.llc_knows_the_options().then_some(plan)
    }

    /// A statically linked `llc` lacks some options of the optimizer.
    fn llc_knows_the_options(&self) -> bool {
        let mut trial = self.generator.clone();
        trial.input("empty.ll", b"").arg(self.triple_option());
        self.job.options.llvm_options.iter().all(|option| option.starts_with("-amdgpu-"))
            || self.job.session.outcome(&trial).is_ok()
    }

    fn triple_option(&self) -> String {
        format!("-mtriple={}", self.job.modules[0].bitcode.triple)
    }

    /// Does the work of `lto2`, a step that would compile the module whole.
    pub fn generate(&self, mut lto2: Step) -> Result<Files> {
        let Job { session, options, processor, .. } = self.job;
        lto2.tool.args(ONLY_OPTIMIZE);
        let mut files = session.run(&lto2)?;
        let whole = files.get(WHOLE).ok_or_else(|| lto2.tool.failure("wrote nothing"))?;

        let mut split = Step::new(ROLE, &self.splitter);
        split.input("whole.bc", whole).args([&format!("-j={}", options.partitions), "-o", "part"]);
        split.tool.arg(self.triple_option());
        split.tool.args(processor.iter().map(|name| format!("-mcpu={name}")));
        let is_for_split = |option: &&String| option.starts_with("-amdgpu-module-splitting");
        split.tool.args(options.llvm_options.iter().filter(is_for_split));
        let mut written = session.run(&split)?;
        // With few kernels, the splitter writes fewer parts than it may, or empty ones that are all alike.
        let parts =
            Vec::from_iter((0..).map_while(|index| written.swap_remove(&format!("part{index}"))));
        if parts.is_empty() {
            return Err(split.tool.failure("wrote nothing").into());
        }

        let distinct = IndexSet::<&Vec<u8>>::from_iter(&parts);
        let steps = Vec::from_iter(distinct.iter().map(|part| {
            let mut step = self.generator.clone();
            step.input("part.bc", part);
            step
        }));
        let objects = session.run_all(&steps, "out")?;
        for (index, part) in parts.iter().enumerate() {
            let object = &objects[distinct.get_index_of(part).expect("each part is in the set")];
            files.insert(format!("out.{index}"), object.clone());
            files.insert(format!("out.{index}.5.precodegen.bc"), part.clone());
        }
        Ok(files)
    }
}
