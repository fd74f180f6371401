//! `.eh_frame_hdr`, a sorted table that lets an unwinder find a function's FDE by binary search.

use crate::amdgpu::place::placed::Placed;
use crate::amdgpu::place::sections::eh_frame::EhFrame;
use crate::amdgpu::select::unwind::FUNCTION_ADDRESS;
use crate::{Code, Diagnostic, Result};

pub fn size(eh_frame: &EhFrame) -> usize {
    12 + 8 * eh_frame.functions().len()
}

pub fn bytes(image: &Placed, address: u64, eh_frame: u64) -> Result<Vec<u8>> {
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
    for &(section, reference) in image.eh_frame.functions() {
        let function =
            image.value(image.resolution.section(section).0, reference.symbol, reference.addend);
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
    let mut bytes: Vec<u8> = START.into_iter().chain(words.flat_map(i32::to_le_bytes)).collect();
    bytes.resize(size(&image.eh_frame), 0);
    Ok(bytes)
}
