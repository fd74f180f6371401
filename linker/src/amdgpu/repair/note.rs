//! The inputs' metadata notes, and the one note that replaces them.
//!
//! Given several notes, the runtime lists kernels that no longer exist, prefers the last of two
//! copies where the linker kept the first, and drops a note whose printf table is not the first.

use super::functions::is_code;
use super::link::Link;
use crate::amdgpu::select::unknown;
use crate::amdgpu::units::Unit;
use crate::input::object::{FileId, Object, SectionId};
use crate::script::shown;
use crate::{Code, Diagnostic, Errors, Result};
use gpuld_formats::amdgpu::metadata::{self, Field, Metadata};
use gpuld_formats::elf::{Note, notes};
use indexmap::IndexMap;
use object::elf;

/// The notes of PAL and Mesa have other keys, and are left as they are.
pub const OS_ABI_HSA: u8 = 64;

/// How many kernels' entries one thread writes at a time.
const RUN_LENGTH: usize = 256;

/// The note is `head`, the entries, `tail`, and zeros up to `size`.
pub struct MergedNote<'a> {
    /// The first of these holds the note; the others become empty.
    pub sections: Vec<SectionId>,
    pub head: Vec<u8>,
    entries: Vec<metadata::Kernel<'a>>,
    run_sizes: Vec<usize>,
    tail: Vec<u8>,
    pub size: usize,
}

/// Entries that are written together, with their place in the output.
pub struct Entries<'o>(&'o [metadata::Kernel<'o>], &'o mut [u8]);

impl MergedNote<'_> {
    /// Writes all but the entries into the note's place, and shares out those.
    pub fn cut<'o>(&'o self, note: &'o mut [u8]) -> Vec<Entries<'o>> {
        let (head, mut rest) = note.split_at_mut(self.head.len());
        head.copy_from_slice(&self.head);
        let runs = self.entries.chunks(RUN_LENGTH).zip(&self.run_sizes);
        let runs =
            runs.map(|(run, &size)| Entries(run, rest.split_off_mut(..size).unwrap_or_default()));
        let runs = runs.collect();
        rest[..self.tail.len()].copy_from_slice(&self.tail);
        runs
    }
}

impl Entries<'_> {
    pub fn write(self) {
        let (Self(entries, out), mut end) = (self, 0);
        for entry in entries {
            entry.write(|part| {
                out[end..][..part.len()].copy_from_slice(part);
                end += part.len();
            });
        }
    }
}

pub struct Notes<'a> {
    /// By `FileId`.
    objects: Vec<ObjectNotes<'a>>,
}

#[derive(Default)]
struct ObjectNotes<'a> {
    /// More than one only after `-r`.
    metadata: Vec<(Unit, Metadata<'a>)>,
    /// The live sections that hold them.
    sections: Vec<SectionId>,
    /// The other notes in those sections.
    others: Vec<Note<'a>>,
}

impl<'a> Notes<'a> {
    pub fn read(link: &Link<'_, 'a>) -> Result<Self> {
        let read = |object: &Object<'a>| object.file.blame(ObjectNotes::read(link, object));
        Ok(Self { objects: Errors::gather(link.workers.map(&link.resolution.objects, read))? })
    }

    pub fn of(&self, file: FileId) -> &[(Unit, Metadata<'a>)] {
        &self.objects[file.index()].metadata
    }

    fn all(&self) -> impl Iterator<Item = (Unit, &Metadata<'a>)> + Clone {
        self.objects
            .iter()
            .flat_map(|notes| &notes.metadata)
            .map(|(unit, metadata)| (*unit, metadata))
    }

    pub fn has_printf_formats(&self) -> bool {
        self.all().any(|(_, metadata)| !metadata.printf.is_empty())
    }

    /// For each unit, the most LDS that its compiler gave to a kernel.
    pub fn largest_lds(&self) -> foldhash::HashMap<Unit, u32> {
        let mut largest = foldhash::HashMap::default();
        for (unit, metadata) in self.all() {
            let sizes =
                metadata.kernels.iter().flatten().filter_map(|entry| entry.get(Field::LdsSize));
            let most = largest.entry(unit).or_insert(0);
            *most = sizes.fold(*most, u32::max);
        }
        largest
    }

    pub fn merge(
        &self,
        link: &Link,
        entries: Vec<metadata::Kernel<'a>>,
    ) -> Result<Option<MergedNote<'a>>> {
        let _span = link.workers.span("merge metadata");
        let sections: Vec<_> =
            self.objects.iter().flat_map(|notes| &notes.sections).copied().collect();
        if sections.is_empty() {
            return Ok(None);
        }
        let target = self.target(link);
        let runs: Vec<_> = entries.chunks(RUN_LENGTH).collect();
        let run_sizes: Vec<usize> =
            link.workers.map(&runs, |run| run.iter().map(metadata::Kernel::size).sum());
        let merged = Metadata {
            kernels: None,
            printf: self.printf(link)?,
            target: target.as_deref(),
            others: self.other_keys(link)?,
        };
        let size = |&id: &SectionId| link.resolution.section(id).1.data().len();
        let old_size: usize = sections.iter().map(size).sum();
        let mut head = Vec::new();
        self.objects.iter().flat_map(|notes| &notes.others).for_each(|note| note.write(&mut head));
        // The note comes first in the image, so keeping its size keeps every address as lld has it.
        let frame = merged.frame(
            entries.len(),
            run_sizes.iter().sum(),
            old_size.saturating_sub(head.len()),
        );
        let size = head.len() + frame.size;
        head.extend(frame.head);
        Ok(Some(MergedNote { sections, head, entries, run_sizes, tail: frame.tail, size }))
    }

    /// Where the inputs differ, as in `xnack`, the target follows the merged header flags.
    fn target(&self, link: &Link) -> Option<Vec<u8>> {
        let mut targets = self.all().filter_map(|(_, metadata)| metadata.target);
        let first = targets.next()?;
        Some(match memchr::memmem::find(first, b"gfx") {
            Some(end) if link.hardware().is_some() && targets.any(|other| other != first) => {
                [&first[..end], link.target.to_string().as_bytes()].concat()
            }
            _ => first.to_vec(),
        })
    }

    /// The keys that are copied. The newest version stands for all. Any other key has a meaning that
    /// we do not know, so it can be kept only if all its values agree.
    fn other_keys(&self, link: &Link) -> Result<Vec<(&'a [u8], &'a [u8])>> {
        let (mut keys, mut last_version) = (IndexMap::new(), None);
        for (Unit { file, .. }, metadata) in self.all() {
            let refuse = |what| Err(unknown::refuse(link.resolution.object(file), what).into());
            for &(key, value) in &metadata.others {
                let kept = keys.entry(key).or_insert(value);
                if key == metadata::VERSION.as_bytes() {
                    *kept = value.max(kept);
                    if last_version.replace(value) == Some(value) {
                        continue;
                    }
                    let version = metadata::tree(value).unwrap_or(metadata::Value::Nil);
                    if version[0].as_u64() != Some(1) {
                        return refuse(format!("metadata version {version}"));
                    }
                } else if *kept != value {
                    return refuse(format!(
                        "metadata key {}, whose value differs from an earlier file's",
                        shown(key)
                    ));
                }
            }
        }
        Ok(keys.into_iter().collect())
    }

    /// A format's number is a constant in the code, with no relocation, so it cannot be changed.
    fn printf(&self, link: &Link) -> Result<Vec<&'a [u8]>> {
        let mut formats: IndexMap<&[u8], (&[u8], FileId)> = IndexMap::new();
        let mut errors = Errors::default();
        let printing = self.all().filter(|(_, metadata)| !metadata.printf.is_empty());
        for (Unit { file, .. }, metadata) in printing.filter(|&(unit, _)| has_live_code(link, unit))
        {
            let clashes = metadata.printf.iter().filter_map(|&format| {
                let first = *formats.entry(printf_key(format)).or_insert((format, file));
                (first.0 != format).then_some([first, (format, file)])
            });
            // One clash for each object says enough, but all its formats are entered.
            errors.0.extend(clashes.reduce(|first, _| first).map(|pair| printf_clash(link, pair)));
        }
        errors.check()?;
        Ok(formats.into_values().map(|(format, _)| format).collect())
    }
}

impl<'a> ObjectNotes<'a> {
    fn read(link: &Link, object: &Object<'a>) -> gpuld_formats::Result<Self> {
        let mut found = Self::default();
        if object.elf.header().os_abi.0 != OS_ABI_HSA {
            return Ok(found);
        }
        for (id, section) in
            object.sections().filter(|(_, section)| section.kind() == elf::SHT_NOTE)
        {
            let (ours, others): (Vec<_>, Vec<_>) = notes(section.data(), section.align())?
                .into_iter()
                .partition(metadata::is_metadata);
            for note in &ours {
                let offset = note.description.as_ptr().addr() - section.data().as_ptr().addr();
                found
                    .metadata
                    .push((link.unit_at(id, offset as u64), Metadata::parse(note.description)?));
            }
            if !ours.is_empty() && link.live.contains(id) {
                found.sections.push(id);
                found.others.extend(others);
            }
        }
        Ok(found)
    }
}

fn has_live_code(link: &Link, unit: Unit) -> bool {
    let (mut sections, units) =
        (link.resolution.object(unit.file).sections(), &link.units[unit.file.index()]);
    sections
        .any(|(id, section)| is_code(section) && link.live.contains(id) && units.is_in(unit, id))
}

/// What the runtime looks a format up by: its number, or in HIP, where that is 0, a hash in its text.
fn printf_key(format: &[u8]) -> &[u8] {
    match memchr::memchr(b':', format).map(|end| &format[..end]) {
        None | Some(b"0") => format,
        Some(number) => number,
    }
}

fn printf_clash(link: &Link, formats: [(&[u8], FileId); 2]) -> Diagnostic {
    let [first, second] = formats.map(|(_, file)| &link.resolution.object(file).file);
    let number = String::from_utf8_lossy(printf_key(formats[0].0));
    let message =
        format!("{first} and {second} give the number {number} to different printf formats");
    let mut error = Diagnostic::error(Code::Metadata, message).file(second);
    for (file, (format, _)) in [first, second].into_iter().zip(formats) {
        error = error.note(format!("{file} has {}", String::from_utf8_lossy(format)));
    }
    error.help("the numbers are fixed in the code: keep all printf calls in one file, or compile with -flto")
}
