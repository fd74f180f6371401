//! Sharing the machine with the other jobs of a parallel `make`.

use jobserver::{Acquired, Client};
use std::num::NonZeroUsize;
use std::{iter, thread};

/// Under a jobserver, sets `threads` to one for the token that this process was started with plus
/// one for each that is free right now. An explicit thread count is left alone. The tokens go back
/// to make when they are dropped.
pub fn claim(threads: &mut Option<NonZeroUsize>) -> Option<Vec<Acquired>> {
    // SAFETY: before version 4.4, make may name descriptors that it has closed, and whose numbers
    // we have since reused. The crate checks that they are pipes, and we keep no pipe open.
    #[allow(unsafe_code)]
    let client = threads.is_none().then(|| unsafe { Client::from_env_ext(true) })?.client.ok()?;
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let tokens: Vec<_> = iter::from_fn(|| client.try_acquire().ok()?).take(cores - 1).collect();
    *threads = NonZeroUsize::new(1 + tokens.len());
    Some(tokens)
}
