//! What becomes of the debug entries of a weak function's copy when a better copy replaces it.
//!
//! nvlink removes their relocations together with those of the function's code, and so not while no
//! copy has had any. The entries then describe the winning copy with the loser's lines and frames.

use super::Analysis;
use crate::cuda::program::FunctionId;
use crate::input::object::Object;
use object::elf;

pub struct Replaced {
    /// By function: whether it, or a copy that it replaced, has a table of REL, and one of RELA.
    tables_so_far: Vec<[bool; 2]>,
    /// The first relocation table for `.debug_line` in any object has addends, as that of a file
    /// with inlined functions does.
    lines_start_with_rela: bool,
}

impl Replaced {
    fn new(Analysis { program, calls, .. }: &Analysis) -> Self {
        let mut tables_so_far = vec![[false; 2]; program.functions.len()];
        for copy in program.function_ids().filter(|&copy| calls.was_chosen[copy as usize]) {
            let (object, code) = program.resolution.section(program.code(copy));
            // The winner comes last of these copies, so its entry can gather the others' meanwhile.
            let winner = program.chosen_copy(copy) as usize;
            for table in object.relocation_sections(code.index()) {
                tables_so_far[winner][usize::from(table.kind() == elf::SHT_RELA)] = true;
            }
            tables_so_far[copy as usize] = tables_so_far[winner];
        }
        let first_table = |object: &Object| {
            let lines = object.elf.section_by_name(b".debug_line")?;
            object.relocation_sections(lines.index()).next().map(|table| table.kind())
        };
        let first = program.resolution.objects.iter().find_map(first_table);
        Self { tables_so_far, lines_start_with_rela: first == Some(elf::SHT_RELA) }
    }
}

/// Whether a relocation against the replaced `copy`, in the debug section `section`, is removed.
pub fn is_removed(analysis: &Analysis, copy: FunctionId, section: &[u8], has_addend: bool) -> bool {
    let Analysis { program, alive, target, .. } = analysis;
    let replaced = analysis.replaced.get_or_init(|| Replaced::new(analysis));
    let [has_rel, has_rela] = replaced.tables_so_far[copy as usize];
    // From sm_100 nvlink would make up machine code's entries for such a copy, and we leave none.
    let is_made_up = target.has_mercury_layout() && alive.contains(program.chosen_copy(copy));
    match has_addend {
        true => has_rela || is_made_up,
        false => {
            (has_rel || has_rela) && section == b".debug_line" && replaced.lines_start_with_rela
        }
    }
}
