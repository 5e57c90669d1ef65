//! The yardstick for replay speed: a trace's calls made from an array decoded beforehand, touching
//! no object. On glibc it runs in a process of its own, for a fresh heap.

use std::ffi::c_void;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use heapsmith_trace::{Event, Trace};

use crate::commands::output_of;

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

/// An allocator's entry points.
pub struct Functions {
    pub malloc: unsafe extern "C" fn(usize) -> *mut c_void,
    pub calloc: unsafe extern "C" fn(usize, usize) -> *mut c_void,
    pub memalign: unsafe extern "C" fn(usize, usize) -> *mut c_void,
    pub realloc: unsafe extern "C" fn(*mut c_void, usize) -> *mut c_void,
    pub free: unsafe extern "C" fn(*mut c_void),
}

/// Prints the seconds that the loop took.
pub fn run(path: &Path) -> Result<()> {
    use libc::{calloc, free, malloc, memalign, realloc};
    println!(
        "{}",
        Calls::of(path)?.seconds_on(&Functions { malloc, calloc, memalign, realloc, free })?
    );
    Ok(())
}

pub struct Calls(Vec<(Function, u32, usize)>);

impl Calls {
    pub fn of(path: &Path) -> Result<Self> {
        let trace = Trace::open(path)?;
        let mut calls: Vec<(Function, u32, usize)> =
            Vec::with_capacity(trace.summary().calls() as usize);
        trace.events().read(usize::MAX, |event| {
            let (function, object, size) = match event {
                Event::Allocate { object, request, .. } => {
                    match (request.zeroed, request.align_log2) {
                        (true, _) => (Function::Calloc, object, request.size),
                        (false, 0) => (Function::Malloc, object, request.size),
                        (false, log2) => (Function::Memalign(log2), object, request.size),
                    }
                }
                Event::Reallocate { object, size, .. } => (Function::Realloc, object, size),
                Event::Free { object, .. } => (Function::Free, object, 0),
                _ => return,
            };
            calls.push((function, object.0, size.max(1) as usize));
        })?;
        Ok(Self(calls))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn seconds_on(&self, allocator: &Functions) -> Result<f64> {
        let objects = self.0.iter().map(|&(_, object, _)| object as usize + 1).max().unwrap_or(0);
        let mut blocks: Vec<*mut c_void> = vec![std::ptr::dangling_mut(); objects];

        let start = Instant::now();
        for &(function, object, size) in &self.0 {
            let block = &mut blocks[object as usize];
            // SAFETY: the reader has checked that only live objects are resized or freed, so `block`
            // then holds what the allocator last returned for this object.
            unsafe {
                match function {
                    Function::Malloc => *block = (allocator.malloc)(size),
                    Function::Free => (allocator.free)(*block),
                    Function::Calloc => *block = (allocator.calloc)(1, size),
                    Function::Memalign(log2) => *block = (allocator.memalign)(1 << log2, size),
                    Function::Realloc => *block = (allocator.realloc)(*block, size),
                }
            }
        }
        let seconds = start.elapsed().as_secs_f64();
        ensure!(blocks.iter().all(|block| !block.is_null()), "the allocator ran out of memory");
        Ok(seconds)
    }
}
