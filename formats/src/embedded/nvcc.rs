//! What a host object from `nvcc -dc` says about its device code.
//!
//! Each source file is a module, with a fatbin in `__nv_relfatbin` and an ID in `__nv_module_id`.
//! `ld -r` joins these sections, so the fatbins and the IDs of an object pair up by their order.

use super::Holds;
use crate::elf::Elf;
use crate::{Result, fatbin};
use object::elf;

/// What `nvcc -c` writes in place of an ID. Its code is not relocatable, so no fatbin goes with it.
const NO_ID: &[u8] = b"__NV_MODULE_ID";

#[derive(Default)]
pub struct Object<'a> {
    /// The modules that wait for a device link. A linked host file has none.
    pub modules: Vec<Module<'a>>,
    /// The IDs of the modules that an earlier device link in this object has already registered.
    pub linked_ids: Vec<&'a [u8]>,
    /// Patterns of the kernels that the host code names; `None` if its compiler does not say.
    pub kernels: Option<Vec<&'a [u8]>>,
}

pub struct Module<'a> {
    pub id: Option<&'a [u8]>,
    /// Its code in each form and for each architecture.
    pub entries: Vec<fatbin::Entry<'a>>,
}

impl<'a> Object<'a> {
    pub fn read(file: &Elf<'a>) -> Result<Self> {
        let strings = |name: &'static [u8]| {
            let sections = file.sections().filter(move |section| section.name() == name);
            let strings = sections.flat_map(|section| section.data().split(|&byte| byte == 0));
            strings.filter(|string| !string.is_empty())
        };
        let mut object = Self::default();
        let mut ids = Vec::new();
        for id in strings(b"__nv_module_id").filter(|&id| id != NO_ID) {
            match id.strip_prefix(b"def ") {
                Some(id) => object.linked_ids.push(id),
                None => ids.push(id),
            }
        }
        let mut ids = ids.into_iter();
        for section in
            Holds::NvccModules.in_file(file).filter(|_| file.header().e_type == elf::ET_REL)
        {
            let fatbins = fatbin::parse(section)?.into_iter();
            object
                .modules
                .extend(fatbins.map(|fatbin| Module { id: ids.next(), entries: fatbin.entries }));
        }
        // Kernels with external and with internal linkage. The first section is there even if empty.
        let kernels = || strings(b".nvHRKE").chain(strings(b".nvHRKI")).collect();
        object.kernels = file.section_by_name(b".nvHRKE").map(|_| kernels());
        Ok(object)
    }
}
