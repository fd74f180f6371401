//! All the tables that the linker makes. Each is sized before addresses are assigned and filled after.

use super::arrange;
use super::dynamic::{self, Dynamic};
use super::exported::Exported;
use super::image::Image;
use super::relocatable::Carried;
use super::scan::Needs;
use super::sections::Table;
use super::symtab::SymbolTable;
use crate::Result;
use object::elf;

pub struct Tables {
    pub needs: Needs,
    pub dynamic: Dynamic,
    pub symbols: SymbolTable,
    pub carried: Carried,
    /// By `OutputId`: the offset of its name.
    pub section_names: Vec<u32>,
}

impl Tables {
    /// Sizes the tables and arranges the output sections. The two go together, as an empty table
    /// has no section, and some tables list the sections.
    pub fn plan(image: &mut Image, mut needs: Needs) -> Result<Self> {
        let _span = image.workers.span("plan tables");
        let (exported, mut symbols) =
            image.workers.join(|| Exported::list(image), || SymbolTable::list(image));
        let dynamic = Dynamic::plan(image, exported, &mut needs)?;
        let eh_frame_size = image
            .sections
            .table(Table::EhFrame)
            .map_or(0, |piece| image.layout()[piece].size as usize);
        image.sections.reserve(Table::EhFrame, eh_frame_size);
        image.sections.reserve(
            Table::EhFrameHeader,
            if eh_frame_size == 0 { 0 } else { image.eh_frame.header_size() },
        );
        image.sections.drop_unused();
        let mut carried = Carried::plan(image);
        if image.layout().sections.len() < elf::SHN_LORESERVE.into() {
            image.sections.reserve(Table::SymbolSections, 0);
        }
        arrange::arrange(image)?;

        symbols.complete(image);
        carried.index_symbols(image, &symbols);
        let size: usize = symbols.runs.iter().map(|run| run.size()).sum();
        image.sections.reserve(Table::Symbols, size);
        image.sections.reserve(Table::SymbolSections, size / super::symtab::SYMBOL_SIZE * 4);
        image
            .sections
            .reserve(Table::SymbolNames, symbols.runs.iter().map(|run| run.names_size).sum());
        image.sections.set_table(Table::Dynamic, dynamic.entries(image, &needs));
        let section_names = name_sections(image);
        Ok(Self { needs, dynamic, symbols, carried, section_names })
    }

    /// Fills all but the symbol table, which is large enough to be written in place.
    pub fn fill(&self, image: &mut Image) -> Result<()> {
        let _span = image.workers.span("fill tables");
        let (dynamic, needs) = (&self.dynamic, &self.needs);
        let (symbols, relocations) =
            image.workers.join(|| dynamic.symbols(image), || dynamic.relocations(image, needs));
        let mut filled = vec![
            (Table::DynamicSymbols, symbols),
            (Table::DynamicRelocations, relocations),
            (Table::Got, dynamic::got(image, needs)),
            (Table::Dynamic, dynamic.entries(image, needs)),
        ];
        if let [Some(header), Some(eh_frame)] =
            [Table::EhFrameHeader, Table::EhFrame].map(|it| image.sections.address_of(it))
        {
            filled.push((Table::EhFrameHeader, image.eh_frame.header(image, header, eh_frame)?));
        }
        if image.sections.table(Table::SymbolSections).is_some() {
            filled.push((Table::SymbolSections, self.symbols.section_indices(image)));
        }
        filled.into_iter().for_each(|(table, bytes)| image.sections.set_table(table, bytes));
        self.carried.fill(image);
        Ok(())
    }
}

fn name_sections(image: &mut Image) -> Vec<u32> {
    let layout = image.layout();
    let (mut names, mut offsets) = (vec![0], vec![0; layout.sections.len()]);
    for id in layout.order() {
        offsets[id.0 as usize] = dynamic::add_name(&mut names, &layout[id].name);
    }
    image.sections.set_table(Table::SectionNames, names);
    offsets
}
