//! The file header and the checksummed, compressed chunks that follow it.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;

use crate::Problem;

/// The first bytes of every trace.
pub const MAGIC: [u8; 8] = *b"\x89HST\r\n\x1a\n";
/// Each version only adds to the one before, so one reader serves them all.
const VERSION: u32 = 3;
pub(crate) const HEADER_BYTES: u64 = 24;
const CHUNK_HEADER_BYTES: usize = 20;
const MAX_CHUNK_BYTES: usize = 16 << 20;
pub(crate) const CHUNK_TARGET_BYTES: usize = 512 << 10;
const COMPRESSION_LEVEL: i32 = 3;

pub(crate) type Tag = [u8; 4];
pub(crate) const ORIGIN: Tag = *b"ORIG";
pub(crate) const EVENTS: Tag = *b"EVTS";
pub(crate) const MODULES: Tag = *b"MODS";
pub(crate) const FRAMES: Tag = *b"FRMS";
pub(crate) const STACKS: Tag = *b"STKS";
pub(crate) const NAMES: Tag = *b"NAME";
/// In lower case, since a reader may pass over it.
pub(crate) const ACCESSES: Tag = *b"accs";
/// The summary has it too, but comes only at the end.
pub(crate) const ALLOCATOR: Tag = *b"aloc";
pub(crate) const SUMMARY: Tag = *b"SUMM";

/// `summary_offset` stays 0 until the trace is finished. That tells a recording that was
/// interrupted, which is usable, from a finished file that has since lost its end.
pub(crate) fn header(summary_offset: u64) -> Vec<u8> {
    sealed([&MAGIC[..], &VERSION.to_le_bytes(), &summary_offset.to_le_bytes()].concat())
}

/// Checks the header and returns the offset of the summary, if the trace was finished.
pub(crate) fn read_header(file: &File) -> Result<Option<u64>, Problem> {
    let mut bytes = [0; HEADER_BYTES as usize];
    let length = file.read_at(&mut bytes, 0).map_err(Problem::Read)?;
    if length == 0 {
        return Err(Problem::Empty);
    }
    if !MAGIC.starts_with(&bytes[..length.min(MAGIC.len())]) {
        return Err(Problem::NotATrace);
    }
    if length < bytes.len() {
        return Err(Problem::Cut);
    }
    check_seal(&bytes, 0)?;
    let version = u32::from_le_bytes(field(&bytes, 8));
    if !(1..=VERSION).contains(&version) {
        return Err(Problem::TooNew(format!("format version {version}")));
    }
    Ok(Some(u64::from_le_bytes(field(&bytes, 12))).filter(|&offset| offset != 0))
}

pub(crate) fn write_chunk(out: &mut impl Write, tag: Tag, payload: &[u8]) -> io::Result<()> {
    let packed = zstd::bulk::compress(payload, COMPRESSION_LEVEL)?;
    if payload.len().max(packed.len()) > MAX_CHUNK_BYTES {
        return Err(io::Error::other("a chunk is over the limit of 16 MiB"));
    }
    let fields = [
        tag,
        (packed.len() as u32).to_le_bytes(),
        (payload.len() as u32).to_le_bytes(),
        crc32fast::hash(&packed).to_le_bytes(),
    ];
    out.write_all(&sealed(fields.concat()))?;
    out.write_all(&packed)
}

pub(crate) struct Chunk {
    pub tag: Tag,
    pub payload: Vec<u8>,
    /// Offset of the next chunk.
    pub end: u64,
}

/// A chunk that is not `wanted` comes without its payload, which is then neither read nor checked.
pub(crate) fn read_chunk(
    file: &File,
    offset: u64,
    wanted: impl Fn(Tag) -> bool,
) -> Result<Chunk, Problem> {
    let corrupt = |reason: &'static str| Problem::Corrupt { offset, reason };
    let mut head = [0; CHUNK_HEADER_BYTES];
    read_exactly(file, &mut head, offset)?;
    check_seal(&head, offset)?;
    let [packed_bytes, payload_bytes] =
        [4, 8].map(|at| u32::from_le_bytes(field(&head, at)) as usize);
    if packed_bytes.max(payload_bytes) > MAX_CHUNK_BYTES {
        return Err(corrupt("a chunk is over the limit of 16 MiB"));
    }
    let (tag, start) = (field(&head, 0), offset + CHUNK_HEADER_BYTES as u64);
    let end = start + packed_bytes as u64;
    if !wanted(tag) {
        return Ok(Chunk { tag, payload: Vec::new(), end });
    }
    let mut packed = vec![0; packed_bytes];
    read_exactly(file, &mut packed, start)?;
    if crc32fast::hash(&packed).to_le_bytes() != field(&head, 12) {
        return Err(corrupt("a chunk does not match its checksum"));
    }
    let payload = zstd::bulk::decompress(&packed, payload_bytes)
        .ok()
        .filter(|payload| payload.len() == payload_bytes)
        .ok_or(corrupt("a chunk does not decompress"))?;
    Ok(Chunk { tag, payload, end })
}

fn read_exactly(file: &File, buffer: &mut [u8], offset: u64) -> Result<(), Problem> {
    file.read_exact_at(buffer, offset).map_err(|error| match error.kind() {
        ErrorKind::UnexpectedEof => Problem::Cut,
        _ => Problem::Read(error),
    })
}

fn sealed(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

fn check_seal(bytes: &[u8], offset: u64) -> Result<(), Problem> {
    let (fields, seal) = bytes.split_at(bytes.len() - 4);
    if crc32fast::hash(fields).to_le_bytes() != seal {
        return Err(Problem::Corrupt { offset, reason: "a header does not match its checksum" });
    }
    Ok(())
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[at + index])
}
