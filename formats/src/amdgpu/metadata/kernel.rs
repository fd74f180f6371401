//! One kernel's entry, kept as its bytes and the places of the few fields that a link may change.

use super::arguments::{self, Argument, Edited};
use super::cursor::Cursor;
use super::{WHAT, write_string};
use crate::occupancy::BlockSize;
use crate::{Error, Result};
use rmp::encode::{self, ByteBuf};
use std::ops::Range;

/// The numbers of an entry that a link reads or changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Field {
    Agprs,
    KernargSize,
    LdsSize,
    MaxWorkgroupSize,
    StackSize,
    Sgprs,
    /// 0 or 1.
    DynamicStack,
    Vgprs,
}

impl Field {
    const ALL: [Self; 8] = [
        Self::Agprs,
        Self::KernargSize,
        Self::LdsSize,
        Self::MaxWorkgroupSize,
        Self::StackSize,
        Self::Sgprs,
        Self::DynamicStack,
        Self::Vgprs,
    ];

    pub fn key(self) -> &'static str {
        match self {
            Self::Agprs => ".agpr_count",
            Self::KernargSize => ".kernarg_segment_size",
            Self::LdsSize => ".group_segment_fixed_size",
            Self::MaxWorkgroupSize => ".max_flat_workgroup_size",
            Self::StackSize => ".private_segment_fixed_size",
            Self::Sgprs => ".sgpr_count",
            Self::DynamicStack => ".uses_dynamic_stack",
            Self::Vgprs => ".vgpr_count",
        }
    }

    fn write(self, value: u32, out: &mut impl FnMut(&[u8])) {
        write_short(out, |rest| match self {
            Self::DynamicStack => encode::write_bool(rest, value != 0).is_ok(),
            _ => encode::write_uint(rest, value.into()).is_ok(),
        })
    }
}

/// Gives `out` what `encode` writes, which is a marker and at most 32 bits.
fn write_short(out: &mut impl FnMut(&[u8]), encode: impl FnOnce(&mut &mut [u8]) -> bool) {
    let mut bytes = [0; 5];
    let mut rest = &mut bytes[..];
    let fits = encode(&mut rest);
    debug_assert!(fits);
    let spare = rest.len();
    out(&bytes[..bytes.len() - spare]);
}

/// Where a field's value lies in the entry; nowhere if `size` is 0.
#[derive(Debug, Clone, Copy, Default)]
struct Slot {
    start: u32,
    size: u8,
    changed: bool,
    value: u32,
}

#[derive(Debug, Clone)]
pub struct Kernel<'a> {
    pub name: &'a [u8],
    /// The name of the descriptor's symbol.
    pub symbol: &'a [u8],
    /// The keys and values, without the map's head.
    body: &'a [u8],
    key_count: u32,
    slots: [Slot; Field::ALL.len()],
    /// Where the value of `.args` lies in `body`, and what replaces it.
    arguments: Range<usize>,
    new_arguments: Option<Box<Edited>>,
}

impl<'a> Kernel<'a> {
    pub(super) fn parse(cursor: &mut Cursor<'a>) -> Result<Self> {
        let key_count = cursor.map("a kernel's entry")?;
        let body_start = cursor.position();
        let (mut name, mut symbol, mut arguments) = (&[][..], None, 0..0);
        let mut slots = [Slot::default(); Field::ALL.len()];
        for _ in 0..key_count {
            let key = cursor.string("a key")?;
            if let Some(field) = Field::ALL.into_iter().find(|field| field.key().as_bytes() == key)
            {
                let start = cursor.position();
                let value = cursor.number(field.key())?;
                let (start, size) =
                    ((start - body_start) as u32, (cursor.position() - start) as u8);
                slots[field as usize] = Slot { start, size, changed: false, value };
            } else if key == b".name" {
                name = cursor.string(".name")?;
            } else if key == b".symbol" {
                symbol = Some(cursor.string(".symbol")?);
            } else if key == b".args" {
                let start = cursor.position() - body_start;
                arguments = start..start + cursor.skip()?.len();
            } else {
                cursor.skip()?;
            }
        }
        let symbol = symbol.ok_or_else(|| Error::malformed(WHAT, "a kernel has no .symbol"))?;
        Ok(Self {
            name,
            symbol,
            body: cursor.since(body_start),
            key_count: key_count as u32,
            slots,
            arguments,
            new_arguments: None,
        })
    }

    pub fn get(&self, field: Field) -> Option<u32> {
        let slot = self.slots[field as usize];
        (slot.size > 0 || slot.changed).then_some(slot.value)
    }

    /// The VGPRs and the SGPRs that the compiler spilled in the kernel's own code.
    pub fn spills(&self) -> [Option<u32>; 2] {
        [".vgpr_spill_count", ".sgpr_spill_count"].map(|key| self.value(key)?.number(key).ok())
    }

    pub fn block_size(&self) -> BlockSize {
        const KEY: &str = ".reqd_workgroup_size";
        let required = self.value(KEY).and_then(|mut cursor| {
            let axes = cursor.array(KEY).ok()?;
            (0..axes).try_fold(1u32, |size, _| size.checked_mul(cursor.number(KEY).ok()?))
        });
        let largest = self.get(Field::MaxWorkgroupSize).map(BlockSize::AtMost);
        required.filter(|&size| size > 0).map(BlockSize::Exactly).or(largest).unwrap_or_default()
    }

    /// A cursor at the value of a key that no link needs, and that so has no slot.
    fn value(&self, key: &str) -> Option<Cursor<'a>> {
        let mut cursor = Cursor::new(self.body);
        while cursor.string("a key").ok()? != key.as_bytes() {
            cursor.skip().ok()?;
        }
        Some(cursor)
    }

    /// The arguments as they were read, in the order of their offsets.
    pub fn arguments(&self) -> impl Iterator<Item = Result<Argument<'a>>> + use<'a> {
        arguments::parse(&self.body[self.arguments.clone()])
    }

    /// Replaces the arguments of an entry that has some. Each is one of its own, or a new one.
    pub fn set_arguments(&mut self, arguments: &[Argument]) {
        self.new_arguments = (!self.arguments.is_empty()).then(|| Box::new(Edited::new(arguments)));
    }

    /// Whether the kernel's own code uses LDS whose size is chosen at launch. Before code object
    /// version 5 nothing shows that.
    pub fn has_dynamic_lds(&self) -> bool {
        let kinds = ["hidden_dynamic_lds_size", "dynamic_shared_pointer"];
        kinds.iter().any(|kind| memchr::memmem::find(self.body, kind.as_bytes()).is_some())
    }

    /// Whether its `.language` is OpenCL C. HIP kernels say so too once the device libraries are linked in.
    pub fn is_opencl(&self) -> bool {
        memchr::memmem::find(self.body, b".language\xa8OpenCL C").is_some()
    }

    /// A field that the entry lacks counts as 0, and is added if need be.
    pub fn set(&mut self, field: Field, value: u32) {
        let slot = &mut self.slots[field as usize];
        slot.changed |= value != slot.value;
        slot.value = value;
    }

    /// Makes a field at least `value`.
    pub fn raise(&mut self, field: Field, value: u32) {
        self.set(field, value.max(self.slots[field as usize].value));
    }

    /// The number of bytes that [`write`](Self::write) gives.
    pub fn size(&self) -> usize {
        let mut size = 0;
        self.write(|part| size += part.len());
        size
    }

    /// Gives a part of the body to `out`, with the new arguments if they lie in it.
    fn copy(&self, part: Range<usize>, out: &mut impl FnMut(&[u8])) {
        match &self.new_arguments {
            Some(new) if part.contains(&self.arguments.start) => {
                out(&self.body[part.start..self.arguments.start]);
                new.write(&self.body[self.arguments.clone()], out);
                out(&self.body[self.arguments.end..part.end]);
            }
            _ => out(&self.body[part]),
        }
    }

    /// Gives the entry to `out`, part by part.
    pub fn write(&self, mut out: impl FnMut(&[u8])) {
        let mut fields = Field::ALL.map(|field| (field, self.slots[field as usize]));
        fields.sort_unstable_by_key(|&(field, slot)| (slot.start, field as u8));
        let changed = || fields.iter().filter(|(_, slot)| slot.changed);
        let added = || changed().filter(|(_, slot)| slot.size == 0);
        write_short(&mut out, |rest| {
            encode::write_map_len(rest, self.key_count + added().count() as u32).is_ok()
        });
        let mut copied = 0;
        for (field, slot) in changed().filter(|(_, slot)| slot.size > 0) {
            self.copy(copied..slot.start as usize, &mut out);
            field.write(slot.value, &mut out);
            copied = slot.start as usize + usize::from(slot.size);
        }
        self.copy(copied..self.body.len(), &mut out);
        for (field, slot) in added() {
            let mut key = ByteBuf::new();
            write_string(field.key().as_bytes(), &mut key);
            out(key.as_slice());
            field.write(slot.value, &mut out);
        }
    }
}
