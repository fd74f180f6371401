//! Makes pieces of the live input sections and the common symbols, and places them.

use super::contents::Contents;
use super::orphans;
use super::pieces::{Sections, Synthetic, Table};
use super::places::{Fate, Places};
use crate::amdgpu::config::Config;
use crate::amdgpu::select::Selected;
use crate::amdgpu::select::classify::Kind;
use crate::amdgpu::select::gc::Kept;
use crate::base::workers::Workers;
use crate::input::object::SectionId;
use crate::layout::{Origin, Piece, PieceId, Rules};
use crate::resolve::{Global, Location, Resolution};
use crate::script::shown;
use crate::{Code, Diagnostic, Errors, Report, Result};
use gpuld_formats::Error;
use gpuld_formats::elf::Place;
use object::elf;

/// Lists the pieces and gives each to an output section.
pub fn gather<'a>(
    selected: Selected<'a>,
    config: &'a Config<'a>,
    workers: &'a Workers,
    report: &mut Report,
) -> Result<Contents<'a>> {
    let Selected { header, resolution, definitions, exports, rules, mut kept } = selected;
    let _span = workers.span("place");
    let mut sections = Sections::default();
    // Under -r commons stay common. lld gives them a section all the same, which is wasted space.
    if !config.relocatable || !config.repair {
        sections.add_commons(&resolution, &kept, &rules)?;
    }
    sections.add_inputs(&resolution, &kept, config, workers)?;
    sections.add_tables(config);

    let placed =
        rules.place(std::mem::take(&mut sections.layout.pieces), config.sections.sort, workers);
    sections.layout = placed.layout;
    sections.discard(&placed.discarded, &resolution, &mut kept)?;
    orphans::adopt(&mut sections, placed.orphans, &resolution, &rules, config, workers, report)?;
    let may_have_versions = resolution.objects.iter().any(|object| object.may_have_versions);
    Ok(Contents {
        config,
        workers,
        header,
        resolution,
        definitions,
        exports,
        kept,
        sections,
        may_have_versions,
    })
}

impl<'a> Sections<'a> {
    fn add_inputs(
        &mut self,
        resolution: &Resolution<'a>,
        kept: &Kept,
        config: &Config,
        workers: &Workers,
    ) -> Result<()> {
        const ROOM_FOR_TABLES: usize = 100;
        let ids = (0..kept.kinds.len() as u32).map(SectionId);
        let is_piece =
            |id: &SectionId| kept.live.contains(*id) && kept.kinds[id.index()] != Kind::EhFrame;
        let ids: Vec<_> = ids.filter(is_piece).collect();
        let first = self.contents.len();
        self.places.fates = vec![Fate::Dropped; kept.kinds.len()];
        for (id, piece) in ids.iter().zip(first as u32..) {
            self.places.fates[id.index()] = Fate::Piece(PieceId(piece));
        }

        let (pieces, contents) = (&mut self.layout.pieces, &mut self.contents);
        pieces.reserve(ids.len() + ROOM_FOR_TABLES);
        contents.reserve(ids.len() + ROOM_FOR_TABLES);
        let dissolved = if config.keeps_groups() { 0 } else { elf::SHF_GROUP.0 };
        workers.extend(pieces, ids.len(), |index| {
            let (object, section) = resolution.section(ids[index]);
            let mut piece = Piece::input(object.id, ids[index], section);
            piece.flags.0 &= !(elf::SHF_INFO_LINK.0 | dissolved);
            piece
        });
        workers.extend(contents, ids.len(), |index| resolution.section(ids[index]).1.data().into());

        let compressed = pieces[first..].iter_mut().zip(&mut contents[first..]).zip(ids);
        let compressed = compressed.filter(|((piece, _), _)| piece.has(elf::SHF_COMPRESSED));
        let results = workers.map_owned(compressed.collect(), |((piece, contents), id)| {
            let (object, section) = resolution.section(id);
            (*contents, piece.align) = object.file.blame(section.decompressed())?;
            piece.size = contents.len() as u64;
            piece.flags.0 &= !elf::SHF_COMPRESSED.0;
            Ok(())
        });
        Errors::gather(results).map(drop)
    }

    /// One piece for each common symbol, in the order in which the objects that have any mention them.
    fn add_commons(&mut self, resolution: &Resolution, kept: &Kept, rules: &Rules) -> Result<()> {
        let is_common = |global: &Global| matches!(global.location, Location::Common { .. });
        if !resolution.globals.iter().any(is_common) {
            return Ok(());
        }
        let mentions = resolution
            .objects
            .iter()
            .filter(|object| object.symbols.iter().any(|symbol| symbol.place() == Place::Common))
            .flat_map(|object| {
                (0..object.symbols.len()).filter_map(|symbol| object.global(symbol))
            });
        // `--wrap` renames an object's mention of its own common symbol, so the rest follow.
        for id in mentions.chain(resolution.global_ids()) {
            let global = resolution.global(id);
            let (Location::Common { align }, Some(symbol)) = (global.location, global.symbol)
            else {
                continue;
            };
            if !align.is_power_of_two() || align > u32::MAX.into() {
                let problem = format!("{} has an impossible alignment", shown(resolution.name(id)));
                return resolution
                    .object(symbol.file)
                    .file
                    .blame(Err(Error::malformed("common symbol", problem)));
            }
            if !self.places.commons.contains_key(&id) {
                let flags = elf::SHF_ALLOC | elf::SHF_WRITE;
                let piece = Piece::made(0, b"COMMON", elf::SHT_NOBITS, flags, align);
                let piece = Piece { file: Some(symbol.file), size: global.size, ..piece };
                if kept.is_used(id) || rules.keeps(&piece) {
                    let piece = self.add(Synthetic::Bytes, piece);
                    self.places.commons.insert(id, piece);
                }
            }
        }
        Ok(())
    }

    /// Takes out what `/DISCARD/` matched, and the `SHF_LINK_ORDER` sections that depend on that.
    fn discard(
        &mut self,
        discarded: &[PieceId],
        resolution: &Resolution,
        kept: &mut Kept,
    ) -> Result<()> {
        let is_essential = |made| matches!(made, Some(Synthetic::Table(Table::SectionNames)));
        if let Some(&piece) = discarded.iter().find(|&&piece| is_essential(self.synthetic(piece))) {
            let message = format!("discarding {} is not allowed", shown(self.layout[piece].name));
            return Err(Diagnostic::error(Code::Script, message)
                .help("name it in an output section before /DISCARD/")
                .into());
        }
        let mut drop = |places: &mut Places, id: SectionId| {
            places.fates[id.index()] = Fate::Dropped;
            kept.live.remove(id);
        };
        for &piece in discarded {
            if let Origin::Input(id) = self.layout[piece].origin {
                drop(&mut self.places, id);
            }
        }
        let mut dependents = Vec::new();
        for (piece, number) in
            self.layout.pieces.iter().zip(0..).filter(|(piece, _)| piece.has(elf::SHF_LINK_ORDER))
        {
            let Origin::Input(id) = piece.origin else { continue };
            let (object, section) = resolution.section(id);
            if section.link() != 0
                && self.places.fates[object.section_id(section.link()).index()] == Fate::Dropped
            {
                drop(&mut self.places, id);
                dependents.push(PieceId(number));
            }
        }
        self.layout.remove_pieces(dependents);
        Ok(())
    }
}
