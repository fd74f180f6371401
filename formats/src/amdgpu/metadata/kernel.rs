//! One kernel's entry, kept as its bytes and the places of the few fields that a link may change.

use super::cursor::Cursor;
use super::{WHAT, write_string};
use crate::{Error, Result};
use rmp::encode::{self, ByteBuf};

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

    fn write(self, value: u32, out: &mut ByteBuf) {
        if self == Self::DynamicStack {
            let Ok(()) = encode::write_bool(out, value != 0);
        } else {
            let Ok(_) = encode::write_uint(out, value.into());
        }
    }
}

/// Where a field's value lies in the entry; nowhere if `size` is 0.
#[derive(Debug, Clone, Copy, Default)]
struct Slot {
    start: u32,
    size: u8,
    changed: bool,
    value: u32,
}

#[derive(Debug, Clone, Copy)]
pub struct Kernel<'a> {
    pub name: &'a [u8],
    /// The name of the descriptor's symbol.
    pub symbol: &'a [u8],
    /// The keys and values, without the map's head.
    body: &'a [u8],
    key_count: u32,
    slots: [Slot; Field::ALL.len()],
}

impl<'a> Kernel<'a> {
    pub(super) fn parse(cursor: &mut Cursor<'a>) -> Result<Self> {
        let key_count = cursor.map("a kernel's entry")?;
        let body_start = cursor.position();
        let (mut name, mut symbol) = (&[][..], None);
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
        })
    }

    pub fn get(&self, field: Field) -> Option<u32> {
        let slot = self.slots[field as usize];
        (slot.size > 0 || slot.changed).then_some(slot.value)
    }

    /// Whether the kernel takes LDS whose size is chosen at launch, as its arguments show.
    pub fn has_dynamic_lds(&self) -> bool {
        let kinds = ["hidden_dynamic_lds_size", "dynamic_shared_pointer"];
        kinds.iter().any(|kind| memchr::memmem::find(self.body, kind.as_bytes()).is_some())
    }

    /// Makes a field at least `value`. One that the entry lacks counts as 0, and is added if need be.
    pub fn raise(&mut self, field: Field, value: u32) {
        let slot = &mut self.slots[field as usize];
        slot.changed |= value > slot.value;
        slot.value = slot.value.max(value);
    }

    pub(super) fn write(&self, out: &mut ByteBuf) {
        let mut fields = Field::ALL.map(|field| (field, self.slots[field as usize]));
        fields.sort_by_key(|(_, slot)| slot.start);
        let changed = || fields.iter().filter(|(_, slot)| slot.changed);
        let added = || changed().filter(|(_, slot)| slot.size == 0);
        let Ok(_) = encode::write_map_len(out, self.key_count + added().count() as u32);
        let mut copied = 0;
        for (field, slot) in changed().filter(|(_, slot)| slot.size > 0) {
            out.as_mut_vec().extend_from_slice(&self.body[copied..slot.start as usize]);
            field.write(slot.value, out);
            copied = slot.start as usize + usize::from(slot.size);
        }
        out.as_mut_vec().extend_from_slice(&self.body[copied..]);
        for (field, slot) in added() {
            write_string(field.key().as_bytes(), out);
            field.write(slot.value, out);
        }
    }
}
