"""Runs a command, and writes the peak and the mean of its heap in bytes to a file.

Usage: heap_meter.py FILE COMMAND...

The heap is its anonymous memory, less what belongs to its files' data and to its main stack.
"""

import os
import signal
import subprocess
import sys
import time


def anonymous_kib(pid: int) -> int:
    with open(f"/proc/{pid}/statm") as statm:
        _, resident, shared = map(int, statm.read().split()[:3])
    return (resident - shared) * os.sysconf("SC_PAGESIZE") // 1024


def other_kib(pid: int) -> int:
    total, is_other = 0, False
    with open(f"/proc/{pid}/smaps") as smaps:
        for words in map(str.split, smaps):
            if not words[0].endswith(":"):
                is_other = len(words) > 5 and words[5] != "[heap]" and not words[5].startswith("[anon")
            elif words[0] == "Anonymous:" and is_other:
                total += int(words[1])
    return total


def main() -> int:
    child = subprocess.Popen(sys.argv[2:])
    signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    peak, area, other, samples = 0, 0.0, 0, 0
    start = latest = time.monotonic()
    while child.poll() is None:
        time.sleep(0.002)
        samples += 1
        try:
            if samples in (4, 16, 64):
                other = max(other, other_kib(child.pid))
            heap = max(anonymous_kib(child.pid) - other, 0)
        except (OSError, ValueError):
            break
        now = time.monotonic()
        peak, area, latest = max(peak, heap), area + heap * (now - latest), now
    with open(sys.argv[1], "w") as result:
        print(peak * 1024, round(area * 1024 / (latest - start)), file=result)
    return max(child.wait(), 0)


sys.exit(main())
