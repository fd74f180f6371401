//! Combines the inputs' `.eh_frame` sections. Equal CIEs are stored once, and an FDE is kept only if
//! its function is.

use super::contents::Contents;
use super::pieces::Table;
use super::places::{Fate, Split};
use crate::amdgpu::relocations::Reference;
use crate::amdgpu::select::classify::Kind;
use crate::amdgpu::select::unwind::{CIE_POINTER, Record, records};
use crate::input::object::{Object, SectionId};
use crate::resolve::Location;
use crate::{Errors, Result};
use indexmap::IndexMap;

#[derive(Default)]
pub struct EhFrame {
    /// The relocations of the kept records, with offsets in the combined section.
    pub relocations: Vec<(SectionId, Reference)>,
    /// For each FDE, the index in `relocations` of the one that names its function.
    functions: Vec<usize>,
}

impl EhFrame {
    /// For each FDE, the relocation that names its function.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = &(SectionId, Reference)> {
        self.functions.iter().map(|&index| &self.relocations[index])
    }
}

pub fn combine(image: &mut Contents) -> Result<EhFrame> {
    let Some(container) = image.sections.table(Table::EhFrame) else {
        return Ok(EhFrame::default());
    };
    let resolution = &image.resolution;
    let ids: Vec<_> = image.kept.of_kind(Kind::EhFrame).collect();
    let inputs = Errors::gather(image.workers.map(&ids, |&id| {
        let (object, section) = resolution.section(id);
        Ok((object, object.file.blame(records(object, section))?))
    }))?;

    let (mut combined, mut bytes) = (EhFrame::default(), Vec::new());
    let mut offsets: Vec<_> =
        inputs.iter().map(|(_, records)| vec![Split::DEAD; records.len()]).collect();
    for family in &group_by_cie(image, &inputs) {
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
            let moved = |reference: &Reference| Reference {
                offset: reference.offset - u64::from(record.start) + offset as u64,
                ..*reference
            };
            combined
                .relocations
                .extend(record.relocations.iter().map(|reference| (ids[input], moved(reference))));
        }
    }
    // Unwinders stop at a record of length 0.
    bytes.extend([0; 4]);

    let sections = &mut image.sections;
    for ((&id, (_, records)), offsets) in ids.iter().zip(&inputs).zip(offsets) {
        sections.layout[container].align =
            sections.layout[container].align.max(resolution.section(id).1.align());
        sections.places.add_split(
            id,
            Split {
                container,
                starts: records.iter().map(|record| record.start).collect(),
                offsets,
            },
        );
    }
    sections.set(container, if ids.is_empty() { Vec::new() } else { bytes });
    Ok(combined)
}

/// Each distinct CIE followed by the FDEs of its live functions, all as (input, record).
fn group_by_cie(image: &Contents, inputs: &[(&Object, Vec<Record>)]) -> Vec<Vec<(usize, usize)>> {
    let resolution = &image.resolution;
    let mut families: IndexMap<_, Vec<(usize, usize)>, foldhash::fast::FixedState> =
        IndexMap::default();
    for (input, (object, records)) in inputs.iter().enumerate() {
        let mut family_of = vec![0; records.len()];
        for (index, record) in records.iter().enumerate() {
            let first = record.relocations.first();
            let Some(cie) = record.cie else {
                let family = families.entry((
                    record.bytes,
                    first.map(|first| resolution.winner(object, first.symbol)),
                ));
                family_of[index] = family.index();
                family.or_insert_with(|| vec![(input, index)]);
                continue;
            };
            if let Some(Location::Section { section, .. }) =
                first.map(|first| resolution.locate(object, first.symbol))
                && matches!(image.fate(section), Fate::Piece(_))
            {
                families[family_of[cie]].push((input, index));
            }
        }
    }
    families.into_values().collect()
}
