//! What a process's mappings hold. Only the list of mappings and the mapped files are read, never
//! the process's memory, so what a driver or the program has put somewhere is not known.

use super::answer::{Answer, ImageName, Offset};
use super::maps::Maps;
use super::program::Program;
use super::ranges::Ranges;
use super::region::{self, Region};
use crate::flags::view::{Choice, number};
use crate::inspect::images::Reader;
use foldhash::HashMap;
use gpuld_formats::FileKind;
use gpuld_linker::{Code, Diagnostic, Errors, Result};
use std::ops::Range;
use std::path::Path;

pub struct Process<'a> {
    maps: &'a Maps,
    regions: Vec<Region<'a>>,
    /// The positions of the regions. There is one for each mapping.
    by_address: Ranges<usize>,
    /// By mapped path: the file, or what to say in its place.
    programs: HashMap<&'a Path, std::result::Result<Program<'a>, String>>,
}

impl<'a> Process<'a> {
    pub fn new(maps: &'a Maps, reader: &'a Reader<'a>) -> Self {
        let programs =
            maps.files.iter().map(|(mapped, path)| (&**mapped, open(path, reader))).collect();
        let by_address =
            Ranges::new(maps.mappings.iter().map(|mapping| mapping.range.clone()).zip(0..));
        let mut process = Self { maps, regions: Vec::new(), by_address, programs };
        let segments =
            |file: &Path| process.program(Some(file))?.host.as_ref()?.file.segments().ok();
        process.regions = region::of(&maps.mappings, segments);
        process
    }

    pub fn answer(&self, text: &str) -> Result<Vec<Answer>> {
        let error = |problem| Diagnostic::error(Code::Usage, format!("{text} {problem}"));
        let address = number(text)
            .ok_or_else(|| error("is not an address").help("write one as 0x7f001000"))?;
        let Some(region) = self.by_address.containing(address).first().map(|&at| &self.regions[at])
        else {
            let note = "if it is a device address, only the driver knows what it holds";
            return Err(error("is in no mapping of the process").note(note).into());
        };
        let found = self.program(region.file).map(|program| at_address(program, region, address));
        Ok(vec![match found.transpose()?.flatten() {
            Some(answer) => self.attribute(answer, region),
            None => self.unexplained(region),
        }])
    }

    /// Every mapping, cut into its sections and images.
    pub fn survey(&self) -> Vec<(Range<u64>, Answer)> {
        let mut stretches = Vec::new();
        for region in &self.regions {
            let parts =
                self.program(region.file).map_or(Vec::new(), |program| contents(program, region));
            let mut rest = region.mapping.range.clone();
            rest.start = parts.iter().map(|(part, _)| part.end).max().unwrap_or(rest.start);
            // After a file's last section comes padding, but after `.bss` perhaps the heap.
            let shows_rest =
                parts.is_empty() || (region.mapping.file().is_none() && !rest.is_empty());
            stretches.extend(
                parts.into_iter().map(|(part, answer)| (part, self.attribute(answer, region))),
            );
            stretches.extend(shows_rest.then(|| (rest, self.unexplained(region))));
        }
        stretches
    }

    fn program(&self, file: Option<&Path>) -> Option<&Program<'a>> {
        self.programs.get(file?)?.as_ref().ok()
    }

    /// Adds the file that an answer was read from.
    fn attribute(&self, answer: Answer, region: &Region) -> Answer {
        const DOUBT: &str = "if the file here is the same: its inode is not";
        let is_doubtful = region.file.is_some_and(|file| self.maps.doubtful.contains(file));
        let notes = answer.note.into_iter().chain(is_doubtful.then(|| DOUBT.to_owned()));
        let note = notes.reduce(|first, second| format!("{first}, {second}"));
        Answer { mapping: region.file.map(|file| file.display().to_string()), note, ..answer }
    }

    /// What can be said of a place that is in no section and no image.
    fn unexplained(&self, Region { mapping, .. }: &Region) -> Answer {
        let program = mapping.file().and_then(|file| self.programs.get(file));
        let note = match (mapping.driver(), program) {
            (Some(maker), _) => {
                format!("a range of the {maker} driver: only the driver knows what it holds")
            }
            (_, Some(Err(reason))) => reason.clone(),
            (_, Some(Ok(_))) => "outside the file's sections and images".into(),
            _ if mapping.is_deleted() => "not examined: the file is gone".into(),
            _ => "no file backs it: only the process knows what it holds".into(),
        };
        let name = Some(mapping.name.display().to_string()).filter(|name| !name.is_empty());
        Answer { mapping: name, ..Answer::note(note) }
    }
}

fn open<'a>(path: &'a Path, reader: &'a Reader<'a>) -> std::result::Result<Program<'a>, String> {
    // Opening a device could have effects, and reading one need not end.
    if !path.is_file() {
        return Err("not examined: there is no such file here".into());
    }
    let not_examined = |errors: Errors| format!("not examined: {}", errors.0[0].message);
    let bytes = reader.files.open(path).map_err(not_examined)?;
    // Data sets are mapped too, and can be far too large to search.
    if FileKind::of(bytes) == FileKind::Other {
        return Err("mapped as data".into());
    }
    let file = reader.search(path, bytes);
    file.and_then(|file| Program::new(file, &Choice::default(), reader)).map_err(not_examined)
}

fn at_address(program: &Program, region: &Region, address: u64) -> Result<Option<Answer>> {
    let Some(host) = &program.host else { return program.in_image(region.file_offset(address)) };
    let spot = match region.bias {
        Some(bias) => host.at_address(address.wrapping_sub(bias)),
        None => host.at_file_offset(region.file_offset(address)),
    };
    spot.map(|spot| program.at_host_spot(host, spot)).transpose()
}

/// The sections in a region, each followed by the images in it.
fn contents(program: &Program, region: &Region) -> Vec<(Range<u64>, Answer)> {
    let Some(host) = &program.host else {
        return images(program, region.mapping.range.clone(), region.mapping.offset);
    };
    let mut parts = Vec::new();
    for section in &host.loaded {
        let Some((part, offset)) = region.part_of(section) else { continue };
        let mut answer = Answer::default();
        let name = String::from_utf8_lossy(section.name()).into_owned();
        answer.place.section = Some(Offset { name, demangled: None, offset });
        parts.push((part.clone(), answer));
        if section.has_bytes() {
            parts.extend(images(program, part, section.file_offset() + offset));
        }
    }
    parts
}

/// The images at `addresses`, which hold the file from `offset` on.
fn images(program: &Program, addresses: Range<u64>, offset: u64) -> Vec<(Range<u64>, Answer)> {
    let shown = offset..offset.saturating_add(addresses.end - addresses.start);
    let parts = program.by_offset.overlapping(shown).into_iter().filter_map(|at| {
        let image = &program.images[at];
        let (part, _) = region::window(&addresses, offset, image.stored.clone()?)?;
        let note = image.is_compressed.then(|| "compressed".into());
        Some((part, Answer { image: Some(ImageName::of(image)), note, ..Answer::default() }))
    });
    parts.collect()
}
