//! How to generate code, as clang asks it of lld and of `clang-nvlink-wrapper`.

use super::cache::{SIZE_EXAMPLE, size};
use super::request::{CodegenOptions, Emit, Request};
use super::row::{Action, Row, Value, done, flag, valued};
use gpuld_linker::base::path::joined;
use gpuld_linker::{Code, Diagnostic, Result};
use std::ffi::OsStr;
use std::num::NonZeroUsize;

#[rustfmt::skip]
pub const PROGRAMS: &[Row] = &[
    valued("llvm", "PROGRAM", |r, v| done(r.codegen.llvm.insert(v.path())))
        .help("The clang or llvm-lto2 that compiles bitcode"),
];

#[rustfmt::skip]
pub const FILES: &[Row] = &[
    valued("save-temps", "[STAGE]", save_temps).help("Keep the files of code generation, or of one stage of it"),
    flag("lto-emit-asm", |r| r.codegen.emit = Some(Emit::Assembly)),
    flag("lto-emit-llvm", |r| r.codegen.emit = Some(Emit::Bitcode)),
    valued("opt-remarks-filename", "FILE", |r, v| pass_file(r, ["-pass-remarks-output=", "-foptimization-record-file="], v)),
    valued("lto-sample-profile", "FILE", |r, v| pass_file(r, ["-lto-sample-profile-file=", "-fprofile-sample-use="], v)),
    valued("load-pass-plugin", "FILE", |r, v| pass_file(r, ["-load-pass-plugin=", "-fpass-plugin="], v)),
    valued("opt-remarks-passes", "PATTERN", |r, v| pass_text(r, ["-pass-remarks-filter=", "-foptimization-record-passes="], v)),
    valued("opt-remarks-format", "FORMAT", |r, v| pass_text(r, ["-pass-remarks-format=", "-fsave-optimization-record="], v)),
    valued("opt-remarks-hotness-threshold", "N", |r, v| {
        pass_text(r, ["-pass-remarks-hotness-threshold=", "-fdiagnostics-hotness-threshold="], v)
    }),
    flag("opt-remarks-with-hotness", |r| pass(r, ["-pass-remarks-with-hotness", "-fdiagnostics-show-hotness"], "")),
    flag("lto-debug-pass-manager", |r| pass(r, ["-debug-pass-manager", "-Xclang=-fdebug-pass-manager"], "")),
];

#[rustfmt::skip]
pub const SETTINGS: &[Row] = &[
    valued("plugin-opt", "OPTION", plugin_option),
    valued("mllvm", "OPTION", |r, v| v.text().map(|option| r.codegen.llvm_option(&option))),
    flag("lto-O0", |r| r.codegen.optimization = Some(0)),
    flag("lto-O1", |r| r.codegen.optimization = Some(1)),
    flag("lto-O2", |r| r.codegen.optimization = Some(2)),
    flag("lto-O3", |r| r.codegen.optimization = Some(3)),
    flag("lto-CGO0", |r| r.codegen.codegen_level = Some(0)),
    flag("lto-CGO1", |r| r.codegen.codegen_level = Some(1)),
    flag("lto-CGO2", |r| r.codegen.codegen_level = Some(2)),
    flag("lto-CGO3", |r| r.codegen.codegen_level = Some(3)),
    valued("lto-partitions", "N", |r, v| v.number().map(|count| r.codegen.set_partitions(count)))
        .help("Generate the bitcode's code in N parts, side by side"),
    valued("thinlto-jobs", "N", thin_jobs),
    valued("cache-dir", "DIR", |r, v| cache_folder(r, v, false)).help("Keep what compilers make in DIR, and reuse it"),
    valued("cache-size", "SIZE", cache_size).help("The most that the cache may hold [default: 5g]"),
    valued("thinlto-cache-dir", "DIR", |r, v| cache_folder(r, v, true)),
    valued("thinlto-cache-policy", "RULES", cache_policy),

    // Without effect: these steer lld's own code generator.
    flag("no-fat-lto-objects lto-whole-program-visibility no-lto-legacy-pass-manager disable-verify \
          no-lto-whole-program-visibility no-lto-basic-block-address-map no-lto-unique-basic-block-section-names \
          lto-pgo-warn-mismatch no-lto-pgo-warn-mismatch no-lto-validate-all-vtables-have-type-infos", |_| {}),
];

/// The starts of the values that only steer the compiler's own checks, or repeat what the bitcode says.
const IDLE_PLUGIN_OPTIONS: [&str; 4] =
    ["thinlto", "disable-verify", "new-pass-manager", "dwo_dir="];

fn thin_jobs(request: &mut Request, value: Value) -> Result<()> {
    request.codegen.set_thin_jobs(if value.raw == "all" { 0 } else { value.number()? });
    Ok(())
}

/// An empty name turns the cache off.
fn cache_folder(request: &mut Request, value: Value, is_as_in_lld: bool) -> Result<()> {
    let cache = &mut request.codegen.cache;
    (cache.folder, cache.is_as_in_lld) = (Some(value.path()), is_as_in_lld);
    Ok(())
}

fn cache_size(request: &mut Request, value: Value) -> Result<()> {
    request.codegen.cache.size = size(&value.text()?);
    request.codegen.cache.size.map_or_else(|| value.invalid(SIZE_EXAMPLE), done)
}

fn cache_policy(request: &mut Request, value: Value) -> Result<()> {
    for rule in value.text()?.split_terminator(':') {
        if request.codegen.cache.apply_rule(rule).is_none() {
            let message = format!("the cache rule '{rule}' is not known, and has no effect");
            let help = "write rules as in cache_size_bytes=2g:prune_after=24h";
            request.warnings.push(Diagnostic::warning(Code::Usage, message).help(help));
        }
    }
    Ok(())
}

fn save_temps(request: &mut Request, value: Value) -> Result<()> {
    let stages = [
        "resolution",
        "preopt",
        "promote",
        "internalize",
        "import",
        "opt",
        "precodegen",
        "prelink",
        "combinedindex",
    ];
    match value.raw.is_empty() {
        true => request.codegen.save_temps = true,
        false => {
            request.codegen.saved_stages.push(value.choice(&stages.map(|stage| (stage, stage)))?)
        }
    }
    Ok(())
}

fn pass(request: &mut Request, spellings: [&str; 2], value: impl AsRef<OsStr>) {
    request.codegen.compiler_options.push(spellings.map(|option| joined(option, &value)));
}

fn pass_text(request: &mut Request, spellings: [&str; 2], value: Value) -> Result<()> {
    value.text().map(|text| pass(request, spellings, text))
}

/// The compiler runs in another folder.
fn pass_file(request: &mut Request, spellings: [&str; 2], value: Value) -> Result<()> {
    pass(request, spellings, std::path::absolute(&value.raw).unwrap_or(value.path()));
    Ok(())
}

/// The same for an option of LLVM's. Only the end of its name tells that the value is a file.
fn with_absolute_path(option: &str) -> Option<String> {
    const ENDS: [&str; 8] =
        ["file", "filename", "dotfile", "path", "dir", "directory", "output", "summaries"];
    let (name, value) = option.split_once('=')?;
    let is_plain = ["-", "true", "false"].contains(&value) || value.parse::<u64>().is_ok();
    let names_file = !is_plain && ENDS.contains(&name.rsplit('-').next()?);
    let path = names_file.then(|| std::path::absolute(value).ok())??;
    Some(format!("{name}={}", path.to_str()?))
}

fn plugin_option(request: &mut Request, value: Value) -> Result<()> {
    let word = &value.text()?;
    // Most are other spellings of options of their own.
    let (name, argument) = word.split_once('=').unwrap_or((word, ""));
    let id = match name {
        "opt-remarks-filter" => "opt-remarks-passes",
        "jobs" => "thinlto-jobs",
        "cache-dir" => "thinlto-cache-dir",
        "cache-policy" => "thinlto-cache-policy",
        _ => name,
    };
    let is_setting = id.starts_with("thinlto-") || id == "lto-partitions";
    let row = match is_setting {
        true => SETTINGS.iter().find(|row| row.id() == id),
        false => FILES.iter().find(|row| row.id().trim_start_matches("lto-") == id),
    };
    let options = &mut request.codegen;
    if let Some(row) = row {
        match row.action {
            Action::Valued(_, action) => action(request, Value { raw: argument.into(), ..value })?,
            Action::Flag(action) => action(request),
        }
    } else if let Some(processor) = word.strip_prefix("mcpu=") {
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
    } else if !IDLE_PLUGIN_OPTIONS.iter().any(|start| word.starts_with(start)) {
        let message = format!("-plugin-opt={word} is not passed on to the compiler");
        request.warnings.push(Diagnostic::warning(Code::Unsupported, message));
    }
    Ok(())
}

impl CodegenOptions {
    pub fn set_partitions(&mut self, count: u64) {
        // Each is a process.
        const MOST: u64 = 1024;
        self.partitions = count.min(MOST) as usize;
    }

    /// 0 leaves the number to the link.
    pub fn set_thin_jobs(&mut self, count: u64) {
        self.thin_jobs = NonZeroUsize::new(count as usize);
    }

    /// Takes the value of an `-mllvm`.
    pub fn llvm_option(&mut self, word: &str) {
        let option = word.trim_start_matches('-');
        if let Some(features) = option.strip_prefix("mattr=") {
            self.features.extend(features.split(',').map(str::to_owned));
        } else {
            // Of an option's values the last counts, so a repeat takes the place of the first.
            let word = format!("-{}", with_absolute_path(option).as_deref().unwrap_or(option));
            self.llvm_options.retain(|known| *known != word);
            self.llvm_options.push(word);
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
