//! The worker threads. A sentence forks and joins about a hundred times in a few milliseconds, and waking a sleeping
//! thread takes tens of microseconds, so workers spin briefly after a job before they sleep.

use std::cell::Cell;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::simd::denormals::FlushDenormals;
use crate::error::{Error, Result};

const SPIN_TIME: Duration = Duration::from_millis(1);
const SPINS_BETWEEN_YIELDS: u32 = 128;

struct Job<'a>(&'a (dyn Fn() + Sync));

#[derive(Default)]
struct Shared {
    /// Counts the jobs posted.
    posted: AtomicUsize,
    /// The open job, or null.
    job: AtomicPtr<Job<'static>>,
    /// How many workers may be looking at `job`.
    inside: AtomicUsize,
    /// Whether a caller holds the workers.
    taken: AtomicBool,
    panicked: AtomicBool,
    closing: AtomicBool,
}

pub struct Pool {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
    /// The process that started the workers, if there are any.
    process: Option<u32>,
}

impl Pool {
    /// `threads` counts the caller, who works too.
    pub fn new(threads: usize) -> Result<Self> {
        let process = (threads > 1).then(std::process::id);
        let mut pool = Self { shared: Arc::default(), workers: Vec::new(), process };
        for number in 1..threads {
            let shared = Arc::clone(&pool.shared);
            let worker = thread::Builder::new().name("spanwise".into()).spawn(move || work(&shared, number));
            pool.workers.push(worker.map_err(|cause| Error::new(format!("cannot start {threads} threads: {cause}")))?);
        }
        Ok(pool)
    }

    pub fn threads(&self) -> usize {
        self.workers.len() + 1
    }

    /// Runs `task` on every item, each on whichever thread is free. While another caller holds the workers, this one
    /// does its own work.
    pub fn for_each<T>(&self, items: impl Iterator<Item = T> + Send, task: impl Fn(T) + Sync) {
        let alone = self.workers.is_empty() || items.size_hint().1.is_some_and(|count| count < 2);
        let items = Mutex::new(items);
        let next = || items.lock().unwrap_or_else(PoisonError::into_inner).next();
        let drain = || std::iter::from_fn(next).for_each(&task);
        if alone || self.shared.taken.swap(true, SeqCst) { drain() } else { self.share(&drain) }
    }

    /// Like `for_each`, for items that gain from following their neighbour on one thread. Each thread goes through a
    /// stretch of them, then takes from the far ends of the others' stretches, since cores seldom keep the same pace.
    pub fn for_each_in_stretches<T: Send>(&self, items: Vec<T>, task: impl Fn(T) + Sync) {
        #[repr(align(128))]
        struct Stretch<T>(Mutex<VecDeque<T>>);
        let (len, count, mut items) = (items.len(), self.threads().min(items.len()), items.into_iter());
        let cut = |index| items.by_ref().take((index + 1) * len / count - index * len / count).collect();
        let stretches: Vec<_> = (0..count).map(cut).map(|items| Stretch(Mutex::new(items))).collect();
        let open = |index: usize| stretches[index % count].0.lock().unwrap_or_else(PoisonError::into_inner);
        self.for_each(0..count, |own| {
            std::iter::from_fn(|| open(own).pop_front()).for_each(&task);
            (own + 1..own + count).for_each(|other| std::iter::from_fn(|| open(other).pop_back()).for_each(&task));
        });
    }

    fn share(&self, drain: &(dyn Fn() + Sync)) {
        let shared = &*self.shared;
        let job = Job(drain);
        shared.job.store(ptr::from_ref(&job).cast::<Job<'static>>().cast_mut(), SeqCst);
        shared.posted.fetch_add(1, SeqCst);
        self.wake();
        let own_part = catch_unwind(AssertUnwindSafe(drain));
        shared.job.store(ptr::null_mut(), SeqCst);
        while !spin_until(|| shared.inside.load(SeqCst) == 0) && !self.is_inherited() {}
        let worker_panicked = shared.panicked.swap(false, SeqCst);
        shared.taken.store(false, SeqCst);
        if let Err(panic) = own_part {
            std::panic::resume_unwind(panic);
        }
        assert!(!worker_panicked, "a kernel panicked on a worker thread");
    }

    /// A forked child has the workers' handles and their last state, but not their threads.
    fn is_inherited(&self) -> bool {
        self.process.is_some_and(|process| process != std::process::id())
    }

    fn wake(&self) {
        self.workers.iter().for_each(|worker| worker.thread().unpark());
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if self.is_inherited() {
            return self.workers.drain(..).for_each(std::mem::forget);
        }
        self.shared.closing.store(true, SeqCst);
        self.shared.posted.fetch_add(1, SeqCst);
        self.wake();
        for worker in self.workers.drain(..) {
            // A worker catches its kernels' panics, so there is nothing to report.
            let _ = worker.join();
        }
    }
}

/// Spins for a moment, then offers the core to others. Says whether `done` came true.
fn spin_until(done: impl Fn() -> bool) -> bool {
    for _ in 0..SPINS_BETWEEN_YIELDS {
        if done() {
            return true;
        }
        std::hint::spin_loop();
    }
    thread::yield_now();
    false
}

thread_local!(static WORKER_NUMBER: Cell<usize> = const { Cell::new(0) });

/// Counted from 1; 0 on any other thread.
pub fn worker_number() -> usize {
    WORKER_NUMBER.get()
}

fn work(shared: &Shared, number: usize) {
    WORKER_NUMBER.set(number);
    let _flush = FlushDenormals::new();
    let mut seen = 0;
    loop {
        let idle_since = Instant::now();
        while !spin_until(|| shared.posted.load(SeqCst) != seen) {
            if idle_since.elapsed() > SPIN_TIME {
                thread::park();
            }
        }
        seen = shared.posted.load(SeqCst);
        if shared.closing.load(SeqCst) {
            return;
        }
        shared.inside.fetch_add(1, SeqCst);
        // SAFETY: `share` clears `job` and then waits for `inside` to reach zero before its job goes out of scope,
        // and `inside` was raised before this load.
        if let Some(job) = unsafe { shared.job.load(SeqCst).as_ref() }
            && catch_unwind(AssertUnwindSafe(job.0)).is_err()
        {
            shared.panicked.store(true, SeqCst);
        }
        shared.inside.fetch_sub(1, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_runs_once_under_several_callers() {
        let pool = Pool::new(3).unwrap();
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    let mut counts = [0; 17];
                    (0..300).for_each(|_| pool.for_each(counts.iter_mut(), |count| *count += 1));
                    (0..300).for_each(|_| pool.for_each_in_stretches(counts.iter_mut().collect(), |count| *count += 1));
                    assert_eq!(counts, [600; 17]);
                });
            }
        });
    }

    #[test]
    fn a_panic_reaches_the_caller_and_the_pool_lives_on() {
        let pool = Pool::new(2).unwrap();
        assert!(catch_unwind(AssertUnwindSafe(|| pool.for_each(0..50, |item| assert_ne!(item, 25)))).is_err());
        let total = AtomicUsize::new(0);
        pool.for_each(0..50, |item| _ = total.fetch_add(item, SeqCst));
        assert_eq!(total.into_inner(), 1225);
    }
}
