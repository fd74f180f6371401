//! How to generate code, as clang asks it of lld and of `clang-nvlink-wrapper`.

use super::request::{CodegenOptions, Request};
use super::row::{Row, done, flag, valued};
use gpuld_linker::{Code, Diagnostic, Result};

#[rustfmt::skip]
pub const PROGRAMS: &[Row] = &[
    valued("llvm", "PROGRAM", |r, v| done(r.codegen.llvm.insert(v.path())))
        .help("The clang or llvm-lto2 that compiles bitcode"),
];

pub const FILES: &[Row] = &[flag("save-temps", |r| r.codegen.save_temps = true)];

#[rustfmt::skip]
pub const SETTINGS: &[Row] = &[
    valued("plugin-opt", "OPTION", |r, v| plugin_option(r, &v.text()?)),
    valued("mllvm", "OPTION", |r, v| v.text().map(|option| r.codegen.llvm_option(&option))),
    flag("lto-O0", |r| r.codegen.optimization = Some(0)),
    flag("lto-O1", |r| r.codegen.optimization = Some(1)),
    flag("lto-O2", |r| r.codegen.optimization = Some(2)),
    flag("lto-O3", |r| r.codegen.optimization = Some(3)),
    flag("lto-CGO0", |r| r.codegen.codegen_level = Some(0)),
    flag("lto-CGO1", |r| r.codegen.codegen_level = Some(1)),
    flag("lto-CGO2", |r| r.codegen.codegen_level = Some(2)),
    flag("lto-CGO3", |r| r.codegen.codegen_level = Some(3)),

    // Without effect: these steer how lld's own code generator spends its time.
    valued("lto-partitions thinlto-jobs thinlto-cache-dir thinlto-cache-policy", "VALUE", |_, _| Ok(())),
    flag("no-fat-lto-objects lto-whole-program-visibility no-lto-legacy-pass-manager disable-verify", |_| {}),
];

/// The starts of the values that only steer caches, threads and the compiler's own checks.
const IDLE_PLUGIN_OPTIONS: [&str; 7] = [
    "jobs=",
    "lto-partitions=",
    "cache-",
    "thinlto",
    "disable-verify",
    "new-pass-manager",
    "dwo_dir=",
];

fn plugin_option(request: &mut Request, word: &str) -> Result<()> {
    let options = &mut request.codegen;
    if let Some(processor) = word.strip_prefix("mcpu=") {
        // Clang 19 passes a whole target ID.
        let mut parts = processor.split(':');
        options.processor = parts.next().map(str::to_owned);
        for (sign, feature) in parts.filter_map(|part| Some((part.chars().last()?, part))) {
            options.features.push(format!("{sign}{}", feature.trim_end_matches(sign)));
        }
    } else if let Some(level) = word.strip_prefix('O') {
        options.optimization = Some(CodegenOptions::level(level)?);
    } else if word.starts_with('-') {
        options.llvm_option(word);
    } else if word == "save-temps" {
        options.save_temps = true;
    } else if word == "emit-llvm" || word == "emit-asm" {
        let error =
            Diagnostic::error(Code::Unsupported, format!("-plugin-opt={word} is not supported"));
        return Err(error.help("gpuld writes only linked code; use llvm-link").into());
    } else if !IDLE_PLUGIN_OPTIONS.iter().any(|start| word.starts_with(start)) {
        let message = format!("-plugin-opt={word} is not passed on to the compiler");
        request.warnings.push(Diagnostic::warning(Code::Unsupported, message));
    }
    Ok(())
}

impl CodegenOptions {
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
