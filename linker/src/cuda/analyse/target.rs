//! What the output says of itself: its architecture, ABI version, notes and `.nv.compat`.
//!
//! The output has the format of its newest input, as if that toolkit's nvlink had written it.

use super::live::Alive;
use crate::cuda::attributes::records;
use crate::cuda::program::Program;
use crate::cuda::select::resolve::mismatch;
use crate::input::object::Object;
use crate::{Code, Diagnostic, Errors, Options, Result};
use gpuld_formats::cuda::arch::{EF_SPECIFIC_ABI7, EF_SPECIFIC_ABI8};
use gpuld_formats::cuda::note::{self, Toolkit};
use gpuld_formats::cuda::nvinfo::compat;
use gpuld_formats::cuda::{Arch, Variant};

/// The bit of `CAN_FASTPATH_FINALIZE` for each chip that takes another's objects.
const FAST_PATHS: [(u16, u32); 2] = [(103, 0x08), (121, 0x40)];

pub struct Target<'a> {
    pub arch: Arch,
    pub relocatable: bool,
    pub no_repair: bool,
    /// Every object was compiled from PTX for a chip before sm_70.
    pub never_yields: bool,
    /// `None` in ABI 7, which has no notes.
    pub note: Option<note::Target<'a>>,
    /// ABI 7 keeps these two in the ELF header.
    toolkit: u32,
    virtual_sm: u16,
}

impl<'a> Target<'a> {
    pub fn new(program: &Program<'a>, arch: Arch, options: &Options) -> Result<Self> {
        for object in program.resolution.objects.iter().filter(|object| object.file.on_demand) {
            let own = object.file.blame(Arch::of(&object.elf))?;
            if !own.links_for_under(arch, || note::toolkit(&object.elf)) {
                return Err(mismatch(object, own, arch).into());
            }
        }
        let virtual_sms = || program.units.iter().map(|unit| unit.virtual_sm);
        // nvlink gives the lowest, but in CUDA 12 from sm_100 that of the last object.
        let takes_last = arch.sm >= 100 && program.toolkit.is_none();
        let virtual_sm = if takes_last { virtual_sms().next_back() } else { virtual_sms().min() };
        let virtual_sm = virtual_sm.unwrap_or(arch.sm);
        let never_yields = virtual_sms().all(|sm| sm < 70);
        let is_abi7 = |object: &Object| object.elf.header().abi_version == 7;
        let needs_abi8 =
            program.units.is_empty() || !program.resolution.objects.iter().all(is_abi7);
        let cuda_13 = note::Target { version: 2, virtual_sm, rest: &[130, 0, 0, 0] };
        let newest = program
            .units
            .iter()
            .filter_map(|unit| unit.target_note)
            .max_by_key(|note| (note.version, note.rest));
        Ok(Self {
            arch,
            relocatable: options.relocatable,
            no_repair: options.no_repair,
            never_yields,
            note: needs_abi8.then(|| note::Target { virtual_sm, ..newest.unwrap_or(cuda_13) }),
            toolkit: program
                .resolution
                .objects
                .iter()
                .map(|object| object.elf.version())
                .fold(1, u32::max),
            virtual_sm,
        })
    }

    /// nvlink generates code anew for another chip of the family. We can only relabel it, which is
    /// right if the object says that the chip can run it as it is.
    pub fn check_retargeting(&self, program: &Program, alive: &Alive) -> Result<()> {
        if !self.has_mercury_layout() {
            return Ok(());
        }
        let fast_path = FAST_PATHS.iter().find(|&&(sm, _)| sm == self.arch.sm);
        let bit = fast_path.map_or(0, |&(_, bit)| bit);
        let mut files: Vec<_> = program
            .function_ids()
            .filter(|&id| alive.contains(id))
            .map(|id| program.function(id).file)
            .collect();
        files.dedup();
        let refusal = |file| {
            let (object, unit) = (program.object(file), program.unit(file));
            let own = Arch::of(&object.elf).ok().filter(|own| own.sm != self.arch.sm)?;
            let mask = records(unit.compat)
                .find(|record| record.attribute == compat::CAN_FASTPATH_FINALIZE)?
                .words()
                .next()?;
            let message = format!(
                "{} is for {own}, and its code would have to be generated anew for {}",
                object.file, self.arch
            );
            let help = format!(
                "compile it for {}, or link with -arch={own}, which the driver adapts when it loads it",
                self.arch
            );
            (mask & bit == 0).then(|| {
                Diagnostic::error(Code::TargetMismatch, message)
                    .file(&object.file)
                    .help(help)
                    .unknown()
            })
        };
        Errors(files.into_iter().filter_map(refusal).collect()).check()
    }

    /// From sm_100 the file is arranged as the generator of machine code from Mercury leaves it.
    pub fn has_mercury_layout(&self) -> bool {
        self.arch.sm >= 100
    }

    /// nvlink's `-r` applies offsets that a later link will move. We leave them to that link.
    pub fn keeps_constant_offsets(&self) -> bool {
        self.relocatable && !self.no_repair
    }

    /// The same for debug sections. Every object has frames, whose offsets ptxas itself gets wrong,
    /// so there we follow nvlink.
    pub fn keeps_debug_offsets(&self, section: &[u8]) -> bool {
        self.keeps_constant_offsets() && section != b".debug_frame"
    }

    pub fn reserved_shared(&self) -> u64 {
        self.arch.reserved_shared()
    }

    /// The most static shared memory that a kernel may have.
    pub fn shared_limit(&self) -> u64 {
        match (self.arch.variant, self.arch.sm) {
            (Variant::Specific, 120..) => 99 << 10,
            (Variant::Specific, _) => 227 << 10,
            _ => 48 << 10,
        }
    }

    pub fn is_cuda_13(&self) -> bool {
        self.note.is_some_and(|note| note.version >= 2)
    }

    /// Whether the newest input is from this release of CUDA 13, or a later one.
    pub fn is_at_least(&self, release: Toolkit) -> bool {
        self.note.and_then(|note| note.toolkit()).is_some_and(|toolkit| toolkit >= release)
    }

    pub fn note_name(&self) -> &'static [u8] {
        if self.is_cuda_13() { b".note.nv.cuinfo" } else { b".note.nv.cuver" }
    }

    /// The OS ABI, the ABI version, `e_version` and `e_flags`, which holds the index of the note.
    pub fn header_fields(&self, note_index: u32) -> (u8, u8, u32, u32) {
        let (sm, is_specific) = (u32::from(self.arch.sm), self.arch.variant == Variant::Specific);
        if self.note.is_none() {
            let specific = if is_specific { EF_SPECIFIC_ABI7 } else { 0 };
            return (
                0x33,
                7,
                self.toolkit,
                u32::from(self.virtual_sm) << 16 | 0x500 | specific | sm,
            );
        }
        let specific = if is_specific && !self.is_cuda_13() { EF_SPECIFIC_ABI8 } else { 0 };
        (
            0x41,
            8,
            1,
            note_index.min(0xff) << 24
                | sm << 8
                | specific
                | if self.has_mercury_layout() { 2 } else { 4 },
        )
    }

    /// Our own note, and then those of the inputs.
    pub fn tool_notes(&self, program: &Program) -> Vec<u8> {
        let mut notes = Vec::new();
        note::write_tool(
            &mut notes,
            "gpuld",
            concat!("gpuld ", env!("CARGO_PKG_VERSION")),
            &format!("-arch {}", self.arch),
        );
        program.units.iter().for_each(|unit| notes.extend(unit.tool_notes));
        notes
    }
}
