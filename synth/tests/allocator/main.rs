//! The generated C, compiled and run. The programs are in `tests/c`.

mod freestanding;
mod linux;
mod loader;
mod misuse;
mod processes;
#[path = "../support/mod.rs"]
mod support;
mod threads;
mod tools;
