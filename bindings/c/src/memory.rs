//! JavaScript has no `malloc` of its own in a WebAssembly module's memory.

use std::ptr;

/// At least `bytes` zeros, aligned for any argument.
#[unsafe(no_mangle)]
pub extern "C" fn spanwise_allocate(bytes: usize) -> *mut u64 {
    Box::into_raw(vec![0_u64; bytes.div_ceil(8)].into_boxed_slice()).cast()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn spanwise_release(start: *mut u64, bytes: usize) {
    // SAFETY: the caller gives back what `spanwise_allocate` gave for these bytes.
    drop(unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(start, bytes.div_ceil(8))) });
}
