//! How much more memory this process, and the replayers that it starts, may take.

use anyhow::Result;
use procfs::process::{LimitValue, Process};
use procfs::{Current, Meminfo};

use super::cgroup::ControlGroups;

/// What a limit leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Left {
    pub bytes: u64,
    /// The limit, as it follows "is left".
    pub under: &'static str,
}

/// The tightest limit of each kind.
#[derive(Clone, Copy, Debug)]
pub(super) struct Room {
    /// For this process.
    pub own: Left,
    /// For any one new process.
    pub child: Left,
    /// For all of them together.
    pub shared: Left,
}

pub(super) struct Limits {
    process: Process,
    groups: ControlGroups,
    address_space: u64,
    data: u64,
}

impl Limits {
    pub fn find() -> Result<Self> {
        let process = Process::myself()?;
        let limits = process.limits()?;
        let [address_space, data] =
            [limits.max_address_space, limits.max_data_size].map(|limit| match limit.soft_limit {
                LimitValue::Value(bytes) => bytes,
                LimitValue::Unlimited => u64::MAX,
            });
        Ok(Self { groups: ControlGroups::of(&process), process, address_space, data })
    }

    /// Whether there is a `ulimit -v` or `-d`.
    pub fn bound_each_process(&self) -> bool {
        self.address_space.min(self.data) < u64::MAX
    }

    pub fn room(&self) -> Result<Room> {
        let pages = self.process.statm()?;
        let after = |[mapped, data]: [u64; 2]| {
            let left = |limit: u64, pages: u64, under| Left {
                bytes: limit.saturating_sub(pages * procfs::page_size()),
                under,
            };
            left(self.address_space, mapped, "under `ulimit -v`").min(left(
                self.data,
                data,
                "under `ulimit -d`",
            ))
        };
        let left = |bytes: Option<u64>, under| Left { bytes: bytes.unwrap_or(u64::MAX), under };
        let shared = left(Meminfo::current()?.mem_available, "on this machine")
            .min(left(self.groups.bytes_left(), "under the cgroup's limit"));
        Ok(Room { own: after([pages.size, pages.data]), child: after([0, 0]), shared })
    }
}
