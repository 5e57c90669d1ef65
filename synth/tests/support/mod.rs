//! Designs for made-up programs.

use heapsmith_synth::{Design, Goal, Profile};
use heapsmith_trace::{Origin, Request, ThreadId, Trace, TraceWriter};

/// For each `(size, live, rounds)`, the program frees and reallocates `live` objects `rounds`
/// times. All stay live at the end.
pub fn design_for(uses: &[(u64, usize, usize)], goal: Goal) -> Design {
    design_for_calls(goal, |writer| write_uses(writer, ThreadId(0), uses))
}

pub fn write_uses(writer: &mut TraceWriter, thread: ThreadId, uses: &[(u64, usize, usize)]) {
    for &(size, live, rounds) in uses {
        let mut objects = Vec::new();
        for _ in 0..rounds {
            objects.drain(..).for_each(|object| writer.free(thread, object).unwrap());
            objects
                .extend((0..live).map(|_| writer.allocate(thread, Request::plain(size)).unwrap()));
        }
    }
}

pub fn design_for_calls(goal: Goal, write: impl Fn(&mut TraceWriter)) -> Design {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.hst");
    let mut writer = TraceWriter::create(&path, &Origin::default()).unwrap();
    write(&mut writer);
    writer.finish().unwrap();
    Design::optimise(&Profile::of(&[Trace::open(&path).unwrap()]).unwrap(), goal)
}
