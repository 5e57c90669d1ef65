//! The names that `--allocators` takes.

use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use heapsmith_models::{Allocator, SpecError, model_names, suggestion};
use heapsmith_trace::Trace;

use crate::assembly::Assembly;
use crate::native::{Library, PEERS};
use crate::{Basis, Machine, StartUp, start_up};

/// An allocator to replay a trace on.
#[derive(Clone, Debug)]
pub struct Contender {
    name: String,
    pub(crate) implementation: Implementation,
}

#[derive(Clone, Debug)]
pub(crate) enum Implementation {
    Model(Assembly),
    Native(Library),
    /// With the trace to learn from, if that is not the one that it replays.
    Halo(Option<PathBuf>),
    Placed(Arc<dyn Placement>),
}

/// A simulated allocator from outside this crate, which has to see the whole trace first.
pub trait Placement: Debug + Send + Sync {
    /// As many as `count`, each for one replay of `trace`.
    fn allocators(&self, trace: &Trace, count: usize) -> Result<Vec<Box<dyn Allocator>>>;
}

/// `halo` or `halo:train=PATH`.
fn halo_named(name: &str) -> Result<Option<Implementation>> {
    let (start, setting) =
        name.split_once(':').map_or((name, None), |(start, rest)| (start, Some(rest)));
    if !start.eq_ignore_ascii_case("halo") {
        return Ok(None);
    }
    let path = |setting: &str| match setting.split_once('=') {
        Some((key, path)) if key.trim().eq_ignore_ascii_case("train") => Ok(PathBuf::from(path)),
        _ => bail!("`{name}` has an unknown parameter; halo takes only train=T.hst"),
    };
    Ok(Some(Implementation::Halo(setting.map(path).transpose()?)))
}

fn known_names() -> impl Iterator<Item = &'static str> {
    ["glibc"].into_iter().chain(PEERS.iter().map(|peer| peer.name)).chain(model_names())
}

fn library_named(name: &str) -> Result<Option<Library>> {
    Ok(match name.split_once(':') {
        Some((prefix, path)) if prefix.eq_ignore_ascii_case("lib") => {
            let path: PathBuf =
                std::fs::canonicalize(path).with_context(|| format!("cannot open `{name}`"))?;
            Some(Library::File(path))
        }
        _ if name.eq_ignore_ascii_case("glibc") => Some(Library::Glibc),
        _ => PEERS.iter().find(|peer| name.eq_ignore_ascii_case(peer.name)).map(Library::Peer),
    })
}

/// `MODEL+MODEL@SELECTOR+...`. A `+` with no `@` after it is part of a selector, as in `libstdc++`.
fn assembly_named(text: &str) -> Result<Assembly> {
    let (mut names, mut selectors) = (Vec::new(), Vec::new());
    let mut rest = text;
    while let Some((before, selector)) = rest.rsplit_once('@') {
        let (earlier, name) = before.rsplit_once('+').with_context(|| {
            format!(
                "`{text}` needs an allocator for the rest of the program first, as in tlsf+{rest}"
            )
        })?;
        names.insert(0, name);
        selectors.insert(0, selector.parse()?);
        rest = earlier;
    }
    ensure!(
        !rest.contains('+'),
        "`{text}` does not say what each added allocator serves, as in tlsf+pools@liblwip"
    );
    names.insert(0, rest);
    let specs = names.into_iter().map(|name| match name.parse() {
        Err(SpecError::UnknownModel(_)) if library_named(name.trim())?.is_some() => {
            bail!("`{name}` is real code, and only models can be combined")
        }
        Err(SpecError::UnknownModel(start)) if library_named(&start)?.is_some() => {
            bail!("{start} is real code, and takes no parameters")
        }
        Err(SpecError::UnknownModel(_)) => {
            let known = known_names().collect::<Vec<_>>().join(", ");
            let hint = suggestion(name.split(':').next().unwrap_or(name), known_names().chain(["halo"]));
            bail!("unknown allocator `{name}`{hint}; choose from {known}, halo, design:PATH and lib:PATH")
        }
        outcome => Ok(outcome?),
    });
    Assembly::new(specs.collect::<Result<_>>()?, selectors)
}

impl Contender {
    /// Every allocator that has a name of its own, installed or not.
    pub fn all() -> Vec<Self> {
        known_names().map(|name| Self::parse(name).expect("known names parse")).collect()
    }

    /// Parses a comma-separated list, in which a `KEY=VALUE` belongs to the model before it.
    pub fn parse_list(list: &str) -> Result<Vec<Self>> {
        Self::names_in(list)?.iter().map(|name| Self::parse(name)).collect()
    }

    /// The names that [`parse_list`](Self::parse_list) would parse.
    pub fn names_in(list: &str) -> Result<Vec<String>> {
        let mut names: Vec<String> = Vec::new();
        for piece in list.split(',').map(str::trim).filter(|piece| !piece.is_empty()) {
            match names.last_mut() {
                Some(name)
                    if piece.split([':', '@']).next().is_some_and(|start| start.contains('=')) =>
                {
                    *name += &format!(",{piece}")
                }
                _ => names.push(piece.to_owned()),
            }
        }
        ensure!(!names.is_empty(), "the list of allocators is empty");
        Ok(names)
    }

    /// One that `placement` stands for.
    pub fn placed(name: &str, placement: Arc<dyn Placement>) -> Self {
        Self { name: name.to_owned(), implementation: Implementation::Placed(placement) }
    }

    /// Parses one name, such as `mimalloc`, `tinyalloc:blocks=200000`, `lib:./libmine.so` or
    /// `tlsf+pools@liblwip`.
    pub fn parse(name: &str) -> Result<Self> {
        let implementation = match (library_named(name)?, halo_named(name)?) {
            (Some(library), _) => Implementation::Native(library),
            (_, Some(halo)) => halo,
            _ => Implementation::Model(assembly_named(name)?),
        };
        Ok(Self { name: name.to_owned(), implementation })
    }

    /// A model's start-up in a heap of `heap_bytes`. That of real code can only be measured.
    pub fn simulate_start_up(&self, machine: &Machine, heap_bytes: u64) -> Option<StartUp> {
        self.assembly().map(|assembly| start_up::simulate(assembly, machine, heap_bytes))
    }

    pub(crate) fn assembly(&self) -> Option<&Assembly> {
        match &self.implementation {
            Implementation::Model(assembly) => Some(assembly),
            _ => None,
        }
    }

    pub(crate) fn runs_real_code(&self) -> bool {
        matches!(self.implementation, Implementation::Native(_) | Implementation::Halo(_))
    }

    /// The same one, under another name in results.
    pub fn renamed(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    /// As the user wrote it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it is real code or a model.
    pub fn basis(&self) -> Basis {
        match self.implementation {
            Implementation::Native(_) => Basis::Measured,
            _ => Basis::Simulated,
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

    #[test]
    fn components_keep_their_parameters_and_selectors() {
        let name = "tlsf:heap=1MiB,ifmalloc=true+pools:count=9,align=16@libstdc++.so+slob@ns::f";
        let list = Contender::parse_list(&format!("{name},region")).unwrap();
        assert_eq!(list.iter().map(Contender::name).collect::<Vec<_>>(), [name, "region"]);
        let models = list[0].assembly().unwrap().specs.iter().map(|spec| spec.info().name);
        assert_eq!(models.collect::<Vec<_>>(), ["tlsf", "pools", "slob"]);
        assert_eq!(Contender::names_in("glibc,tlsf+slob@*operator=").unwrap().len(), 2);
    }
}
