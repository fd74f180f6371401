//! Moves the new containers together, and corrects all that points to them.

use super::references::{Host, image_range};
use super::regions::{Mark, Region};
use super::segments;
use crate::slim::clang::PAGE;
use crate::slim::run::{Failure, Notes, Result};
use gpuld_formats::elf::shrink::Shrinker;
use gpuld_formats::splice::Splice;
use gpuld_formats::{Error, FileKind, Parts, fatbin};
use object::LittleEndian as LE;
use object::elf::Sym64;
use std::mem::offset_of;
use std::ops::Range;

/// For each container of a region, its new bytes, if it has any.
pub type Replacements<'a> = Vec<Option<Parts<'a>>>;

/// A region's new contents. Offsets are as if the region still started where it did.
pub struct Packed<'a> {
    pub contents: Parts<'a>,
    /// Where each container is now.
    ranges: Vec<Range<u64>>,
    /// Where the image of each is now, if it is an offload binary.
    images: Vec<Option<Range<u64>>>,
}

/// No container gets longer or moves up, so each fits before the next pinned one.
pub fn pack<'a>(region: &Region<'a>, replacements: Replacements<'a>) -> Result<Packed<'a>> {
    let Range { start: base, end: old_end } = region.range;
    let mut packed = Packed { contents: Parts::default(), ranges: Vec::new(), images: Vec::new() };
    for (index, (container, new)) in region.containers.iter().zip(replacements).enumerate() {
        let mut new = new.unwrap_or(container.bytes.into());
        let kind = FileKind::of(container.bytes);
        let is_bundle = matches!(kind, FileKind::Bundle | FileKind::CompressedBundle);
        let old = container.offset - base;
        let address = old.wrapping_add(region.address.unwrap_or(0));
        let align = 1 << (address | if is_bundle { PAGE } else { fatbin::ALIGN }).trailing_zeros();
        let slack = old - packed.contents.size();
        let gap = if index == 0 || container.pin.is_some() { slack } else { slack % align };
        packed.contents.push(vec![0; gap as usize]);

        let start = base + packed.contents.size();
        let mut image = None;
        if kind == FileKind::OffloadBinary {
            let joined = new.join();
            image = image_range(&joined)?.map(|image| start + image.start..start + image.end);
            new = joined.into();
        }
        packed.images.push(image);
        packed.ranges.push(start..start + new.size());
        packed.contents.append(new);
    }
    let end = base + packed.contents.size();
    let is_end_fixed = region.containers.last().is_some_and(|last| last.pin.is_some());
    let end = if is_end_fixed { old_end } else { end.next_multiple_of(8).min(old_end) };
    packed.contents.push(vec![0; (end - base - packed.contents.size()) as usize]);
    Ok(packed)
}

/// The new file, and the ranges of the old one that differ in it.
pub fn write<'a>(
    host: &Host<'a>,
    replacements: Vec<Replacements<'a>>,
    notes: &mut Notes,
) -> Result<(Parts<'a>, Vec<Range<u64>>)> {
    let (mut shrinker, mut freed) = (Shrinker::new(&host.file)?, Vec::new());
    for (region, replacements) in host.regions.iter().zip(replacements) {
        if replacements.iter().all(Option::is_none) {
            continue;
        }
        let packed = pack(region, replacements)?;
        follow(host.file.bytes(), region, &packed, &mut shrinker.splice)?;
        let size = packed.contents.size();
        match (region.address, region.section) {
            (None, Some(index)) => shrinker.shorten(index, packed.contents),
            (_, section) => {
                section.inspect(|&index| shrinker.sections[index as usize].sh_size = size);
                shrinker.splice.overwrite(region.range.start, packed.contents);
                freed.extend(
                    Some(region.range.start + size..region.range.end)
                        .filter(|rest| !rest.is_empty()),
                );
            }
        }
    }
    if let Some(loaded) = &host.loaded {
        segments::cut(host, loaded, &freed, &mut shrinker, notes)?;
    }
    Ok(shrinker.write()?)
}

/// Makes the pointers and the symbols follow their containers.
fn follow(file: &[u8], region: &Region, packed: &Packed, splice: &mut Splice) -> Result<()> {
    let word = |offset: u64| {
        let bytes = Error::slice(file, offset, 8, "a pointer")?;
        Ok::<_, Error>(u64::from_le_bytes(bytes.try_into().expect("it has eight bytes")))
    };
    let symbol_shift = |target: u64| {
        let index = region.container_at(target);
        let (old, new) = (&region.containers[index], &packed.ranges[index]);
        let moved = match target.checked_sub(old.offset) {
            _ if target == region.range.end => region.range.start + packed.contents.size(),
            Some(distance) => (new.start + distance).min(new.end),
            None => target,
        };
        moved.wrapping_sub(target)
    };
    for label in &region.labels {
        let value = label.entry + offset_of!(Sym64<LE>, st_value) as u64;
        splice.set_word(value, word(value)?.wrapping_add(symbol_shift(label.target)));
        let size = label.entry + offset_of!(Sym64<LE>, st_size) as u64;
        let new = &packed.ranges[region.container_at(label.target)];
        splice.set_word(size, word(size)?.min(new.end - new.start));
    }
    for ((container, new), image) in
        region.containers.iter().zip(&packed.ranges).zip(&packed.images)
    {
        for pointer in &container.pointers {
            let target = match (pointer.mark, image) {
                (Mark::Start, _) => new.start,
                (Mark::ImageStart, Some(image)) => image.start,
                (Mark::ImageEnd, Some(image)) => image.end,
                (_, None) => return Err(Failure::Mismatch("an offload binary")),
            };
            let shift = target.wrapping_sub(pointer.target);
            for &field in &pointer.fields {
                // An addend counts from its symbol.
                let is_addend = field != pointer.place;
                let symbol = pointer.symbol.filter(|_| is_addend).map_or(0, symbol_shift);
                splice.set_word(field, word(field)?.wrapping_add(shift).wrapping_sub(symbol));
            }
        }
    }
    Ok(())
}
