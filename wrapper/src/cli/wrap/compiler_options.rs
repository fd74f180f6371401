//! What matters to a device link among the options that the reference wrapper would give to clang.

use super::options::Options;
use crate::cli::targets::words_for;
use crate::flags::link::CodegenOptions;
use crate::offload::Target;
use gpuld_linker::Result;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

#[derive(Default)]
pub struct CompilerOptions {
    pub level: Option<u8>,
    debug: bool,
    pub llvm_options: Vec<String>,
    pub ptxas_options: Vec<String>,
    pub linker_words: Vec<OsString>,
}

impl CompilerOptions {
    pub fn new(own: &Options, target: Target) -> Result<Self> {
        let mut options = Self {
            level: own
                .opt_level
                .as_ref()
                .map(|it| CodegenOptions::level(it.trim_start_matches('O')))
                .transpose()?,
            debug: own.device_debug && own.opt_level.is_some(),
            llvm_options: own.mllvm.clone(),
            ptxas_options: own.ptxas_arg.clone(),
            linker_words: Vec::new(),
        };
        let remarks = [
            ("", &own.pass_remarks),
            ("-missed", &own.pass_remarks_missed),
            ("-analysis", &own.pass_remarks_analysis),
        ];
        for (kind, pattern) in remarks {
            options
                .llvm_options
                .extend(pattern.iter().map(|it| format!("-pass-remarks{kind}={it}")));
        }
        let mut words = words_for(target, &own.device_compiler);
        while let Some(word) = words.next() {
            options.read(word, &mut words, target)?;
        }
        Ok(options)
    }

    fn read(
        &mut self,
        word: OsString,
        rest: &mut impl Iterator<Item = OsString>,
        target: Target,
    ) -> Result<()> {
        let text = word.to_string_lossy();
        let mut value = || rest.next().map(|it| it.to_string_lossy().into_owned());
        let is_for_nvlink = target.platform() == Target::Nvptx(None)
            && (text.starts_with("--cuda-path=") || text.starts_with("--ptxas-path="));
        match &*text {
            "-g0" | "-gline-tables-only" | "-gline-directives-only" | "-g1" => self.debug = false,
            "-g" | "-g2" | "-g3" | "-ggdb" => self.debug = true,
            "-mllvm" => self.llvm_options.extend(value()),
            "-Xcuda-ptxas" => self.ptxas_options.extend(value()),
            "-Xlinker" => self.linker_words.extend(rest.next()),
            _ if is_for_nvlink || text.starts_with("-L") || text.starts_with("-l") => {
                self.linker_words.push(word)
            }
            _ => {
                if let Some(level) = text.strip_prefix("-O") {
                    self.level = Some(CodegenOptions::level(level)?);
                } else if let Some(remarks) = text.strip_prefix("-Rpass") {
                    self.llvm_options.push(format!("-pass-remarks{remarks}"));
                } else if let Some(list) = word.as_bytes().strip_prefix(b"-Wl,") {
                    let words = list.split(|&byte| byte == b',');
                    self.linker_words.extend(words.map(|it| OsStr::from_bytes(it).to_owned()));
                }
            }
        }
        Ok(())
    }

    /// NVIDIA's tools give full debug information only to code that is not optimized.
    pub fn debugs_device(&self) -> bool {
        self.debug && self.level.is_none_or(|level| level == 0)
    }
}
