//! The call graph of the kernels that may need more than their objects gave them.
//!
//! Functions are read only as calls lead to them. An indirect call goes to one extra node for its type,
//! a hub, which calls every address-taken function of that type. That keeps the number of edges linear.

use super::code::Frame;
use super::functions::Functions;
use super::kernels::Kernel;
use super::link::Link;
use super::reader::{ANY_TYPE, OwnNeeds, Reader};
use crate::amdgpu::units::{Origin, Unit};
use crate::graph::callgraph::{CallGraph, Node};
use crate::input::object::{Object, SectionId, SymbolRef};
use crate::resolve::Location;
use gpuld_formats::amdgpu::reloc;
use gpuld_formats::elf::Relocation;
use indexmap::IndexMap;
use object::elf;

/// Fewer functions than this are read on the calling thread, so that a long chain costs no hand-overs.
const PARALLEL_BATCH: usize = 32;

pub struct Graph<'a> {
    pub calls: CallGraph,
    /// By node. After the functions come nodes that stand for no code; the last one needs nothing.
    pub own: Vec<OwnNeeds<'a>>,
    /// By kernel; `None` for one that needs no analysis.
    pub roots: Vec<Option<Root>>,
    /// LDS variables whose address is stored in data, and that any kernel may therefore reach.
    pub stored_lds: Vec<SymbolRef>,
    /// The functions whose address a unit stores in data. Empty if there is no indirect call.
    pub stored_functions: Vec<(Unit, Node)>,
    function_count: usize,
}

#[derive(Clone, Copy)]
pub struct Root {
    pub node: Node,
    /// The unit whose calls its compiler has allowed for, unless it left all to the linker.
    pub compiled_with: Option<Unit>,
    /// The compiler knew of no call that it could not follow.
    pub is_complete: bool,
    pub is_gcc: bool,
}

struct Builder<'r, 'a> {
    link: &'r Link<'r, 'a>,
    functions: &'r Functions<'r, 'a>,
    reader: Reader<'r, 'a>,
    /// By node: the kernel whose code it is.
    kernel_at: Vec<Option<&'r Kernel<'a>>>,
    own: Vec<OwnNeeds<'a>>,
    is_read: Vec<bool>,
}

impl<'a> Graph<'a> {
    pub fn discover<'r>(
        link: &'r Link<'r, 'a>,
        functions: &'r Functions<'r, 'a>,
        kernels: &'r [Kernel<'a>],
    ) -> Self {
        let _span = link.workers.span("read calls");
        let mut builder = Builder {
            link,
            functions,
            reader: Reader::new(link, functions, kernels),
            kernel_at: vec![None; functions.count()],
            own: link.workers.map_indices(functions.count(), |_| OwnNeeds::default()),
            is_read: vec![false; functions.count()],
        };
        for kernel in kernels {
            if let Some(node) = kernel.code.and_then(|code| functions.at(code)) {
                builder.kernel_at[node as usize] = Some(kernel);
            }
        }
        let roots = link.workers.map(kernels, |kernel| builder.root(kernel));
        builder.read_from(roots.iter().flatten().map(|root| root.node).collect());
        builder.read_kernels_with_fixed_lds(kernels);
        let mut stored_functions = Vec::new();
        if builder.own.iter().any(|own| !own.indirect_calls.is_empty()) {
            // Any code may take an address, so all of it has to be read after all.
            builder.read_from((0..functions.count() as Node).collect());
            stored_functions = builder.stored_functions();
            builder.add_hubs(&stored_functions);
        }
        builder.add_argument_areas();
        builder.add_node(OwnNeeds::default());
        let stored_lds = builder.stored_lds();
        let calls = builder
            .own
            .iter()
            .zip(0..)
            .flat_map(|(own, caller)| own.callees.iter().map(move |&callee| (caller, callee)));
        let calls = CallGraph::new(builder.own.len(), &calls.collect::<Vec<_>>());
        Self {
            calls,
            own: builder.own,
            roots,
            stored_lds,
            stored_functions,
            function_count: functions.count(),
        }
    }

    /// By kernel: its node, or one that reaches nothing if the kernel is not wanted or needs no analysis.
    pub fn kernel_nodes(&self, is_wanted: impl Fn(usize) -> bool) -> Vec<Node> {
        let empty = self.own.len() as Node - 1;
        let node = |kernel: usize| Some(self.roots[kernel].filter(|_| is_wanted(kernel))?.node);
        (0..self.roots.len()).map(|kernel| node(kernel).unwrap_or(empty)).collect()
    }

    /// Whether the kernel's compiler has built the start of its dynamic LDS into its code.
    pub fn has_fixed_dynamic_lds(&self, index: usize, kernel: &Kernel) -> bool {
        self.roots[index].is_some_and(|root| !self.own[root.node as usize].leaves_lds_to_linker)
            && kernel.entry.as_ref().is_some_and(|entry| entry.has_dynamic_lds())
    }

    pub fn is_function(&self, node: Node) -> bool {
        (node as usize) < self.function_count
    }
}

impl<'a> Builder<'_, 'a> {
    fn root(&self, kernel: &Kernel) -> Option<Root> {
        let node = self.functions.at(kernel.code?)?;
        if !self.reader.records(node).is_empty() {
            return Some(Root { node, compiled_with: None, is_complete: false, is_gcc: false });
        }
        let file = self.functions.file(node);
        let code = &self.functions.objects[file.index()];
        let compiled_with = Some(kernel.unit).filter(|unit| !unit.is_mixed);
        let is_complete = !kernel.expects_unknown_callees(self.link);
        // A call that the compiler saw may still lead elsewhere, to the copy of a function that won.
        let is_open = code.is_open || self.link.units[file.index()].only().is_none();
        let may_call_out = (is_open || !is_complete) && self.reader.may_call(node);
        let is_gcc = kernel.unit.origin == Origin::Gcc;
        (may_call_out || code.names_lds).then_some(Root {
            node,
            compiled_with,
            is_complete,
            is_gcc,
        })
    }

    /// Which addresses a function may have for its LDS depends on the kernels of its own unit that call it.
    fn read_kernels_with_fixed_lds(&mut self, kernels: &[Kernel]) {
        if !self.own.iter().any(|own| own.lds_access.touches) {
            return;
        }
        let has_takers = self.own.iter().any(|own| own.lds_access.takes_address);
        let is_candidate =
            |own: &OwnNeeds| own.may_have_fixed_lds && (own.lds_access.touches || has_takers);
        let candidates = self.own.iter().zip(0..).filter(|(own, _)| is_candidate(own));
        let units: foldhash::HashSet<_> =
            candidates.map(|(_, node)| self.functions.unit(node)).collect();
        let neighbours = kernels.iter().filter(|kernel| units.contains(&kernel.unit));
        let nodes = neighbours.filter_map(|kernel| self.functions.at(kernel.code?));
        let unread =
            nodes.filter(|&node| !self.is_read[node as usize] && self.reader.may_call(node));
        self.read_from(unread.collect());
    }

    /// Reads these functions and all that they call directly, a generation at a time.
    fn read_from(&mut self, mut batch: Vec<Node>) {
        while !batch.is_empty() {
            batch.retain(|&node| !std::mem::replace(&mut self.is_read[node as usize], true));
            // In link order, neighbours share the object's tables in the cache.
            batch.sort_unstable();
            // Each result goes straight to its place.
            let (mut rest, mut passed) = (self.own.iter_mut(), 0);
            let places = Vec::from_iter(batch.iter().filter_map(|&node| {
                let gap = node - std::mem::replace(&mut passed, node + 1);
                Some((node, rest.nth(gap as usize)?))
            }));
            let read = |(node, own): (Node, &mut OwnNeeds<'a>)| {
                *own = self.reader.read(node, self.kernel_at[node as usize]);
                own.callees.retain(|&callee| self.kernel_at[callee as usize].is_none());
            };
            match batch.len() {
                0..PARALLEL_BATCH => places.into_iter().for_each(read),
                _ => _ = self.link.workers.map_owned(places, read),
            }
            batch =
                batch.iter().flat_map(|&node| &self.own[node as usize].callees).copied().collect();
        }
    }

    fn add_node(&mut self, own: OwnNeeds<'a>) -> Node {
        self.own.push(own);
        self.own.len() as Node - 1
    }

    fn add_hubs(&mut self, stored: &[(Unit, Node)]) {
        let mut targets = self.address_taken(stored);
        // With no target in the image, a pointer can only lead into another one.
        let leads_outside = targets.is_empty();
        let untyped = targets.swap_remove(ANY_TYPE).unwrap_or_default();
        let untyped = self.add_node(OwnNeeds { callees: untyped, ..OwnNeeds::default() });
        let mut hubs = IndexMap::new();
        for (name, mut callees) in targets {
            callees.push(untyped);
            hubs.insert(name, self.add_node(OwnNeeds { callees, ..OwnNeeds::default() }));
        }
        let callees = hubs.values().copied().chain([untyped]).collect();
        hubs.insert(ANY_TYPE, self.add_node(OwnNeeds { callees, ..OwnNeeds::default() }));
        for own in &mut self.own {
            own.calls_outside = leads_outside && !own.indirect_calls.is_empty();
            own.callees
                .extend(own.indirect_calls.iter().map(|name| *hubs.get(name).unwrap_or(&untyped)));
        }
    }

    /// The functions that a pointer may lead to, by type.
    fn address_taken(&self, stored: &[(Unit, Node)]) -> IndexMap<&'a [u8], Vec<Node>> {
        let objects = &self.link.resolution.objects;
        let mut typed = Vec::new();
        for (object, code) in objects.iter().zip(&self.functions.objects) {
            let taken = code.info.address_taken.iter();
            typed.extend(taken.filter_map(|(function, name)| {
                Some((*name, self.functions.named_by(object, function)?))
            }));
        }
        let mut has_type = vec![false; self.functions.count()];
        typed.iter().for_each(|&(_, node)| has_type[node as usize] = true);
        let in_code = self.own.iter().flat_map(|own| &own.escapes);
        let untyped = stored
            .iter()
            .map(|(_, node)| node)
            .chain(in_code)
            .filter(|&&node| !has_type[node as usize]);
        let mut by_type: IndexMap<_, Vec<_>> = IndexMap::new();
        for (name, node) in typed.into_iter().chain(untyped.map(|&node| (ANY_TYPE, node))) {
            if self.kernel_at[node as usize].is_none() {
                by_type.entry(name).or_default().push(node);
            }
        }
        by_type.values_mut().for_each(|targets| targets.sort_unstable());
        by_type
    }

    fn stored_functions(&self) -> Vec<(Unit, Node)> {
        let of_object = |object: &Object<'a>| {
            let stored = self.data_relocations(object).filter_map(|(section, relocation)| {
                let function = self.functions.named_by(object, &relocation)?;
                Some((self.link.unit_at(section, relocation.offset), function))
            });
            stored.collect::<Vec<_>>()
        };
        self.link.workers.map(&self.link.resolution.objects, of_object).concat()
    }

    /// The addresses that live data holds. Descriptors and unwind tables hold none that is called.
    fn data_relocations(
        &self,
        object: &Object<'a>,
    ) -> impl Iterator<Item = (SectionId, Relocation)> {
        let sections = object.sections().filter(|&(id, section)| {
            let flags = section.flags();
            flags.contains(elf::SHF_ALLOC)
                && !flags.contains(elf::SHF_EXECINSTR)
                && self.link.live.contains(id)
                && section.name() != b".eh_frame"
        });
        let relocations = sections.flat_map(|(id, section)| {
            object.relocations(section.index()).map(move |relocation| (id, relocation))
        });
        relocations.filter(|(_, relocation)| relocation.kind != reloc::REL64)
    }

    fn stored_lds(&self) -> Vec<SymbolRef> {
        let resolution = self.link.resolution;
        let holders = resolution
            .objects
            .iter()
            .zip(&self.functions.objects)
            .filter(|(_, code)| code.names_lds);
        let named = holders.flat_map(|(object, _)| {
            self.data_relocations(object).map(move |(_, relocation)| (object, relocation.symbol))
        });
        let in_lds = named.filter(|&(object, symbol)| {
            matches!(resolution.locate(object, symbol), Location::Special { .. })
        });
        in_lds.map(|(object, symbol)| resolution.winner(object, symbol)).collect()
    }

    /// Arguments lie where the callee's frame will be, so they count as one more callee.
    fn add_argument_areas(&mut self) {
        for node in 0..self.functions.count() {
            let size = self.own[node].frame.arguments;
            if size > 0 {
                let area = self.add_node(OwnNeeds {
                    frame: Frame { size, ..Frame::default() },
                    ..OwnNeeds::default()
                });
                self.own[node].callees.push(area);
            }
        }
    }
}
