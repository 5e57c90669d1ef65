//! Model names with their parameters, as in `tinyalloc:blocks=200000,heap=64MiB`.

use std::str::FromStr;

use bytesize::{ByteSize, GIB, KIB, TIB};

use crate::Allocator;
use crate::bbuddy::BinaryBuddy;
use crate::ifmalloc::IfMalloc;
use crate::model::{MAX_HEAP_BYTES, Model, Modelled};
use crate::region::Region;
use crate::tinyalloc::TinyAlloc;
use crate::tlsf::Tlsf;

const MIN_HEAP_BYTES: u64 = 64 * KIB;

#[derive(Debug)]
struct Entry {
    name: &'static str,
    parameters: &'static [&'static str],
    default_heap: u64,
    build: fn(&ModelSpec) -> Box<dyn Allocator>,
}

const MODELS: &[Entry] = &[
    Entry {
        name: "tlsf",
        parameters: &["heap", "ifmalloc"],
        default_heap: TIB,
        build: |spec| spec.wrap(Tlsf::new(spec.heap)),
    },
    // Its bitmap grows with the heap, so a huge default would inflate every footprint.
    Entry {
        name: "bbuddy",
        parameters: &["heap"],
        default_heap: 4 * GIB,
        build: |spec| spec.wrap(BinaryBuddy::new(spec.heap)),
    },
    Entry {
        name: "tinyalloc",
        parameters: &["heap", "blocks", "ifmalloc"],
        default_heap: TIB,
        build: |spec| spec.wrap(TinyAlloc::new(spec.heap, spec.blocks)),
    },
    Entry {
        name: "region",
        parameters: &["heap"],
        default_heap: TIB,
        build: |spec| spec.wrap(Region::new(spec.heap)),
    },
];

/// The names of all models.
pub fn model_names() -> impl Iterator<Item = &'static str> {
    MODELS.iter().map(|entry| entry.name)
}

/// A model and its parameters, parsed from `NAME` or `NAME:KEY=VALUE,...`.
#[derive(Clone, Debug)]
pub struct ModelSpec {
    entry: &'static Entry,
    heap: u64,
    blocks: u32,
    ifmalloc: bool,
}

/// Why text does not name a model.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SpecError {
    /// No model has this name.
    #[error("no model is named `{0}`")]
    UnknownModel(String),
    /// A parameter is unknown or has a wrong value.
    #[error("{0}")]
    BadParameter(String),
}

impl ModelSpec {
    /// A new instance with an empty heap.
    pub fn build(&self) -> Box<dyn Allocator> {
        (self.entry.build)(self)
    }

    fn wrap(&self, model: impl Model + 'static) -> Box<dyn Allocator> {
        if self.ifmalloc { Modelled::boxed(IfMalloc(model)) } else { Modelled::boxed(model) }
    }

    /// On failure, says what was expected.
    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        match Some(key).filter(|key| self.entry.parameters.contains(key)) {
            Some("heap") => {
                self.heap = (value.parse::<ByteSize>().ok().map(|size| size.as_u64()))
                    .filter(|bytes| (MIN_HEAP_BYTES..=MAX_HEAP_BYTES).contains(bytes))
                    .ok_or("a size from 64KiB to 16TiB")?;
            }
            Some("blocks") => {
                self.blocks =
                    value.parse().ok().filter(|&count| count > 0).ok_or("a positive number")?
            }
            Some("ifmalloc") => self.ifmalloc = value.parse().map_err(|_| "true or false")?,
            _ => {
                return Err(format!(
                    "KEY=VALUE with one of the keys {}",
                    self.entry.parameters.join(", ")
                ));
            }
        }
        Ok(())
    }
}

impl FromStr for ModelSpec {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        let text = text.to_lowercase();
        let (name, parameters) = text.split_once(':').unwrap_or((&text, ""));
        let entry = MODELS
            .iter()
            .find(|entry| entry.name == name)
            .ok_or(SpecError::UnknownModel(name.into()))?;
        let mut spec = Self { entry, heap: entry.default_heap, blocks: 2048, ifmalloc: false };
        for parameter in parameters.split_terminator(',') {
            let (key, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            spec.set(key.trim(), value.trim()).map_err(|expected| {
                SpecError::BadParameter(format!(
                    "`{parameter}` is not valid for {name}: expected {expected}"
                ))
            })?;
        }
        Ok(spec)
    }
}
