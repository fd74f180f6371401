//! The threads and the clock of one link.
//!
//! Starting threads costs more than a whole small link, so there are none until [`Workers::expect`]
//! learns of enough work. Results always come back in input order, which keeps the output and the
//! messages independent of the thread count.

use rayon::prelude::*;
use std::num::NonZeroUsize;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// Below this many input bytes a link stays on the calling thread.
const PARALLEL_THRESHOLD: usize = 2 << 20;
/// More threads than this only get in each other's way, whatever `--threads` says.
const MOST_THREADS_PER_CORE: usize = 4;
/// A thread takes at most this many items at a time. Costly items tend to be neighbours, and the thread
/// that took them all would finish alone.
const LONGEST_SHARE: usize = 32;
/// As much as a main thread has, so that an input that links there links on any thread.
const STACK_SIZE: usize = 8 << 20;

/// When this is dropped, all its threads have ended.
pub struct Workers {
    limit: Option<NonZeroUsize>,
    pool: OnceLock<Option<Pool>>,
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
                let cores = thread::available_parallelism().map_or(1, usize::from);
                let count = self
                    .limit
                    .map_or(cores, |limit| limit.get().min(cores * MOST_THREADS_PER_CORE));
                (count > 1).then(|| Pool::start(count))?
            });
        }
    }

    fn pool(&self) -> Option<&rayon::ThreadPool> {
        Some(&self.pool.get()?.as_ref()?.scheduler)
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

    /// As `map`, for items that are each worth a thread, such as the runs of a compiler.
    pub fn map_slow<T: Sync, R: Send>(&self, items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
        self.expect(if items.len() > 1 { usize::MAX } else { 0 });
        match self.pool() {
            Some(pool) => pool.install(|| items.par_iter().with_max_len(1).map(&work).collect()),
            None => items.iter().map(work).collect(),
        }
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
            Some(pool) => pool.install(|| {
                results
                    .par_extend((0..count).into_par_iter().with_max_len(LONGEST_SHARE).map(&work))
            }),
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
            Some(pool) => pool
                .install(|| items.into_par_iter().with_max_len(LONGEST_SHARE).map(&work).collect()),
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
            Some(pool) => pool.install(|| {
                items.into_par_iter().with_max_len(LONGEST_SHARE).flat_map_iter(&work).collect()
            }),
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

/// The order of the fields matters: dropping `scheduler` tells the threads to end.
struct Pool {
    scheduler: rayon::ThreadPool,
    _threads: Threads,
}

impl Pool {
    fn start(count: usize) -> Option<Self> {
        let mut threads = Threads(Vec::new());
        let builder = rayon::ThreadPoolBuilder::new().num_threads(count).spawn_handler(|worker| {
            threads.0.push(thread::Builder::new().stack_size(STACK_SIZE).spawn(|| worker.run())?);
            Ok(())
        });
        Some(Self { scheduler: builder.build().ok()?, _threads: threads })
    }
}

/// Waits for the threads, which rayon does not. A program may unload the library after a call.
struct Threads(Vec<JoinHandle<()>>);

impl Drop for Threads {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|thread| drop(thread.join()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::OnceCell;
    use std::sync::Arc;

    fn started(limit: usize) -> Workers {
        let workers = Workers::new(NonZeroUsize::new(limit));
        workers.expect(PARALLEL_THRESHOLD);
        workers
    }

    #[test]
    fn the_threads_have_ended_after_the_drop() {
        thread_local!(static HELD: OnceCell<Arc<()>> = const { OnceCell::new() });
        let (workers, token) = (started(3), Arc::new(()));
        workers.pool().unwrap().broadcast(|_| HELD.with(|held| held.set(token.clone()).unwrap()));
        assert_eq!(Arc::strong_count(&token), 4);
        drop(workers);
        assert_eq!(Arc::strong_count(&token), 1);
    }

    #[test]
    fn an_absurd_limit_starts_few_threads() {
        let cores = thread::available_parallelism().unwrap().get();
        assert_eq!(started(usize::MAX).count(), cores * MOST_THREADS_PER_CORE);
    }
}
