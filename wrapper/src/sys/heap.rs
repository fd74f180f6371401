//! Allocator settings for a process that runs one command and ends.

/// By default glibc grows a thread's heap by one system call for each few pages, which stalls the
/// page faults of all other threads. It also unmaps each large block as soon as it is freed, so that
/// the next phase faults the same memory in again.
pub fn keep_freed_memory() {
    #[cfg(target_env = "gnu")]
    for parameter in [nix::libc::M_TOP_PAD, nix::libc::M_MMAP_THRESHOLD] {
        // SAFETY: `mallopt` takes plain numbers, and no other thread has started.
        #[allow(unsafe_code)]
        unsafe {
            nix::libc::mallopt(parameter, 32 << 20)
        };
    }
}

/// For a later step that cannot reuse what [`keep_freed_memory`] has kept, such as zstd's threads.
pub fn release_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `malloc_trim` takes a plain number, and touches no block that is in use.
    #[allow(unsafe_code)]
    unsafe {
        nix::libc::malloc_trim(0)
    };
}
