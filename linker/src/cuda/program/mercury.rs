//! The Mercury image: from sm_100, a second encoding from which code for related chips is made.
//!
//! It has twins of most sections, and a symbol table with the same indices as the native one. So
//! symbols are resolved and memory is laid out once, and each decision is applied to both views.
//! nvlink links this image and generates the machine code from it again; we patch both.

use super::roles::{Function, Part, Role};
use crate::cuda::attributes::{check_records, unknown_type};
use crate::input::object::Object;
use gpuld_formats::elf::{Place, Relocations, SymbolTable};
use gpuld_formats::{Error, Result, cuda};
use object::elf;

pub struct Mercury<'a> {
    pub symbols: SymbolTable<'a>,
    /// By the index of a native section: that of its twin, or 0.
    twins: Vec<u32>,
    /// By the index of a native section: the relocations of its twin.
    relocations: Vec<Relocations<'a>>,
}

impl<'a> Mercury<'a> {
    pub fn scan(
        object: &Object<'a>,
        roles: &[Role],
        functions: &[Function],
        info: u32,
    ) -> Result<Option<Self>> {
        let symbols = object.elf.symbols(cuda::SHT_MERCURY_SYMTAB)?;
        if symbols.is_empty() {
            return Ok(None);
        }
        let count = roles.len();
        let (mut twins, mut originals) = (vec![0; count], vec![0; count]);
        for (native, twin) in object.symbols.iter().zip(symbols.iter()) {
            if let (Place::Section(native), Place::Section(twin)) = (native.place(), twin.place()) {
                originals[twin as usize] = native;
                twins[native as usize] = if twin == native { 0 } else { twin };
            }
        }
        let mut relocations = vec![Relocations::default(); count];
        for section in object.elf.sections().filter(|section| section.has(cuda::SHF_MERCURY)) {
            let subject = originals.get(section.info() as usize).copied().unwrap_or(0);
            let native = match (section.kind(), roles[subject as usize]) {
                (cuda::SHT_MERCURY_RELA, _) => {
                    let known = symbols.len().min(object.symbols.len());
                    relocations[subject as usize] = Relocations::parse(section, known)?;
                    continue;
                }
                (cuda::SHT_MERCURY_INFO, role) => {
                    check_records(section, object.symbols.len())?;
                    match role {
                        Role::Own(function, _) => functions[function as usize].section(Part::Info),
                        _ => Some(info).filter(|_| section.info() == 0),
                    }
                }
                // The link builds these from the native tables, which say the same.
                (
                    cuda::SHT_MERCURY_SYMTAB
                    | elf::SHT_SYMTAB_SHNDX
                    | cuda::SHT_MERCURY_CALLGRAPH
                    | cuda::SHT_MERCURY_PROTOTYPE,
                    _,
                ) => continue,
                (kind, _) if originals[section.index() as usize] != 0 && is_twin_type(kind) => {
                    continue;
                }
                (elf::SHT_PROGBITS, _) => {
                    let name = section.name().strip_prefix(b".nv.merc");
                    name.and_then(|name| object.elf.section_by_name(name))
                        .map(|section| section.index())
                }
                _ => None,
            };
            let native = native.filter(|&index| index != 0).ok_or_else(|| unknown_type(section))?;
            twins[native as usize] = section.index();
        }
        Ok(Some(Self { symbols, twins, relocations }))
    }

    pub fn twin(&self, native: u32) -> Option<u32> {
        Some(self.twins[native as usize]).filter(|&twin| twin != 0)
    }

    pub fn relocations(&self, native: u32) -> Relocations<'a> {
        self.relocations[native as usize]
    }

    /// Whether every part of the object that the native link places has a twin that fits there.
    pub fn check_twins(&self, object: &Object, roles: &[Role]) -> Result<()> {
        let lacks_twin = |&(index, role): &(u32, &Role)| {
            let twin = self.twin(index).map(|twin| object.elf.section(twin));
            match role {
                Role::Own(_, Part::Code) => {
                    twin.is_none_or(|twin| twin.kind() != cuda::SHT_CAPSULE || twin.size() < 4)
                }
                Role::Own(_, Part::Literals) => twin.is_none_or(|twin| {
                    twin.data().len() as u64 != object.elf.section(index).size()
                }),
                _ => false,
            }
        };
        let misfit =
            (0..).zip(roles).find(lacks_twin).map(|(index, _)| object.elf.section(index).name());
        let unpaired = || {
            let mut pairs = object.symbols.iter().zip(self.symbols.iter());
            let differing = pairs.find(|(native, twin)| {
                native.kind() != elf::STT_SECTION && native.name() != twin.name()
            });
            differing.map(|(native, _)| native.name())
        };
        let Some(name) = misfit.or_else(unpaired) else { return Ok(()) };
        let problem = format!("it has no match for {}", name.escape_ascii());
        Err(Error::malformed("Mercury image", problem))
    }
}

/// Whether a Mercury section of this type may stand for a native section of code or data.
fn is_twin_type(kind: elf::SectionType) -> bool {
    cuda::occupies_no_file_space(kind)
        || cuda::constant_bank(kind).is_some()
        || matches!(
            kind,
            elf::SHT_PROGBITS
                | cuda::SHT_CAPSULE
                | cuda::SHT_GLOBAL_INIT
                | cuda::SHT_MERCURY_CONSTANTS
                | cuda::SHT_MERCURY_LITERALS
        )
}
