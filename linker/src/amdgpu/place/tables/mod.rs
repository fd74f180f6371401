//! All the tables that the linker makes. Each is sized before addresses are assigned and filled after.

pub mod dynamic;
mod dynsym;
mod eh_frame_header;
pub mod relocatable;
pub mod symtab;
mod unit_list;

use super::arrange;
use super::bound::Bound;
use super::placed::Placed;
use super::scan::Needs;
use super::sections::pieces::Table;
use crate::Result;
use dynamic::Dynamic;
use dynsym::{Dynsym, add_name};
use object::elf;
use relocatable::Copied;
use symtab::{SYMBOL_SIZE, SymbolTable};

pub struct Tables {
    pub needs: Needs,
    pub dynamic: Dynamic,
    pub symbols: SymbolTable,
    pub copied: Copied,
    /// By `OutputId`: the offset of its name.
    pub section_names: Vec<u32>,
}

impl Tables {
    /// Sizes the tables and arranges the output sections. The two go together, as an empty table
    /// has no section, and some tables list the sections.
    pub fn plan(image: &mut Bound, mut needs: Needs) -> Result<Self> {
        let _span = image.workers.span("plan tables");
        let (exported, mut symbols) =
            image.workers.join(|| Dynsym::list(image), || SymbolTable::list(image));
        let dynamic = Dynamic::plan(image, exported, &mut needs)?;
        let eh_frame = image.sections.table(Table::EhFrame);
        let eh_frame_size = eh_frame.map_or(0, |piece| image.layout()[piece].size as usize);
        let header_size =
            if eh_frame_size == 0 { 0 } else { eh_frame_header::size(&image.eh_frame) };
        image.sections_mut().reserve(Table::EhFrame, eh_frame_size);
        image.sections_mut().reserve(Table::EhFrameHeader, header_size);
        image.sections_mut().drop_unused();
        let mut copied = Copied::plan(image);
        if image.layout().sections.len() < elf::SHN_LORESERVE.into() {
            image.sections_mut().reserve(Table::SymbolSections, 0);
        }
        arrange::arrange(image)?;

        symbols.complete(image);
        copied.index_symbols(image, &symbols);
        let size: usize = symbols.runs.iter().map(|run| run.size()).sum();
        image.sections_mut().reserve(Table::Symbols, size);
        image.sections_mut().reserve(Table::SymbolSections, size / SYMBOL_SIZE * 4);
        let names_size = symbols.runs.iter().map(|run| run.names_size).sum();
        image.sections_mut().reserve(Table::SymbolNames, names_size);
        let entries = dynamic.entries(image, &needs);
        image.sections_mut().set_table(Table::Dynamic, entries);
        let section_names = name_sections(image);
        Ok(Self { needs, dynamic, symbols, copied, section_names })
    }

    /// Fills all but the symbol table, which is large enough to be written in place.
    pub fn fill(&self, image: &mut Placed) -> Result<()> {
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
            [Table::EhFrameHeader, Table::EhFrame].map(|table| image.sections.address_of(table))
        {
            filled.push((Table::EhFrameHeader, eh_frame_header::bytes(image, header, eh_frame)?));
        }
        if image.sections.table(Table::SymbolSections).is_some() {
            filled.push((Table::SymbolSections, self.symbols.section_indices(image)));
        }
        filled.into_iter().for_each(|(table, bytes)| image.sections_mut().set_table(table, bytes));
        self.copied.fill(image);
        Ok(())
    }
}

fn name_sections(image: &mut Bound) -> Vec<u32> {
    let layout = image.layout();
    let (mut names, mut offsets) = (vec![0], vec![0; layout.sections.len()]);
    for id in layout.order() {
        offsets[id.0 as usize] = add_name(&mut names, &layout[id].name);
    }
    image.sections_mut().set_table(Table::SectionNames, names);
    offsets
}
