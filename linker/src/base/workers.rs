//! The threads and the clock of one link.
//!
//! Starting threads costs more than a whole small link, so there are none until [`Workers::expect`]
//! learns of enough work. Results always come back in input order, which keeps the output and the
//! messages independent of the thread count.

use rayon::prelude::*;
use std::num::NonZeroUsize;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

/// Below this many input bytes a link stays on the calling thread.
const PARALLEL_THRESHOLD: usize = 2 << 20;

pub struct Workers {
    limit: Option<NonZeroUsize>,
    pool: OnceLock<Option<rayon::ThreadPool>>,
    spans: Mutex<Vec<Span>>,
}

/// How long one phase took.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub name: &'static str,
    pub start: Instant,
    pub duration: Duration,
}

impl Workers {
    pub fn new(limit: Option<NonZeroUsize>) -> Self {
        Self { limit, pool: OnceLock::new(), spans: Mutex::default() }
    }

    /// Starts the threads if `bytes` of input are worth it. If they cannot be started, the work is
    /// done on the calling thread.
    pub fn expect(&self, bytes: usize) {
        if bytes >= PARALLEL_THRESHOLD {
            self.pool.get_or_init(|| {
                let threads =
                    self.limit.or_else(|| std::thread::available_parallelism().ok())?.get();
                let builder = rayon::ThreadPoolBuilder::new().num_threads(threads);
                (threads > 1).then(|| builder.build().ok())?
            });
        }
    }

    fn pool(&self) -> Option<&rayon::ThreadPool> {
        self.pool.get()?.as_ref()
    }

    pub fn count(&self) -> usize {
        self.pool().map_or(1, rayon::ThreadPool::current_num_threads)
    }

    /// Runs `work` on one of the threads. Each parallel step within it then has one fewer to wake.
    pub fn enter<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        match self.pool() {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }

    pub fn map<'t, T: Sync, R: Send>(
        &self,
        items: &'t [T],
        work: impl Fn(&'t T) -> R + Sync,
    ) -> Vec<R> {
        self.map_indices(items.len(), |index| work(&items[index]))
    }

    pub fn map_indices<R: Send>(&self, count: usize, work: impl Fn(usize) -> R + Sync) -> Vec<R> {
        let mut results = Vec::new();
        self.extend(&mut results, count, work);
        results
    }

    /// As `map_indices`, with the results appended to a list.
    pub fn extend<R: Send>(
        &self,
        results: &mut Vec<R>,
        count: usize,
        work: impl Fn(usize) -> R + Sync,
    ) {
        match self.pool() {
            Some(pool) => {
                pool.install(|| results.par_extend((0..count).into_par_iter().map(&work)))
            }
            None => results.extend((0..count).map(work)),
        }
    }

    /// As `map`, for items that the work consumes, such as disjoint slices of the output.
    pub fn map_owned<T: Send, R: Send>(
        &self,
        items: Vec<T>,
        work: impl Fn(T) -> R + Sync,
    ) -> Vec<R> {
        match self.pool() {
            Some(pool) => pool.install(|| items.into_par_iter().map(&work).collect()),
            None => items.into_iter().map(work).collect(),
        }
    }

    /// As `map_owned`, for work that mostly has nothing to return, such as problems found.
    pub fn flat_map_owned<T: Send, R: Send>(
        &self,
        items: Vec<T>,
        work: impl Fn(T) -> Vec<R> + Sync,
    ) -> Vec<R> {
        match self.pool() {
            Some(pool) => pool.install(|| items.into_par_iter().flat_map_iter(&work).collect()),
            None => items.into_iter().flat_map(work).collect(),
        }
    }

    pub fn join<A: Send, B: Send>(
        &self,
        a: impl FnOnce() -> A + Send,
        b: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        match self.pool() {
            Some(pool) => pool.join(a, b),
            None => (a(), b()),
        }
    }

    /// Times a phase, from now until the result is dropped.
    #[must_use]
    pub fn span(&self, name: &'static str) -> impl Drop + '_ {
        struct Running<'w>(&'w Workers, &'static str, Instant);
        impl Drop for Running<'_> {
            fn drop(&mut self) {
                let span = Span { name: self.1, start: self.2, duration: self.2.elapsed() };
                self.0.spans.lock().unwrap_or_else(PoisonError::into_inner).push(span);
            }
        }
        Running(self, name, Instant::now())
    }

    pub fn into_spans(self) -> Vec<Span> {
        self.spans.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}
