//! Says in words why a design is what it is.

use bytesize::ByteSize;

use crate::profile::SizeUse;
use crate::{Design, Profile, SizeClass, Target};

fn kib(kib: u32) -> ByteSize {
    ByteSize::kib(kib.into())
}

/// As in `32 KiB to 256 KiB`, for sizes that each stand for up to twice as much.
fn ranges(sizes_kib: &[u32]) -> String {
    let runs = sizes_kib.chunk_by(|one, next| one * 2 == *next);
    let text = |run: &[u32]| format!("{} to {}", kib(run[0]), kib(2 * run[run.len() - 1]));
    runs.map(text).collect::<Vec<_>>().join(" and of ")
}

fn density_reason(design: &Design) -> impl Iterator<Item = String> {
    let kinds = [
        (
            &design.dense_kib,
            "get their pages ahead of use, since such blocks were written all over",
        ),
        (
            &design.sparse_kib,
            "get no huge pages of their own, since such blocks stayed mostly unwritten",
        ),
    ];
    (kinds.into_iter().filter(|(sizes, _)| !sizes.is_empty()))
        .map(|(sizes, what)| format!("Blocks of {} {what}.", ranges(sizes)))
}

impl Profile {
    fn sizes_in(&self, class: &SizeClass) -> impl Iterator<Item = &SizeUse> {
        let steps = class.from.div_ceil(self.step) as usize..=(class.bytes / self.step) as usize;
        steps.filter_map(|step| self.sizes.get(step))
    }

    fn class_reasons(&self, classes: &[SizeClass]) -> Vec<String> {
        let calls = |class: &SizeClass| {
            100.0 * self.sizes_in(class).map(|size| size.call_share).sum::<f64>()
        };
        let held = |class: &SizeClass| {
            let objects: f64 = self.sizes_in(class).map(|size| size.live_at_peak).sum();
            objects * f64::from(class.bytes)
        };
        let most = |measure: &dyn Fn(&SizeClass) -> f64| {
            classes.iter().max_by(|a, b| measure(a).total_cmp(&measure(b)))
        };
        let (classed_calls, classed_bytes): (f64, f64) =
            (classes.iter().map(calls).sum(), classes.iter().map(held).sum());
        let mut reasons = vec![format!(
            "Its classes take {classed_calls:.1} % of the calls, and {} of the {} live at the peak. Other sizes are too rare or too large to repay spans of their own.",
            ByteSize(self.peak_live_bytes.min(classed_bytes as u64)),
            ByteSize(self.peak_live_bytes)
        )];
        reasons.extend(most(&calls).filter(|class| calls(class) > 0.0).map(|class| {
            format!("Blocks of {} bytes are the busiest, with {:.0} % of the calls; a cache keeps up to {}.", class.bytes, calls(class), class.cached_blocks)
        }));
        reasons.extend(most(&held).filter(|class| held(class) > 0.0).map(|class| {
            let blocks = crate::design::spans::blocks_in(class.span_kib, class.bytes);
            let waste = 100.0 - f64::from(blocks * class.bytes) / f64::from(class.span_kib) / 10.24;
            format!(
                "Blocks of {} bytes hold the most, {}; their spans of {} KiB waste {waste:.1} %.",
                class.bytes,
                ByteSize(held(class) as u64),
                class.span_kib
            )
        }));
        reasons
    }

    /// A sentence for each main choice in a design that was made from this profile.
    pub fn reasons_for(&self, design: &Design) -> Vec<String> {
        let mut reasons = self.class_reasons(&design.classes);
        if !design.target.is_hosted() {
            return reasons;
        }
        reasons.push(match (design.huge_below_kib, design.populated_kib) {
            (_, ahead) if design.target == Target::ElfLoader => format!("The heap takes up to {} ahead at a time while the guest has RAM to spare, and gives back all that it can when it has not.", kib(ahead)),
            _ if design.huge_pages => "All memory is on huge pages, which saves page faults and costs some MiB.".to_owned(),
            _ if design.huge_after_kib == 0 => "Dense memory lies on huge pages from its first byte.".to_owned(),
            (0, 0) => "Pages fault in one by one, since asking ahead would cost more memory than it saves time.".to_owned(),
            (0, ahead) => format!("The heap asks for up to {} ahead at a time, to save page faults.", kib(ahead)),
            (below, _) => format!("Up to {}, which the traces fill, small blocks lie on huge pages.", kib(below)),
        });
        reasons.extend(density_reason(design));
        reasons.push(format!(
            "It keeps {} of free memory, until that has not been needed for {} ms; the most that live bytes fell and rose again was {}.",
            kib(design.retained_kib),
            design.decay_ms,
            ByteSize(self.deepest_dip_bytes)
        ));
        let departures = [
            (
                design.classes.iter().any(|class| class.birth_order),
                "Small blocks of different sizes lie in the order of their birth.",
            ),
            (
                design.newest_span_first,
                "Lists refill from the span that was last freed into, which the estimator found cheaper.",
            ),
            (
                design.realloc_room_sixteenths > 1,
                "Blocks that grow get extra room, since the estimator found that it saves copies.",
            ),
            (
                design.realloc_room_sixteenths == 0,
                "Blocks that grow get no extra room, since the estimator found that it is wasted.",
            ),
        ];
        reasons.extend(
            departures
                .into_iter()
                .filter(|(applies, _)| *applies)
                .map(|(_, reason)| reason.to_owned()),
        );
        reasons
    }
}
