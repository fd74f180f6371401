//! Each kernel's own sections and resources, as the map and a script's budgets see them.

use super::Memory;
use crate::cuda::analyse::Analysis;
use crate::cuda::analyse::calls::is_function;
use crate::cuda::analyse::resources::{Resources, UNKNOWN};
use crate::cuda::program::FunctionId;
use crate::cuda::program::roles::{Part, View};
use crate::graph::callgraph::Fold;
use crate::layout::Layout;
use crate::report::map::{Kernel, Resource};
use crate::script::shown;
use gpuld_formats::cuda::nvinfo;

/// A longer chain of calls is cut short, so that the map stays linear in the size of the program.
const LONGEST_PATH: usize = 100;

/// The sizes of a kernel's own sections in the file, by address space.
pub fn sizes(analysis: &Analysis, memory: &Memory, position: usize) -> [(&'static str, u64); 3] {
    let Analysis { program, alive, target, .. } = analysis;
    let (kernel, window) = (alive.kernels[position], &memory.shared.windows[position]);
    let parameters = match program.part_in(View::Native, kernel, Part::Parameters) {
        _ if memory.images.are_in_kernel(position) => memory.images.end_in(View::Native),
        bank => bank.map_or(0, |bank| bank.size()),
    };
    let (literals, _) = memory.literals.extent(alive, kernel);
    let has_shared = memory.shared.has_section(window);
    let shared = if has_shared { window.size + target.reserved_shared() } else { 0 };
    [("constant0", parameters), ("constant2", literals), ("shared", shared)]
}

/// Lets `SIZEOF` see each kernel's own sections, which are in no step of the layout.
pub fn add_kernel_sections(analysis: &Analysis, memory: &Memory, layout: &mut Layout) {
    for position in 0..memory.shared.windows.len() {
        let kernel = analysis.program.name(analysis.alive.kernels[position]);
        for (space, size) in sizes(analysis, memory, position) {
            let name = [b".nv.", space.as_bytes(), b".", kernel].concat();
            let id = layout.add_section(name.into(), None);
            layout[id].size = size;
        }
    }
}

pub fn kernels(analysis: &Analysis, memory: &Memory) -> Vec<Kernel> {
    let program = &analysis.program;
    let describe = |(position, &kernel): (usize, &FunctionId)| Kernel {
        name: shown(program.name(kernel)).into(),
        file: program.object(program.function(kernel).file).file.to_string(),
        resources: resources_of(analysis, memory, position),
    };
    analysis.alive.kernels.iter().enumerate().map(describe).collect()
}

/// What the kernel at this position needs, next to what its object declared.
fn resources_of(analysis: &Analysis, memory: &Memory, position: usize) -> Vec<Resource> {
    let Analysis { program, alive, resources, .. } = analysis;
    let Resources { registers, stack, barriers, recursion, .. } = resources;
    let kernel = alive.kernels[position];
    let (function, needs) = (program.function(kernel), &resources.kernels[position]);
    // `fold` gives the chain of calls that sets the value.
    let resource = |name, value, declared, fold: Option<&Fold>| {
        let path = fold.into_iter().flat_map(|fold| fold.path(kernel)).take(LONGEST_PATH);
        let functions = path.filter(|&node| is_function(program, node));
        let set_by = functions.map(|id| shown(program.name(id)).into()).collect();
        Resource { name, value, declared, set_by, note: None }
    };
    let is_unknown = needs.stack == UNKNOWN;
    let stack_fold = if is_unknown { recursion } else { stack };
    let mut stack = resource("stack", needs.stack.into(), function.frame.into(), Some(stack_fold));
    stack.note = is_unknown.then(|| "unknown, because of recursion".into());
    let own_shared =
        program.part_in(View::Native, kernel, Part::Shared).map_or(0, |section| section.size());
    let shared = memory.shared.windows.get(position).map_or(own_shared, |window| window.size);
    let own_barriers = program
        .attributes(View::Native, kernel)
        .find(|record| record.attribute == nvinfo::NUM_BARRIERS)
        .map_or(0, |record| record.number());
    vec![
        resource("registers", needs.registers.into(), function.registers.into(), Some(registers)),
        stack,
        resource("shared", shared, own_shared, None),
        resource("barriers", barriers.value(kernel), own_barriers.into(), Some(barriers)),
    ]
}
