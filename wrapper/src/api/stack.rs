//! A stack of its own for each call.
//!
//! Scripts, mangled names and debug information nest as deeply as their authors like. Every recursion
//! over them has a limit, but the limits are sized for a main thread, and a caller may have a small
//! thread or a fiber. Switching stacks keeps the call on the caller's thread, and makes what it needs of
//! the caller's stack the same for every input and every build.

use corosensei::stack::DefaultStack;
use std::alloc::{Layout, handle_alloc_error};

/// Only the pages that are used take memory. Unoptimized code has frames many times as large.
const SIZE: usize = if cfg!(debug_assertions) { 32 << 20 } else { 8 << 20 };

pub fn on_own_stack<R>(work: impl FnOnce() -> R) -> R {
    let out_of_memory = |_| handle_alloc_error(Layout::new::<[u8; SIZE]>());
    corosensei::on_stack(DefaultStack::new(SIZE).unwrap_or_else(out_of_memory), work)
}
