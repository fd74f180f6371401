//! Sharing the machine with the other jobs of a parallel `make`.

use std::num::NonZeroUsize;

/// Tokens of make's jobserver, which go back to it when this is dropped.
#[derive(Default)]
pub struct Jobs {
    _tokens: Vec<jobserver::Acquired>,
}

/// Under a jobserver, sets `threads` to one for the token that this process was started with plus
/// one for each that is free right now. An explicit thread count is left alone.
pub fn claim(threads: &mut Option<NonZeroUsize>) -> Jobs {
    // SAFETY: the descriptors that make names are checked to be pipes, and nothing else in this
    // process opens pipes before this or uses those.
    #[allow(unsafe_code)]
    let client =
        threads.is_none().then(|| unsafe { jobserver::Client::from_env_ext(true) }.client.ok());
    let Some(client) = client.flatten() else { return Jobs::default() };
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let tokens: Vec<_> = (1..cores).map_while(|_| client.try_acquire().ok()?).collect();
    *threads = NonZeroUsize::new(1 + tokens.len());
    Jobs { _tokens: tokens }
}
