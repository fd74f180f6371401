//! The options with which a clang compiles HIP for separate linking; see `gpuld flags`.
//!
//! AMD's builds carry features back to older version numbers, and `hipcc` is a wrapper. So whether a
//! compiler writes resource records is found out by having it compile a function.

use crate::sys::process::{Scratch, find_program};
use gpuld_formats::amdgpu::info;
use gpuld_formats::elf::Elf;
use gpuld_linker::{Code, Diagnostic, Result};
use object::elf;
use std::path::Path;
use std::process::Command;

/// The LLVM option that makes it write `.amdgpu.info`, and the first release that has it.
pub const OBJECT_LINKING: &str = "amdgpu-enable-object-linking";
pub const FIRST_WITH_RECORDS: u32 = 23;
const OLDEST: u32 = 19;
/// The older attribute for that, `amdgpu-no-agpr`, does not hold for matrix instructions.
const FIRST_WITH_AGPR_BUDGET: u32 = 22;

pub struct Separate {
    pub options: Vec<String>,
    /// What this compiler cannot do.
    pub warnings: Vec<Diagnostic>,
}

pub fn options(compiler: &Path) -> Result<Separate> {
    let name = compiler.display();
    let error = |problem: &str| Diagnostic::error(Code::Tool, format!("{name} {problem}"));
    let program = find_program(compiler).ok_or_else(|| error("was not found"))?;
    let version = clang_version(&program).ok_or_else(|| {
        error("does not tell a clang version")
            .help("name a clang, an amdclang or a hipcc for AMD GPUs")
    })?;
    if version < OLDEST {
        let error =
            error(&format!("is clang {version}, which is too old for separate compilation"));
        return Err(error
            .help(format!("use clang {OLDEST} or later, or keep to -fgpu-rdc alone"))
            .into());
    }

    let mut common = "-ffunction-sections -fdata-sections".to_owned();
    if version >= FIRST_WITH_AGPR_BUDGET {
        common += " -Xclang -default-function-attr -Xclang amdgpu-agpr-alloc=0";
    }
    // Before clang 23, `-fno-offload-lto` still gives bitcode.
    let candidates = [
        (format!("-fno-offload-lto -mllvm -{OBJECT_LINKING}"), true),
        (format!("-Xclang -emit-obj -mllvm -{OBJECT_LINKING}"), true),
        ("-fno-offload-lto -fstack-size-section".into(), false),
        ("-Xclang -emit-obj -fstack-size-section".into(), false),
    ];
    let mut last_messages = String::new();
    for (own, has_records) in candidates {
        // A build system also passes them to links and to files without device code.
        let line = format!(
            "--start-no-unused-arguments -fgpu-rdc {own} {common} --end-no-unused-arguments"
        );
        let options: Vec<_> = line.split(' ').map(String::from).collect();
        match trial(&program, &options)? {
            Ok(object) if is_machine_code(&object, has_records) => {
                let warnings = Vec::from_iter((!has_records).then(|| limits(compiler, version)));
                return Ok(Separate { options, warnings });
            }
            Ok(_) => last_messages = "it still writes bitcode".into(),
            Err(messages) => last_messages = messages,
        }
    }
    Err(error("cannot compile HIP with -fgpu-rdc to AMDGPU machine code")
        .note(last_messages)
        .into())
}

/// `hipcc` prints its own version first, and AMD's clang puts "AMD" before the usual words.
fn clang_version(program: &Path) -> Option<u32> {
    let answer = Command::new(program).arg("--version").output().ok()?;
    let text = String::from_utf8_lossy(&answer.stdout);
    text.split_once("clang version ")?.1.split('.').next()?.parse().ok()
}

/// The device object for a small function, or the compiler's messages.
fn trial(program: &Path, options: &[String]) -> Result<std::result::Result<Vec<u8>, String>> {
    const DEVICE_ONLY: &str = "-x hip --offload-arch=gfx90a -nogpuinc -nogpulib --offload-device-only --no-gpu-bundle-output";
    let scratch = Scratch::new()?;
    let source =
        scratch.write("trial.hip", &[b"__attribute__((device)) int f(int x) { return x; }\n"])?;
    let object = scratch.path("trial.o");
    let mut command = Command::new(program);
    command.args(DEVICE_ONLY.split(' ')).args(options).arg("-c").arg(source).arg("-o").arg(&object);
    let answer = command.output().map_err(|error| Diagnostic::io("run", program, error))?;
    let written = std::fs::read(object).ok().filter(|_| answer.status.success());
    Ok(written.ok_or_else(|| String::from_utf8_lossy(&answer.stderr).into_owned()))
}

fn is_machine_code(object: &[u8], with_records: bool) -> bool {
    Elf::parse(object).is_ok_and(|file| {
        file.header().e_machine == elf::EM_AMDGPU
            && file.section_by_name(info::SECTION).is_some() == with_records
    })
}

fn limits(compiler: &Path, version: u32) -> Diagnostic {
    let message =
        format!("{} is clang {version}, which cannot leave LDS to the linker", compiler.display());
    let mut warning = Diagnostic::warning(Code::UnknownResources, message)
        .note("a function that uses __shared__ variables must be in the file of the kernels that call it; the link warns if it may not be");
    if version < FIRST_WITH_AGPR_BUDGET {
        warning = warning.note("on gfx90a and gfx942 its functions spill to AGPRs, so a kernel may need __launch_bounds__ to link");
    }
    warning.help(format!("clang {FIRST_WITH_RECORDS} has no such limits"))
}
