//! Any input is either refused or gives a trace that every reader takes and that survives export
//! and import. The checks panic otherwise. libFuzzer and the seeded tests both drive them.

mod sealing;

use std::fs;
use std::path::Path;

use heapsmith_reports::{info_json, info_text};
use heapsmith_sites::Usage;
use heapsmith_trace::{ImportOptions, Trace, export, import};

pub use sealing::{seal, unseal};

/// Returns whether the log was accepted.
pub fn check_log(bytes: &[u8]) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let (log, path) = (folder.path().join("log"), folder.path().join("imported.hst"));
    fs::write(&log, bytes).unwrap();
    let mut options = ImportOptions::default();
    options.guess = bytes.len() % 2 == 1;
    let Ok(imported) = import(&log, &path, &options) else {
        assert!(!path.exists());
        return false;
    };
    let trace = Trace::open(&path).unwrap();
    assert_eq!(trace.summary(), &imported.summary);
    trace.verify().unwrap();
    check_sound_trace(&trace, folder.path());
    true
}

/// Returns whether the trace was accepted.
pub fn check_trace(bytes: &[u8]) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("given.hst");
    fs::write(&path, bytes).unwrap();
    let Ok(trace) = Trace::salvage(&path) else { return false };
    if trace.verify().is_err() {
        assert!(Usage::of(&trace, &[]).is_err());
        return false;
    }
    check_sound_trace(&trace, folder.path());
    true
}

fn check_sound_trace(trace: &Trace, folder: &Path) {
    let usage = Usage::of(trace, &[]).unwrap();
    info_json(trace, &usage, &[], 3);
    let report = info_text(trace, &usage, &[], 3);
    assert!(!report.contains(|character: char| character.is_control() && character != '\n'));

    // A hand-made trace may define a stack twice or name an idle thread, which one import tidies.
    let tidy = through_text(trace, &folder.join("tidy.hst"));
    let totals = |trace: &Trace| (trace.summary().calls(), trace.summary().peak_live_bytes);
    assert_eq!(totals(&tidy), totals(trace));
    assert_eq!(text_of(&through_text(&tidy, &folder.join("again.hst"))), text_of(&tidy));
}

fn text_of(trace: &Trace) -> String {
    let mut text = Vec::new();
    export(trace, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

fn through_text(trace: &Trace, path: &Path) -> Trace {
    let text = path.with_extension("txt");
    fs::write(&text, text_of(trace)).unwrap();
    import(&text, path, &ImportOptions::default()).unwrap();
    Trace::open(path).unwrap()
}
