//! Which object starts at an address. Small blocks are in tables that mirror the heap, so that
//! looking them up has the program's own locality; a hash map would miss the cache each time.

use heapsmith_trace::ObjectId;
use rustc_hash::FxHashMap;

use crate::density::LEAST_LARGE_BYTES;

const GRAIN: u64 = 16;
const REGION_BYTES: u64 = 1 << 16;
const LARGEST_MIRRORED: u64 = 512;
/// Tables are kept for good, so a heap that wanders may have only this many, and one more for each
/// [`OBJECTS_PER_TABLE`] that were ever live at once.
const FREE_TABLES: usize = 256;
const OBJECTS_PER_TABLE: usize = 256;

/// Object ids plus one.
type Table = [u32; (REGION_BYTES / GRAIN) as usize];

#[derive(Default)]
pub(crate) struct Addresses {
    tables: FxHashMap<u64, Box<Table>>,
    others: FxHashMap<u64, ObjectId>,
    /// The sizes of the large ones among those.
    pub large: FxHashMap<u64, u64>,
}

impl Addresses {
    /// Returns the object that was there.
    #[inline]
    pub fn insert(&mut self, address: u64, size: u64, object: ObjectId) -> Option<ObjectId> {
        let stale = self.remove(address);
        if size <= LARGEST_MIRRORED {
            if self.tables.len() < FREE_TABLES + object.0 as usize / OBJECTS_PER_TABLE {
                self.tables.entry(address / REGION_BYTES).or_insert_with(|| Box::new([0; _]));
            }
            if let Some(slot) = self.slot(address) {
                *slot = object.0 + 1;
                return stale;
            }
        }
        self.others.insert(address, object);
        self.large.extend((size >= LEAST_LARGE_BYTES).then_some((address, size)));
        stale
    }

    #[inline]
    pub fn remove(&mut self, address: u64) -> Option<ObjectId> {
        let mirrored = self.slot(address).and_then(|slot| std::mem::take(slot).checked_sub(1));
        mirrored.map(ObjectId).or_else(|| {
            self.large.remove(&address);
            self.others.remove(&address)
        })
    }

    /// The object there if it is mirrored, and otherwise some id; there is no branch on which.
    #[inline]
    pub fn peek(&mut self, address: u64) -> ObjectId {
        ObjectId(self.slot(address).map_or(0, |slot| slot.saturating_sub(1)))
    }

    #[inline]
    fn slot(&mut self, address: u64) -> Option<&mut u32> {
        let table = self.tables.get_mut(&(address / REGION_BYTES))?;
        address.is_multiple_of(GRAIN).then(|| &mut table[(address % REGION_BYTES / GRAIN) as usize])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::prelude::*;

    #[test]
    fn it_behaves_as_a_map_and_its_tables_are_bounded() {
        let (mut addresses, mut plain) = (Addresses::default(), FxHashMap::default());
        let mut random = StdRng::seed_from_u64(2);
        for _ in 0..50_000 {
            let address =
                random.random_range(0..400) * REGION_BYTES + random.random_range(0..6) * 8;
            let (size, object) =
                (random.random_range(0..1000), ObjectId(random.random_range(0..9)));
            if random.random() {
                assert_eq!(addresses.insert(address, size, object), plain.insert(address, object));
            } else {
                assert_eq!(addresses.remove(address), plain.remove(&address));
            }
        }
        assert_eq!(addresses.tables.len(), FREE_TABLES);
    }
}
