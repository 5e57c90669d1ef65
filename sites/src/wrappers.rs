//! Tells the functions that only pass a request on from those that make it.

use std::sync::LazyLock;

use heapsmith_trace::StackId;
use regex::Regex;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::places::Places;

/// The standard libraries of C++ and Rust, and C's functions that return a new string.
static LIBRARY: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^(operator new|(\S+ )?(std|__gnu_cxx)::|<*(&|&mut )?(alloc|core|std|hashbrown|__rustc)[:\[]|<(&|&mut |\*const |\*mut )?([A-Z]|[uif]\d+|[ui]size|bool|char|str|\[[^\]]*\])(>::| as (<|alloc\b|core\b|std\b))|.* as alloc(\[\w+\])?::[a-z_:]*(Spec|ToString|ToOwned)|__(rust|rdl|rg)_|_*(GI_+)?(v?asprintf|getdelim|getline))";
    Regex::new(pattern).expect("the pattern is valid")
});
/// Rust's, which also has methods on types of the program's own.
static LIBRARY_FILE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^/rustc/\w+/library/|^/rust/deps/|/rustlib/src/rust/library/")
        .expect("the pattern is valid")
});
/// Such as `zmalloc`, `sqlite3DbReallocOrFree` and `g_strndup`, but not `preallocate`.
static ALLOCATING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)[mc]alloc|(^|[^p])realloc|memalign|strn?dup|memdup|mmap")
        .expect("the pattern is valid")
});

/// The ways into a generated allocator, from C and from Rust. While a program is recorded, the frames
/// within them pass the call on to the recorder.
static ENTRY_POINT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^(heapsmith_(inline_)?)?(p?valloc|[mc]alloc|realloc(array)?|aligned_alloc|(posix_)?memalign)(\.|$)| as core::alloc::(global::)?GlobalAlloc>";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Stripped static functions lie between a wrapper and `malloc`, as `sqlite3MemMalloc` does.
const MOST_UNNAMED: usize = 2;
/// A wrapper with one caller shows itself only in the callers of that.
const LAYERS_AT_ONCE: usize = 3;
const ROUNDS: usize = 3;

/// The least and the greatest size that were asked for.
pub(crate) type SizeRange = (u64, u64);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Function<'a> {
    Named(&'a str),
    Unnamed(usize),
}

pub(crate) struct Wrappers<'a> {
    places: &'a Places<'a>,
    /// By place.
    is_wrapper: Vec<bool>,
    /// By place: it belongs to an allocator, and so do the frames that it calls.
    is_allocator: Vec<bool>,
}

impl<'a> Wrappers<'a> {
    /// Goes by name, by the user's `also`, and by how the `stacks` behave.
    pub fn find(places: &'a Places<'a>, stacks: &[(StackId, SizeRange)], also: &[String]) -> Self {
        let by_name = |place: usize| {
            let function = places.function(place);
            LIBRARY.is_match(function)
                || LIBRARY_FILE.is_match(places.file(place))
                || ALLOCATING.is_match(own_name(function))
                || also.iter().any(|name| name == function || name == own_name(function))
        };
        let is_allocator = |place: usize| {
            ENTRY_POINT.is_match(places.function(place))
                || places.file(place).ends_with("heapsmith_alloc.c")
        };
        let mut wrappers = Self {
            places,
            is_wrapper: (0..places.count()).map(by_name).collect(),
            is_allocator: (0..places.count()).map(is_allocator).collect(),
        };
        for _ in 0..ROUNDS {
            let found = wrappers.sized_by_callers(stacks);
            if found.is_empty() {
                break;
            }
            for place in 0..places.count() {
                wrappers.is_wrapper[place] |= found.contains(&wrappers.function(place));
            }
        }
        wrappers
    }

    /// The places of a stack from its site outwards.
    pub fn outside(&self, stack: StackId) -> Vec<usize> {
        let mut path = self.places.of(stack);
        let first_module = path.iter().take_while(|&&it| self.places.share_a_module(it, path[0]));
        let entry = first_module.enumerate().filter(|&(_, &place)| self.is_allocator[place]).last();
        let mut site = entry.map_or(0, |(depth, _)| depth + 1);
        for (depth, &place) in path.iter().enumerate().skip(site) {
            let hidden = &path[site..depth];
            if self.is_wrapper[place]
                && hidden.iter().all(|&inner| self.places.share_a_module(inner, place))
            {
                site = depth + 1;
            } else if !self.places.function(place).is_empty() || hidden.len() == MOST_UNNAMED {
                break;
            }
        }
        path.drain(..site.min(path.len().saturating_sub(1)));
        path
    }

    fn function(&self, place: usize) -> Function<'a> {
        match self.places.function(place) {
            "" => Function::Unnamed(place),
            name => Function::Named(name),
        }
    }

    /// The functions, from the present sites outwards, in which the size is the caller's choice:
    /// several callers each always get one size, and each another. Two are enough if the name has
    /// `alloc` in it.
    fn sized_by_callers(&self, stacks: &[(StackId, SizeRange)]) -> FxHashSet<Function<'a>> {
        let mut ranges: FxHashMap<Vec<usize>, SizeRange> = FxHashMap::default();
        for &(stack, (least, most)) in stacks {
            let path = self.outside(stack);
            for length in 2..=path.len().min(LAYERS_AT_ONCE + 1) {
                let range = ranges.entry(path[..length].to_vec()).or_insert((least, most));
                *range = (range.0.min(least), range.1.max(most));
            }
        }
        let mut sizes: FxHashMap<&[usize], FxHashSet<u64>> = FxHashMap::default();
        for (path, (least, _)) in ranges.iter().filter(|(_, (least, most))| least == most) {
            sizes.entry(&path[..path.len() - 1]).or_default().insert(*least);
        }
        let needed = |layers: &[usize]| {
            let outermost = own_name(self.places.function(layers[layers.len() - 1]));
            if outermost.to_lowercase().contains("alloc") { 2 } else { 3 }
        };
        let chosen = sizes.into_iter().filter(|(layers, sizes)| sizes.len() >= needed(layers));
        let places =
            chosen.flat_map(|(layers, _)| layers).filter(|&&place| !self.is_wrapper[place]);
        places.map(|&place| self.function(place)).collect()
    }
}

/// Without namespace, template arguments and parameters, which may name allocators too.
fn own_name(function: &str) -> &str {
    let (mut depth, mut name) = (0usize, "");
    for piece in function.split_inclusive(['<', '>', '(', ')', ':', ' ']) {
        let word = piece.trim_end_matches(['<', '>', '(', ')', ':', ' ']);
        if depth == 0 && !["", "const"].contains(&word) {
            name = word;
        }
        depth = (depth + usize::from(piece.ends_with(['<', '('])))
            .saturating_sub(usize::from(piece.ends_with(['>', ')'])));
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrappers_are_known_by_their_own_names() {
        let is_wrapper = |name: &str| LIBRARY.is_match(name) || ALLOCATING.is_match(own_name(name));
        for name in [
            "zmalloc",
            "sqlite3DbReallocOrFree",
            "operator new[](unsigned long)",
            "void std::vector<int>::push_back(int&&)",
            "<alloc::vec::Vec<T> as core::clone::Clone>::clone",
            "app::Pool<int>::xcalloc(int) const",
            "<u64 as core::fmt::Display>::fmt",
            "<&mut alloc::string::String as core::fmt::Write>::write_fmt",
            "__GI___strdup",
            "<str>::repeat",
            "<[u8]>::repeat",
            "<[_]>::concat::<str>",
            "<u8 as <[_]>::to_vec_in::ConvertVec>::to_vec::<alloc::alloc::Global>",
            "<app::Name as alloc::string::SpecToString>::spec_to_string",
        ] {
            assert!(is_wrapper(name), "{name}");
        }
        for name in [
            "main",
            "preallocate",
            "sqlite3ExprAlloc",
            "Table<MallocPolicy>::grow(std::string)",
            "<app::Node as core::clone::Clone>::clone",
            "malloc_tests::run",
            "<str as app::Parse>::parse",
            "<app::Tree>::grow",
            "allocate_nodes",
            "small_allocs",
            "",
        ] {
            assert!(!is_wrapper(name), "{name}");
        }
    }
}
