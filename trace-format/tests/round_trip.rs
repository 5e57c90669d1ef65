//! What is written is read back, and damage never goes unnoticed.

use std::fs;
use std::path::Path;

use heapsmith_trace::{Event, ObjectId, Origin, Problem, Request, ThreadId, Trace, TraceWriter};
use rand::prelude::*;

#[derive(Debug, PartialEq)]
enum Call {
    Allocate(ThreadId, ObjectId, Request),
    Reallocate(ThreadId, ObjectId, u64, u64),
    Free(ThreadId, ObjectId, u64),
}

fn write_random(path: &Path, count: u32) -> (TraceWriter, Vec<Call>) {
    let mut random = StdRng::seed_from_u64(7);
    let mut writer = TraceWriter::create(path, &Origin::new(vec!["a b".into()], "test")).unwrap();
    let (mut calls, mut live) = (Vec::new(), Vec::<(ObjectId, u64)>::new());
    for index in 0..count {
        let thread = ThreadId(if index < 3 { index } else { random.random_range(0..3) });
        let size = random.random::<u64>() >> random.random_range(28..64);
        let choice = random.random_range(0..10);
        if choice < 5 || live.is_empty() {
            let request = [Request::zeroed(size), Request::aligned(size, 12), Request::plain(size)]
                [choice.min(2)];
            let object = writer.allocate(thread, request).unwrap();
            live.push((object, size));
            calls.push(Call::Allocate(thread, object, request));
            continue;
        }
        let (object, old_size) = live.swap_remove(random.random_range(0..live.len()));
        if choice == 5 {
            writer.reallocate(thread, object, size).unwrap();
            live.push((object, size));
            calls.push(Call::Reallocate(thread, object, old_size, size));
        } else {
            writer.free(thread, object).unwrap();
            calls.push(Call::Free(thread, object, old_size));
        }
    }
    (writer, calls)
}

fn read(trace: &Trace) -> Vec<Call> {
    let (mut calls, mut events) = (Vec::new(), trace.events());
    let mut keep = |event| {
        calls.push(match event {
            Event::Allocate { thread, object, request, .. } => {
                Call::Allocate(thread, object, request)
            }
            Event::Reallocate { thread, object, old_size, size, .. } => {
                Call::Reallocate(thread, object, old_size, size)
            }
            Event::Free { thread, object, size, .. } => Call::Free(thread, object, size),
            _ => unreachable!(),
        })
    };
    while events.read(999, &mut keep).unwrap() > 0 {}
    calls
}

#[test]
fn events_survive_many_chunks() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.hst");
    let (writer, calls) = write_random(&path, 400_000);
    let summary = writer.finish().unwrap();
    let trace = Trace::open(&path).unwrap();
    assert!(read(&trace) == calls);
    assert_eq!(trace.summary(), &summary);
    assert_eq!((summary.calls(), summary.threads, summary.truncated), (400_000, 3, false));
    assert_eq!(trace.origin().command, ["a b"]);
}

#[test]
fn every_flipped_bit_and_every_cut_is_reported() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.hst");
    write_random(&path, 60).0.finish().unwrap();
    let good = fs::read(&path).unwrap();
    for bit in 0..good.len() * 8 {
        let mut bad = good.clone();
        bad[bit / 8] ^= 1 << (bit % 8);
        fs::write(&path, bad).unwrap();
        let problem = Trace::open(&path).and_then(|trace| trace.verify()).unwrap_err().problem;
        assert!(
            matches!(problem, Problem::Corrupt { .. } | Problem::NotATrace),
            "bit {bit}: {problem}"
        );
    }
    for length in 1..good.len() {
        fs::write(&path, &good[..length]).unwrap();
        assert!(matches!(Trace::open(&path).unwrap_err().problem, Problem::Cut), "length {length}");
    }
}

#[test]
fn a_damaged_trace_is_salvaged_to_its_last_whole_chunk() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.hst");
    let (writer, calls) = write_random(&path, 400_000);
    writer.finish().unwrap();
    let whole = fs::read(&path).unwrap();
    assert!(!Trace::salvage(&path).unwrap().summary().truncated);
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for damaged in [&whole[..whole.len() / 2], &flipped] {
        fs::write(&path, damaged).unwrap();
        let trace = Trace::salvage(&path).unwrap();
        let kept = read(&trace);
        assert!(trace.summary().truncated && !kept.is_empty() && calls.starts_with(&kept));
        assert_eq!(trace.summary().calls(), kept.len() as u64);
    }
}

#[test]
fn an_unfinished_trace_opens_as_truncated_and_spares_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.hst");
    fs::write(&path, "good").unwrap();
    let (writer, calls) = write_random(&path, 400_000);
    let partial = fs::read_dir(&folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .find(|other| *other != path);
    let trace = Trace::open(&partial.unwrap()).unwrap();
    let kept = read(&trace);
    assert!(trace.summary().truncated && !kept.is_empty() && calls.starts_with(&kept));
    drop(writer);
    assert_eq!(fs::read_to_string(&path).unwrap(), "good");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn impossible_events_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = TraceWriter::create(&folder.path().join("t.hst"), &Origin::default()).unwrap();
    assert!(writer.free(ThreadId(0), ObjectId(0)).is_err());
    assert!(writer.allocate(ThreadId(5), Request::plain(1)).is_err());
    assert!(writer.allocate(ThreadId(0), Request::plain(u64::MAX)).is_err());
    assert!(writer.allocate(ThreadId(0), Request::aligned(1, 64)).is_err());
    assert_eq!(writer.summary().calls(), 0);
}
