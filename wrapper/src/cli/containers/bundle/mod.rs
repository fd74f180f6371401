//! `gpuld bundle`, which stands in for `clang-offload-bundler`.

mod options;
mod unbundle;

pub use options::compression_from_environment;

use super::input_file;
use crate::cli::{Invocation, args, console};
use crate::sys::{Disk, write_file, write_through};
use gpuld_formats::bundle::{self, EntryId};
use gpuld_formats::elf::Elf;
use gpuld_formats::{FileKind, Parts};
use gpuld_linker::input::InputFile;
use gpuld_linker::{Diagnostic, Errors, Result};
pub use options::Options;
use options::{FileType, usage};

pub fn run(invocation: Invocation) -> Result<()> {
    let disk = Disk::default();
    let Some(options) = args::parse::<Options>(invocation.args, &disk)? else { return Ok(()) };
    let targets = options.checked_targets()?;
    let inputs = Errors::gather(options.inputs().iter().map(|path| input_file::open(path, &disk)))?;
    let reader = unbundle::Reader { options: &options, input: &inputs[0], disk: &disk };
    // Every output is made before the first is written, so that an error leaves them all alone.
    let outputs = if options.list {
        return reader.list();
    } else if !options.unbundle {
        vec![make(&options, &targets, &inputs)?]
    } else if options.file_type == FileType::A {
        reader.archive(&targets)?
    } else {
        reader.file(&targets)?
    };
    let mut files = options.outputs().iter().zip(outputs).filter(|_| !options.dry_run);
    // The real tool replaces a symbolic link only where it has LLVM's `ar` or `objcopy` write the file.
    let is_object = options.file_type == FileType::O
        && !options.unbundle
        && inputs.iter().any(|input| input.kind == FileKind::HostElf);
    let write =
        if is_object || options.file_type == FileType::A { write_file } else { write_through };
    files.try_for_each(|(path, output)| write(path, &output.slices()))
}

fn make<'a>(options: &Options, targets: &[EntryId], inputs: &[InputFile<'a>]) -> Result<Parts<'a>> {
    check_composition(options, targets)?;
    let images = inputs.iter().map(|input| input.bytes);
    let mut entries: Vec<_> = targets.iter().map(EntryId::to_string).zip(images).collect();
    if let Some(host) = targets.iter().position(EntryId::is_host)
        && options.file_type == FileType::O
        && inputs[host].kind == FileKind::HostElf
    {
        // The result must stay an object that the host linker reads, so it is never compressed.
        entries[host].1 = bundle::sections::HOST_PLACEHOLDER;
        let object = inputs[host].blame(Elf::parse(inputs[host].bytes))?;
        return inputs[host].blame(bundle::sections::write(&object, &entries));
    }
    let plain = match options.file_type.comment() {
        Some(comment) => bundle::text::write(&entries, comment),
        None => bundle::write(&entries, options.bundle_align.into()),
    };
    let Some(compression) = options.compression(targets) else { return Ok(plain) };
    let compressed = bundle::compress(&plain, compression).map_err(|error| {
        usage(format!("cannot compress the bundle: {error}"))
            .help("set COMPRESSED_BUNDLE_FORMAT_VERSION=3")
    })?;
    report_sizes(options, plain.size(), compressed.size());
    Ok(compressed)
}

fn check_composition(options: &Options, targets: &[EntryId]) -> Result<()> {
    let hosts = targets.iter().filter(|target| target.is_host()).count();
    let error = if options.file_type == FileType::A {
        usage("-type=a is for unbundling only").help("bundle each object, then run ar")
    } else if options.check_input_archive {
        usage("-check-input-archive needs -unbundle")
    } else if hosts != 1 && !targets.iter().all(EntryId::is_hip) {
        usage(format!("expected exactly one host target, but there are {hosts}"))
    } else if let Some(conflict) = EntryId::conflict(targets) {
        conflict_error(conflict)
    } else {
        return Ok(());
    };
    Err(error.into())
}

fn conflict_error((open, set): (EntryId, EntryId)) -> Diagnostic {
    usage(format!("conflicting targets {open} and {set}"))
        .help("for one processor, set a feature in every target or in none")
}

fn report_sizes(options: &Options, plain: u64, compressed: u64) {
    if options.is_verbose() {
        console::trace(
            format!("bundle of {plain} bytes, {compressed} when compressed\n").as_bytes(),
        );
    }
}
