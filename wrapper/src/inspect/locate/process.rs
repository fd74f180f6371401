//! What a process's mappings hold. Only the list of mappings and the mapped files are read, never
//! the process's memory, so what a driver or the program has put somewhere is not known.

use super::answer::{Answer, ImageName, Offset, Place};
use super::maps::{self, Mapping};
use super::program::Program;
use super::query::number;
use crate::files::Disk;
use crate::inspect::images::Choice;
use foldhash::{HashMap, HashSet};
use gpuld_formats::FileKind;
use gpuld_linker::{Code, Diagnostic, Errors, Result};
use object::elf;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const AS_DATA: &str = "mapped as data";

/// The mappings, and where their files are to be found.
pub struct Maps {
    mappings: Vec<Mapping>,
    /// By mapped path.
    files: HashMap<PathBuf, PathBuf>,
    /// The mapped paths whose file here may be another build, as on another machine.
    doubtful: HashSet<PathBuf>,
}

impl Maps {
    /// A mapped file is taken from `copy` if that has its name, and otherwise from under `root`.
    pub fn read(path: &Path, root: &Path, copy: Option<&Path>, disk: &Disk) -> Result<Self> {
        let mappings =
            maps::parse(&gpuld_linker::text::decode(disk.open(path)?)).map_err(|line| {
                let message =
                    format!("{}:{line}: this is not a line of /proc/PID/maps", path.display());
                Diagnostic::error(Code::BadInput, message).file(path.display())
            })?;
        let find = |mapped: &Path| {
            let copy = copy.filter(|copy| copy.file_name() == mapped.file_name());
            let under_root = || root.join(mapped.strip_prefix("/").unwrap_or(mapped));
            (mapped.to_owned(), copy.map_or_else(under_root, Path::to_owned))
        };
        let files: HashMap<_, _> = mappings.iter().filter_map(Mapping::file).map(find).collect();
        if let Some(copy) = copy.filter(|&copy| files.values().all(|used| used != copy)) {
            let message =
                format!("{} is neither an address nor the name of a mapped file", copy.display());
            return Err(Diagnostic::error(Code::Usage, message)
                .help("write an address as 0x7f001000")
                .into());
        }
        let is_doubtful = |mapping: &&Mapping| {
            let found = files.get(&mapping.name).filter(|&path| Some(path.as_path()) != copy);
            found.and_then(|path| path.metadata().ok()).is_some_and(|it| it.ino() != mapping.inode)
        };
        let doubtful = mappings.iter().filter(is_doubtful).map(|it| it.name.clone()).collect();
        Ok(Self { mappings, files, doubtful })
    }
}

pub struct Process<'a> {
    maps: &'a Maps,
    regions: Vec<Region<'a>>,
    /// By mapped path: the file, or what to say in its place.
    programs: HashMap<&'a Path, std::result::Result<Program<'a>, String>>,
}

struct Region<'a> {
    mapping: &'a Mapping,
    /// The file whose contents are here. For `.bss`, that of the mapping before.
    file: Option<&'a Path>,
    /// What the dynamic loader added to the file's addresses; `None` if the file is mapped as data.
    bias: Option<u64>,
}

impl<'a> Process<'a> {
    pub fn new(maps: &'a Maps, disk: &'a Disk) -> Self {
        let programs =
            maps.files.iter().map(|(mapped, path)| (mapped.as_path(), open(path, disk))).collect();
        let mut process = Self { maps, regions: Vec::new(), programs };
        let code = maps.mappings.iter().filter(|mapping| mapping.is_executable());
        let loaded: HashSet<_> = code.filter_map(Mapping::file).collect();
        for mapping in &maps.mappings {
            let before = process.regions.last();
            let region = match (mapping.file(), before) {
                (None, Some(before)) if is_bss_of(mapping, before) => Region { mapping, ..*before },
                (file, _) if file.is_some_and(|file| loaded.contains(file)) => {
                    let expected =
                        before.filter(|before| before.file == file).and_then(|it| it.bias);
                    Region { mapping, file, bias: process.bias(mapping, expected) }
                }
                (file, _) => Region { mapping, file, bias: None },
            };
            process.regions.push(region);
        }
        process
    }

    fn program(&self, file: Option<&Path>) -> Option<&Program<'a>> {
        self.programs.get(file?)?.as_ref().ok()
    }

    /// Segments can share a page of the file, so a mapping's offset may fit several. The right one
    /// gives the bias of the file's mapping before.
    fn bias(&self, mapping: &Mapping, expected: Option<u64>) -> Option<u64> {
        let segments = self.program(mapping.file())?.host.as_ref()?.file.segments().ok()?;
        let mapped = file_range(mapping);
        let mut fitting: Vec<_> = segments.iter().filter(|it| it.p_type == elf::PT_LOAD).collect();
        fitting.retain(|it| {
            overlap(&mapped, &(it.p_offset..it.p_offset.saturating_add(it.p_filesz))).is_some()
        });
        fitting.sort_by_key(|it| it.p_flags.contains(elf::PF_X) != mapping.is_executable());
        let start_of_file = mapping.range.start.wrapping_sub(mapping.offset);
        let mut biases = fitting
            .iter()
            .map(|it| start_of_file.wrapping_add(it.p_offset).wrapping_sub(it.p_vaddr));
        // The loader keeps the holes between segments mapped, with no access.
        let is_hole = mapping.permissions.starts_with("---");
        expected
            .filter(|&it| is_hole || biases.clone().any(|bias| bias == it))
            .or_else(|| biases.next())
    }

    pub fn answer(&self, text: &str) -> Result<Vec<Answer>> {
        let error = |problem| Diagnostic::error(Code::Usage, format!("{text} {problem}"));
        let address = number(text)
            .ok_or_else(|| error("is not an address").help("write one as 0x7f001000"))?;
        let region = self.regions.iter().find(|region| region.mapping.range.contains(&address));
        let region = region.ok_or_else(|| {
            error("is in no mapping of the process")
                .note("if it is a device address, only the driver knows what it holds")
        })?;
        let answer = match self.program(region.file) {
            Some(program) => self.in_program(program, region, address)?,
            None => None,
        };
        Ok(vec![answer.unwrap_or_else(|| self.unexplained(region))])
    }

    fn in_program(
        &self,
        program: &Program,
        region: &Region,
        address: u64,
    ) -> Result<Option<Answer>> {
        let answer = match (&program.host, region.bias) {
            (Some(host), Some(bias)) => {
                let spot = host.at_address(address.wrapping_sub(bias));
                spot.map(|spot| program.at_host_spot(host, spot)).transpose()?
            }
            _ => program.in_image(
                region.mapping.offset.saturating_add(address - region.mapping.range.start),
            )?,
        };
        Ok(answer.map(|answer| self.attribute(answer, region)))
    }

    /// Adds the file that an answer was read from.
    fn attribute(&self, answer: Answer, region: &Region) -> Answer {
        let is_doubtful = region.file.is_some_and(|file| self.maps.doubtful.contains(file));
        let doubt =
            is_doubtful.then(|| "if the file here is the same: its inode is not".to_owned());
        let note = answer.note.into_iter().chain(doubt).reduce(|a, b| format!("{a}, {b}"));
        Answer { mapping: region.file.map(name), note, ..answer }
    }

    /// What can be said of a place that is in no section and no image.
    fn unexplained(&self, region: &Region) -> Answer {
        let mapping = region.mapping;
        let note = match (mapping.driver(), mapping.file().and_then(|file| self.programs.get(file)))
        {
            (Some(maker), _) => {
                format!("a range of the {maker} driver: only the driver knows what it holds")
            }
            (_, Some(Err(reason))) => reason.clone(),
            (_, Some(Ok(_))) if region.bias.is_some() => "between the file's sections".into(),
            (_, Some(Ok(_))) => AS_DATA.into(),
            _ if mapping.is_deleted() => "not examined: the file is gone".into(),
            _ => "no file backs it: only the process knows what it holds".into(),
        };
        let is_named = !mapping.name.as_os_str().is_empty();
        Answer { mapping: is_named.then(|| name(&mapping.name)), ..Answer::note(note) }
    }

    /// Every mapping, cut into its sections and images: each stretch of addresses with what it holds.
    pub fn survey(&self) -> Vec<(Range<u64>, Answer)> {
        let mut stretches = Vec::new();
        for region in &self.regions {
            let found = self.program(region.file).into_iter().flat_map(|it| contents(it, region));
            let mut parts: Vec<_> =
                found.map(|(range, it)| (range, self.attribute(it, region))).collect();
            let end = parts
                .iter()
                .map(|(range, _)| range.end)
                .max()
                .unwrap_or(region.mapping.range.start);
            if parts.is_empty()
                || (region.mapping.file().is_none() && end < region.mapping.range.end)
            {
                parts.push((end..region.mapping.range.end, self.unexplained(region)));
            }
            stretches.extend(parts);
        }
        stretches
    }
}

fn open<'a>(path: &'a Path, disk: &'a Disk) -> std::result::Result<Program<'a>, String> {
    // Opening a device could have effects, and reading one need not end.
    if !path.is_file() {
        return Err("not examined: there is no such file here".into());
    }
    let not_examined = |errors: Errors| format!("not examined: {}", errors.0[0].message);
    // Data sets are mapped too, and can be far too large to search.
    if FileKind::of(disk.open(path).map_err(not_examined)?) == FileKind::Other {
        return Err(AS_DATA.into());
    }
    Program::open(path, &Choice::default(), disk).map_err(not_examined)
}

/// The loader maps the zeroed end of a file's data as anonymous memory right after the rest.
fn is_bss_of(mapping: &Mapping, before: &Region) -> bool {
    let is_anonymous = mapping.name.as_os_str().is_empty() || mapping.name == Path::new("[heap]");
    is_anonymous && before.bias.is_some() && before.mapping.range.end == mapping.range.start
}

/// The sections and the images in a region, by address.
fn contents(program: &Program, region: &Region) -> Vec<(Range<u64>, Answer)> {
    let mapping = region.mapping;
    let mut parts = Vec::new();
    let add_images = |parts: &mut Vec<_>, stored: Range<u64>, address: u64| {
        for image in &program.images {
            let Some(part) = image.stored.as_ref().and_then(|it| overlap(it, &stored)) else {
                continue;
            };
            let range = address + (part.start - stored.start)..address + (part.end - stored.start);
            let note = image.is_compressed.then(|| "compressed".into());
            parts.push((
                range,
                Answer { image: Some(ImageName::of(image)), note, ..Answer::default() },
            ));
        }
    };
    let (Some(host), Some(bias)) = (&program.host, region.bias) else {
        add_images(&mut parts, file_range(mapping), mapping.range.start);
        return parts;
    };
    for section in &host.loaded {
        let start = section.address().wrapping_add(bias);
        let Some(part) = overlap(&(start..start.saturating_add(section.size())), &mapping.range)
        else {
            continue;
        };
        let offset = part.start - start;
        let section_name = String::from_utf8_lossy(section.name()).into_owned();
        let place = Place {
            section: Some(Offset { name: section_name, demangled: None, offset }),
            ..Place::default()
        };
        parts.push((part.clone(), Answer { place, ..Answer::default() }));
        if section.has_bytes() {
            let stored = section.file_offset() + offset;
            add_images(&mut parts, stored..stored + (part.end - part.start), part.start);
        }
    }
    parts
}

fn file_range(mapping: &Mapping) -> Range<u64> {
    mapping.offset..mapping.offset.saturating_add(mapping.range.end - mapping.range.start)
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> Option<Range<u64>> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|common| !common.is_empty())
}

fn name(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
