//! `GPULD_VERIFY=DIR`: does each link with the real tool too, and compares the two by meaning.
//!
//! Both run as child processes and write the same files, one after the other. So whichever runs
//! last leaves its output and all its other files to the build.

use super::call::Call;
use super::hand_over::{ALWAYS_FORWARD, NOTICE};
use super::reproduce;
use super::trial::{Outputs, Trial, VARIABLE};
use crate::cli::console;
use crate::sys::{process, write_file};
use gpuld_linker::base::path::joined;
use gpuld_linker::{Code, Diagnostic, Result};
use std::io::Write;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Returns whether gpuld's output is in place. If not, the caller is to link as usual. After a
/// difference, this process becomes the real tool.
pub fn verify(call: &Call) -> Result<bool> {
    let folder = env::var_os(VARIABLE).filter(|folder| !folder.is_empty() && call.is_link());
    let Some((folder, outputs)) =
        folder.and_then(|folder| Some((PathBuf::from(folder), Outputs::of(call)?)))
    else {
        return Ok(false);
    };
    fs::create_dir_all(&folder).map_err(|error| Diagnostic::io("create", &folder, error))?;
    let (image, tool) = (outputs.image.display(), call.tool());
    let log = |verdict: &str, detail: &str| log(&folder, [verdict, tool], &outputs.image, detail);
    let skip = |reason: &str| {
        console::report(&[Diagnostic::warning(
            Code::Tool,
            format!("{image} is not verified: {reason}"),
        )]);
        log("skipped", reason).map(|()| false)
    };
    let real = match real_program(call, &outputs) {
        Ok(real) => real,
        Err(reason) => return skip(&reason),
    };
    let references = reference_commands(call, &real).into_iter();
    let references: Vec<_> =
        references.map(|mut command| outputs.run(&mut command)).collect::<Result<_>>()?;
    let compare = |ours: &Trial| {
        let all = references.iter().map(|reference| reference.compare(ours));
        all.min_by_key(String::len).unwrap_or_default()
    };
    if call.alias.is_none() && !references[0].succeeded() {
        return skip(&format!("{tool} fails on this command line"));
    }
    let ours = outputs.run(&mut own_command(call, None)?)?;
    let differences = compare(&ours);
    if ours.said(NOTICE) {
        return log("skipped", "it was handed over").and_then(|()| ours.replay());
    } else if ours.took_libraries() {
        return log("skipped", "it takes the device code of shared libraries")
            .and_then(|()| ours.replay());
    } else if differences.is_empty() {
        return log("equal", if ours.succeeded() { "" } else { "both failed" })
            .and_then(|()| ours.replay());
    }
    let no_repair =
        if call.command == "link" { "--no-repair" } else { "--device-linker=--no-repair" };
    if ours.succeeded()
        && compare(&outputs.run(&mut own_command(call, Some(no_repair))?)?).is_empty()
    {
        return log("repaired", "equal with --no-repair").map(|()| false);
    }

    let archive = free_name(&folder, &outputs.image);
    outputs.run(own_command(call, None)?.env(reproduce::VARIABLE, &archive))?;
    write_file(&archive.with_extension("diff"), &[differences.as_bytes()])?;
    log("different", &archive.to_string_lossy())?;
    let message = format!("{image} differs from what {tool} writes, which is used instead");
    let help = format!("please report it, with {}", archive.display());
    console::report(&[Diagnostic::warning(Code::Internal, message).help(help)]);
    Err(process::exec(
        Command::new(real).args(&call.args).env_remove(VARIABLE).env(ALWAYS_FORWARD, "1"),
    )
    .into())
}

/// The real tool, or why it cannot do this link.
fn real_program(call: &Call, outputs: &Outputs) -> std::result::Result<PathBuf, String> {
    let mentions = call.words.iter().filter(|word| Path::new(word) == outputs.image).count();
    match call.own_option() {
        _ if call.command == "dlink" => {
            Err("gpuld dlink stands in for no single tool; use the overlay's nvcc".into())
        }
        Some(option) => Err(format!("{} does not have {}", call.tool(), option.display())),
        None if mentions > 1 => Err("the output is also an input".into()),
        None => call.real_program().ok_or_else(|| format!("no real {} was found", call.tool())),
    }
}

/// The runs of the real tool, of which gpuld has to equal one. The number of partitions changes the
/// code, and gpuld makes one unless it is asked for more and has the programs for that.
fn reference_commands(call: &Call, real: &Path) -> Vec<Command> {
    let [mut whole, mut as_given] = [real; 2].map(Command::new);
    whole.args(
        (call.command == "wrap").then_some("--device-linker=amdgcn-amd-amdhsa=--lto-partitions=1"),
    );
    whole.args(&call.args).args(call.tool().ends_with("lld").then_some("--lto-partitions=1"));
    whole.env(ALWAYS_FORWARD, "1");
    as_given.args(&call.args).env(ALWAYS_FORWARD, "1");
    let asks = call.words.iter().any(|word| word.to_string_lossy().contains("lto-partitions"));
    [whole].into_iter().chain(asks.then_some(as_given)).collect()
}

fn own_command(call: &Call, option: Option<&str>) -> Result<Command> {
    let mut command = process::own_program()?;
    command.args(call.alias.is_none().then_some(call.command)).args(option).args(&call.args);
    Ok(command)
}

/// The process number tells apart the links that run at once, and a count those of different times.
fn free_name(folder: &Path, image: &Path) -> PathBuf {
    let name = |count| {
        joined(
            image.file_name().unwrap_or_default(),
            format!("-{}-{count}.tar", std::process::id()),
        )
    };
    (0..).map(|count| folder.join(name(count))).find(|path| !path.exists()).unwrap_or_default()
}

/// One line, written at once at the end of the file, so that links may run side by side.
fn log(folder: &Path, [verdict, tool]: [&str; 2], output: &Path, detail: &str) -> Result<()> {
    let output = path::absolute(output).unwrap_or(output.into());
    let fields = [verdict, tool, &output.to_string_lossy(), detail]
        .map(|field| field.replace(char::is_control, "?"));
    let (path, line) = (folder.join("verify.log"), fields.join("\t").trim_end().to_owned() + "\n");
    let file = fs::File::options().create(true).append(true).open(&path);
    let written = file.and_then(|mut file| file.write_all(line.as_bytes()));
    Ok(written.map_err(|error| Diagnostic::io("write", &path, error))?)
}
