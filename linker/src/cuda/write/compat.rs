//! `.nv.compat`: what a chip must offer to run the code, or to have it made anew from Mercury.
//!
//! The output has one record of each attribute, which has to hold for all the objects. The rules
//! were found by giving two objects different values, or none, for each attribute in turn.

use crate::cuda::analyse::live::Alive;
use crate::cuda::analyse::target::Target;
use crate::cuda::attributes::records;
use crate::cuda::program::Program;
use crate::cuda::program::scan::Unit;
use crate::input::object::Object;
use gpuld_formats::cuda::note::Toolkit;
use gpuld_formats::cuda::nvinfo::compat::*;
use gpuld_formats::cuda::nvinfo::{self, Record};
use gpuld_formats::cuda::{Arch, Variant};
use indexmap::IndexMap;

const FIRST_ISA_VERSION: u16 = 0x100;

pub fn contents(program: &Program, alive: &Alive, target: &Target) -> Vec<u8> {
    let mut out = Vec::new();
    if target.note.is_none() || target.arch.sm < 90 {
        return out;
    }
    let mut united = unite(program);
    if target.is_at_least(Toolkit::CUDA_13_5) {
        // This nvlink leaves out the records that say no more than their absence would.
        united.retain(|&attribute, record| match attribute {
            INST_TCGEN05_MMA | FINALIZER_VERSION | MIN_FINALIZER_VERSION => record.value != 0,
            MERCURY_ISA_VERSION => record.value != FIRST_ISA_VERSION,
            _ => attribute != OPPORTUNISTIC_FINALIZATION,
        });
    }
    let fast_paths = fast_paths(program, alive, target).map(u32::to_le_bytes);
    if target.is_cuda_13() {
        let is_specific = u16::from(target.arch.variant == Variant::Specific);
        let record = Record::immediate(nvinfo::FORMAT_BYTE, ACCELERATOR_TARGET, is_specific);
        united.shift_insert(0, ACCELERATOR_TARGET, record);
        if !target.is_at_least(Toolkit::CUDA_13_5) {
            united.shift_remove(&CAN_FASTPATH_FINALIZE);
        }
        if target.has_mercury_layout() || target.is_at_least(Toolkit::CUDA_13_3) {
            let header = Record::immediate(nvinfo::FORMAT_SIZED, CAN_FASTPATH_FINALIZE, 8);
            let record = Record { payload: fast_paths.as_flattened(), ..header };
            united.insert(CAN_FASTPATH_FINALIZE, record);
        }
    }
    united.values().for_each(|record| record.write(&mut out));
    out
}

fn unite<'a>(program: &Program<'a>) -> IndexMap<u8, Record<'a>> {
    let tables = || program.units.iter().map(|unit| unit.compat).filter(|table| !table.is_empty());
    let mut united = IndexMap::new();
    for record in tables().flat_map(records) {
        united.entry(record.attribute).or_insert(record);
    }
    for record in united.values_mut().filter(|record| record.format != nvinfo::FORMAT_SIZED) {
        let attribute = record.attribute;
        let values = tables().map(|table| {
            let own = records(table).find(|record| record.attribute == attribute);
            own.map_or(value_if_absent(attribute), |record| record.value)
        });
        record.value = values.fold(record.value, |a, b| combine(attribute, a, b));
    }
    united
}

fn value_if_absent(attribute: u8) -> u16 {
    match attribute {
        INST_TENSORMAP => 3,
        INTERNAL_TARGET => 2,
        MERCURY_ISA_VERSION | SECOND_ISA_VERSION => FIRST_ISA_VERSION,
        _ => 0,
    }
}

fn combine(attribute: u8, a: u16, b: u16) -> u16 {
    match attribute {
        INST_TENSORMAP => a | b,
        // For these, 0 means that the object promises nothing, and then neither can the output.
        ISA_CLASS | INST_TCGEN05_MMA | FINALIZER_VERSION | MIN_FINALIZER_VERSION
            if a == 0 || b == 0 =>
        {
            0
        }
        _ => a.max(b),
    }
}

/// The other chips that can run the machine code as it is: those that every object with code
/// allows. nvlink works this out for each function, so it may allow more once some are removed.
fn fast_paths(program: &Program, alive: &Alive, target: &Target) -> [u32; 2] {
    let of_object = |(object, unit): (&Object, &Unit)| {
        let record = records(unit.compat).find(|record| record.attribute == CAN_FASTPATH_FINALIZE);
        let mut words = record.into_iter().flat_map(|record| record.words());
        match Arch::of(&object.elf) {
            Ok(own) if own.sm == target.arch.sm => {
                record.map(|_| [(); 2].map(|()| words.next().unwrap_or(0)))
            }
            _ => Some([0; 2]),
        }
    };
    let mut has_code = vec![false; program.units.len()];
    for id in alive.ids() {
        has_code[program.function(id).file.index()] = true;
    }
    // Where there is no code at all, CUDA 13.5 goes by every object.
    let counts_all = target.is_at_least(Toolkit::CUDA_13_5) && !has_code.contains(&true);
    let counted = program.objects().filter(|(object, _)| counts_all || has_code[object.id.index()]);
    counted.filter_map(of_object).reduce(|a, b| [a[0] & b[0], a[1] & b[1]]).unwrap_or([0; 2])
}
