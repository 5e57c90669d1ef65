//! What a program has printed into a file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

/// A metric is looked for in so much of each stream's end.
const TAIL_BYTES: u64 = 1 << 20;

/// Its last MiB, as text.
pub fn tail(mut file: &File) -> io::Result<String> {
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
