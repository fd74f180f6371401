//! Tidying up when a signal ends the process, since no destructor runs then.

use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::{fs, io, thread};

type Actions = BTreeMap<u64, Box<dyn FnOnce() + Send>>;

static ACTIONS: Mutex<Actions> = Mutex::new(BTreeMap::new());

static OWNS_SIGNALS: Once = Once::new();

/// Says that this process is gpuld's own. In another program, the library must leave signals alone
/// and keep no thread.
pub fn own_signals() {
    OWNS_SIGNALS.call_once(|| {});
}

fn owns_signals() -> bool {
    OWNS_SIGNALS.is_completed()
}

/// Dropping it withdraws its action.
pub struct Guard(u64);

impl Drop for Guard {
    fn drop(&mut self) {
        actions().remove(&self.0);
    }
}

/// Runs `create`, which returns something and the action that undoes it. A signal cannot fall between
/// the two. Actions run newest first.
pub fn guard<T, Undo: FnOnce() + Send + 'static>(
    create: impl FnOnce() -> io::Result<(T, Undo)>,
) -> io::Result<(T, Guard)> {
    static WATCHING: Once = Once::new();
    if owns_signals() {
        WATCHING.call_once(watch);
    }
    let mut actions = actions();
    let (made, undo) = create()?;
    let key = actions.last_key_value().map_or(0, |(key, _)| key + 1);
    actions.insert(key, Box::new(undo));
    Ok((made, Guard(key)))
}

/// Runs a few system calls that a signal must not come between. This needs no thread, so it costs
/// next to nothing, but it holds only while no other thread is there to take the signal.
pub fn postpone<T>(run: impl FnOnce() -> T) -> T {
    let _keeps_the_watcher_waiting = actions();
    let old = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK);
    let result = run();
    let _ = old.and_then(|old| old.thread_set_mask());
    result
}

/// Makes a write past `ulimit -f` an error like a full disk, and not the end of the process.
pub fn survive_size_limit() {
    static DONE: Once = Once::new();
    if owns_signals() {
        DONE.call_once(|| drop(signal_hook::flag::register(SIGXFSZ, Arc::default())));
    }
}

/// A process inherits an ignored `SIGCHLD`, and the kernel then throws away the exit status of
/// each child.
pub fn hear_from_children() {
    // SAFETY: this sets no handler, and the old one is not looked at.
    #[allow(unsafe_code)]
    let _ = unsafe { nix::sys::signal::signal(Signal::SIGCHLD, SigHandler::SigDfl) };
}

/// Undoes all that is guarded, and runs `end`. The lock is held meanwhile, which stops the other
/// threads from starting anything new.
pub(super) fn tidy_up_and(end: impl FnOnce()) {
    let mut actions = actions();
    std::mem::take(&mut *actions).into_values().rev().for_each(|undo| undo());
    end();
}

fn actions() -> MutexGuard<'static, Actions> {
    ACTIONS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Without a thread to spare, signals keep their usual effect.
fn watch() {
    survive_size_limit();
    let Ok(mut signals) = Signals::new([0; 0]) else { return };
    let handle = signals.handle();
    let watcher = thread::Builder::new().spawn(move || {
        if let Some(signal) = signals.forever().next() {
            tidy_up_and(|| drop(signal_hook::low_level::emulate_default_handler(signal)));
        }
    });
    if watcher.is_ok() {
        let ignored = ignored_signals().unwrap_or(0);
        for signal in
            [SIGHUP, SIGINT, SIGTERM].into_iter().filter(|number| ignored >> (number - 1) & 1 == 0)
        {
            let _ = handle.add_signal(signal);
        }
    }
}

/// A signal that our parent has us ignore, as `nohup` does, stays ignored.
fn ignored_signals() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    u64::from_str_radix(mask.trim(), 16).ok()
}

#[cfg(test)]
mod tests {
    use signal_hook::consts::SIGUSR1;
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    #[test]
    fn a_postponed_signal_arrives_afterwards() {
        let arrived = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register(SIGUSR1, arrived.clone()).unwrap();
        super::postpone(|| {
            signal_hook::low_level::raise(SIGUSR1).unwrap();
            assert!(!arrived.load(SeqCst));
        });
        assert!(arrived.load(SeqCst));
    }
}
