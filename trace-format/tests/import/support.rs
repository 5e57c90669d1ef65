//! Imports a log from memory, and gives the outcome in forms that are easy to compare.

use std::fs;

use heapsmith_trace::{Event, ImportOptions, Imported, Trace, export, import};

#[derive(Debug)]
pub struct Outcome {
    pub imported: Imported,
    /// Such as `+24` and `-24`, `+24z` if zeroed, `+24/64` if aligned and `24>48` for a realloc.
    /// A thread other than the first precedes its calls, as in `1:+24`.
    pub calls: Vec<String>,
    pub exported: String,
}

impl Outcome {
    pub fn calls_in_short(&self) -> String {
        self.calls.join(" ")
    }

    pub fn remarks(&self) -> String {
        self.imported.remarks.join("\n")
    }
}

pub fn try_read(log: impl AsRef<[u8]>, options: &ImportOptions) -> Result<Outcome, String> {
    let folder = tempfile::tempdir().unwrap();
    let (source, destination) = (folder.path().join("log"), folder.path().join("t.hst"));
    fs::write(&source, log).unwrap();
    let imported = import(&source, &destination, options).map_err(|error| {
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1, "a failed import left a file");
        error.to_string()
    })?;
    let (trace, mut calls, mut text) = (Trace::open(&destination).unwrap(), Vec::new(), Vec::new());
    trace.events().read(usize::MAX, |event| calls.push(describe(event))).unwrap();
    export(&trace, &mut text).unwrap();
    Ok(Outcome { imported, calls, exported: String::from_utf8(text).unwrap() })
}

pub fn read(log: impl AsRef<[u8]>) -> Outcome {
    try_read(log, &ImportOptions::default()).unwrap()
}

fn describe(event: Event) -> String {
    let (thread, call) = match event {
        Event::Allocate { thread, request, .. } => {
            let suffix = match (request.zeroed, request.align_log2) {
                (true, _) => "z".to_owned(),
                (_, 0) => String::new(),
                (_, align_log2) => format!("/{}", 1_u64 << align_log2),
            };
            (thread, format!("+{}{suffix}", request.size))
        }
        Event::Reallocate { thread, old_size, size, .. } => (thread, format!("{old_size}>{size}")),
        Event::Free { thread, size, .. } => (thread, format!("-{size}")),
        _ => unreachable!(),
    };
    if thread.0 == 0 { call } else { format!("{}:{call}", thread.0) }
}
