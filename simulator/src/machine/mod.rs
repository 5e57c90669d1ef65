//! The simulated machine; `docs/reference/machines.md` describes its file.

mod check;
mod environment;
mod host;
mod latencies;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use heapsmith_models::suggestion;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

pub(crate) use self::environment::Costs;
use self::environment::Environment;

pub(crate) const LINE_BYTES: u64 = 64;
pub(crate) const PAGE_BYTES: u64 = 4096;
pub(crate) const MOST_TIERS: usize = 4;
const FORMAT: u32 = 1;
const LARGEST_FILE: u64 = 1 << 20;
const PRESETS: [(&str, &str); 5] = [
    ("generic", include_str!("../../machines/generic.toml")),
    ("intel", include_str!("../../machines/intel.toml")),
    ("amd", include_str!("../../machines/amd.toml")),
    ("arm", include_str!("../../machines/arm.toml")),
    ("tiered", include_str!("../../machines/tiered.toml")),
];

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CacheLevel {
    pub size: ByteSize,
    pub ways: usize,
    /// What an access costs when this level has it.
    pub cycles: u32,
}

impl CacheLevel {
    pub fn geometry(&self) -> Geometry {
        Geometry { entries: (self.size.as_u64() / LINE_BYTES) as usize, ways: self.ways }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Geometry {
    pub entries: usize,
    pub ways: usize,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TlbLevel {
    entries: usize,
    ways: usize,
    #[serde(default)]
    pub cycles: u32,
    /// An array of its own for 2 MiB pages; otherwise they share the first.
    pub huge: Option<Geometry>,
}

impl TlbLevel {
    pub fn geometry(&self) -> Geometry {
        Geometry { entries: self.entries, ways: self.ways }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tier {
    pub name: String,
    pub capacity: Option<ByteSize>,
    pub read_cycles: u32,
    pub write_cycles: u32,
}

/// How far a core works past a miss.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Overlap {
    /// The accesses that can wait behind one.
    pub window: u32,
    /// The most that it waits for at once.
    pub misses: u32,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Specification {
    #[serde(rename = "format")]
    _format: Option<u32>,
    pub gigahertz: f64,
    pub cores: usize,
    pub l1d: CacheLevel,
    pub l2: CacheLevel,
    pub llc: CacheLevel,
    pub dtlb: TlbLevel,
    pub stlb: TlbLevel,
    /// Entries for each level of the page table above the lowest, upwards.
    #[serde(deserialize_with = "exactly_three")]
    pub walk_caches: [usize; 3],
    pub memory: Vec<Tier>,
    /// Without it there is no prefetcher either, and each miss stalls in full.
    pub overlap: Option<Overlap>,
    #[serde(default)]
    pub virtual_machine: bool,
    /// For the heap.
    #[serde(default)]
    pub huge_pages: bool,
    /// For a virtual machine's memory; by default, as `huge_pages`.
    host_huge_pages: Option<bool>,
    #[serde(default)]
    environment: Environment,
    system_call_cycles: Option<u32>,
    page_fault_cycles: Option<u32>,
}

/// toml would ignore a fourth.
fn exactly_three<'a, D: Deserializer<'a>>(from: D) -> Result<[usize; 3], D::Error> {
    let numbers = Vec::<usize>::deserialize(from)?;
    numbers.try_into().map_err(|_| D::Error::custom("walk_caches takes three numbers"))
}

/// The bytes and cycles of a page fault, given the cycles of a small one.
pub(crate) fn page_fault(small_cycles: u32, is_huge: bool) -> (u64, u64) {
    /// Clearing dominates the fault on a huge page. Linux does that at about 13 GB/s.
    const BYTES_CLEARED_PER_CYCLE: u64 = 4;
    let bytes = if is_huge { 2 << 20 } else { PAGE_BYTES };
    (bytes, u64::from(small_cycles) + (bytes - PAGE_BYTES) / BYTES_CLEARED_PER_CYCLE)
}

impl Specification {
    pub fn host_has_huge_pages(&self) -> bool {
        self.host_huge_pages.unwrap_or(self.huge_pages)
    }

    /// A TLB entry is only as large as both of the pages that it stands for.
    pub fn translates_huge_pages(&self) -> bool {
        self.huge_pages && (!self.virtual_machine || self.host_has_huge_pages())
    }

    /// The bytes and cycles of a fault when memory is first touched: the system's own, or else, in a
    /// virtual machine, the host's.
    pub fn first_touch(&self) -> (u64, u64) {
        match (self.costs().page_fault, Environment::Linux.costs().page_fault) {
            (Some(cycles), _) => page_fault(cycles, self.huge_pages),
            (None, Some(cycles)) if self.virtual_machine => {
                page_fault(cycles, self.host_has_huge_pages())
            }
            _ => (PAGE_BYTES, 0),
        }
    }

    pub fn costs(&self) -> Costs {
        let usual = self.environment.costs();
        Costs {
            system_call: self.system_call_cycles.unwrap_or(usual.system_call),
            page_fault: self.page_fault_cycles.or(usual.page_fault),
        }
    }
}

/// Caches, TLBs, memory and operating system, and what each costs.
#[derive(Clone, Debug)]
pub struct Machine {
    name: String,
    pub(crate) specification: Specification,
}

impl Machine {
    /// Round figures for a server core, not those of any one product.
    pub fn generic() -> Self {
        Self::parse("generic").expect("the presets are sound")
    }

    /// A preset or a file's path, and after it any of `+vm`, `+huge` and `+ENVIRONMENT`.
    pub fn parse(name: &str) -> Result<Self> {
        let (mut base, mut changes) = (name, Vec::new());
        while !Path::new(base).is_file()
            && let Some((rest, change)) =
                base.rsplit_once('+').filter(|(_, last)| !last.contains(['/', '.']))
        {
            base = rest;
            changes.push(change);
        }
        let mut machine = Self::from_toml(name, &Self::source(base)?)
            .with_context(|| format!("the machine `{base}`"))?;
        let specification = &mut machine.specification;
        for change in changes.into_iter().rev() {
            match change.to_lowercase().as_str() {
                "vm" => specification.virtual_machine = true,
                "huge" => specification.huge_pages = true,
                other => {
                    // The fault that was measured is Linux's.
                    specification
                        .page_fault_cycles
                        .take_if(|_| base.eq_ignore_ascii_case("host") && other != "linux");
                    specification.environment = other.parse().ok().with_context(|| {
                        format!(
                            "unknown `+{change}`; choose from vm, huge, {}",
                            Environment::names()
                        )
                    })?;
                }
            }
        }
        Ok(machine)
    }

    /// The text of a preset or of a file.
    pub fn source(name: &str) -> Result<String> {
        if let Some((_, text)) =
            PRESETS.iter().find(|(preset, _)| preset.eq_ignore_ascii_case(name))
        {
            return Ok((*text).to_owned());
        }
        if name.eq_ignore_ascii_case("host") {
            return host::describe()
                .context("cannot describe this machine; name a preset or a file");
        }
        let Ok(file) = std::fs::metadata(name) else {
            let presets = PRESETS.map(|(preset, _)| preset);
            let (hint, presets) =
                (suggestion(name, presets.into_iter().chain(["host"])), presets.join(", "));
            bail!("there is no machine or file `{name}`{hint}; the presets are {presets} and host");
        };
        ensure!(
            file.is_file() && file.len() <= LARGEST_FILE,
            "`{name}` is not a file of at most 1 MiB"
        );
        std::fs::read_to_string(name).with_context(|| format!("cannot read the machine `{name}`"))
    }

    /// A machine from the text of its file. A wrong key or an impossible geometry is named.
    pub fn from_toml(name: &str, text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: Option<u32>,
        }
        let format = toml::from_str::<Versioned>(text)?.format.unwrap_or(FORMAT);
        ensure!(
            format == FORMAT,
            "it has format {format}, and this heapsmith reads format {FORMAT}"
        );
        let specification = toml::from_str(text)?;
        check::check(&specification)?;
        Ok(Self { name: name.to_owned(), specification })
    }

    /// As the user wrote it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The processor, memory and kernel that heapsmith runs on, in words.
    pub fn host_text() -> String {
        host::in_words().unwrap_or_else(|_| "a machine that /proc does not describe".into())
    }

    /// Its clock.
    pub fn gigahertz(&self) -> f64 {
        self.specification.gigahertz
    }
}
