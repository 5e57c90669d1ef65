//! A trace for Perfetto: counters of live bytes, and heap dumps as its own profiler writes them. The
//! messages are those of its `trace.proto`, as far as they are used.

use std::cmp::Reverse;
use std::time::Duration;

use anyhow::Result;
use heapsmith_sites::{Census, Usage};
use heapsmith_trace::{Trace, When};
use indexmap::IndexSet;
use prost::Message;

use super::NO_STACK;
use super::pprof::id_in;
use crate::trace::usage::site_text;

const POINTS: u64 = 512;
const POINTS_PER_DUMP: u64 = 64;
const SITES_WITH_COUNTERS: usize = 8;
const PROCESS_TRACK: u64 = 1;
/// The schema's numbers for its clocks, a counter's event and the unit of bytes.
const MONOTONIC_COARSE: u32 = 4;
const BOOTTIME: u32 = 6;
const TYPE_COUNTER: u32 = 4;
const UNIT_SIZE_BYTES: u32 = 3;

#[derive(Message)]
struct File {
    #[prost(message, repeated, tag = 1)]
    packets: Vec<Packet>,
}

#[derive(Message)]
struct Packet {
    #[prost(message, optional, tag = 6)]
    clocks: Option<Clocks>,
    #[prost(uint64, required, tag = 8)]
    timestamp: u64,
    #[prost(uint32, required, tag = 10)]
    sequence: u32,
    #[prost(message, optional, tag = 11)]
    event: Option<Event>,
    #[prost(message, optional, tag = 37)]
    profile: Option<Profile>,
    #[prost(message, optional, tag = 60)]
    track: Option<Track>,
}

#[derive(Message)]
struct Clocks {
    #[prost(message, repeated, tag = 1)]
    clocks: Vec<Clock>,
}

#[derive(Message)]
struct Clock {
    #[prost(uint32, required, tag = 1)]
    id: u32,
    #[prost(uint64, required, tag = 2)]
    timestamp: u64,
}

#[derive(Message)]
struct Event {
    #[prost(uint32, required, tag = 9)]
    kind: u32,
    #[prost(uint64, required, tag = 11)]
    track: u64,
    #[prost(uint64, required, tag = 30)]
    value: u64,
}

#[derive(Message)]
struct Track {
    #[prost(uint64, required, tag = 1)]
    id: u64,
    #[prost(string, tag = 2)]
    name: String,
    #[prost(message, optional, tag = 3)]
    process: Option<Process>,
    #[prost(uint64, tag = 5)]
    parent: u64,
    #[prost(message, optional, tag = 8)]
    counter: Option<Counter>,
}

#[derive(Message)]
struct Process {
    #[prost(uint32, required, tag = 1)]
    id: u32,
    #[prost(string, tag = 6)]
    name: String,
}

#[derive(Message)]
struct Counter {
    #[prost(uint32, required, tag = 3)]
    unit: u32,
}

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = 1)]
    strings: Vec<Text>,
    #[prost(message, repeated, tag = 2)]
    frames: Vec<Frame>,
    #[prost(message, repeated, tag = 3)]
    stacks: Vec<Stack>,
    #[prost(message, repeated, tag = 4)]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = 5)]
    dumps: Vec<Dump>,
    #[prost(uint64, required, tag = 7)]
    index: u64,
}

#[derive(Message)]
struct Text {
    #[prost(uint64, required, tag = 1)]
    id: u64,
    #[prost(string, required, tag = 2)]
    text: String,
}

#[derive(Message)]
struct Frame {
    #[prost(uint64, required, tag = 1)]
    id: u64,
    #[prost(uint64, required, tag = 2)]
    function: u64,
    #[prost(uint64, required, tag = 3)]
    mapping: u64,
    #[prost(uint64, required, tag = 4)]
    offset: u64,
}

#[derive(Message)]
struct Stack {
    #[prost(uint64, required, tag = 1)]
    id: u64,
    /// The outermost first.
    #[prost(uint64, repeated, packed = false, tag = 2)]
    frames: Vec<u64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, required, tag = 1)]
    id: u64,
    #[prost(uint64, required, tag = 2)]
    build_id: u64,
    #[prost(uint64, repeated, packed = false, tag = 7)]
    path: Vec<u64>,
}

#[derive(Message)]
struct Dump {
    #[prost(uint64, required, tag = 1)]
    process: u64,
    #[prost(message, repeated, tag = 2)]
    samples: Vec<Sample>,
    #[prost(bool, required, tag = 3)]
    is_from_start: bool,
    #[prost(uint64, required, tag = 9)]
    timestamp: u64,
    #[prost(string, tag = 11)]
    heap: String,
}

/// All count from the start of the trace.
#[derive(Message)]
struct Sample {
    #[prost(uint64, required, tag = 1)]
    stack: u64,
    #[prost(uint64, required, tag = 2)]
    allocated_bytes: u64,
    #[prost(uint64, required, tag = 3)]
    freed_bytes: u64,
    #[prost(uint64, required, tag = 5)]
    allocated_blocks: u64,
    #[prost(uint64, required, tag = 6)]
    freed_blocks: u64,
}

fn packet(timestamp: u64) -> Packet {
    Packet { timestamp, sequence: 1, ..Packet::default() }
}

/// The stacks of a census that has reached the end, with all that they refer to.
fn definitions(usage: &Usage, census: &Census) -> Profile {
    let (mut strings, mut modules, mut frames) =
        (IndexSet::new(), IndexSet::new(), IndexSet::new());
    let mut profile = Profile::default();
    for (stack, _) in census.stacks() {
        let mut places =
            Vec::from_iter(usage.whole_stack(stack).map(|it| (it.name(), it.module, it.offset)));
        places.extend(places.is_empty().then(|| (NO_STACK.into(), String::new(), 0)));
        let mut frame = |(name, module, offset)| {
            id_in(&mut frames, (id_in(&mut strings, name), id_in(&mut modules, module), offset))
        };
        let frames = places.into_iter().rev().map(&mut frame).collect();
        profile.stacks.push(Stack { id: u64::from(stack.0) + 1, frames });
    }
    for (id, module) in (1..).zip(modules) {
        let build_id = id_in(&mut strings, usage.build_id(&module).into());
        let path = module
            .split('/')
            .filter(|part| !part.is_empty())
            .map(|it| id_in(&mut strings, it.into()));
        profile.mappings.push(Mapping { id, build_id, path: path.collect() });
    }
    let frame = |(id, (function, mapping, offset))| Frame { id, function, mapping, offset };
    profile.frames = (1..).zip(frames).map(frame).collect();
    profile.strings = (1..).zip(strings).map(|(id, text)| Text { id, text }).collect();
    profile
}

fn samples(census: &Census) -> Vec<Sample> {
    let all = census.stacks().map(|(stack, held)| Sample {
        stack: u64::from(stack.0) + 1,
        allocated_bytes: held.bytes,
        freed_bytes: held.bytes - held.live_bytes,
        allocated_blocks: held.blocks,
        freed_blocks: held.blocks - held.live_blocks,
    });
    all.collect()
}

/// In a trace with no clock, each call takes a microsecond.
pub fn perfetto(trace: &Trace) -> Result<Vec<u8>> {
    let (usage, summary, origin) = (Usage::of(trace, &[])?, trace.summary(), trace.origin());
    let mut sites =
        Vec::from_iter((0..usage.sites.len()).filter(|&it| !usage.sites[it].stack.is_empty()));
    sites
        .sort_by_key(|&it| Reverse(usage.sites[it].bytes_at_peak.max(usage.sites[it].final_bytes)));
    sites.truncate(SITES_WITH_COUNTERS);

    let process =
        Process { id: origin.process_id.unwrap_or(1), name: crate::command_line(&origin.command) };
    let process_id = process.id.into();
    let clocks = [BOOTTIME, MONOTONIC_COARSE].map(|id| Clock { id, timestamp: 0 }).into();
    let mut packets = vec![
        Packet { clocks: Some(Clocks { clocks }), ..packet(0) },
        Packet {
            track: Some(Track { id: PROCESS_TRACK, process: Some(process), ..Track::default() }),
            ..packet(0)
        },
    ];
    let heap = if origin.window.is_some() { "live bytes made in the window" } else { "live bytes" };
    let names = sites.iter().map(|&site| site_text(&usage.sites[site].stack));
    for (id, name) in (PROCESS_TRACK + 1..).zip([heap.to_owned()].into_iter().chain(names)) {
        let counter = Some(Counter { unit: UNIT_SIZE_BYTES });
        packets.push(Packet {
            track: Some(Track { id, name, process: None, parent: PROCESS_TRACK, counter }),
            ..packet(0)
        });
    }

    let (mut census, mut dumps) = (Census::new(trace), Vec::new());
    let end = summary.duration_microseconds.unwrap_or(summary.calls());
    for point in 1..=POINTS {
        let microseconds = (u128::from(end) * u128::from(point) / u128::from(POINTS)) as u64;
        census.advance_to(match summary.duration_microseconds {
            _ if point == POINTS => When::End,
            Some(_) => When::Time(Duration::from_micros(microseconds)),
            None => When::Call(microseconds),
        })?;
        let (timestamp, mut live_bytes) = (1000 * microseconds, vec![0; 1 + sites.len()]);
        for (stack, held) in census.stacks() {
            live_bytes[0] += held.live_bytes;
            if let Some(rank) = sites.iter().position(|&site| usage.site_of(stack) == Some(site)) {
                live_bytes[1 + rank] += held.live_bytes;
            }
        }
        for (track, value) in (PROCESS_TRACK + 1..).zip(live_bytes) {
            packets.push(Packet {
                event: Some(Event { kind: TYPE_COUNTER, track, value }),
                ..packet(timestamp)
            });
        }
        if point % POINTS_PER_DUMP == 0 {
            let (samples, is_from_start) = (samples(&census), origin.window.is_none());
            dumps.push(Dump {
                process: process_id,
                samples,
                is_from_start,
                timestamp,
                heap: "malloc".into(),
            });
        }
    }
    let mut definitions = Some(definitions(&usage, &census));
    for (index, dump) in (0..).zip(dumps) {
        let (packet, profile) = (packet(dump.timestamp), definitions.take().unwrap_or_default());
        packets.push(Packet {
            profile: Some(Profile { dumps: vec![dump], index, ..profile }),
            ..packet
        });
    }
    Ok(File { packets }.encode_to_vec())
}
