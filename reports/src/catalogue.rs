//! The list of allocators that `compare` takes.

use std::fmt::Write;

use heapsmith_models::{MODELS, ModelInfo};
use serde::Serialize;

use crate::json::pretty;

/// A real allocator that has a name of its own.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct RealAllocator {
    /// As `--allocators` takes it.
    pub name: String,
    /// Why it cannot run here, and what to do.
    pub missing: Option<String>,
}

impl RealAllocator {
    /// One that is `missing` comes with the reason.
    pub fn new(name: &str, missing: Option<String>) -> Self {
        Self { name: name.to_owned(), missing }
    }
}

/// The output of `allocators`.
pub fn allocators_text(real: &[RealAllocator]) -> String {
    let mut text = String::from("Real code, measured\n");
    for RealAllocator { name, missing } in real {
        let _ = writeln!(text, "  {name:<19}{}", missing.as_deref().unwrap_or("installed"));
    }
    text += "  lib:PATH           any shared library that replaces malloc\n\nModels, simulated\n";
    text += "  design:PATH        a design.toml with its groups, on the generated code\n";
    text += "  halo               HALO's groups over jemalloc; halo:train=T.hst learns them from another trace\n";
    for model in MODELS {
        let check = model
            .checked_against
            .map_or("follows the paper alone".into(), |code| format!("checked against {code}"));
        let _ = writeln!(text, "  {:<19}{} ({check})", model.name, model.summary);
        for parameter in model.parameters {
            let _ = writeln!(
                text,
                "      {:<20} {}",
                format!("{}={}", parameter.name, parameter.default),
                parameter.meaning
            );
        }
    }
    text + "\nSet parameters as in tinyalloc:blocks=200000,heap=64MiB. Give a module, function or FILE:LINE\n\
            a model of its own as in tlsf+pools@liblwip.\n"
}

/// The output of `allocators --json`.
pub fn allocators_json(real: &[RealAllocator]) -> String {
    #[derive(Serialize)]
    struct Output<'a> {
        real: &'a [RealAllocator],
        models: &'a [ModelInfo],
    }
    pretty(&Output { real, models: MODELS })
}
