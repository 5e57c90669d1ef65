//! Model names with their parameters, as in `tinyalloc:blocks=200000,heap=64MiB`.

use std::str::FromStr;

use crate::catalogue::IFMALLOC_CODE_BYTES;
use crate::modelled::{Modelled, Unstarted};
use crate::settings::{HEAP_BYTES, MOST_CORES, Settings};
use crate::{Allocator, MODELS, ModelInfo, Profile, suggestion};

/// The names of all models.
pub fn model_names() -> impl Iterator<Item = &'static str> {
    MODELS.iter().map(|info| info.name)
}

/// A model and its parameters, parsed from `NAME` or `NAME:KEY=VALUE,...`.
#[derive(Clone, Debug)]
pub struct ModelSpec {
    info: &'static ModelInfo,
    settings: Settings,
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
    /// A new instance with an empty heap. Unless it was [`fitted`](Self::fitted), what it would take
    /// from a trace is one core and no sizes.
    pub fn build(&self) -> Box<dyn Allocator> {
        (self.info.build)(&self.settings).unwrap_or_else(|| Modelled::boxed(Unstarted, false))
    }

    /// Its entry in the catalogue.
    pub fn info(&self) -> &'static ModelInfo {
        self.info
    }

    /// The size of the real code, where there is any.
    pub fn code_bytes(&self) -> Option<u64> {
        Some(self.info.code_bytes? + if self.settings.ifmalloc { IFMALLOC_CODE_BYTES } else { 0 })
    }

    /// The memory that it is given, or up to the end of its last region.
    pub fn heap_bytes(&self) -> u64 {
        self.settings.regions.iter().map(|region| region.end).max().unwrap_or(self.settings.heap)
    }

    /// The same model in one piece of memory, of the nearest size in [`HEAP_BYTES`].
    pub fn with_heap(&self, bytes: u64) -> Self {
        let heap = bytes.clamp(*HEAP_BYTES.start(), *HEAP_BYTES.end());
        Self { settings: Settings { heap, regions: Vec::new(), ..self.settings.clone() }, ..*self }
    }

    /// Whether [`fitted`](Self::fitted) needs a profile whose requests were counted.
    pub fn learns_sizes(&self) -> bool {
        self.settings.classes > 0 && self.settings.sizes.is_none()
    }

    /// The same model, with the parameters that were left to the trace filled in.
    pub fn fitted(&self, profile: &Profile) -> Self {
        let mut settings = self.settings.clone();
        settings.cores.get_or_insert(profile.threads.clamp(1, MOST_CORES));
        if self.learns_sizes() {
            settings.sizes = Some(profile.commonest_sizes(settings.classes));
        }
        Self { settings, ..*self }
    }

    /// On failure, says what was expected.
    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let keys: Vec<&str> = self.info.parameters.iter().map(|parameter| parameter.name).collect();
        if !keys.contains(&key) {
            return Err(format!(
                "KEY=VALUE with one of the keys {}{}",
                keys.join(", "),
                suggestion(key, keys)
            ));
        }
        self.settings.set(key, value)
    }

    /// What no single value shows.
    fn conflict(&self, default_heap: u64) -> Option<&'static str> {
        match self.info.name {
            "bbuddy" if !self.settings.regions.is_empty() && self.settings.heap != default_heap => {
                Some("bbuddy takes a heap or regions, not both")
            }
            "ucat" if self.settings.dram + self.settings.nvm == 0 => {
                Some("ucat needs a share of dram or of nvm")
            }
            "pools" if self.settings.sizes.is_none() => {
                Some("pools needs its sizes spelt out, as in sizes=256/512/1560")
            }
            _ => None,
        }
    }
}

impl FromStr for ModelSpec {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        let text = text.to_lowercase();
        let (name, parameters) = text.split_once(':').unwrap_or((&text, ""));
        let info = (MODELS.iter().find(|info| info.name == name.trim()))
            .ok_or(SpecError::UnknownModel(name.into()))?;
        let mut spec = Self { info, settings: Settings::default() };
        for parameter in info.parameters {
            spec.set(parameter.name, &parameter.default.to_lowercase())
                .expect("defaults are valid");
        }
        let default_heap = spec.settings.heap;
        for parameter in parameters.split_terminator(',') {
            let (key, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            spec.set(key.trim(), value.trim()).map_err(|expected| {
                SpecError::BadParameter(format!(
                    "`{parameter}` is not valid for {name}: expected {expected}"
                ))
            })?;
        }
        spec.conflict(default_heap)
            .map_or(Ok(()), |reason| Err(SpecError::BadParameter(reason.into())))?;
        Ok(spec)
    }
}
