//! Frame sizes that an object without `.amdgpu.info` may still state, for the leaves whose code does not.

use super::code_place::CodePlace;
use crate::input::object::Object;
use crate::resolve::own_location;
use gpuld_formats::elf::{Place, Symbol};
use object::elf;

pub type FrameSizes = foldhash::HashMap<CodePlace, u32>;

/// The assembler keeps this symbol for every function of the compiler's `-S` output.
const SYMBOL_SUFFIX: &[u8] = b".private_seg_size";
/// Written under `-fstack-size-section`: for each function its address, then its size as a ULEB128.
const SECTION: &[u8] = b".stack_sizes";

pub fn read(object: &Object) -> FrameSizes {
    from_symbols(object).chain(from_sections(object)).collect()
}

fn from_symbols(object: &Object) -> impl Iterator<Item = (CodePlace, u32)> {
    let mut sizes = foldhash::HashMap::default();
    for symbol in object.symbols.iter().filter(|symbol| symbol.place() == Place::Absolute) {
        if let (Some(function), Ok(size)) =
            (symbol.name().strip_suffix(SYMBOL_SUFFIX), u32::try_from(symbol.value()))
        {
            // After `-r`, two local functions may have one name.
            sizes
                .entry(function)
                .and_modify(|other: &mut u32| *other = size.max(*other))
                .or_insert(size);
        }
    }
    let sized = move |function: Symbol| {
        Some((CodePlace::of(own_location(object, function), 0)?, *sizes.get(function.name())?))
    };
    object.symbols.iter().filter(|symbol| symbol.kind() == elf::STT_FUNC).filter_map(sized)
}

fn from_sections(object: &Object) -> impl Iterator<Item = (CodePlace, u32)> {
    object.elf.sections().filter(|section| section.name() == SECTION).flat_map(move |section| {
        object.relocations(section.index()).filter_map(move |relocation| {
            let function = own_location(object, object.symbols.get(relocation.symbol));
            let after_address =
                section.data().get(usize::try_from(relocation.offset).ok()?.checked_add(8)?..)?;
            let size = object::read::Bytes(after_address).read_uleb128().ok()?;
            Some((CodePlace::of(function, relocation.addend?)?, size.try_into().ok()?))
        })
    })
}
