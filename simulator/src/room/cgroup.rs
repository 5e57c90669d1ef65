//! What the memory limits of this process's control groups leave it, in version 1 or 2.

use std::fs;
use std::path::{Path, PathBuf};

use procfs::process::{MountInfos, Process};
use procfs::{ProcessCGroup, ProcessCGroups};

/// Those of either version. A group has only its own version's files.
const LIMIT_FILES: [&str; 3] = ["memory.max", "memory.high", "memory.limit_in_bytes"];
const USAGE_FILES: [&str; 2] = ["memory.current", "memory.usage_in_bytes"];
/// Version 1 uses a number near 2^63 for no limit.
const UNLIMITED: u64 = 1 << 62;

/// The folders of the process's groups, and of all those above them that it can see.
pub(super) struct ControlGroups(Vec<PathBuf>);

impl ControlGroups {
    pub fn of(process: &Process) -> Self {
        match (process.cgroups(), process.mountinfo()) {
            (Ok(groups), Ok(mounts)) => Self::find(&groups, &mounts),
            _ => Self(Vec::new()),
        }
    }

    fn find(groups: &ProcessCGroups, mounts: &MountInfos) -> Self {
        let mut folders = Vec::new();
        for mount in mounts {
            let is_mounted_here = |group: &&ProcessCGroup| match mount.fs_type.as_str() {
                "cgroup2" => group.hierarchy == 0,
                "cgroup" => {
                    mount.super_options.contains_key("memory")
                        && group.controllers.iter().any(|name| name == "memory")
                }
                _ => false,
            };
            let Some(group) = groups.0.iter().find(is_mounted_here) else { continue };
            // A container often has only its own part of the tree mounted.
            let Ok(below) = Path::new(&group.pathname).strip_prefix(&mount.root) else { continue };
            folders.extend(below.ancestors().map(|path| mount.mount_point.join(path)));
        }
        Self(folders)
    }

    /// Absent if none has a limit.
    pub fn bytes_left(&self) -> Option<u64> {
        self.0.iter().filter_map(|folder| bytes_left_in(folder)).min()
    }
}

fn bytes_left_in(folder: &Path) -> Option<u64> {
    let read = |name: &str| fs::read_to_string(folder.join(name)).ok();
    let number = |name: &str| read(name)?.trim().parse::<u64>().ok();
    let statistics = read("memory.stat").unwrap_or_default();
    let statistic = |name: &str| {
        let mut lines = statistics.lines();
        lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse::<u64>().ok())
    };
    let limits = LIMIT_FILES.into_iter().filter_map(number);
    let inherited = statistic("hierarchical_memory_limit");
    let limit = limits.chain(inherited).min().filter(|&limit| limit < UNLIMITED)?;
    // The kernel drops cached files before it kills. Version 1 has those of subgroups in `total_`.
    let cached = ["active_file", "inactive_file", "slab_reclaimable"]
        .map(|name| statistic(&format!("total_{name}")).or(statistic(name)).unwrap_or(0));
    let used = USAGE_FILES.into_iter().find_map(number).unwrap_or(0);
    Some(limit.saturating_sub(used.saturating_sub(cached.iter().sum())))
}

#[cfg(test)]
mod tests {
    use procfs::FromRead;

    use super::*;

    /// `mount` is the root of what is mounted, and then the end of its line in `mountinfo`.
    fn bytes_left(groups: &str, mount: [&str; 2], files: &[(&str, &str)]) -> Option<u64> {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        let ([root, kind], point) = (mount, folder.path().display());
        let mounts = format!("30 20 0:26 {root} {point} rw,relatime - {kind}\n");
        let groups = ProcessCGroups::from_read(groups.as_bytes()).unwrap();
        ControlGroups::find(&groups, &MountInfos::from_read(mounts.as_bytes()).unwrap())
            .bytes_left()
    }

    #[test]
    fn the_tightest_of_nested_groups_decides_in_version_2() {
        let mount = ["/", "cgroup2 cgroup2 rw"];
        let mut files = vec![("a/b/c/memory.max", "max"), ("a/b/c/memory.current", "100")];
        assert_eq!(bytes_left("0::/a/b/c\n", mount, &files), None);
        files.extend([("a/b/memory.max", "5000"), ("a/b/memory.current", "1000")]);
        assert_eq!(bytes_left("0::/a/b/c\n", mount, &files), Some(4000));
        files.extend([
            ("a/memory.max", "9000"),
            ("a/memory.current", "8000"),
            ("a/memory.stat", "file 900\nshmem 200\ninactive_file 500\nactive_file 200"),
            ("other/memory.max", "1"),
        ]);
        assert_eq!(bytes_left("0::/a/b/c\n", mount, &files), Some(1700));
        files.push(("a/b/c/memory.high", "600"));
        assert_eq!(bytes_left("0::/a/b/c\n", mount, &files), Some(500));
    }

    #[test]
    fn a_container_in_version_1_has_its_own_limit_and_those_above_it() {
        let groups = "5:cpu:/elsewhere\n4:memory:/pods/one/job\n0::/\n";
        let mount = ["/pods/one", "cgroup cgroup rw,memory"];
        let mut files = vec![("job/memory.limit_in_bytes", "9223372036854771712")];
        assert_eq!(bytes_left(groups, mount, &files), None);
        files.extend([("memory.limit_in_bytes", "5000"), ("memory.usage_in_bytes", "3000")]);
        assert_eq!(bytes_left(groups, mount, &files), Some(2000));
        let statistics = "inactive_file 1\nhierarchical_memory_limit 4000\ntotal_inactive_file 700";
        files.push(("memory.stat", statistics));
        assert_eq!(bytes_left(groups, mount, &files), Some(1700));
        assert_eq!(bytes_left(groups, ["/pods/one", "cgroup cgroup rw,cpu"], &files), None);
    }
}
