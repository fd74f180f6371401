//! `.eh_frame`: a list of records, each either a CIE (what several functions have in common) or an
//! FDE (how to unwind one function, with a pointer back to its CIE). Equal CIEs are stored once, and
//! an FDE only if its function is.

use super::classify::Kind;
use super::image::Image;
use super::relocate::{Reference, relocations};
use super::sections::{Fate, Split, Table};
use crate::input::object::{Object, SectionId};
use crate::resolve::Location;
use crate::{Code, Diagnostic, Errors, Result};
use gpuld_formats::Error;
use gpuld_formats::elf::Section;
use indexmap::IndexMap;

/// Where a record has its CIE pointer, and an FDE its function's address.
const CIE_POINTER: usize = 4;
const FUNCTION_ADDRESS: u64 = 8;

#[derive(Default)]
pub struct EhFrame {
    /// The relocations of the kept records, with offsets in the combined section.
    pub relocations: Vec<(SectionId, Reference)>,
    /// For each FDE, the index in `relocations` of the one that names its function.
    functions: Vec<usize>,
}

pub struct Record<'a> {
    start: u32,
    bytes: &'a [u8],
    /// For an FDE, the index of its CIE among the section's records.
    pub cie: Option<usize>,
    pub relocations: Vec<Reference>,
}

pub fn records<'a>(
    object: &Object<'a>,
    section: Section<'a>,
) -> gpuld_formats::Result<Vec<Record<'a>>> {
    const WHAT: &str = "an .eh_frame record";
    let data = section.data();
    let word = |at: u64| {
        Error::slice(data, at, 4, WHAT).map(|it| u32::from_le_bytes([it[0], it[1], it[2], it[3]]))
    };
    let mut references: Vec<_> = relocations(object, section).collect();
    references.sort_by_key(|reference| reference.offset);
    let mut references = references.into_iter().peekable();
    let (mut records, mut start) = (Vec::<Record>::new(), 0);
    while start < data.len() as u64 && word(start)? != 0 {
        let bytes = Error::slice(data, start, 4 + u64::from(word(start)?), WHAT)?;
        let end = start + bytes.len() as u64;
        if bytes.len() < FUNCTION_ADDRESS as usize || end > u32::MAX.into() {
            return Err(Error::malformed(
                ".eh_frame",
                format!("the record at {start:#x} has an impossible length"),
            ));
        }
        let cie = Some(word(start + 4)?).filter(|&distance| distance != 0).map(|distance| {
            let found = records
                .binary_search_by_key(&(start as u32 + 4).wrapping_sub(distance), |record| {
                    record.start
                });
            let found = found.ok().filter(|&index| records[index].cie.is_none());
            found.ok_or_else(|| {
                Error::malformed(".eh_frame", format!("the FDE at {start:#x} has no CIE"))
            })
        });
        let relocations =
            std::iter::from_fn(|| references.next_if(|reference| reference.offset < end)).collect();
        records.push(Record { start: start as u32, bytes, cie: cie.transpose()?, relocations });
        start = end;
    }
    Ok(records)
}

pub fn combine(image: &mut Image, kinds: &[Kind]) -> Result<()> {
    let Some(host) = image.sections.table(Table::EhFrame) else { return Ok(()) };
    let resolution = &image.resolution;
    let ids: Vec<_> = kinds
        .iter()
        .zip((0..).map(SectionId))
        .filter(|(kind, _)| **kind == Kind::EhFrame)
        .map(|(_, id)| id)
        .collect();
    let inputs = Errors::gather(image.workers.map(&ids, |&id| {
        let (object, section) = resolution.section(id);
        Ok((object, object.file.blame(records(object, section))?))
    }))?;

    let (mut combined, mut bytes) = (EhFrame::default(), Vec::new());
    let mut offsets: Vec<_> =
        inputs.iter().map(|(_, records)| vec![Split::DEAD; records.len()]).collect();
    for family in &families(image, &inputs) {
        let cie_offset = bytes.len();
        for &(input, index) in family {
            let (record, offset) = (&inputs[input].1[index], bytes.len());
            bytes.extend(record.bytes);
            offsets[input][index] = offset as u32;
            if record.cie.is_some() {
                let distance = (offset + CIE_POINTER - cie_offset) as u32;
                bytes[offset + CIE_POINTER..][..4].copy_from_slice(&distance.to_le_bytes());
                combined.functions.push(combined.relocations.len());
            }
            let moved = |it: &Reference| Reference {
                offset: it.offset - u64::from(record.start) + offset as u64,
                ..*it
            };
            combined
                .relocations
                .extend(record.relocations.iter().map(|it| (ids[input], moved(it))));
        }
    }
    // Unwinders stop at a record of length 0.
    bytes.extend([0; 4]);

    let sections = &mut image.sections;
    for ((&id, (_, records)), offsets) in ids.iter().zip(&inputs).zip(offsets) {
        sections.layout[host].align =
            sections.layout[host].align.max(resolution.section(id).1.align());
        sections.places.add_split(
            id,
            Split { host, starts: records.iter().map(|record| record.start).collect(), offsets },
        );
    }
    sections.set(host, if ids.is_empty() { Vec::new() } else { bytes });
    image.eh_frame = combined;
    Ok(())
}

/// Each distinct CIE followed by the FDEs of its live functions, all as (input, record).
fn families(image: &Image, inputs: &[(&Object, Vec<Record>)]) -> Vec<Vec<(usize, usize)>> {
    let resolution = &image.resolution;
    let mut families: IndexMap<_, Vec<(usize, usize)>, foldhash::fast::FixedState> =
        IndexMap::default();
    for (input, (object, records)) in inputs.iter().enumerate() {
        let mut family_of = vec![0; records.len()];
        for (index, record) in records.iter().enumerate() {
            let first = record.relocations.first();
            let Some(cie) = record.cie else {
                let family = families
                    .entry((record.bytes, first.map(|it| resolution.winner(object, it.symbol))));
                family_of[index] = family.index();
                family.or_insert_with(|| vec![(input, index)]);
                continue;
            };
            if let Some(Location::Section { section, .. }) =
                first.map(|it| resolution.locate(object, it.symbol))
                && matches!(image.sections.places.fates[section.index()], Fate::Piece(_))
            {
                families[family_of[cie]].push((input, index));
            }
        }
    }
    families.into_values().collect()
}

impl EhFrame {
    pub fn header_size(&self) -> usize {
        12 + 8 * self.functions.len()
    }

    /// `.eh_frame_hdr`, which lets an unwinder find an FDE by binary search.
    pub fn header(&self, image: &Image, address: u64, eh_frame: u64) -> Result<Vec<u8>> {
        // The version, then the encodings of the section's address, the count and the table.
        const START: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
        let distance = |to: u64, from: u64| {
            let too_far = |_| {
                Diagnostic::error(Code::Layout, "code is more than 2 GiB from .eh_frame_hdr")
                    .help("drop --eh-frame-hdr")
            };
            i32::try_from(to.wrapping_sub(from) as i64).map_err(too_far)
        };
        let mut table = Vec::new();
        for &(section, reference) in self.functions.iter().map(|&index| &self.relocations[index]) {
            let function = image.value(
                image.resolution.section(section).0,
                reference.symbol,
                reference.addend,
            );
            let fde = eh_frame.wrapping_add(reference.offset).wrapping_sub(FUNCTION_ADDRESS);
            table.push([
                distance(function.unwrap_or_default().number, address)?,
                distance(fde, address)?,
            ]);
        }
        table.sort_by_key(|&[function, _]| function as u32);
        table.dedup_by_key(|&mut [function, _]| function);
        let words = [distance(eh_frame, address.wrapping_add(4))?, table.len() as i32]
            .into_iter()
            .chain(table.concat());
        let mut bytes: Vec<u8> =
            START.into_iter().chain(words.flat_map(i32::to_le_bytes)).collect();
        bytes.resize(self.header_size(), 0);
        Ok(bytes)
    }
}
