//! Which of several COMDAT groups and definitions wins.

use super::resolution::{Global, Location, Resolution, own_location};
use super::rules::{Rules, Settled, Wrap};
use crate::input::extract::Names;
use crate::input::object::SymbolRef;
use object::elf::SymbolInfo;

impl<'a> Resolution<'a> {
    pub(super) fn restore(&mut self, settled: &Settled<'a>) {
        for (global, &(_, visibility)) in self.globals.iter_mut().zip(&settled.names) {
            global.restrict(visibility);
        }
        for (&id, (file, weak)) in &settled.sources {
            let global = &mut self.globals[id.index()];
            // The compiler makes a symbol weak if the linker redefines it.
            global.weak = if global.is_defined() { *weak } else { global.weak };
            self.bitcode_sources.insert(id, file.clone());
        }
    }

    pub(super) fn drop_duplicate_groups(&mut self, rules: &Rules) {
        let mut signatures =
            Names::with_capacity(self.objects.iter().map(|object| object.groups.len()).sum());
        for object in &self.objects {
            for group in &object.groups {
                if rules.settled.lost_groups.contains(&(object.id, group.section))
                    || group.signature.is_some_and(|signature| !signatures.intern(&signature).1)
                {
                    for index in group.members().chain([group.section]) {
                        self.duplicates[object.section_id(index).index()] = true;
                    }
                }
            }
        }
    }

    /// Returns the pairs of strong definitions of one name.
    pub(super) fn choose_definitions(&mut self, rules: &Rules) -> Vec<(SymbolRef, SymbolRef)> {
        let mut clashes = Vec::new();
        for object in &self.objects {
            for index in 0..object.symbols.len() {
                let Some(id) = object.global(index) else { continue };
                let (symbol, this) =
                    (object.symbols.get(index), SymbolRef { file: object.id, index });
                let location = match own_location(object, symbol) {
                    _ if rules.settled.lost_definitions.contains(&this) => Location::Undefined,
                    Location::Section { section, .. } if self.duplicates[section.index()] => {
                        Location::Undefined
                    }
                    Location::Special { align } if !rules.merge_special => {
                        Location::Absolute(align)
                    }
                    location => location,
                };
                let mut global = self.globals[id.index()];
                global.restrict(symbol.visibility());
                let new = Global {
                    location,
                    symbol: Some(this),
                    weak: symbol.is_weak(),
                    visibility: global.visibility,
                    info: SymbolInfo::new(symbol.binding(), symbol.kind()),
                    other: symbol.other(),
                    size: symbol.size(),
                };
                match self.prefer(global, new, rules) {
                    Some(winner) => global = winner,
                    None => clashes.extend(global.symbol.map(|first| (first, this))),
                }
                self.globals[id.index()] = global;
            }
        }
        clashes
    }

    /// What a name is after a further mention of it; `None` if the two cannot both stand.
    #[inline]
    fn prefer(&self, old: Global, new: Global, rules: &Rules) -> Option<Global> {
        use Location::{Absolute, Common, Special, Undefined};
        let (Some(old_symbol), Some(new_symbol)) = (old.symbol, new.symbol) else {
            return Some(new);
        };
        let larger = || {
            if new.size > old.size { new } else { old }
        };
        let is_better = || {
            let definition = |symbol: SymbolRef| (self.object(symbol.file), self.symbol(symbol));
            rules
                .replaces_weak
                .is_some_and(|replaces| replaces([old_symbol, new_symbol].map(definition)))
        };
        Some(match (old.location, new.location) {
            (Undefined, Undefined) => Global { weak: old.weak && new.weak, ..old },
            (_, Undefined) => old,
            (Undefined, _) => new,
            (Common { align: a }, Common { align: b }) => {
                Global { location: Common { align: a.max(b) }, ..larger() }
            }
            (Special { align: a }, Special { align: b }) => {
                Global { location: Special { align: a.max(b) }, ..larger() }
            }
            (Common { .. }, _) if new.weak => old,
            (Common { .. }, _) => new,
            (_, Common { .. }) if old.weak => new,
            (_, Common { .. }) => old,
            _ if old.weak && (!new.weak || is_better()) => new,
            _ if new.weak => old,
            (Absolute(a), Absolute(b)) if a == b && a != 0 => old,
            _ => return None,
        })
    }

    pub(super) fn wrap(&mut self, wraps: &[Wrap]) {
        let mut renamed = foldhash::HashMap::default();
        for wrap in wraps {
            let ids =
                [&wrap.name, &wrap.wrapper, &wrap.real].map(|name| self.find(name.as_bytes()));
            let [Some(name), Some(wrapper), Some(real)] = ids else { continue };
            if renamed.insert(name, wrapper).is_some() {
                continue;
            }
            renamed.insert(real, name);
            // An undefined name takes its references, and so its binding, from the name it replaces.
            let [of_name, of_real] = [name, real].map(|id| self.globals[id.index()]);
            let undefined = |like: Global| Global {
                symbol: like.symbol,
                weak: like.weak,
                ..Global::UNMENTIONED
            };
            if self.global(wrapper).symbol.is_none() {
                self.globals[wrapper.index()] = undefined(of_name);
            }
            if !of_name.is_defined() {
                self.globals[name.index()] =
                    Global { visibility: of_name.visibility, ..undefined(of_real) };
            }
            self.globals[real.index()] = Global::UNMENTIONED;
        }
        if !renamed.is_empty() {
            self.objects
                .iter_mut()
                .for_each(|object| object.rename_globals(|id| *renamed.get(&id).unwrap_or(&id)));
        }
    }
}
