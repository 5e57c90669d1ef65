//! Call stacks and mappings are read back as they were written.

use std::fs::{self, File};

use heapsmith_trace::{
    Event, Frame, FrameId, Location, MappingId, Module, Origin, Request, StackId, ThreadId, Trace,
    TraceWriter,
};
use rand::prelude::*;

const MAIN: ThreadId = ThreadId(0);

#[test]
fn a_file_that_ends_anywhere_has_the_stacks_of_its_events() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.hst");
    let file = File::create(&path).unwrap();
    let mut writer = TraceWriter::in_place(file, &path, &Origin::default()).unwrap();
    let shortest = fs::metadata(&path).unwrap().len() as usize;
    let mut random = StdRng::seed_from_u64(3);
    let mut written: Vec<Vec<(String, u64)>> = Vec::new();
    for call in 0..60 {
        let places: Vec<(String, u64)> = (0..random.random_range(0..6))
            .map(|_| (format!("lib{}", random.random_range(0..3)), random.random_range(0..4) << 40))
            .collect();
        let table = writer.stacks();
        let mut frames = Vec::new();
        for (path, offset) in &places {
            let module = table.module(Module::new(path, "ab12")).unwrap();
            frames.push(table.frame(Frame { module, offset: *offset }).unwrap());
        }
        let stack = table.stack(frames);
        writer.allocate_from(stack, MAIN, Request::plain(1)).unwrap();
        written.push(places);
        if call % 10 == 9 {
            writer.flush().unwrap();
        }
    }
    let inlined = vec![Location::new("in\nner<é>", "a.c", 7), Location::new("outer", "", 0)];
    writer.stacks().name(FrameId(1), inlined.clone());
    writer.flush().unwrap();
    drop(writer);

    let whole = fs::read(&path).unwrap();
    for length in shortest..=whole.len() {
        fs::write(&path, &whole[..length]).unwrap();
        let trace = Trace::open(&path).unwrap();
        let stacks = trace.call_stacks().unwrap();
        let place = |frame: FrameId| {
            let Frame { module, offset } = stacks.frames()[frame.0 as usize];
            (stacks.modules()[module.0 as usize].path.clone(), offset)
        };
        let mut read: Vec<Vec<_>> = Vec::new();
        let keep = |event| {
            let Event::Allocate { stack, .. } = event else { unreachable!() };
            read.push(stacks.frames_of(stack).into_iter().map(place).collect());
        };
        trace.events().read(usize::MAX, keep).unwrap();
        assert!(trace.summary().truncated && written.starts_with(&read), "{length}");
        if length == whole.len() {
            assert_eq!((read.len(), stacks.modules().len(), stacks.frames().len()), (60, 3, 12));
            assert_eq!(stacks.locations(FrameId(1)), inlined);
        }
    }
}

#[test]
fn mappings_are_counted_apart_from_calls() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.hst");
    let mut writer = TraceWriter::create(&path, &Origin::default()).unwrap();
    let head = writer.map(StackId::NONE, MAIN, 100, false).unwrap();
    writer.map(StackId::NONE, MAIN, 5000, true).unwrap();
    writer.allocate(MAIN, Request::plain(1)).unwrap();
    let tail = writer.split(MAIN, head, 30).unwrap();
    writer.unmap(MAIN, head).unwrap();
    writer.remap(MAIN, tail, 150).unwrap();
    assert!(writer.unmap(MAIN, head).is_err() && writer.unmap(MAIN, MappingId(9)).is_err());
    assert!(writer.split(MAIN, tail, 150).is_err());
    assert!(writer.allocate_from(StackId(1), MAIN, Request::plain(1)).is_err());
    let summary = writer.finish().unwrap();
    assert_eq!((summary.calls(), summary.mappings, summary.peak_mapped_bytes), (1, 2, 150));

    let trace = Trace::open(&path).unwrap();
    assert_eq!(trace.events().read(usize::MAX, |_| ()).unwrap(), 1);
    let mut calls = Vec::new();
    let tell = |event| {
        calls.push(match event {
            Event::Map { mapping, size, reserved, .. } => {
                format!("{}={size},{reserved}", mapping.0)
            }
            Event::Split { mapping, at, tail, .. } => format!("{}|{at}|{}", mapping.0, tail.0),
            Event::Remap { old_size, size, .. } => format!("{old_size}>{size}"),
            Event::Unmap { size, .. } => format!("-{size}"),
            _ => "call".into(),
        })
    };
    trace.events().with_mappings().read(usize::MAX, tell).unwrap();
    assert_eq!(calls.join(" "), "0=100,false 1=5000,true call 0|30|2 -30 70>150");
}
