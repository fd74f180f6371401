//! Gives everything its offset: data by the script's rules, shared memory and literals by kernel.

pub mod banks;
pub mod constructors;
pub mod debug;
pub mod kernels;
pub mod limits;
pub mod map;
pub mod merged;
pub mod pieces;
pub mod script_limits;
pub mod shared;
pub mod sort;

use crate::base::workers::Workers;
use crate::cuda::analyse::Analysis;
use crate::cuda::program::FunctionId;
use crate::cuda::program::roles::{Part, Role, Space, View};
use crate::cuda::symbol_kinds::{Reserved, is_dynamic_shared, reserved};
use crate::input::extract::GlobalId;
use crate::input::object::SymbolRef;
use crate::layout::{self, Layout, PieceId, Setting};
use crate::resolve::{Global, Location};
use crate::script::Script;
use crate::script::eval::{Anchor, Sizes, Value};
use crate::script::symbols::ScriptSymbols;
use crate::{Errors, Result};
use banks::{ImageSlots, Literals, SLOT_SIZE};
use constructors::{Array, Bound};
use debug::PrunedSections;
use gpuld_formats::elf::Place;
use kernels::add_kernel_sections;
use merged::{MergedOffset, MergedSections, SymbolValue};
use object::elf;
use pieces::{Content, Placement};
use shared::{Pinned, Shared};

#[derive(Default)]
pub struct Memory<'a> {
    pub merged: MergedSections<'a>,
    pub shared: Shared,
    pub literals: Literals,
    pub images: ImageSlots,
}

/// The value that a relocation gets for a symbol.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Address {
    /// Only the driver or a later link will know. `shift` is how far the symbol's own section has
    /// moved within the output section, if the symbol stands for the section.
    Unknown {
        shift: u64,
    },
    Constant {
        bank: u8,
        offset: u64,
    },
    Shared(u64),
    /// An offset into a debug section, or a number from a script.
    Number(u64),
    /// There are no unified function tables, so offsets into them stay as they are.
    Unchanged,
    Removed,
}

/// The symbols that the script and the linker define.
pub struct Definitions<'a> {
    pub script: &'a Script,
    pub symbols: ScriptSymbols<'a>,
    pub arrays: Vec<Array>,
    pub bounds: Vec<Bound<'a>>,
}

impl<'a> Memory<'a> {
    /// The layout is complete even if there are errors, so that a map can show what went wrong.
    pub fn lay_out(
        analysis: &Analysis<'a>,
        placement: &mut Placement<'a>,
        definitions: &mut Definitions<'a>,
        pruned: &PrunedSections,
        workers: &Workers,
    ) -> (Self, Errors) {
        let _span = workers.span("lay out");
        let Analysis { program, target, .. } = analysis;
        placement.remove_dead(analysis);
        for (piece, content) in placement.layout.pieces.iter_mut().zip(&placement.contents) {
            if let Content::Section(id, Space::Debug) = content {
                piece.size = pruned.get(id).map_or(piece.size, |kept| kept.bytes.len() as u64);
            }
        }
        let mut assigned = assign(analysis, placement, definitions, &[]);
        let mut memory = match target.relocatable {
            true => Self::default(),
            false => Self::per_kernel(analysis, placement, workers),
        };
        // Budgets test what depends on the offsets just assigned, so a script takes a second walk.
        if !definitions.script.is_empty() {
            add_kernel_sections(analysis, &memory, &mut placement.layout);
            let kernels =
                definitions.script.has_budgets().then(|| kernels::kernels(analysis, &memory));
            assigned = assign(analysis, placement, definitions, &kernels.unwrap_or_default());
        }
        memory.merged = MergedSections::gather(program, placement, &definitions.arrays);
        memory.merged.define_symbols(program, placement, &definitions.symbols, &definitions.bounds);
        memory.merged.add_reserved_shared(program, target.relocatable);
        (memory, assigned.err().unwrap_or_default())
    }

    fn per_kernel(analysis: &Analysis, placement: &Placement, workers: &Workers) -> Self {
        let Analysis { program, calls, alive, target, .. } = analysis;
        let pin = |(piece, content)| match content {
            // Any offset this large is over the limit, and this one cannot overflow.
            Content::SharedVariable(symbol) => {
                Some((symbol, placement.layout.address(piece)?.min(1 << 40)))
            }
            _ => None,
        };
        let pinned: Pinned = placement.pieces().filter_map(pin).collect();
        let slot_align = if target.has_mercury_layout() { 16 } else { SLOT_SIZE };
        let banks = || {
            let literals = Literals::lay_out(program, calls, alive);
            (literals, ImageSlots::lay_out(program, calls, alive, slot_align))
        };
        let (shared, (literals, images)) =
            workers.join(|| Shared::lay_out(analysis, &pinned), banks);
        Self { merged: MergedSections::default(), shared, literals, images }
    }

    /// The place of a symbol that its object defines in a merged section, unless it is removed.
    pub fn merged_offset(
        &self,
        Analysis { program, cuts, .. }: &Analysis,
        view: View,
        symbol: SymbolRef,
    ) -> Option<MergedOffset> {
        let Place::Section(index) = program.symbol(symbol).place() else { return None };
        let section = program.object(symbol.file).section_id(index);
        let place = *self.merged.piece_offsets.get(&section)?;
        let value = cuts.moved(section, program.symbol_in(view, symbol).value())?;
        let offset = place.offset.map(|offset| offset.wrapping_add(value));
        Some(MergedOffset { offset, ..place })
    }

    /// `symbol` is resolved. `user` is the function whose code refers to it.
    pub fn address(
        &self,
        analysis: &Analysis,
        view: View,
        symbol: SymbolRef,
        user: Option<FunctionId>,
    ) -> Address {
        let Analysis { program, alive, target, .. } = analysis;
        let (entry, unknown) = (|| program.symbol(symbol), Address::Unknown { shift: 0 });
        let in_merged = |place: MergedOffset| {
            let (merged, offset) = (self.merged.get(place.section), place.offset[view as usize]);
            match merged.space {
                Space::Debug if !target.keeps_debug_offsets(&merged.name) => {
                    Address::Number(offset)
                }
                Space::Constant(bank) if !target.keeps_constant_offsets() => {
                    Address::Constant { bank, offset }
                }
                Space::ReservedShared if view == View::Native && !target.relocatable => {
                    Address::Shared(offset)
                }
                _ if entry().kind() == elf::STT_SECTION => Address::Unknown { shift: offset },
                _ => unknown,
            }
        };
        match (self.merged.moved.get(&symbol), program.home(symbol)) {
            (Some(&SymbolValue::In(place)), _) => in_merged(place),
            (Some(&SymbolValue::Shared(offset)), _) => Address::Shared(offset),
            (Some(&SymbolValue::Absolute(number)), _) => Address::Number(number),
            (_, Some(Role::Merged(_))) => {
                self.merged_offset(analysis, view, symbol).map_or(Address::Removed, in_merged)
            }
            (_, Some(Role::Own(owner, _))) if !alive.contains(owner) => Address::Removed,
            (_, Some(Role::Table | Role::Own(_, Part::Info))) => Address::Removed,
            (_, Some(Role::Own(_, Part::Code))) => unknown,
            (_, None) if entry().place() == Place::Absolute => Address::Number(entry().value()),
            (_, None) if symbol.index == 0 => Address::Unchanged,
            (_, None) if target.relocatable => {
                self.constant_size(analysis, symbol).map_or(unknown, Address::Number)
            }
            _ if target.relocatable => unknown,
            (_, Some(Role::Own(_, Part::Parameters))) => {
                Address::Constant { bank: 0, offset: entry().value() }
            }
            (_, Some(Role::Own(owner, Part::Literals))) => {
                let block = self.literals.offsets.get(&owner).copied().unwrap_or(0);
                Address::Constant { bank: 2, offset: block + entry().value() }
            }
            (_, Some(Role::Own(_, Part::Shared) | Role::SharedPool)) => {
                let offset = self.shared.variable(symbol).and_then(|variable| variable.offset);
                offset.map_or(Address::Removed, Address::Shared)
            }
            (_, None) => self.undefined(analysis, view, symbol, user),
        }
    }

    /// The value of `symbol` if it stands for the size of constant bank 3, and this link settles
    /// that. nvlink gives it all ones when there is no such bank.
    pub fn constant_size(&self, analysis: &Analysis, symbol: SymbolRef) -> Option<u64> {
        let is_size = reserved(analysis.program.symbol(symbol)) == Some(Reserved::ConstantSize);
        (is_size && !analysis.target.keeps_constant_offsets()).then(|| {
            let mut sections = self.merged.sections.iter();
            let bank = sections.find(|section| section.space == Space::Constant(3));
            bank.map_or(u64::MAX, |bank| bank.size[0])
        })
    }

    fn undefined(
        &self,
        analysis: &Analysis,
        view: View,
        symbol: SymbolRef,
        user: Option<FunctionId>,
    ) -> Address {
        let entry = analysis.program.symbol(symbol);
        match (self.images.references.get_index_of(&symbol), user) {
            (Some(slot), Some(_)) => Address::Constant {
                bank: 0,
                offset: self.images.start_in(view) + slot as u64 * SLOT_SIZE,
            },
            _ if analysis.imports(symbol) => Address::Unknown { shift: 0 },
            _ if is_dynamic_shared(entry) => {
                Address::Shared(self.shared.dynamic_start(symbol, user))
            }
            _ if reserved(entry) == Some(Reserved::UnifiedTable) => Address::Unchanged,
            _ => self.constant_size(analysis, symbol).map_or(Address::Removed, Address::Number),
        }
    }
}

fn assign<'a>(
    Analysis { program, cuts, .. }: &Analysis<'a>,
    placement: &mut Placement<'a>,
    definitions: &mut Definitions<'a>,
    kernels: &[crate::report::map::Kernel],
) -> Result<()> {
    let Definitions { script, symbols, bounds, .. } = definitions;
    let listed = placement.pieces().filter(|_| !script.is_empty());
    let pieces: foldhash::HashMap<Content, PieceId> =
        listed.map(|(id, content)| (content, id)).collect();
    let value_of = |layout: &Layout, id: GlobalId, global: &Global| {
        let in_piece = |content, offset: u64| {
            let piece = *pieces.get(&content)?;
            let address = layout.address(piece)?.wrapping_add(offset);
            Some(Value::anchored(address, Anchor::Section(layout[piece].output?)))
        };
        match (global.location, global.symbol.and_then(|symbol| program.home(symbol))) {
            (Location::Section { section, offset }, Some(Role::Merged(space))) => {
                in_piece(Content::Section(section, space), cuts.moved(section, offset)?)
            }
            (Location::Section { .. }, _) => in_piece(Content::SharedVariable(global.symbol?), 0),
            (Location::Common { .. }, _) => in_piece(Content::Common(global.symbol?), 0),
            (Location::Absolute(number), _) => Some(Value::absolute(number)),
            _ => {
                let bound = bounds.iter().find(|bound| bound.symbol == id)?;
                let section = layout.find(bound.section)?;
                Some(Value::anchored(bound.address(&layout[section]), Anchor::Section(section)))
            }
        }
    };
    let sizes = Sizes { headers: 0, max_page: 1, common_page: 1 };
    let resolution = &program.resolution;
    let setting = Setting { script, resolution, origin: 0, sizes, kernels, value_of: &value_of };
    layout::assign(&mut placement.layout, symbols, &setting)
}
