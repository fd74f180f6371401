//! What a host object from `nvcc -dc` says about its device code.
//!
//! Each source file is a module, with a fatbin in `__nv_relfatbin` and an ID in `__nv_module_id`.
//! `ld -r` joins these sections, so the fatbins and the IDs of an object pair up by their order.

use super::Holds;
use crate::elf::{Elf, Place};
use crate::{Error, Result, fatbin};
use object::elf;

/// What `nvcc -c` writes in place of an ID. Its code is not relocatable, so no fatbin goes with it.
const NO_ID: &[u8] = b"__NV_MODULE_ID";

/// With a module's ID, the function that its constructor calls and that its device link defines.
pub const FUNCTION_PREFIX: &str = "__cudaRegisterLinkedBinary";

#[derive(Default)]
pub struct Object<'a> {
    /// The modules that wait for a device link. A linked host file has none.
    pub modules: Vec<Module<'a>>,
    /// The IDs of the modules that an earlier device link in this object has already registered.
    pub linked_ids: Vec<&'a [u8]>,
    /// Patterns of the kernels that the host code names; `None` if its compiler does not say.
    pub kernels: Option<Vec<&'a [u8]>>,
    /// Patterns of the variables that the host code names, if its compiler lists the kernels.
    pub variables: Vec<&'a [u8]>,
}

pub struct Module<'a> {
    pub id: Option<&'a [u8]>,
    /// Its code in each form and for each architecture.
    pub entries: Vec<fatbin::Entry<'a>>,
}

impl<'a> Object<'a> {
    pub fn read(file: &Elf<'a>) -> Result<Self> {
        let (ids, linked_ids) = module_ids(file);
        let mut object = Self { linked_ids, ..Self::default() };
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
        let kernels = || strings(file, b".nvHRKE").chain(strings(file, b".nvHRKI")).collect();
        object.kernels = file.section_by_name(b".nvHRKE").map(|_| kernels());
        // Likewise for `__device__` and for `__constant__` variables.
        let lists = [b".nvHRDE", b".nvHRDI", b".nvHRCE", b".nvHRCI"];
        object.variables = lists.into_iter().flat_map(|name| strings(file, name)).collect();
        Ok(object)
    }
}

pub fn function_name(id: &str) -> String {
    format!("{FUNCTION_PREFIX}{id}")
}

/// The symbol of the record that points to a module's fatbin.
pub fn descriptor_name(id: &str) -> String {
    format!("__fatbinwrap{id}")
}

/// The modules of a shared library that still wait for a device link.
pub fn awaited_ids<'a>(library: &Elf<'a>) -> Result<Vec<&'a [u8]>> {
    ids_of_functions(library, false)
}

/// The modules that a shared library's own device link offers to register, wherever they are.
pub fn served_ids<'a>(library: &Elf<'a>) -> Result<Vec<&'a [u8]>> {
    ids_of_functions(library, true)
}

fn ids_of_functions<'a>(library: &Elf<'a>, is_defined: bool) -> Result<Vec<&'a [u8]>> {
    let symbols = library.symbols(elf::SHT_DYNSYM)?.iter();
    let symbols = symbols.filter(|symbol| (symbol.place() != Place::Undefined) == is_defined);
    Ok(symbols
        .filter_map(|symbol| symbol.name().strip_prefix(FUNCTION_PREFIX.as_bytes()))
        .collect())
}

/// The ID and the fatbin of each module of a host file, whether or not it has had a device link.
pub fn fatbins<'a>(file: &Elf<'a>) -> Result<Vec<(&'a [u8], &'a [u8])>> {
    let sections = Holds::NvccModules.in_file(file).map(fatbin::parse);
    let fatbins = Vec::from_iter(sections.collect::<Result<Vec<_>>>()?.into_iter().flatten());
    let (ids, _) = module_ids(file);
    if ids.len() != fatbins.len() {
        let problem = format!("there are {} IDs for {} fatbins", ids.len(), fatbins.len());
        return Err(Error::malformed("list of modules", problem));
    }
    Ok(ids.into_iter().zip(fatbins.iter().map(|fatbin| fatbin.bytes)).collect())
}

/// The IDs of the file's own modules, and those that a device link in it has marked as linked.
pub fn module_ids<'a>(file: &Elf<'a>) -> (Vec<&'a [u8]>, Vec<&'a [u8]>) {
    let (mut own, mut linked) = (Vec::new(), Vec::new());
    for id in strings(file, b"__nv_module_id").filter(|&id| id != NO_ID) {
        match id.strip_prefix(b"def ") {
            Some(id) => linked.push(id),
            None => own.push(id),
        }
    }
    (own, linked)
}

fn strings<'a>(file: &Elf<'a>, section: &'static [u8]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let sections = file.sections().filter(move |found| found.name() == section);
    let strings = sections.flat_map(|section| section.data().split(|&byte| byte == 0));
    strings.filter(|string| !string.is_empty())
}
