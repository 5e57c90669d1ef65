//! Tells from /proc whether a server accepts clients, without connecting to it.

use std::collections::HashSet;

use procfs::net::{TcpState, UdpState};
use procfs::process::{FDTarget, Process};

/// Whether the process has a listening TCP or Unix socket, or an unconnected UDP port.
pub(crate) fn is_listening(id: i32) -> bool {
    let Ok(process) = &Process::new(id) else { return false };
    let sockets: HashSet<u64> = (process.fd().into_iter().flatten().flatten())
        .filter_map(|descriptor| match descriptor.target {
            FDTarget::Socket(inode) => Some(inode),
            _ => None,
        })
        .collect();
    if sockets.is_empty() {
        return false;
    }
    let mut tcp = [process.tcp(), process.tcp6()].into_iter().flatten().flatten();
    let mut udp = [process.udp(), process.udp6()].into_iter().flatten().flatten();
    tcp.any(|socket| socket.state == TcpState::Listen && sockets.contains(&socket.inode))
        || udp.any(|socket| socket.state == UdpState::Close && sockets.contains(&socket.inode))
        || unix_listeners(process).iter().any(|inode| sockets.contains(inode))
}

/// The procfs crate leaves out the flags column, which alone tells `listen` from `bind`.
fn unix_listeners(process: &Process) -> Vec<u64> {
    const ACCEPTS_CONNECTIONS: &str = "00010000";
    let table = std::fs::read(format!("/proc/{}/net/unix", process.pid)).unwrap_or_default();
    String::from_utf8_lossy(&table)
        .lines()
        .filter_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, _, _, ACCEPTS_CONNECTIONS, _, _, inode, ..] => inode.parse().ok(),
            _ => None,
        })
        .collect()
}
