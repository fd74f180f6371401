//! Lays out the registration object. The payloads follow the rest of the file as borrowed pieces.

use super::code::{self, Abi};
use super::{aarch64, x86_64};
use crate::offload::register::program::{Data, Function, Item, Program, Scope, Section, Symbol};
use crate::offload::target::Host;
use foldhash::HashMap;
use gpuld_formats::Parts;
use gpuld_linker::{Code, Diagnostic, Result};
use object::elf::{self, FileHeader64, RelocationType, SectionHeader64};
use object::write::{self, SectionId, SymbolId, SymbolSection};
use object::{LittleEndian as LE, SectionFlags, SectionKind, SymbolKind, SymbolScope};

/// Host code reaches 2 GiB. Payloads that would take half of that are kept out of its way.
pub const LARGE_PAYLOADS: u64 = 1 << 30;
const SHF_X86_64_LARGE: elf::SectionFlags = elf::SectionFlags(0x1000_0000);
/// The first priority that is not the C library's, so that user constructors can launch kernels.
const CONSTRUCTORS: &str = ".init_array.101";
/// On both hosts, a relocation that changes nothing and only keeps its target from collection.
const KEEP: RelocationType = RelocationType(0);

pub struct Object<'a> {
    pub contents: Parts<'a>,
    /// The names and sizes of the sections that must not lie between the host's code and data.
    pub large_sections: Vec<(String, u64)>,
}

pub fn write(mut program: Program<'_>, host: Host) -> Result<Object<'_>> {
    let large_sections = set_large_payloads_apart(&mut program, host);
    let mut writer = Writer::new(if host == Host::X86_64 { &x86_64::ABI } else { &aarch64::ABI });
    let described = writer.describe(&program).and_then(|()| writer.object.write());
    let head = described.map_err(|error| {
        Diagnostic::error(Code::Internal, format!("cannot write the registration object: {error}"))
    })?;
    Ok(Object { contents: attach_payloads(head, program), large_sections })
}

fn set_large_payloads_apart(program: &mut Program, host: Host) -> Vec<(String, u64)> {
    if program.payloads.iter().map(|payload| payload.contents.size()).sum::<u64>() < LARGE_PAYLOADS
    {
        return Vec::new();
    }
    if host == Host::X86_64 {
        // GNU ld goes by this name, and lld by the flag.
        for section in program.payloads.iter_mut().map(|payload| &mut payload.section) {
            *section = Section::read_only(format!(".lrodata{}", section.name), section.align);
            section.flags |= SHF_X86_64_LARGE;
        }
    }
    program
        .payloads
        .iter()
        .map(|payload| (payload.section.name.clone(), payload.contents.size()))
        .collect()
}

/// Fills in the payloads' sections, which are the first ones of `head` and empty so far.
fn attach_payloads(mut head: Vec<u8>, program: Program<'_>) -> Parts<'_> {
    const PADDING: u64 = 4096;
    head.resize(head.len().next_multiple_of(PADDING as usize), 0);
    let start = head.len() as u64;
    let (header, _) = object::pod::from_bytes::<FileHeader64<LE>>(&head).expect("just written");
    let table = header.e_shoff.get(LE) as usize + size_of::<SectionHeader64<LE>>();
    let (headers, _) = object::pod::slice_from_bytes_mut::<SectionHeader64<LE>>(
        &mut head[table..],
        program.payloads.len(),
    )
    .expect("just written");

    let mut tail = Parts::default();
    for (header, payload) in headers.iter_mut().zip(program.payloads) {
        tail.align(PADDING);
        header.sh_offset.set(LE, start + tail.size());
        header.sh_size.set(LE, payload.contents.size());
        tail.append(payload.contents);
    }
    let mut file = Parts::default();
    file.push(head);
    file.append(tail);
    file
}

struct Writer {
    abi: &'static Abi,
    object: write::Object<'static>,
    sections: HashMap<String, SectionId>,
    symbols: HashMap<Vec<u8>, SymbolId>,
}

impl Writer {
    fn new(abi: &'static Abi) -> Self {
        let format = object::BinaryFormat::Elf;
        let object = write::Object::new(format, abi.architecture, object::Endianness::Little);
        Self { abi, object, sections: HashMap::default(), symbols: HashMap::default() }
    }

    fn describe(&mut self, program: &Program) -> write::Result<()> {
        // Without it, GNU ld would put the object's own file name into the program.
        self.object.add_file_symbol(b"gpuld-registration".into());
        for payload in &program.payloads {
            let section = self.section(&payload.section);
            self.define(&payload.symbol, SymbolKind::Data, section, 0, payload.contents.size());
        }
        let text = self.object.section_id(write::StandardSection::Text);
        program.functions.iter().try_for_each(|function| self.function(function, text))?;
        program.data.iter().try_for_each(|data| self.data(data))?;
        for constructor in &program.constructors {
            let list = Section { kind: elf::SHT_INIT_ARRAY, ..Section::writable(CONSTRUCTORS) };
            let list = self.section(&list);
            self.item(list, &Item::Pointer(constructor.clone(), 0))?;
        }
        // lld discards a section that is used only through its `__start_` and `__stop_` symbols.
        for marker in &program.markers {
            let section = self.section(marker);
            let symbol = self.object.section_symbol(section);
            self.relocate(text, 0, symbol, KEEP, 0)?;
        }
        for root in &program.roots {
            let symbol = self.symbol(root, Scope::Optional);
            self.relocate(text, 0, symbol, KEEP, 0)?;
        }
        self.object.add_section(Vec::new(), b".note.GNU-stack".into(), SectionKind::Other);
        self.object.add_elf_gnu_property_u32(self.abi.protections.0, self.abi.protections.1);
        Ok(())
    }

    fn function(&mut self, function: &Function, text: SectionId) -> write::Result<()> {
        let code = code::compile(function, self.abi);
        let start = self.object.append_section_data(text, &code.bytes, 16);
        self.define(&function.symbol, SymbolKind::Text, text, start, code.bytes.len() as u64);
        code.references.iter().try_for_each(|reference| {
            let symbol = self.symbol(reference.symbol.name.as_bytes(), reference.symbol.scope);
            self.relocate(
                text,
                start + reference.offset as u64,
                symbol,
                reference.kind,
                reference.addend,
            )
        })
    }

    fn data(&mut self, data: &Data) -> write::Result<()> {
        let section = self.section(&data.section);
        let start = self.object.append_section_data(section, &[], data.section.align);
        data.items.iter().try_for_each(|item| self.item(section, item))?;
        let size = self.object.section(section).data().len() as u64 - start;
        self.define(&data.symbol, SymbolKind::Data, section, start, size);
        Ok(())
    }

    fn item(&mut self, section: SectionId, item: &Item) -> write::Result<()> {
        let (symbol, kind, addend) = match item {
            Item::Bytes(bytes) => {
                self.object.append_section_data(section, bytes, 1);
                return Ok(());
            }
            Item::Pointer(symbol, addend) => (symbol, self.abi.pointer, *addend as i64),
            Item::Distance(symbol) => (symbol, self.abi.distance, 0),
        };
        let offset = self.object.append_section_data(section, &[0; 8], 1);
        let symbol = self.symbol(symbol.name.as_bytes(), symbol.scope);
        self.relocate(section, offset, symbol, kind, addend)
    }

    fn section(&mut self, section: &Section) -> SectionId {
        *self.sections.entry(section.name.clone()).or_insert_with(|| {
            let id = self.object.add_section(Vec::new(), (*section.name).into(), SectionKind::Data);
            self.object.append_section_data(id, &[], section.align);
            *self.object.section_flags_mut(id) =
                SectionFlags::Elf { sh_type: section.kind, sh_flags: section.flags };
            id
        })
    }

    /// The symbol of this name, which is undefined until [`define`](Self::define) is called.
    fn symbol(&mut self, name: &[u8], scope: Scope) -> SymbolId {
        *self.symbols.entry(name.to_owned()).or_insert_with(|| {
            self.object.add_symbol(write::Symbol {
                name: name.to_owned(),
                value: 0,
                size: 0,
                kind: SymbolKind::Unknown,
                scope: match scope {
                    Scope::Local => SymbolScope::Compilation,
                    Scope::Hidden | Scope::Linker => SymbolScope::Linkage,
                    _ => SymbolScope::Dynamic,
                },
                weak: scope == Scope::Optional,
                section: SymbolSection::Undefined,
                flags: object::SymbolFlags::None,
            })
        })
    }

    fn define(&mut self, symbol: &Symbol, kind: SymbolKind, at: SectionId, start: u64, size: u64) {
        let id = self.symbol(symbol.name.as_bytes(), symbol.scope);
        self.object.symbol_mut(id).kind = kind;
        self.object.set_symbol_data(id, at, start, size);
        if symbol.scope == Scope::Exported
            && let object::SymbolFlags::Elf { st_other, .. } = self.object.symbol_flags_mut(id)
        {
            *st_other = elf::STV_PROTECTED.into();
        }
    }

    fn relocate(
        &mut self,
        section: SectionId,
        offset: u64,
        symbol: SymbolId,
        r_type: RelocationType,
        addend: i64,
    ) -> write::Result<()> {
        let flags = object::RelocationFlags::Elf { r_type };
        self.object.add_relocation(section, write::Relocation { offset, symbol, addend, flags })
    }
}
