//! The map of an AMDGPU link.

use crate::amdgpu::place::placed::Placed;
use crate::report::map::{self, Kernel, Located, Map, Symbol};
use crate::resolve::{Location, own_location};
use crate::script::shown;
use object::elf;

pub fn map(image: &Placed, kernels: Vec<Kernel>) -> Map {
    let (resolution, places, layout) = (&image.resolution, &image.sections.places, image.layout());
    let (mut located, mut symbols) = (Vec::new(), Vec::new());
    for object in &resolution.objects {
        for symbol in object
            .symbols
            .iter()
            .filter(|symbol| symbol.is_local() && symbol.kind() != elf::STT_SECTION)
        {
            if let Location::Section { section, offset } = own_location(object, symbol)
                && let Some((piece, offset)) = places.find(section, offset)
                && let Some(start) = layout.address(piece)
            {
                located.push(Located {
                    piece,
                    name: symbol.name(),
                    address: start.wrapping_add(offset),
                    size: symbol.size(),
                });
            }
        }
    }
    for id in resolution.global_ids() {
        let (global, name) = (resolution.global(id), resolution.name(id));
        let Some(address) = image.values[id.index()].map(|value| value.number) else {
            continue;
        };
        match places.of_global(id, global.location) {
            Some((piece, _)) => located.push(Located { piece, name, address, size: global.size }),
            None => symbols.push(Symbol { name: shown(name).into(), address, size: 0 }),
        }
    }
    symbols.sort_by_key(|symbol| symbol.address);
    let sections = map::sections(layout, &resolution.objects, located, |section| {
        if section.has(elf::SHF_ALLOC) { "image" } else { "none" }.into()
    });
    Map { target: image.target().to_string(), sections, symbols, kernels }
}
