//! A model, or several that each serve a component of the program.

use anyhow::{Result, ensure};
use heapsmith_models::{
    Allocator, MOST_COMPONENT_HEAP_BYTES, MOST_COMPONENTS, ModelSpec, Profile, Routes, assemble,
};
use heapsmith_sites::{Selector, select_stacks};
use heapsmith_trace::{Event, Trace};

#[derive(Clone, Debug)]
pub(crate) struct Assembly {
    /// The first serves all that no selector picks.
    pub specs: Vec<ModelSpec>,
    /// One for each of the others.
    selectors: Vec<Selector>,
    routes: Routes,
}

impl Assembly {
    pub fn new(specs: Vec<ModelSpec>, selectors: Vec<Selector>) -> Result<Self> {
        ensure!(
            specs.len() <= MOST_COMPONENTS,
            "at most {MOST_COMPONENTS} allocators can be combined"
        );
        ensure!(
            specs.len() == 1
                || specs.iter().all(|spec| spec.heap_bytes() <= MOST_COMPONENT_HEAP_BYTES),
            "allocators that are combined can each have a heap of at most 1TiB"
        );
        Ok(Self { specs, selectors, routes: Routes::default() })
    }

    /// Works out what depends on the trace: who serves which calls, and cores and sizes.
    pub fn fitted(&self, trace: &Trace) -> Result<Self> {
        let selected = if self.selectors.is_empty() {
            Vec::new()
        } else {
            select_stacks(trace, &self.selectors)?
        };
        let routes: Routes = selected
            .into_iter()
            .map(|selector| selector.map_or(0, |index| index as u8 + 1))
            .collect();
        let mut profiles = vec![Profile::new(trace.summary().threads); self.specs.len()];
        if self.specs.iter().any(ModelSpec::learns_sizes) {
            // An object stays with the model that made it.
            let mut owners: Vec<u8> = Vec::new();
            trace.events().read(usize::MAX, |event| {
                let (object, size) = match event {
                    Event::Allocate { object, stack, request, .. } => {
                        owners.resize(owners.len().max(object.0 as usize + 1), 0);
                        owners[object.0 as usize] =
                            routes.get(stack.0 as usize).map_or(0, |&it| it);
                        (object, request.size)
                    }
                    Event::Reallocate { object, size, .. } => (object, size),
                    _ => return,
                };
                profiles[usize::from(owners[object.0 as usize])].count(size);
            })?;
        }
        let specs = self.specs.iter().zip(&profiles).map(|(spec, profile)| spec.fitted(profile));
        Ok(Self { specs: specs.collect(), selectors: self.selectors.clone(), routes })
    }

    /// With another heap for one of its models.
    pub fn with_heap(&self, index: usize, bytes: u64) -> Self {
        let mut changed = self.clone();
        changed.specs[index] = self.specs[index].with_heap(bytes);
        changed
    }

    pub fn build(&self) -> Box<dyn Allocator> {
        match &self.specs[..] {
            [only] => only.build(),
            specs => assemble(specs.iter().map(ModelSpec::build).collect(), self.routes.clone()),
        }
    }

    pub fn alignment(&self) -> u64 {
        self.specs.iter().map(|spec| spec.info().alignment).min().unwrap_or(16)
    }

    /// Code that two of them share counts once.
    pub fn code_bytes(&self) -> Option<u64> {
        let mut sizes: Vec<_> =
            self.specs.iter().map(|spec| (spec.info().name, spec.code_bytes())).collect();
        sizes.sort_by(|first, second| second.cmp(first));
        sizes.dedup_by_key(|(name, _)| *name);
        sizes.into_iter().map(|(_, bytes)| bytes).sum()
    }
}
