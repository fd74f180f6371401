//! How to generate code, as clang asks it of lld and of `clang-nvlink-wrapper`.

use crate::cli::link::table::{Row, done, flag, valued};
use crate::offload::Host;
use gpuld_linker::{Code, Diagnostic, Result};
use std::path::PathBuf;

pub const DEFAULT_LEVEL: u8 = 2;

#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// `--llvm`: the clang or `llvm-lto2` to use.
    pub program: Option<PathBuf>,
    pub processor: Option<String>,
    /// Such as `+xnack`.
    pub features: Vec<String>,
    /// `--lto-O`
    pub optimization: Option<u8>,
    /// `--lto-CGO`
    pub codegen_level: Option<u8>,
    /// What would follow `-mllvm`.
    pub llvm_options: Vec<String>,
    pub ptxas_options: Vec<String>,
    /// The device is the host's own processor.
    pub host: Option<Host>,
    /// Keep the generated files beside the output.
    pub save_temps: bool,
    /// Show the commands that are run.
    pub verbose: bool,
}

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    valued("llvm", "PROGRAM", |r, v| done(r.lto.program.insert(v.path())))
        .help("The clang or llvm-lto2 that compiles bitcode"),
    valued("plugin-opt", "OPTION", |r, v| r.lto.plugin_option(&v.text()?)),
    valued("mllvm", "OPTION", |r, v| v.text().map(|it| r.lto.llvm_option(&it))),
    flag("lto-O0", |r| r.lto.optimization = Some(0)),
    flag("lto-O1", |r| r.lto.optimization = Some(1)),
    flag("lto-O2", |r| r.lto.optimization = Some(2)),
    flag("lto-O3", |r| r.lto.optimization = Some(3)),
    flag("lto-CGO0", |r| r.lto.codegen_level = Some(0)),
    flag("lto-CGO1", |r| r.lto.codegen_level = Some(1)),
    flag("lto-CGO2", |r| r.lto.codegen_level = Some(2)),
    flag("lto-CGO3", |r| r.lto.codegen_level = Some(3)),
    flag("save-temps", |r| r.lto.save_temps = true),

    // Without effect: these steer how lld's own code generator spends its time.
    valued("lto-partitions thinlto-jobs thinlto-cache-dir thinlto-cache-policy", "VALUE", |_, _| Ok(())),
    flag("no-fat-lto-objects lto-whole-program-visibility no-lto-legacy-pass-manager disable-verify", |_| {}),
];

impl Settings {
    /// Takes the value of a `-plugin-opt`. Those that only steer caches, threads and logs are dropped.
    pub fn plugin_option(&mut self, word: &str) -> Result<()> {
        if let Some(processor) = word.strip_prefix("mcpu=") {
            // Clang 19 passes a whole target ID.
            let mut parts = processor.split(':');
            self.processor = parts.next().map(str::to_owned);
            let sign_first = |it: &str| {
                Some([it.get(it.len().checked_sub(1)?..)?, &it[..it.len() - 1]].concat())
            };
            self.features.extend(parts.filter_map(sign_first));
        } else if let Some(level) = word.strip_prefix('O') {
            self.optimization = Some(Self::level(level)?);
        } else if word.starts_with('-') {
            self.llvm_option(word);
        } else if word == "save-temps" {
            self.save_temps = true;
        } else if word == "emit-llvm" || word == "emit-asm" {
            let error = Diagnostic::error(
                Code::Unsupported,
                format!("-plugin-opt={word} is not supported"),
            );
            return Err(error.help("gpuld writes only linked code; use llvm-link").into());
        }
        Ok(())
    }

    /// Takes the value of an `-mllvm`.
    pub fn llvm_option(&mut self, word: &str) {
        let option = word.trim_start_matches('-');
        if let Some(features) = option.strip_prefix("mattr=") {
            self.features.extend(features.split(',').map(str::to_owned));
        } else if !self.has_llvm_option(option) {
            self.llvm_options.push(format!("-{option}"));
        }
    }

    pub fn has_llvm_option(&self, option: &str) -> bool {
        self.llvm_options.iter().any(|known| &known[1..] == option)
    }

    /// Reads what follows `-O`, as clang does for a link.
    pub fn level(text: &str) -> Result<u8> {
        match text {
            "" | "g" => Ok(1),
            "s" | "z" => Ok(2),
            "fast" => Ok(3),
            _ => text.parse().map(|level: u8| level.min(3)).map_err(|_| {
                Diagnostic::error(Code::Usage, format!("'{text}' is no optimization level")).into()
            }),
        }
    }
}
