//! Limits a search by processor time. libFuzzer's own limits are in whole seconds of real time.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::children::{ITIMER_PROF, SIGPROF};
use crate::probe;

/// libFuzzer ends its search on this signal.
const SIGUSR1: c_int = 10;
const TICK_MS: u64 = 20;
/// An input that takes longer is saved as a failure.
const LONGEST_INPUT_MS: u64 = 200;
/// libFuzzer runs all its seeds before it heeds the signal, so the last ones may have to be skipped.
const LONGEST_OVERRUN_MS: u64 = 1000;

static LIMIT_MS: AtomicU64 = AtomicU64::new(0);
static USED_MS: AtomicU64 = AtomicU64::new(0);
/// When the running input began, or `u64::MAX` between inputs.
static BEGUN_MS: AtomicU64 = AtomicU64::new(u64::MAX);

extern "C" {
    fn raise(signal: c_int) -> c_int;
}

pub fn start(limit_ms: u64) {
    LIMIT_MS.store(limit_ms, Relaxed);
    probe::set_handler(SIGPROF, Some(on_tick));
    probe::set_timer(ITIMER_PROF, TICK_MS, TICK_MS);
}

/// Runs one input, unless the search is long past its limit.
pub fn timed<T>(run: impl FnOnce() -> T) -> Option<T> {
    let used = USED_MS.load(Relaxed);
    if used > LIMIT_MS.load(Relaxed) + LONGEST_OVERRUN_MS {
        return None;
    }
    BEGUN_MS.store(used, Relaxed);
    let result = run();
    BEGUN_MS.store(u64::MAX, Relaxed);
    Some(result)
}

extern "C" fn on_tick(_: c_int, _: *mut c_void, _: *mut c_void) {
    let used = USED_MS.fetch_add(TICK_MS, Relaxed) + TICK_MS;
    let begun = BEGUN_MS.load(Relaxed);
    if used.saturating_sub(begun) > LONGEST_INPUT_MS {
        BEGUN_MS.store(u64::MAX, Relaxed);
        std::process::abort();
    }
    if used >= LIMIT_MS.load(Relaxed) {
        // SAFETY: it is safe in a signal handler.
        unsafe { raise(SIGUSR1) };
    }
}
