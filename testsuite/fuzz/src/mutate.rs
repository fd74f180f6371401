//! Changes one file of an input. Binary files are full of offsets, and seldom get past their first
//! check after bytes have moved; so most changes keep the size, and aim at one table or section.

use crate::folder;
use fastrand::Rng;
use gpuld_formats::elf::Elf;
use libfuzzer_sys::fuzzer_mutate;
use memchr::memmem;
use std::ops::Range;

/// How many bytes libFuzzer may change at once, and by how many a file may grow.
const WINDOW: usize = 64;
const GROWTH: usize = 256;

pub fn input(input: &[u8], random: &mut Rng) -> Vec<u8> {
    let is_binary = |part: &[u8]| part.len() > WINDOW && part.contains(&0);
    let parts = folder::parts(input);
    // A changed command line is mostly a refused one, so it is seldom chosen if there are files.
    let first = usize::from(parts.len() > 1 && random.u8(..16) > 0);
    let range = parts[random.usize(first..parts.len())].1.clone();
    let mut part = input[range.clone()].to_vec();
    if is_binary(&part) && random.u8(..16) > 0 {
        let region = region(&part, random);
        in_place(&mut part[region], random);
    } else {
        let size = part.len();
        part.resize(size + GROWTH, 0);
        let size = fuzzer_mutate(&mut part, size, size + GROWTH);
        part.truncate(size);
    }
    [&input[..range.start], &part, &input[range.end..]].concat()
}

/// A section or the section table of an ELF file somewhere in `bytes`, or else all of them.
fn region(bytes: &[u8], random: &mut Rng) -> Range<usize> {
    let mut of_elf = || {
        let start = random.choice(Vec::from_iter(memmem::find_iter(bytes, b"\x7fELF")))?;
        let file = Elf::parse(&bytes[start..]).ok()?;
        let (offset, size) = match random.u8(..8) {
            0 => return None,
            1 | 2 => {
                let table = bytes[start + 40..].first_chunk().copied().map(u64::from_le_bytes)?;
                (table, file.section_count() as usize * 64)
            }
            _ => {
                let section = file.section(random.choice(0..file.section_count())?);
                (section.file_offset(), section.data().len())
            }
        };
        (size > 0).then(|| start + offset as usize..start + offset as usize + size)
    };
    of_elf().unwrap_or(0..bytes.len())
}

fn in_place(bytes: &mut [u8], random: &mut Rng) {
    let width = (1 << random.u8(..4)).min(bytes.len());
    let [at, other] = [(); 2].map(|()| random.usize(..bytes.len() / width) * width);
    match random.u8(..8) {
        0..3 => {
            let size = (bytes.len() - at).min(WINDOW);
            let mut window = bytes[at..at + size].to_vec();
            let changed = fuzzer_mutate(&mut window, size, size);
            bytes[at..at + changed].copy_from_slice(&window[..changed]);
        }
        3 => bytes.copy_within(other..other + width, at),
        _ => {
            let mut old = [0; 8];
            old[..width].copy_from_slice(&bytes[at..at + width]);
            let new = number(u64::from_le_bytes(old), width as u32 * 8, random);
            bytes[at..at + width].copy_from_slice(&new.to_le_bytes()[..width]);
        }
    }
}

/// An index, a neighbour of the old value, or a value at which arithmetic overflows.
fn number(old: u64, bits: u32, random: &mut Rng) -> u64 {
    let (small, power) = (random.u64(..32), 1 << random.u32(..bits));
    match random.u8(..8) {
        0 => 0,
        1 | 2 => small,
        3 => old.wrapping_add(small).wrapping_sub(16),
        4 => old ^ power,
        5 => power,
        6 => !small,
        _ => (1 << (bits - 1)) - random.u64(..2),
    }
}
