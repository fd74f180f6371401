//! What one function needs for itself and whom it calls, from its record or else from its code.

use super::code::{
    Analyzer, Certainty, Convention, Frame, HiddenReads, LdsAccess, Mode, Reference, Target, Usage,
};
use super::functions::Functions;
use super::functions::code_place::CodePlace;
use super::functions::info::Recorded;
use super::hidden;
use super::kernels::Kernel;
use super::link::Link;
use crate::amdgpu::units::Origin;
use crate::graph::callgraph::Node;
use crate::input::object::{Object, SymbolRef};
use crate::resolve::Location;
use gpuld_formats::amdgpu::hardware::Registers;
use gpuld_formats::amdgpu::reloc;
use gpuld_formats::elf::Relocation;

/// The type of an indirect call or of its target where none is recorded. It matches every type.
pub const ANY_TYPE: &[u8] = b"";

#[derive(Default)]
pub struct OwnNeeds<'a> {
    pub registers: Registers,
    /// What it may touch beyond `registers`.
    pub bound: Registers,
    pub frame: Frame,
    /// The offset of an instruction that could not be read.
    pub unreadable: Option<u32>,
    pub callees: Vec<Node>,
    /// A symbol that it calls and that is undefined, or is an address that a script computes.
    pub unknown_callee: Option<SymbolRef>,
    /// The types of its indirect calls.
    pub indirect_calls: Vec<&'a [u8]>,
    /// It calls through a pointer, though the image takes no function's address.
    pub calls_outside: bool,
    /// The functions whose addresses it hands out without a record of their type.
    pub escapes: Vec<Node>,
    /// The LDS variables that it names, by winning symbol.
    pub lds: Vec<SymbolRef>,
    pub lds_access: LdsAccess,
    /// It is no kernel and has no record, so any LDS addresses in it are its compiler's choice.
    pub may_have_fixed_lds: bool,
    pub reads_lds_table: bool,
    pub hidden: HiddenReads,
    /// It has a record, or is assembly code that leaves its LDS to the linker.
    pub leaves_lds_to_linker: bool,
}

pub struct Reader<'r, 'a> {
    link: &'r Link<'r, 'a>,
    functions: &'r Functions<'r, 'a>,
    /// `None` for a processor that we do not know.
    analyzer: Option<Analyzer>,
    /// The function that every buffered `printf` calls.
    printf_alloc: Option<Node>,
}

impl<'r, 'a> Reader<'r, 'a> {
    pub fn new(
        link: &'r Link<'r, 'a>,
        functions: &'r Functions<'r, 'a>,
        kernels: &[Kernel],
    ) -> Self {
        // A function does not state its wave size. Where kernels differ, the wider lane mask and
        // the smaller stack step give the larger needs.
        let analyzer = link.hardware().and_then(|hardware| {
            let descriptors = kernels.iter().map(|kernel| kernel.descriptor);
            let lanes = descriptors.clone().map(|descriptor| descriptor.lanes()).max()?;
            let stack_scale = descriptors
                .map(
                    |descriptor| {
                        if descriptor.has_flat_stack(hardware) { 1 } else { descriptor.lanes() }
                    },
                )
                .min()?;
            let mut analyzer = Analyzer::new(Mode { hardware, lanes, stack_scale });
            // Only a function that has no record and is not HIP can hand out a bare LDS address unseen.
            analyzer.follows_lds_addresses =
                link.units.iter().zip(&functions.objects).any(|(units, code)| {
                    units.only().is_none_or(|unit| {
                        unit.origin == Origin::Other && code.info.functions.is_empty()
                    })
                });
            Some(analyzer)
        });
        let printf_alloc =
            link.resolution.find(b"__printf_alloc").map(|id| link.resolution.global(id).location);
        let printf_alloc =
            printf_alloc.and_then(|location| functions.at(CodePlace::of(location, 0)?));
        Self { link, functions, analyzer, printf_alloc }
    }

    pub fn records(&self, node: Node) -> &'r [Recorded<'a>] {
        let code = &self.functions.objects[self.functions.file(node).index()];
        code.info.of(self.functions.get(node).start)
    }

    /// Whether the code may lead to other code, found without decoding it.
    pub fn may_call(&self, node: Node) -> bool {
        let object = self.object(node);
        self.functions
            .relocations(node)
            .any(|relocation| self.functions.named_by(object, relocation).is_some())
            || self
                .analyzer
                .as_ref()
                .is_none_or(|analyzer| analyzer.may_call(self.functions.bytes(node)))
    }

    /// `kernel` is the kernel whose code this is, if any.
    pub fn read(&self, node: Node, kernel: Option<&Kernel>) -> OwnNeeds<'a> {
        let records = self.records(node);
        let mut own = match (records, kernel) {
            ([], None) => self.decode_function(node),
            ([], Some(kernel)) => self.decode_kernel(node, kernel),
            _ => {
                let convention =
                    kernel.map_or(Convention::Function, |kernel| kernel.convention(false));
                let (hidden, lds_access) = match &self.analyzer {
                    Some(analyzer) => {
                        analyzer.beyond_record(self.functions.bytes(node), convention)
                    }
                    None => (HiddenReads::UNKNOWN, LdsAccess::default()),
                };
                OwnNeeds { hidden, lds_access, ..self.gather(self.object(node), records) }
            }
        };
        let object = self.object(node);
        if self.functions.objects[object.id.index()].names_lds {
            own.lds.extend(
                self.functions
                    .relocations(node)
                    .filter_map(|relocation| self.lds_variable(object, relocation.symbol)),
            );
        }
        own.leaves_lds_to_linker = !records.is_empty() || !own.lds.is_empty();
        own.may_have_fixed_lds = !own.leaves_lds_to_linker
            && kernel.is_none()
            && self.functions.unit(node).origin != Origin::Gcc;
        own.reads_lds_table = own.may_have_fixed_lds && self.functions.reads_lds_table(node);
        if own.unknown_callee.is_some() {
            own.hidden = own.hidden.union(HiddenReads::UNKNOWN);
        }
        if Some(node) == self.printf_alloc {
            own.hidden = own.hidden.union(hidden::printf_buffer(self.link.is_version_5()));
        }
        own
    }

    fn object(&self, node: Node) -> &'r Object<'a> {
        self.link.resolution.object(self.functions.file(node))
    }

    fn lds_variable(&self, object: &Object, symbol: u32) -> Option<SymbolRef> {
        let resolution = self.link.resolution;
        matches!(resolution.locate(object, symbol), Location::Special { .. })
            .then(|| resolution.winner(object, symbol))
    }

    /// The symbol, if a call to it leads to no code of the inputs. A weak reference that stays
    /// undefined is null, and is never called.
    fn unknown_callee(&self, object: &Object, symbol: u32) -> Option<SymbolRef> {
        let is_unknown = match self.functions.locate(object, symbol) {
            Location::Undefined => !object.symbols.get(symbol).is_weak(),
            Location::Linker | Location::Absolute(_) => true,
            _ => false,
        };
        is_unknown.then_some(SymbolRef { file: object.id, index: symbol })
    }

    fn gather(&self, object: &Object, records: &[Recorded<'a>]) -> OwnNeeds<'a> {
        let mut own = OwnNeeds::default();
        for record in records {
            own.registers = own.registers.union(record.registers);
            own.frame.size = own.frame.size.max(record.frame);
            if record.dynamic_stack {
                own.frame.certainty = Certainty::Dynamic;
            }
            for call in &record.calls {
                own.callees.extend(self.functions.named_by(object, call));
                own.unknown_callee =
                    own.unknown_callee.or(self.unknown_callee(object, call.symbol));
            }
            own.indirect_calls.extend(&record.indirect_calls);
            own.lds
                .extend(record.lds.iter().filter_map(|&symbol| self.lds_variable(object, symbol)));
        }
        own
    }

    fn decode_function(&self, node: Node) -> OwnNeeds<'a> {
        let mut own = self.decode(node, Convention::Function);
        if own.frame.certainty == Certainty::Estimated
            && own.unreadable.is_none()
            && let Some(size) = self.functions.stated_frame(node)
        {
            own.frame = Frame { size, ..Frame::default() };
        }
        own
    }

    /// A kernel's descriptor covers its own code, so doubts about that code alone do not count.
    fn decode_kernel(&self, node: Node, kernel: &Kernel) -> OwnNeeds<'a> {
        // For a call that it cannot see, the compiler has already counted the special registers.
        let is_counted = kernel.expects_unknown_callees(self.link);
        let mut own = self.decode(node, kernel.convention(!is_counted));
        own.registers.flat_scratch |= is_counted && kernel.descriptor.has_flat_scratch();
        let stated = kernel.descriptor.stack_size();
        own.frame.size = match own.frame.certainty {
            Certainty::Estimated => stated,
            _ => own.frame.size.min(stated),
        };
        // Its dynamic-stack bit may be there for its own `alloca`, unless its code shows a fixed frame.
        let may_grow = kernel.declared.dynamic_stack && own.frame.certainty != Certainty::Exact;
        own.frame.certainty = if may_grow { Certainty::Dynamic } else { Certainty::Exact };
        own.bound = own.registers;
        if own.unreadable.is_some() && !is_counted {
            own.indirect_calls.clear();
            own.unreadable = None;
        }
        own
    }

    fn decode(&self, node: Node, convention: Convention) -> OwnNeeds<'a> {
        let (object, function) = (self.object(node), self.functions.get(node));
        let unit = self.functions.unit(node);
        let references = self
            .functions
            .relocations(node)
            .map(|relocation| self.reference(object, relocation, function.start));
        let references: Vec<_> = references.collect();
        let usage = match &self.analyzer {
            Some(analyzer) => {
                let convention =
                    if unit.origin == Origin::Gcc { Convention::Gcc } else { convention };
                analyzer.usage(self.functions.bytes(node), &references, convention)
            }
            None => Usage::unknown(&references),
        };
        let mut own = OwnNeeds {
            registers: usage.registers,
            bound: usage.bound,
            frame: usage.frame,
            unreadable: usage.unreadable,
            lds_access: usage.lds,
            hidden: usage.hidden,
            ..OwnNeeds::default()
        };
        if usage.calls_indirectly {
            own.indirect_calls.push(ANY_TYPE);
        }
        if usage.falls_through && !function.sized {
            own.callees
                .extend(self.functions.at(CodePlace { offset: function.end, ..function.start }));
        }
        for callee in &usage.callees {
            // An indirect call may be to any address that the function itself has made.
            let called = callee.called || usage.calls_indirectly;
            match self.resolve(function.start, callee.target) {
                Ok(Some(target)) => {
                    own.callees.extend(called.then_some(target));
                    own.escapes.extend(callee.escapes.then_some(target));
                }
                Err(symbol) if callee.called => {
                    own.unknown_callee = self.unknown_callee(object, symbol)
                }
                _ => {}
            }
        }
        // As the compiler does, take VCC for used wherever there is a call that it cannot see.
        let is_foreign = |&callee: &Node| self.functions.unit(callee) != unit;
        own.registers.vcc |= usage.calls_indirectly || own.callees.iter().any(is_foreign);
        own
    }

    /// Functions are numbered by their nodes, and unknown callees after them.
    fn reference(&self, object: &Object, relocation: &Relocation, start: CodePlace) -> Reference {
        let unknown = || {
            (self.functions.count() as u32)
                .checked_add(self.unknown_callee(object, relocation.symbol)?.index)
        };
        Reference {
            offset: (relocation.offset - start.offset) as u32,
            function: self.functions.named_by(object, relocation).or_else(unknown),
            through_got: [reloc::GOTPCREL, reloc::GOTPCREL32_LO].contains(&relocation.kind),
        }
    }

    /// The error is the index of an unknown callee's symbol.
    fn resolve(&self, start: CodePlace, target: Target) -> Result<Option<Node>, u32> {
        match target {
            Target::Relocated(number) => {
                number.checked_sub(self.functions.count() as u32).map_or(Ok(Some(number)), Err)
            }
            Target::Offset(distance) => {
                let offset = start.offset.checked_add_signed(distance);
                Ok(offset.and_then(|offset| self.functions.at(CodePlace { offset, ..start })))
            }
        }
    }
}
