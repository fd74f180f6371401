//! What an expression sees at one point of the address walk.

use super::assign::Walk;
use crate::script::ast::{RegionProperty, SectionProperty};
use crate::script::eval::{Anchor, Scope, Sizes, Value, undefined_section};
use crate::script::shown;
use gpuld_formats::names::demangle;

impl Scope for Walk<'_, '_> {
    fn dot(&self) -> Value {
        self.dot
    }

    fn symbol(&self, name: &[u8]) -> Result<Value, String> {
        let resolution = self.setting.resolution;
        let value = match self.symbols.get_full(name) {
            Some((index, _, symbol)) if self.assigned[index] || !symbol.replaced.is_defined() => {
                Some(symbol.value)
            }
            Some((_, _, symbol)) => {
                (self.setting.value_of)(self.layout, symbol.global, &symbol.replaced)
            }
            None => resolution
                .find(name)
                .and_then(|id| (self.setting.value_of)(self.layout, id, resolution.global(id))),
        };
        value.ok_or_else(|| format!("symbol not found: {}", demangle(name)))
    }

    fn is_defined(&self, name: &[u8]) -> bool {
        let resolution = self.setting.resolution;
        match self.symbols.get_full(name) {
            Some((index, _, symbol)) => self.assigned[index] || symbol.replaced.is_defined(),
            None => resolution.find(name).is_some_and(|id| resolution.global(id).is_defined()),
        }
    }

    fn section(&self, property: SectionProperty, name: &[u8]) -> Result<Value, String> {
        let Some(id) = self.layout.find(name) else { return undefined_section(property, name) };
        let section = &self.layout[id];
        Ok(match property {
            SectionProperty::Address => Value::anchored(section.address, Anchor::Section(id)),
            SectionProperty::LoadAddress => Value::absolute(section.load_address),
            SectionProperty::Size => Value::absolute(section.size),
            SectionProperty::Alignment => Value::absolute(section.align),
        })
    }

    fn region(&self, property: RegionProperty, name: &[u8]) -> Result<u64, String> {
        let index = self
            .setting
            .script
            .region(name)
            .ok_or_else(|| format!("there is no memory region '{}'", shown(name)))?;
        Ok(match property {
            RegionProperty::Origin => self.regions[index].origin,
            RegionProperty::Length => self.regions[index].length,
        })
    }

    fn kernel(&self, resource: &str, pattern: &[u8]) -> Result<(u64, String), String> {
        self.budgets().largest(resource, pattern)
    }

    fn kernel_need(&self, resource: &str, pattern: &[u8]) -> Result<u64, String> {
        Ok(self.budgets().neediest(resource, pattern)?.1.value)
    }

    fn sizes(&self) -> Sizes {
        self.setting.sizes
    }
}
