//! Each kernel's own sections and resources, as the map and a script's budgets see them.

use super::Memory;
use crate::cuda::analyse::Analysis;
use crate::cuda::analyse::calls::is_function;
use crate::cuda::analyse::resources::UNKNOWN;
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
    let parameters = match analysis.program.part_in(
        View::Native,
        analysis.alive.kernels[position],
        Part::Parameters,
    ) {
        _ if memory.images.are_in_kernel(position) => memory.images.end_in(View::Native),
        bank => bank.map_or(0, |bank| bank.size()),
    };
    let window = &memory.shared.windows[position];
    let shared = if memory.shared.has_section(window) {
        window.size + analysis.target.reserved_shared()
    } else {
        0
    };
    [
        ("constant0", parameters),
        ("constant2", memory.literals.extent(&analysis.alive, analysis.alive.kernels[position]).0),
        ("shared", shared),
    ]
}

/// Lets `SIZEOF` see each kernel's own sections, which are in no step of the layout.
pub fn add_kernel_sections(analysis: &Analysis, memory: &Memory, layout: &mut Layout) {
    for position in 0..memory.shared.windows.len() {
        for (space, size) in sizes(analysis, memory, position) {
            let name = [
                b".nv.",
                space.as_bytes(),
                b".",
                analysis.program.name(analysis.alive.kernels[position]),
            ]
            .concat();
            let id = layout.add_section(name.into(), None);
            layout[id].size = size;
        }
    }
}

pub fn kernels(analysis: &Analysis, memory: &Memory) -> Vec<Kernel> {
    let Analysis { program, resources, .. } = analysis;
    let describe = |(position, &kernel): (usize, &FunctionId)| {
        let (function, needs) = (program.function(kernel), &resources.kernels[position]);
        let resource = |name, value, declared, fold: Option<&Fold>| {
            let path = fold
                .into_iter()
                .flat_map(|fold| fold.path(kernel))
                .take(LONGEST_PATH)
                .filter(|&node| is_function(program, node));
            Resource {
                name,
                value,
                declared,
                set_by: path.map(|function| shown(program.name(function)).into()).collect(),
                note: None,
            }
        };
        let stack = match needs.stack {
            UNKNOWN => Resource {
                note: Some("unknown, because of recursion".into()),
                ..resource(
                    "stack",
                    UNKNOWN.into(),
                    function.frame.into(),
                    Some(&resources.recursion),
                )
            },
            known => resource("stack", known.into(), function.frame.into(), Some(&resources.stack)),
        };
        let own_shared =
            program.part_in(View::Native, kernel, Part::Shared).map_or(0, |section| section.size());
        let own_barriers = program
            .attributes(View::Native, kernel)
            .find(|record| record.attribute == nvinfo::NUM_BARRIERS)
            .map_or(0, |record| record.number());
        let resources = vec![
            resource(
                "registers",
                needs.registers.into(),
                function.registers.into(),
                Some(&resources.registers),
            ),
            stack,
            resource(
                "shared",
                memory.shared.windows.get(position).map_or(own_shared, |window| window.size),
                own_shared,
                None,
            ),
            resource(
                "barriers",
                resources.barriers.value(kernel),
                own_barriers.into(),
                Some(&resources.barriers),
            ),
        ];
        Kernel {
            name: shown(program.name(kernel)).into(),
            file: program.object(function.file).file.to_string(),
            resources,
        }
    };
    analysis.alive.kernels.iter().enumerate().map(describe).collect()
}
