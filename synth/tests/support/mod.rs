//! Designs for made-up programs.

use heapsmith_synth::{Design, Goal, Profile};
use heapsmith_trace::{Origin, Request, ThreadId, Trace, TraceWriter};

/// For each `(size, live, rounds)`, the program frees and reallocates `live` objects `rounds`
/// times. All stay live at the end.
pub fn design_for(uses: &[(u64, usize, usize)], goal: Goal) -> Design {
    let folder = tempfile::tempdir().unwrap();
    let (path, thread) = (folder.path().join("t.hst"), ThreadId(0));
    let mut writer = TraceWriter::create(&path, &Origin::default()).unwrap();
    for &(size, live, rounds) in uses {
        let mut objects = Vec::new();
        for _ in 0..rounds {
            objects.drain(..).for_each(|object| writer.free(thread, object).unwrap());
            objects
                .extend((0..live).map(|_| writer.allocate(thread, Request::plain(size)).unwrap()));
        }
    }
    writer.finish().unwrap();
    Design::optimise(&Profile::of(&[Trace::open(&path).unwrap()]).unwrap(), goal)
}
