//! Builds strings on several threads, and shows that glibc holds none of them.

mod heapsmith;
#[cfg(test)]
mod tests;

use std::thread;

#[global_allocator]
static HEAP: heapsmith::Heapsmith = heapsmith::Heapsmith;

/// glibc's `struct mallinfo2`.
#[repr(C)]
struct GlibcUsage {
    _before: [usize; 4],
    mapped_bytes: usize,
    _between: [usize; 2],
    heap_bytes: usize,
    _after: [usize; 2],
}

unsafe extern "C" {
    safe fn mallinfo2() -> GlibcUsage;
}

fn lines() -> Vec<String> {
    (0..100_000).map(|index| format!("{index:0$}", index % 200)).collect()
}

fn main() {
    let workers: Vec<_> = (0..4).map(|_| thread::spawn(lines)).collect();
    let lines: Vec<String> =
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect();
    let glibc = mallinfo2();
    println!("characters: {}", lines.iter().map(String::len).sum::<usize>());
    println!("bytes from glibc: {}", glibc.heap_bytes + glibc.mapped_bytes);
}
