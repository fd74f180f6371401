//! Prints what the AMDGPU decoder reads from each function of an object, one line each, for
//! `scripts/isa/check.py` to compare with the compiler's figures.
//!
//!     function-usage WAVE_SIZE OBJECT

use gpuld_formats::amdgpu::hardware::{Hardware, Registers};
use gpuld_formats::amdgpu::{reloc, target_id::TargetId};
use gpuld_formats::elf::{Elf, Place, Relocations};
use gpuld_linker::amdgpu::code::{Analyzer, Convention, Mode, Reference};
use object::elf;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [lanes, path] = &arguments[..] else {
        return Err("usage: function-usage WAVE_SIZE OBJECT".into());
    };
    let (lanes, bytes) = (lanes.parse()?, std::fs::read(path)?);
    let file = Elf::parse(&bytes)?;
    let target = TargetId::from_flags(file.header().e_flags.0);
    let hardware = Hardware::of(target).ok_or("unknown processor")?;
    let analyzer = Analyzer::new(Mode {
        hardware,
        lanes,
        stack_scale: if hardware.has_flat_stack() { 1 } else { lanes },
    });

    let symbols = file.symbols(elf::SHT_SYMTAB)?;
    for symbol in symbols.iter().filter(|symbol| symbol.kind() == elf::STT_FUNC) {
        let Place::Section(section) = symbol.place() else { continue };
        let extent = symbol.value()..symbol.value() + symbol.size();
        let mut references = Vec::new();
        for table in
            file.sections().filter(|table| table.kind() == elf::SHT_RELA && table.info() == section)
        {
            let relocations = Relocations::parse(table, symbols.len())?.iter();
            let low = relocations
                .filter(|entry| ![reloc::REL32_HI, reloc::GOTPCREL32_HI].contains(&entry.kind));
            references.extend(low.filter(|entry| extent.contains(&entry.offset)).map(|entry| {
                Reference {
                    offset: (entry.offset - extent.start) as u32,
                    function: Some(entry.symbol),
                    through_got: [reloc::GOTPCREL32_LO, reloc::GOTPCREL].contains(&entry.kind),
                }
            }));
        }
        let code = &file.section(section).data()[extent.start as usize..extent.end as usize];
        let usage = analyzer.usage(code, &references, Convention::Function);
        let Registers { vgprs, agprs, sgprs, vcc, .. } = usage.bound;
        let name = String::from_utf8_lossy(symbol.name());
        let (frame, certainty) = (usage.frame.size, usage.frame.certainty);
        let (indirect, readable) = (usage.calls_indirectly, usage.unreadable.is_none());
        // The compiler takes VCC for used by any function that it cannot see.
        let vcc = vcc || indirect || usage.callees.iter().any(|callee| callee.called);
        println!(
            "{name} {vgprs} {agprs} {sgprs} {vcc} {frame} {certainty:?} {indirect} {readable}"
        );
    }
    Ok(())
}
