//! The allocators to try, and the names that `--allocators` takes for them.

pub(crate) mod assembly;

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use heapsmith_models::{Allocator, SpecError, model_names, suggestion};
use heapsmith_trace::Trace;

use crate::contender::assembly::Assembly;
use crate::native::{BuiltPeer, KNOWN_LIBRARIES, Launcher, Library};
use crate::passes::start_up;
use crate::{Basis, Machine, StartUp, halo};

/// An allocator to try: in a replay of a trace or, if it is real code, under a program.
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
    External(Arc<dyn TraceAllocator>),
}

/// A simulated allocator from outside this crate, which has to see the whole trace first.
pub trait TraceAllocator: Debug + Send + Sync {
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
    let installed = ["glibc"].into_iter().chain(KNOWN_LIBRARIES.iter().map(|known| known.name));
    installed.chain(BuiltPeer::ALL.iter().map(|peer| peer.name)).chain(model_names())
}

fn library_named(name: &str) -> Result<Option<Library>> {
    Ok(match name.split_once(':') {
        Some((prefix, path)) if prefix.eq_ignore_ascii_case("lib") => {
            let path: PathBuf =
                std::fs::canonicalize(path).with_context(|| format!("cannot open `{name}`"))?;
            Some(Library::File(path))
        }
        _ if name.eq_ignore_ascii_case("glibc") => Some(Library::Glibc),
        _ => KNOWN_LIBRARIES
            .iter()
            .find(|known| name.eq_ignore_ascii_case(known.name))
            .map(Library::Known)
            .or(BuiltPeer::ALL
                .iter()
                .find(|peer| name.eq_ignore_ascii_case(peer.name))
                .map(Library::Built)),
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
    /// The name of [`current`](Self::current).
    pub const CURRENT: &str = "current";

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

    /// Whatever a program uses when nothing is preloaded.
    pub fn current() -> Self {
        Self {
            name: Self::CURRENT.to_owned(),
            implementation: Implementation::Native(Library::Current),
        }
    }

    /// The shared library at `path`.
    pub fn library(name: &str, path: &Path) -> Result<Self> {
        let path =
            path.canonicalize().with_context(|| format!("cannot open {}", path.display()))?;
        Ok(Self {
            name: name.to_owned(),
            implementation: Implementation::Native(Library::File(path)),
        })
    }

    /// One that another crate simulates.
    pub fn external(name: &str, allocator: Arc<dyn TraceAllocator>) -> Self {
        Self { name: name.to_owned(), implementation: Implementation::External(allocator) }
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

    /// Fails, saying what to do, if it is not installed or does not take over `malloc`.
    pub fn check(&self) -> Result<()> {
        let launch = |library| Launcher::new()?.launch(library).map(drop);
        match &self.implementation {
            Implementation::Model(_) | Implementation::External(_) => Ok(()),
            Implementation::Halo(_) => {
                launch(&halo::base()).context("halo leaves all but its groups to jemalloc")
            }
            Implementation::Native(library) => launch(library),
        }
    }

    /// What to preload for it: a path, or a name that the loader finds. The current allocator needs
    /// nothing. It fails as [`check`](Self::check) does, and for all but real code.
    pub fn preload(&self) -> Result<Option<PathBuf>> {
        match &self.implementation {
            Implementation::Native(library) => Launcher::new()?.locate(library),
            _ => bail!(
                "{} is a model, and a program can run only on real code; `heapsmith compare` takes models",
                self.name
            ),
        }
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

    /// Whether it can be [explained](crate::Question::answer).
    pub(crate) fn shows_its_pages(&self) -> bool {
        matches!(self.implementation, Implementation::Native(_) | Implementation::Model(_))
    }

    pub(crate) fn runs_real_code(&self) -> bool {
        matches!(self.implementation, Implementation::Native(_) | Implementation::Halo(_))
    }

    /// Whether it is the allocator on which the program of `trace` ran.
    pub fn ran_under(&self, trace: &Trace) -> bool {
        match (&self.implementation, &trace.summary().allocator) {
            (Implementation::Native(library), Some(file_name)) => library.is_named(file_name),
            _ => false,
        }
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

/// The contenders of one command, each of which has been seen to work.
#[derive(Clone, Debug, Default)]
pub struct Lineup {
    /// In the order asked for.
    pub contenders: Vec<Contender>,
    /// Why each default that is not among them was left out.
    pub skipped: Vec<String>,
}

impl Lineup {
    /// Every allocator that has a name of its own and works here.
    pub fn installed() -> Self {
        let mut lineup = Self::default();
        for contender in Contender::all() {
            match contender.check() {
                Ok(()) => lineup.contenders.push(contender),
                Err(reason) => lineup.skipped.push(format!("{reason:#}")),
            }
        }
        lineup
    }

    /// Those in the comma-separated `lists`, which must all work; with no lists, those installed.
    /// `parse` is [`Contender::parse`], or a function that knows more names.
    pub fn named(lists: &[String], parse: fn(&str) -> Result<Contender>) -> Result<Self> {
        if lists.is_empty() {
            return Ok(Self::installed());
        }
        let names = Contender::names_in(&lists.join(","))?;
        let contenders: Vec<Contender> =
            names.iter().map(|name| parse(name)).collect::<Result<_>>()?;
        contenders.iter().try_for_each(Contender::check)?;
        Ok(Self { contenders, skipped: Vec::new() })
    }

    /// Those that are real code.
    pub fn real(&self) -> impl Iterator<Item = Contender> {
        self.contenders.iter().filter(|it| it.basis() == Basis::Measured).cloned()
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
