//! The names that `--allocators` takes.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use heapsmith_models::{ModelSpec, SpecError, model_names};

use crate::Basis;
use crate::native::{Library, PEERS};

/// An allocator to replay a trace on.
#[derive(Clone, Debug)]
pub struct Contender {
    name: String,
    pub(crate) implementation: Implementation,
}

#[derive(Clone, Debug)]
pub(crate) enum Implementation {
    Model(ModelSpec),
    Native(Library),
}

fn known_names() -> impl Iterator<Item = &'static str> {
    ["glibc"].into_iter().chain(PEERS.iter().map(|peer| peer.name)).chain(model_names())
}

impl Contender {
    /// Every allocator that has a name of its own, installed or not.
    pub fn all() -> Vec<Self> {
        known_names().map(|name| Self::parse(name).expect("known names parse")).collect()
    }

    /// Parses a comma-separated list, in which a `KEY=VALUE` belongs to the model before it.
    pub fn parse_list(list: &str) -> Result<Vec<Self>> {
        let mut names: Vec<String> = Vec::new();
        for piece in list.split(',').map(str::trim).filter(|piece| !piece.is_empty()) {
            match names.last_mut() {
                Some(name) if piece.contains('=') && !piece.contains(':') => {
                    *name += &format!(",{piece}")
                }
                _ => names.push(piece.to_owned()),
            }
        }
        ensure!(!names.is_empty(), "the list of allocators is empty");
        names.iter().map(|name| Self::parse(name)).collect()
    }

    /// Parses one name, such as `mimalloc`, `tinyalloc:blocks=200000` or `lib:./libmine.so`.
    pub fn parse(name: &str) -> Result<Self> {
        let implementation = match name.split_once(':') {
            Some((prefix, path)) if prefix.eq_ignore_ascii_case("lib") => {
                let path: PathBuf =
                    std::fs::canonicalize(path).with_context(|| format!("cannot open `{name}`"))?;
                Implementation::Native(Library::File(path))
            }
            _ if name.eq_ignore_ascii_case("glibc") => Implementation::Native(Library::Glibc),
            _ => {
                match (PEERS.iter().find(|peer| name.eq_ignore_ascii_case(peer.name)), name.parse())
                {
                    (Some(peer), _) => Implementation::Native(Library::Peer(peer)),
                    (None, Ok(spec)) => Implementation::Model(spec),
                    (None, Err(SpecError::UnknownModel(_))) => {
                        let known = known_names().collect::<Vec<_>>().join(", ");
                        bail!("unknown allocator `{name}`; choose from {known} and lib:PATH")
                    }
                    (None, Err(error)) => bail!(error),
                }
            }
        };
        Ok(Self { name: name.to_owned(), implementation })
    }

    /// As the user wrote it.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn basis(&self) -> Basis {
        match self.implementation {
            Implementation::Model(_) => Basis::Simulated,
            Implementation::Native(_) => Basis::Measured,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_stay_with_their_model() {
        let list =
            Contender::parse_list("tinyalloc:blocks=9,heap=1MiB, GLIBC,tlsf:heap=1GiB,").unwrap();
        let names: Vec<&str> = list.iter().map(Contender::name).collect();
        assert_eq!(names, ["tinyalloc:blocks=9,heap=1MiB", "GLIBC", "tlsf:heap=1GiB"]);
    }
}
