//! Linker-defined symbols that mark places, such as `__init_array_start` and `_end`.
//! All but `_DYNAMIC` exist only if something refers to them and nothing else defines them.

use crate::amdgpu::config::Config;
use crate::input::extract::GlobalId;
use crate::layout::{Layout, OutputId};
use crate::resolve::Resolution;
use crate::script::eval::{Anchor, Value};
use crate::script::symbols::ScriptSymbols;
use object::elf::{self, SymbolVisibility};

#[derive(Clone, Copy)]
enum Marker {
    /// The ELF header. Markers of a section that does not exist fall back on it.
    Header,
    Start(&'static str),
    StartOf(OutputId),
    EndOf(OutputId),
    EndOfText,
    EndOfData,
    EndOfImage,
}

const GOT: &str = "_GLOBAL_OFFSET_TABLE_";

const STANDARD: &[(&str, Marker, SymbolVisibility)] = &[
    (GOT, Marker::Start(".got"), elf::STV_HIDDEN),
    ("__ehdr_start", Marker::Header, elf::STV_HIDDEN),
    ("__executable_start", Marker::Header, elf::STV_HIDDEN),
    ("__dso_handle", Marker::Header, elf::STV_HIDDEN),
];

/// A script that lays out the image is expected to define these itself.
const OF_DEFAULT_LAYOUT: &[(&str, Marker, SymbolVisibility)] = &[
    ("__bss_start", Marker::Start(".bss"), elf::STV_DEFAULT),
    ("end", Marker::EndOfImage, elf::STV_DEFAULT),
    ("_end", Marker::EndOfImage, elf::STV_DEFAULT),
    ("etext", Marker::EndOfText, elf::STV_DEFAULT),
    ("_etext", Marker::EndOfText, elf::STV_DEFAULT),
    ("edata", Marker::EndOfData, elf::STV_DEFAULT),
    ("_edata", Marker::EndOfData, elf::STV_DEFAULT),
];

/// The symbols that come from no object.
pub struct Definitions<'a> {
    pub script: ScriptSymbols<'a>,
    pub markers: Markers,
}

#[derive(Default)]
pub struct Markers {
    by_symbol: foldhash::HashMap<GlobalId, Marker>,
    /// Where the ELF header is loaded.
    pub header_address: u64,
    /// The GOT has to exist, even with no slots.
    pub marks_got: bool,
}

impl<'a> Definitions<'a> {
    /// Those that are known before there are output sections.
    pub fn declare(resolution: &mut Resolution<'a>, config: &Config<'a>) -> Self {
        let script = config.script.declare(resolution);
        // To lld, even a mention in a branch that is not taken is a strong reference.
        for name in config.script.roots(&script).into_iter().filter(|_| !config.repair) {
            if let Some(id) =
                resolution.find(name).filter(|&id| !resolution.global(id).is_defined())
            {
                resolution.globals[id.index()].weak = false;
            }
        }
        let mut markers = Markers::default();
        let of_layout = OF_DEFAULT_LAYOUT.iter().filter(|_| !config.script.replaces_layout);
        let offered = STANDARD.iter().chain(of_layout).filter(|_| !config.relocatable);
        for &(name, marker, visibility) in offered {
            markers.offer(resolution, name.as_bytes(), marker, visibility);
        }
        markers.marks_got =
            resolution.find(GOT.as_bytes()).is_some_and(|id| markers.by_symbol.contains_key(&id));
        Self { script, markers }
    }
}

impl Markers {
    fn offer(
        &mut self,
        resolution: &mut Resolution,
        name: &[u8],
        marker: Marker,
        visibility: SymbolVisibility,
    ) {
        if let Some(id) = resolution.find(name).filter(|&id| !resolution.global(id).is_defined()) {
            resolution.define(resolution.name(id));
            resolution.globals[id.index()].restrict(visibility);
            self.by_symbol.insert(id, marker);
        }
    }

    /// Those that mark the ends of output sections.
    pub fn declare_bounds(
        &mut self,
        resolution: &mut Resolution,
        layout: &Layout,
        dynamic: Option<OutputId>,
        config: &Config,
    ) {
        for array in ["preinit_array", "init_array", "fini_array"] {
            let section = layout.find(format!(".{array}").as_bytes());
            for (end, marker) in
                [("start", section.map(Marker::StartOf)), ("end", section.map(Marker::EndOf))]
            {
                let (name, marker) = (format!("__{array}_{end}"), marker.unwrap_or(Marker::Header));
                self.offer(resolution, name.as_bytes(), marker, elf::STV_HIDDEN);
            }
        }
        let visibility = config.symbols.start_stop_visibility.unwrap_or(elf::STV_PROTECTED);
        for id in layout.order().filter(|&id| is_c_identifier(&layout[id].name)) {
            let name = |prefix: &[u8]| [prefix, &layout[id].name].concat();
            self.offer(resolution, &name(b"__start_"), Marker::StartOf(id), visibility);
            self.offer(resolution, &name(b"__stop_"), Marker::EndOf(id), visibility);
        }
        if let Some(dynamic) = dynamic {
            const NAME: &[u8] = b"_DYNAMIC";
            if resolution.find(NAME).is_none_or(|id| !resolution.global(id).is_defined()) {
                let id = resolution.define(NAME);
                resolution.globals[id.index()].restrict(elf::STV_HIDDEN);
                self.by_symbol.insert(id, Marker::StartOf(dynamic));
            }
        }
    }

    /// The sections that have to exist, even if they are empty, for their markers' sake.
    pub fn marked_sections(&self) -> impl Iterator<Item = OutputId> {
        self.by_symbol.values().filter_map(|marker| match marker {
            Marker::StartOf(id) | Marker::EndOf(id) => Some(*id),
            _ => None,
        })
    }

    pub fn value(&self, symbol: GlobalId, layout: &Layout) -> Option<Value> {
        let start = |id: OutputId| Value::anchored(layout[id].address, Anchor::Section(id));
        let end = |id: OutputId| Value::anchored(layout[id].end(), Anchor::Section(id));
        let mut loaded = layout.order().filter(|&id| layout[id].has(elf::SHF_ALLOC));
        let value = match *self.by_symbol.get(&symbol)? {
            Marker::Header => None,
            Marker::Start(name) => {
                layout.order().find(|&id| layout[id].name == name.as_bytes()).map(start)
            }
            Marker::StartOf(id) => Some(start(id)),
            Marker::EndOf(id) => Some(end(id)),
            Marker::EndOfText => loaded.rfind(|&id| !layout[id].has(elf::SHF_WRITE)).map(end),
            Marker::EndOfData => loaded.rfind(|&id| layout[id].kind != elf::SHT_NOBITS).map(end),
            Marker::EndOfImage => loaded.next_back().map(end),
        };
        Some(value.unwrap_or(Value::anchored(self.header_address, Anchor::Start)))
    }
}

/// Only sections with such names get `__start_` and `__stop_` symbols.
pub fn is_c_identifier(name: &[u8]) -> bool {
    name.first().is_some_and(|first| !first.is_ascii_digit())
        && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
