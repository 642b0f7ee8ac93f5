//! Heeding Ctrl-C while the GIL is released.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use crate::raised;

/// Taking the GIL can mean a wait for another thread, so it is not done at every batch.
const INTERVAL: Duration = Duration::from_millis(100);

pub struct Watch {
    checked: Cell<Instant>,
    exception: RefCell<Option<PyErr>>,
}

impl Watch {
    /// Runs `work` without the GIL. An exception that stopped it is raised in place of its own outcome.
    pub fn over<T: Send>(py: Python, work: impl FnOnce(&Self) -> spanwise::Result<T> + Send) -> PyResult<T> {
        let outcome = py.detach(|| {
            let watch = Self { checked: Cell::new(Instant::now()), exception: RefCell::default() };
            let outcome = work(&watch);
            watch.exception.take().map_or(outcome.map_err(raised), Err)
        });
        PyErr::take(py).map_or(outcome, Err)
    }

    pub fn goes_on(&self) -> bool {
        if self.checked.get().elapsed() > INTERVAL {
            self.call(|py| py.check_signals());
            self.checked.set(Instant::now());
        }
        self.exception.borrow().is_none()
    }

    /// Runs Python code, unless an exception is already waiting.
    pub fn call(&self, code: impl FnOnce(Python) -> PyResult<()>) {
        if self.exception.borrow().is_none() {
            // The logger leaves behind what a handler raised, and Ctrl-C may have come while one ran.
            self.exception.replace(Python::attach(|py| PyErr::take(py).or_else(|| code(py).err())));
        }
    }
}
