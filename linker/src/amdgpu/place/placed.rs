//! The last phase of the output: every section has its index and every symbol its address.

use super::bound::Bound;
use super::sections::pieces::Sections;
use super::sections::places::value_at;
use crate::amdgpu::repair::LdsOffsets;
use crate::input::extract::GlobalId;
use crate::input::object::Object;
use crate::layout::OutputId;
use crate::resolve::Location;
use crate::script::eval::Value;
use std::ops::Deref;

pub struct Placed<'a> {
    bound: Bound<'a>,
    /// By `GlobalId`; `None` for a symbol that has no definition in this image.
    pub values: Vec<Option<Value>>,
    /// By `OutputId`; 0 for a section that is left out.
    section_indices: Vec<u32>,
    lds_offsets: LdsOffsets,
}

impl<'a> Deref for Placed<'a> {
    type Target = Bound<'a>;

    fn deref(&self) -> &Bound<'a> {
        &self.bound
    }
}

impl<'a> Placed<'a> {
    /// Takes the addresses that were assigned last as final.
    pub(super) fn new(bound: Bound<'a>, lds_offsets: LdsOffsets) -> Self {
        let value = |index| bound.current_value(GlobalId(index as u32));
        let values = bound.workers.map_indices(bound.globals.len(), value);
        let mut section_indices = vec![0; bound.layout().sections.len()];
        bound
            .layout()
            .order()
            .zip(1..)
            .for_each(|(id, index)| section_indices[id.0 as usize] = index);
        Self { bound, values, section_indices, lds_offsets }
    }

    /// For filling in tables whose size is already reserved.
    pub fn sections_mut(&mut self) -> &mut Sections<'a> {
        self.bound.sections_mut()
    }

    /// S + A for one of an object's symbols; `None` if it has no value in this image.
    #[inline]
    pub fn value(&self, object: &Object, symbol: u32, addend: i64) -> Option<Value> {
        let plus =
            |value: Value, by| Value { number: value.number.wrapping_add_signed(by), ..value };
        if let Some(value) = object.global(symbol).and_then(|id| self.values[id.index()]) {
            return Some(plus(value, addend));
        }
        let (location, addend) = self.resolution.locate_plus(object, symbol, addend);
        let value = match location {
            Location::Section { section, offset } => {
                value_at(self.layout(), self.sections.places.find(section, offset)?)?
            }
            Location::Absolute(number) => Value::absolute(number),
            Location::Special { .. } => {
                let offset = self.lds_offsets.get(&self.resolution.winner(object, symbol));
                Value::absolute(offset.map_or(0, |&offset| offset.into()))
            }
            _ => return None,
        };
        Some(plus(value, addend))
    }

    pub fn section_index(&self, id: OutputId) -> u32 {
        self.section_indices[id.0 as usize]
    }
}
