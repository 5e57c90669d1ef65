//! The yardstick for replay speed: a trace's calls made on glibc from an array decoded
//! beforehand, touching no object. It runs in a process of its own, for a fresh heap.

use std::ffi::c_void;
use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use heapsmith_trace::{Event, Trace};

use crate::support::output_of;

pub const ARGUMENT: &str = "plain-loop";

#[derive(Clone, Copy)]
enum Function {
    Malloc,
    Calloc,
    Memalign(u8),
    Realloc,
    Free,
}

/// Runs the loop in a new process.
pub fn seconds(trace: &Path) -> Result<f64> {
    Ok(output_of(Command::new(std::env::current_exe()?).arg(ARGUMENT).arg(trace))?
        .trim()
        .parse()?)
}

/// Prints the seconds that the loop took.
pub fn run(path: &Path) -> Result<()> {
    let trace = Trace::open(path)?;
    let mut calls: Vec<(Function, u32, usize)> =
        Vec::with_capacity(trace.summary().calls() as usize);
    trace.events().read(usize::MAX, |event| {
        let (function, object, size) = match event {
            Event::Allocate { object, request, .. } => match (request.zeroed, request.align_log2) {
                (true, _) => (Function::Calloc, object, request.size),
                (false, 0) => (Function::Malloc, object, request.size),
                (false, log2) => (Function::Memalign(log2), object, request.size),
            },
            Event::Reallocate { object, size, .. } => (Function::Realloc, object, size),
            Event::Free { object, .. } => (Function::Free, object, 0),
            _ => return,
        };
        calls.push((function, object.0, size as usize));
    })?;
    let objects = calls.iter().map(|&(_, object, _)| object as usize + 1).max().unwrap_or(0);
    let mut blocks: Vec<*mut c_void> = vec![std::ptr::dangling_mut(); objects];

    let start = Instant::now();
    for &(function, object, size) in &calls {
        let block = &mut blocks[object as usize];
        // SAFETY: the reader has checked that only live objects are resized or freed, so `block`
        // then holds what glibc last returned for this object.
        unsafe {
            match function {
                Function::Malloc => *block = libc::malloc(size),
                Function::Free => libc::free(*block),
                Function::Calloc => *block = libc::calloc(1, size),
                Function::Memalign(log2) => *block = libc::memalign(1 << log2, size),
                Function::Realloc => *block = libc::realloc(*block, size),
            }
        }
    }
    black_box(&blocks);
    println!("{}", start.elapsed().as_secs_f64());
    Ok(())
}
