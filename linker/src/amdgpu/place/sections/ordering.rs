//! The order of pieces within an output section, where it is not that of the inputs.

use super::contents::Contents;
use crate::base::text;
use crate::layout::{Layout, Origin, PieceId, init_priority};
use crate::resolve::Location;
use crate::script::{Text, shown};
use crate::{Code, Diagnostic, Report};
use object::elf;

pub fn sort_inputs(image: &mut Contents, report: &mut Report) {
    if image.config.relocatable {
        return;
    }
    let priorities =
        image.config.sections.symbol_order.as_ref().map(|list| priorities(image, list, report));
    let Layout { pieces, sections, .. } = &mut image.sections.layout;
    for section in sections {
        // These are fragments of one function.
        if let Some(priorities) =
            priorities.as_ref().filter(|_| !matches!(&*section.name, b".init" | b".fini"))
        {
            section.runs_mut().for_each(|run| {
                run.sort_by_key(|piece| priorities.get(piece).unwrap_or(&usize::MAX))
            });
        }
        let direction = match &*section.name {
            _ if image.config.script.replaces_layout => continue,
            b".init_array" | b".fini_array" => 1,
            b".ctors" | b".dtors" => -1,
            _ => continue,
        };
        section.runs_mut().for_each(|run| {
            run.sort_by_key(|piece| direction * init_priority(pieces[piece.0 as usize].name))
        });
    }
}

/// `--symbol-ordering-file`: each piece's first line in the list.
fn priorities(
    image: &Contents,
    list: &Text,
    report: &mut Report,
) -> foldhash::HashMap<PieceId, usize> {
    let text = text::decode(&list.bytes);
    let names = text
        .split(|&byte| byte == b'\n')
        .map(<[u8]>::trim_ascii)
        .filter(|line| !line.is_empty() && !line.starts_with(b"#"));
    let mut found: indexmap::IndexMap<&[u8], bool, foldhash::fast::FixedState> =
        names.map(|name| (name, false)).collect();
    let mut priorities = foldhash::HashMap::default();
    for object in &image.resolution.objects {
        for symbol in object.symbols.iter() {
            let Some((line, _, is_found)) = found.get_full_mut(symbol.name()) else { continue };
            let place = match (
                image.resolution.locate(object, symbol.index()),
                object.global(symbol.index()),
            ) {
                (location, Some(id)) => image.sections.places.of_global(id, location),
                (Location::Section { section, offset }, None) => {
                    image.sections.places.find(section, offset)
                }
                _ => None,
            };
            let Some((piece, _)) = place else { continue };
            *is_found = true;
            let first = priorities.entry(piece).or_insert(line);
            *first = line.min(*first);
        }
    }
    for (name, _) in found
        .iter()
        .filter(|(_, is_found)| !**is_found && !image.config.sections.quiet_symbol_order)
    {
        let message = format!(
            "{}: unable to order {}: no such symbol is in a section of the output",
            list.name.display(),
            shown(name)
        );
        report.warn(
            Diagnostic::warning(Code::Layout, message).file(list.name.display()).symbol(name),
        );
    }
    priorities
}

/// The piece that an `SHF_LINK_ORDER` piece describes.
pub fn subject(image: &Contents, piece: PieceId) -> Option<PieceId> {
    let piece = &image.layout()[piece];
    let Origin::Input(id) = piece.origin else { return None };
    let (object, section) = image.resolution.section(id);
    let subject = piece.has(elf::SHF_LINK_ORDER).then(|| object.section_id(section.link()))?;
    image.sections.places.find(subject, 0).map(|(piece, _)| piece)
}
