#!/bin/sh
# Runs every test, first installing any of these Debian or Ubuntu packages that is missing.
# With --quick, it installs nothing and runs only the tests that need just Rust and a C compiler.
set -eu
cd "$(dirname "$0")/.."

if [ "${1:-}" = --quick ]; then
    shift
    # Selecting by target and name keeps the workspace's features, so the two tiers share one build.
    cargo test --workspace --locked --lib --bins --test accesses --test behaviour --test design --test import \
        --test mutations --test properties --test round_trip --test stacks_and_mappings "$@"
    exec cargo test --workspace --locked --test allocator --test cli "$@" -- \
        every_function_keeps_its_contract pages_are_freed_piecemeal freed_memory_is_reused_or_returned \
        a_hardened_design_stops_at_each_misuse the_generated_files_name_no_file \
        every_c_entry_point_is_recorded a_damaged_trace_is_refused \
        the_same_input_gives_the_same_c memory::allocators stored::
fi

packages="bsdutils chromium clang cmake curl fonts-dejavu-core g++ gcc-aarch64-linux-gnu git groff-base heaptrack
    libc6-dev-arm64-cross libclang-rt-dev libgoogle-perftools-dev libjemalloc-dev libmimalloc-dev libsqlite3-dev
    libxml2-utils llvm-dev lua5.4 make memcached musl-tools nginx-light ninja-build perl picolibc-aarch64-linux-gnu
    protobuf-compiler python3 qemu-system-arm qemu-system-x86 qemu-user redis-server shellcheck sqlite3 tcl time valgrind xz-utils zip zstd"
# For pprof.
command -v go >/dev/null || packages="$packages golang-go"

if command -v apt-get >/dev/null; then
    missing=
    for package in $packages; do
        dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
            missing="$missing $package"
    done
    if [ -n "$missing" ]; then
        as_root=
        [ "$(id -u)" = 0 ] || as_root=sudo
        $as_root apt-get update -qq
        # shellcheck disable=SC2086 # one word per package
        $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
    fi
else
    echo "There is no apt-get here. The tests need the equivalents of: $packages" >&2
fi

cargo test --workspace --locked --no-run
# DynamoRIO, the LLVM plugin, mimalloc 3 and snmalloc go into the user's cache.
"${CARGO_TARGET_DIR:-target}/debug/heapsmith" doctor --build
cargo test --workspace --locked "$@"
