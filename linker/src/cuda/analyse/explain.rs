//! The answers to `--why-live` and `--print-gc-sections` in a cubin link.

use super::data::LiveData;
use crate::cuda::program::Program;
use crate::cuda::program::roles::{Part, Role};
use crate::graph::gc::Live;
use crate::report::explain;
use crate::{Explain, Report};
use gpuld_formats::elf::Section;
use object::elf;

/// `live` tells of the functions' code. `data` is there if variables are collected.
pub fn liveness(
    program: &Program,
    mut live: Live,
    data: Option<&LiveData>,
    wanted: &Explain,
    report: &mut Report,
) {
    if !wanted.gc_sections && wanted.why_live.is_empty() {
        return;
    }
    for (object, unit) in program.objects() {
        for ((id, _), role) in object.sections().zip(&unit.roles) {
            match *role {
                Role::Merged(space) if space.is_data() => {
                    live.keep(id, "is data, which stays without --gc-sections")
                }
                Role::Merged(_) | Role::SharedPool => {
                    live.keep(id, "takes no room in global or constant memory")
                }
                Role::Own(number, Part::Shared) => {
                    let code = program.code(program.function_id(object.id, number));
                    if live.contains(code) {
                        live.reach(code, id);
                    }
                }
                _ => {}
            }
        }
    }
    let is_code = |section: Section| section.has(elf::SHF_EXECINSTR);
    let of_variable = |symbol| data?.why_live(symbol);
    explain::liveness(&program.resolution, &live, is_code, of_variable, wanted, report);
    if let Some(data) = data.filter(|_| wanted.gc_sections) {
        report.explanations.extend(data.list_removed());
    }
}
