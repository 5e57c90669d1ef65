//! The demo's cache misses, which need a trace with accesses.

use std::path::Path;

use anyhow::Result;
use heapsmith_reports::misses_text;
use heapsmith_simulator::{Comparer, Contender, Options};
use heapsmith_trace::Trace;

use crate::compare::compare;

const STORED: &[u8] = include_bytes!("../../traces/lua-list.hst");

/// Writes a trace that was recorded earlier, and says what it is.
pub fn unpack_stored(path: &Path) -> Result<&'static str> {
    std::fs::write(path, STORED)?;
    Ok("No access tracer is ready (see `heapsmith doctor`), so these are from a stored recording \
        of Lua walking a list, which the generated allocator was not made for.\n")
}

pub fn table(trace: &Path, contenders: &[Contender]) -> Result<String> {
    let mut options = Options::default();
    options.timing = false;
    Ok(misses_text(&compare(&Comparer::new(options)?, Trace::open(trace)?, contenders)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_trace_gives_misses_from_every_access() {
        let file = tempfile::NamedTempFile::new().unwrap();
        unpack_stored(file.path()).unwrap();
        let text = table(file.path(), &Contender::parse_list("tlsf").unwrap()).unwrap();
        assert!(
            text.contains("from recorded object accesses") && text.contains("143,154"),
            "{text}"
        );
    }
}
