//! The values of a model's parameters.

use std::fmt::Display;
use std::ops::{Range, RangeInclusive};
use std::str::FromStr;

use bytesize::ByteSize;
use strum::{EnumString, VariantNames};

use crate::model::{MAX_HEAP_BYTES, PAGE};
use crate::profile::LARGEST_COUNTED;

/// The heaps that a model can be given.
pub const HEAP_BYTES: RangeInclusive<u64> = 64 << 10..=MAX_HEAP_BYTES;
/// OSv's limit.
pub(crate) const MOST_CORES: u32 = 64;
const MOST_SIZES: usize = 255;
/// The value of a parameter that is taken from the trace.
pub(crate) const FROM_TRACE: &str = "trace";

#[derive(Clone, Copy, Debug, Default, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum GeneralName {
    #[default]
    Tlsf,
    Bbuddy,
    Tinyalloc,
}

/// Each model reads those that its entry in the catalogue lists.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub heap: u64,
    pub regions: Vec<Range<u64>>,
    pub mappings: bool,
    pub ifmalloc: bool,
    pub cores: Option<u32>,
    pub blocks: u32,
    /// In ascending order.
    pub sizes: Option<Vec<u64>>,
    pub classes: usize,
    pub count: u64,
    pub align: u64,
    pub general: GeneralName,
    pub port: bool,
    pub dram: u64,
    pub nvm: u64,
    pub smallpools: bool,
}

fn number<T: FromStr + PartialOrd + Display>(
    text: &str,
    range: RangeInclusive<T>,
) -> Result<T, String> {
    let expected = || format!("a whole number from {} to {}", range.start(), range.end());
    text.parse().ok().filter(|number| range.contains(number)).ok_or_else(expected)
}

fn size(text: &str, range: RangeInclusive<u64>) -> Option<u64> {
    text.trim().parse().ok().map(|size: ByteSize| size.as_u64()).filter(|size| range.contains(size))
}

fn switch(text: &str) -> Result<bool, String> {
    text.parse().map_err(|_| "true or false".into())
}

fn sizes(text: &str) -> Option<Vec<u64>> {
    let mut sizes: Vec<u64> =
        text.split('/').map(|text| size(text, 8..=LARGEST_COUNTED)).collect::<Option<_>>()?;
    sizes.sort_unstable();
    sizes.dedup();
    (sizes.len() <= MOST_SIZES).then_some(sizes)
}

fn regions(text: &str) -> Option<Vec<Range<u64>>> {
    let offset = |text: &str| {
        let offset = u64::from_str_radix(text.trim().strip_prefix("0x")?, 16).ok()?;
        (offset.is_multiple_of(PAGE) && offset <= MAX_HEAP_BYTES).then_some(offset)
    };
    let region = |text: &str| {
        let (start, end) = text.split_once('-')?;
        Some(offset(start)?..offset(end)?).filter(|region| region.start + 3 * PAGE <= region.end)
    };
    let regions: Vec<Range<u64>> = text.split('/').map(region).collect::<Option<_>>()?;
    let mut sorted = regions.clone();
    sorted.sort_by_key(|region| region.start);
    sorted.windows(2).all(|pair| pair[0].end <= pair[1].start).then_some(regions)
}

impl Settings {
    /// On failure, says what was expected.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        match key {
            "heap" => self.heap = size(value, HEAP_BYTES).ok_or("a size from 64KiB to 16TiB")?,
            "regions" if value == "none" => self.regions.clear(),
            "regions" => {
                self.regions = regions(value).ok_or(
                    "ranges such as 0x11000-0xa0000/0x347000-0x7fe0000, apart and each of three or more whole pages",
                )?;
            }
            "mappings" => self.mappings = switch(value)?,
            "ifmalloc" => self.ifmalloc = switch(value)?,
            "cores" if value == FROM_TRACE => self.cores = None,
            "cores" => self.cores = Some(number(value, 1..=MOST_CORES)?),
            "blocks" => {
                self.blocks = number(value, 1..=u32::MAX).map_err(|_| "a positive number")?
            }
            "sizes" if value == FROM_TRACE => self.sizes = None,
            "sizes" => {
                self.sizes =
                    Some(sizes(value).ok_or("up to 255 sizes from 8 to 1MiB, as in 256/512/1560")?)
            }
            "classes" => self.classes = number(value, 1..=MOST_SIZES)?,
            "count" => self.count = number(value, 1..=10_000_000)?,
            "align" => {
                self.align = size(value, 1..=PAGE)
                    .filter(|align| align.is_power_of_two())
                    .ok_or("a power of two up to 4096")?
            }
            "general" => {
                self.general = value
                    .parse()
                    .map_err(|_| format!("one of {}", GeneralName::VARIANTS.join(", ")))?
            }
            "port" => self.port = switch(value)?,
            "dram" => self.dram = number(value, 0..=1000)?,
            "nvm" => self.nvm = number(value, 0..=1000)?,
            "smallpools" => self.smallpools = switch(value)?,

            _ => unreachable!("the catalogue lists only these"),
        }
        Ok(())
    }

    pub fn cores(&self) -> usize {
        self.cores.unwrap_or(1) as usize
    }

    pub fn sizes(&self) -> &[u64] {
        self.sizes.as_deref().unwrap_or_default()
    }
}
