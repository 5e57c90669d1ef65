//! A heap profile for `pprof`. The messages are those of its `profile.proto`, as far as they are used.

use std::collections::HashMap;
use std::io::Write;

use anyhow::Result;
use flate2::write::GzEncoder;
use heapsmith_sites::{Census, Holdings, Place, Usage};
use heapsmith_trace::{Trace, When};
use indexmap::IndexSet;
use prost::Message;

use super::NO_STACK;
use crate::window_remark;

/// Go's names, for which `pprof` has options.
const SAMPLE_TYPES: [(&str, &str); 4] = [
    ("alloc_objects", "count"),
    ("alloc_space", "bytes"),
    ("inuse_objects", "count"),
    ("inuse_space", "bytes"),
];

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = 1)]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = 2)]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = 3)]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = 4)]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = 5)]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = 6)]
    strings: Vec<String>,
    #[prost(uint64, repeated, tag = 13)]
    comments: Vec<u64>,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = 1)]
    name: u64,
    #[prost(uint64, tag = 2)]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    /// The innermost first.
    #[prost(uint64, repeated, tag = 1)]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = 2)]
    values: Vec<i64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(uint64, tag = 5)]
    file: u64,
    #[prost(uint64, tag = 6)]
    build_id: u64,
    /// It keeps `pprof` from looking for the file.
    #[prost(bool, tag = 7)]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(uint64, tag = 2)]
    mapping: u64,
    #[prost(uint64, tag = 3)]
    address: u64,
    #[prost(message, repeated, tag = 4)]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = 1)]
    function: u64,
    #[prost(uint64, tag = 2)]
    line: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(uint64, tag = 2)]
    name: u64,
    #[prost(uint64, tag = 4)]
    file: u64,
}

/// From 1 on.
pub(super) fn id_in<T: std::hash::Hash + Eq>(table: &mut IndexSet<T>, entry: T) -> u64 {
    table.insert_full(entry).0 as u64 + 1
}

/// What is in use is taken at `when`, and what was allocated over the whole trace.
pub fn pprof(trace: &Trace, when: When) -> Result<Vec<u8>> {
    let (usage, mut census) = (Usage::of(trace, &[])?, Census::new(trace));
    census.advance_to(when)?;
    let in_use: HashMap<_, Holdings> = census.stacks().collect();
    census.advance_to(When::End)?;

    let (mut profile, mut places) = (Profile::default(), IndexSet::<Option<Place>>::new());
    for (stack, all) in census.stacks() {
        let mut locations =
            Vec::from_iter(usage.whole_stack(stack).map(|it| id_in(&mut places, Some(it))));
        if locations.is_empty() {
            locations.push(id_in(&mut places, None));
        }
        let then = in_use.get(&stack).copied().unwrap_or_default();
        let values = [all.blocks, all.bytes, then.live_blocks, then.live_bytes];
        profile.samples.push(Sample {
            locations,
            values: values.map(|it| it.min(i64::MAX as u64) as i64).into(),
        });
    }

    let mut strings = IndexSet::from([String::new()]);
    let mut index_of = |text: &str| strings.insert_full(text.to_owned()).0 as u64;
    // The first is taken for the program.
    let mut modules = IndexSet::from([trace.origin().executable.as_deref().unwrap_or_default()]);
    let mut functions = IndexSet::new();
    for (id, place) in (1..).zip(&places) {
        let name = index_of(&place.as_ref().map_or(NO_STACK.into(), Place::name));
        let source = place.as_ref().map(|place| &place.location);
        let file = source.map_or(0, |source| index_of(&source.file));
        let line = Line {
            function: id_in(&mut functions, (name, file)),
            line: source.map_or(0, |it| it.line.into()),
        };
        let (mapping, address) =
            place.as_ref().map_or((0, 0), |it| (id_in(&mut modules, &it.module), it.offset));
        profile.locations.push(Location { id, mapping, address, lines: vec![line] });
    }
    profile.functions =
        (1..).zip(functions).map(|(id, (name, file))| Function { id, name, file }).collect();
    for (id, path) in (1..).zip(modules) {
        let [file, build_id] = [path, usage.build_id(path)].map(&mut index_of);
        profile.mappings.push(Mapping { id, file, build_id, has_functions: true });
    }
    profile.sample_types = SAMPLE_TYPES
        .map(|(name, unit)| ValueType { name: index_of(name), unit: index_of(unit) })
        .into();
    profile.comments.extend(window_remark(trace).map(|remark| index_of(&remark)));
    profile.strings = strings.into_iter().collect();

    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::default());
    packed.write_all(&profile.encode_to_vec())?;
    Ok(packed.finish()?)
}
