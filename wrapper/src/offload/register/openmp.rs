//! Registration with libomptarget, which reads the table of entries itself.

use super::program::{Item, Program, Section, call};
use super::table::Table;
use gpuld_formats::{Parts, offload_binary};

/// Adds the images and the constructor that registers them.
pub fn register<'a>(
    program: &mut Program<'a>,
    contents: Parts<'a>,
    images: &[[u64; 2]],
    table: Table,
    seal: Option<u64>,
) {
    let section = match seal {
        // Under the usual name and type, a later link would take the images for inputs.
        Some(_) => Section::read_only(".llvm.offloading.relocatable", offload_binary::ALIGN),
        None => Section {
            kind: offload_binary::SECTION_TYPE,
            ..Section::read_only(".llvm.offloading", offload_binary::ALIGN)
        },
    };
    let payload = program.payload("openmp.binaries", section, contents);

    let bounds = table.bounds(program, seal);
    let entries = || bounds.clone().map(|bound| Item::Pointer(bound, 0));
    let describe = |range: [u64; 2]| {
        range.map(|offset| Item::Pointer(payload.clone(), offset)).into_iter().chain(entries())
    };
    let list = program.table("openmp.images", images.iter().copied().flat_map(describe).collect());
    let mut fields = vec![Item::word(images.len() as u32), Item::word(0), Item::Pointer(list, 0)];
    fields.extend(entries());
    let descriptor = program.table("openmp.descriptor", fields);

    let unregister = call("__tgt_unregister_lib", [descriptor.address()]);
    let steps = vec![
        call("__tgt_register_lib", [descriptor.address()]),
        program.at_exit("openmp.unregister", vec![unregister]),
    ];
    program.constructor("openmp.register", steps);
}
