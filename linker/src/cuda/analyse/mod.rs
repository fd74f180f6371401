//! All that is known of the program before anything has an offset.

pub mod calls;
pub mod check;
pub mod dynamic_arrays;
pub mod live;
pub mod resources;
pub mod target;

use crate::base::workers::Workers;
use crate::cuda::options::Options;
use crate::cuda::program::roles::{Part, Role};
use crate::cuda::program::{FunctionId, Program};
use crate::cuda::select::hints::Hints;
use crate::input::object::SymbolRef;
use crate::resolve::Location;
use crate::{Errors, Report, Result};
use calls::Calls;
use dynamic_arrays::Alignments;
use gpuld_formats::cuda::Arch;
use live::{Alive, Retention};
use object::elf;
use resources::Resources;
use target::Target;

pub struct Analysis<'a> {
    pub program: Program<'a>,
    pub target: Target<'a>,
    pub calls: Calls<'a>,
    pub alive: Alive,
    pub resources: Resources,
    /// Empty under `--no-repair`.
    pub dynamic_alignments: Alignments,
    pub options: &'a Options,
    /// By `GlobalId`: it stays undefined in the output.
    imported: Vec<bool>,
    lines_start_with_rela: std::sync::OnceLock<bool>,
}

impl<'a> Analysis<'a> {
    pub fn new(
        program: Program<'a>,
        arch: Arch,
        hints: &Hints,
        retention: &[Retention],
        options: &'a crate::Options,
        workers: &Workers,
        report: &mut Report,
    ) -> Result<Self> {
        let _span = workers.span("analyse");
        let target = Target::new(&program, arch, options)?;
        let calls = Calls::unite(&program, target.is_cuda_13(), !options.no_repair);
        let (agreement, alive) = workers.join(
            || check::agreement(&program, &calls),
            || live::collect(&program, &calls, hints.launches.as_ref(), retention, options, report),
        );
        agreement?;
        target.check_retargeting(&program, &alive)?;
        let (imported, resources) = workers.join(
            || check::undefined(&program, &calls, &alive, options.relocatable),
            || Resources::fold(&program, &calls, &alive, workers),
        );
        let dynamic_alignments = match options.no_repair {
            true => Alignments::default(),
            false => Alignments::gather(&program, &hints.dynamic_arrays),
        };
        Ok(Self {
            dynamic_alignments,
            program,
            target,
            calls,
            alive,
            resources,
            imported: imported?,
            lines_start_with_rela: Default::default(),
            options: &options.cuda,
        })
    }

    /// Under `-g`, nvlink 12 gives an object that calls a later one a nameless function symbol.
    pub fn has_stray_symbols(&self) -> bool {
        self.options.debug && !self.target.is_cuda_13() && !self.target.relocatable
    }

    pub fn imports(&self, symbol: SymbolRef) -> bool {
        let global = self.program.object(symbol.file).global(symbol.index);
        global.is_some_and(|id| self.imported[id.index()])
    }

    /// Whether nvlink takes back a relocation in a debug section when a better copy of a weak
    /// function replaces `copy`. It does so together with the copy's own relocations, and so not if
    /// there are none. From sm_100 it then makes up other entries for the copy, and we leave none.
    pub fn takes_back(&self, copy: FunctionId, section: &[u8], has_addend: bool) -> bool {
        let object = self.program.object(self.program.function(copy).file);
        let mut tables = object.relocation_sections(object.section_index(self.program.code(copy)));
        match has_addend {
            true => {
                (self.target.has_mercury_layout()
                    && self.alive.contains(self.program.chosen_copy(copy)))
                    || tables.any(|table| table.kind() == elf::SHT_RELA)
            }
            false => {
                section == b".debug_line" && tables.next().is_some() && self.lines_start_with_rela()
            }
        }
    }

    /// Whether the first relocation table for `.debug_line` in any object has addends, as that of
    /// a file with inlined functions does.
    fn lines_start_with_rela(&self) -> bool {
        *self.lines_start_with_rela.get_or_init(|| {
            let first = self.program.resolution.objects.iter().find_map(|object| {
                object
                    .relocation_sections(object.elf.section_by_name(b".debug_line")?.index())
                    .next()
            });
            first.is_some_and(|table| table.kind() == elf::SHT_RELA)
        })
    }

    pub fn check_kernels(&self, errors: &mut Errors, report: &mut Report) {
        let Self { program, calls, alive, resources, target, options, .. } = self;
        if options.list_calls {
            let functions = program.function_ids().filter(|&id| alive.contains(id));
            report.explanations.extend(functions.map(|id| calls.list(program, id)));
        }
        if !target.relocatable {
            errors.0.extend(resources.check_registers(program, calls));
            if !options.suppress_stack_size_warning {
                report.diagnostics.extend(resources.warn_of_recursion(program, calls, alive));
            }
        }
    }
}

/// False for the symbols that have no one place: a callee's literals, and dynamic shared memory.
pub fn outlives_layout(analysis: &Analysis, symbol: SymbolRef) -> bool {
    match analysis.program.home(symbol) {
        Some(Role::Own(owner, Part::Literals)) => analysis.program.function(owner).is_kernel,
        None => analysis.program.locate(symbol) != Location::Undefined || analysis.imports(symbol),
        _ => true,
    }
}
