//! Host ELF files: where their device code is, what points to it, and how the file gets shorter.

mod addresses;
mod code;
mod references;
mod regions;
mod rewrite;
mod room;
mod segments;
mod verify;

pub use references::Host;
pub use regions::{Container, Region};
pub use rewrite::{Replacements, pack};

use super::run::{Notes, Result, Run};
use addresses::PointerTypes;
use gpuld_formats::elf::Elf;
use gpuld_formats::embedded::{self, Holds};

/// `None` for a file whose relocations we do not know.
pub fn read<'a>(file: Elf<'a>, notes: &mut Notes) -> Result<Option<Host<'a>>> {
    let Some(types) = PointerTypes::of(file.header().e_machine) else {
        if regions::has_device_sections(&file) {
            notes.warn(
                "its device code stays as it is, since its host is neither x86-64 nor AArch64",
            );
        }
        return Ok(None);
    };
    if let Some(tag) = regions::loaded(&file)?.and_then(|loaded| loaded.unread_relocations()) {
        notes.warn(format!("its device code stays as it is, since it has relocations in {tag}"));
        return Ok(None);
    }
    Host::read(file, types, notes).map(Some)
}

/// The file with these containers, once it has been read back.
pub fn write<'a>(
    host: &Host<'a>,
    replacements: Vec<Replacements<'a>>,
    run: Run,
    notes: &mut Notes,
) -> Result<Vec<u8>> {
    let types = PointerTypes::of(host.file.header().e_machine).expect("the file has been read");
    let expected = verify::expect(host, &replacements, run);
    let (parts, edited) = rewrite::write(host, replacements, notes)?;
    let written = run.join(parts);
    verify::check(host, &written, types, &expected, &edited, run)?;
    Ok(written)
}

/// The size of the device code in ordinary data, which the program finds by its own means.
pub fn size_in_data(host: &Host) -> u64 {
    let file = &host.file;
    let data = match file.section_count() {
        0 => vec![file.bytes()],
        _ => Holds::Data.in_file(file).collect(),
    };
    let is_known = |found: &[u8]| {
        let offset = regions::offset_in(file.bytes(), found);
        host.regions.iter().any(|region| region.range.contains(&offset))
    };
    let found = data.into_iter().flat_map(embedded::candidates).filter(|found| !is_known(found));
    found.map(|found| found.len() as u64).sum()
}
