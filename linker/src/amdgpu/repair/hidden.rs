//! Hidden kernel arguments: values that the runtime puts after a kernel's own arguments.
//!
//! Each has a fixed offset from a pointer that all functions are passed, but the runtime fills in
//! only those that the kernel's metadata lists. For a call that it cannot see, the compiler lists
//! most of them, though not the printf buffer. Two of those are costly: a hostcall buffer starts a
//! host thread and needs PCIe atomics, and the heap is allocated and cleared by a kernel of its own.

use super::code::HiddenReads;
use gpuld_formats::amdgpu::metadata::Argument;

pub const PRINTF_BUFFER: &str = "hidden_printf_buffer";
const HOSTCALL_BUFFER: &str = "hidden_hostcall_buffer";
const HEAP: &str = "hidden_heap_v1";
const DYNAMIC_LDS_SIZE: &str = "hidden_dynamic_lds_size";
/// Holds the place of an argument that is not needed, in code object version 4.
const UNUSED: &str = "hidden_none";

/// The arguments that a compiler may leave out, each with its offset and size.
type Optional = &'static [(&'static str, u32, u32)];

const SINCE_VERSION_5: Optional = &[
    (PRINTF_BUFFER, 72, 8),
    (HOSTCALL_BUFFER, 80, 8),
    ("hidden_multigrid_sync_arg", 88, 8),
    (HEAP, 96, 8),
    ("hidden_default_queue", 104, 8),
    ("hidden_completion_action", 112, 8),
    (DYNAMIC_LDS_SIZE, 120, 4),
    ("hidden_queue_ptr", 200, 8),
];

/// The printf buffer and the hostcall buffer share a place.
const BEFORE_VERSION_5: Optional = &[
    (PRINTF_BUFFER, 24, 8),
    (HOSTCALL_BUFFER, 24, 8),
    ("hidden_default_queue", 32, 8),
    ("hidden_completion_action", 40, 8),
    ("hidden_multigrid_sync_arg", 48, 8),
];

fn optional(is_version_5: bool) -> Optional {
    if is_version_5 { SINCE_VERSION_5 } else { BEFORE_VERSION_5 }
}

/// What a call of `__printf_alloc` reads, whatever its code shows.
pub fn printf_buffer(is_version_5: bool) -> HiddenReads {
    let (_, offset, size) = optional(is_version_5)[0];
    HiddenReads::of(offset.into(), size)
}

/// Where the hidden arguments start among a kernel's arguments, if it has any.
pub fn start<'a>(mut arguments: impl Iterator<Item = Argument<'a>>) -> Option<u32> {
    let first = arguments.find(|argument| argument.kind.starts_with(b"hidden_"))?;
    let is_first = matches!(first.kind, b"hidden_block_count_x" | b"hidden_global_offset_x");
    is_first.then_some(first.offset)
}

/// What a kernel and all that it calls do with hidden arguments.
pub struct Demand {
    pub reads: HiddenReads,
    pub is_version_5: bool,
    /// The image has printf formats. Without any, the runtime supplies no buffer.
    pub has_formats: bool,
    pub has_dynamic_lds: bool,
}

impl Demand {
    /// Adds the arguments that are read and takes out the costly ones that cannot be. Returns
    /// whether that changed anything.
    pub fn adjust(&self, arguments: &mut Vec<Argument>, segment_size: u32) -> bool {
        let Some(start) = start(arguments.iter().copied()) else { return false };
        let mut changed = false;
        for &(kind, offset, size) in optional(self.is_version_5) {
            let (is_read, may_be_read) =
                (self.reads.includes(offset), self.reads.may_include(offset));
            let is_wanted = match kind {
                PRINTF_BUFFER => may_be_read && self.has_formats,
                DYNAMIC_LDS_SIZE => is_read || (may_be_read && self.has_dynamic_lds),
                _ => is_read,
            };
            let Some(offset) =
                start.checked_add(offset).filter(|at| at.saturating_add(size) <= segment_size)
            else {
                continue;
            };
            let at = arguments.partition_point(|argument| argument.offset < offset);
            let listed = arguments
                .get(at)
                .filter(|argument| argument.offset == offset)
                .map(|argument| argument.kind);
            let is = |kind: &str| listed == Some(kind.as_bytes());
            let is_free =
                listed.is_none() || is(UNUSED) || (kind == PRINTF_BUFFER && is(HOSTCALL_BUFFER));
            let replacement = if is_wanted && is_free {
                Some(kind)
            } else if !may_be_read && is(kind) && [HOSTCALL_BUFFER, HEAP].contains(&kind) {
                (!self.is_version_5).then_some(UNUSED)
            } else {
                continue;
            };
            let replacement = replacement.map(|kind| Argument::hidden(kind, offset, size));
            arguments.splice(at..at + usize::from(listed.is_some()), replacement);
            changed = true;
        }
        changed
    }
}
