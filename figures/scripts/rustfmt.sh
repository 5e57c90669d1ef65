#!/bin/sh
# rustfmt on the source of two of this project's crates. `workloads.rs` describes the arguments.
set -eu
case $1 in
prepare)
    cat "$INPUTS"/../../models/src/*/*.rs | sed '/^ *\/\/!/d; /mod [a-z_]*;/d' >training.rs
    cat "$INPUTS"/../../simulator/src/*/*.rs | sed '/^ *\/\/!/d; /mod [a-z_]*;/d' >held-out.rs
    ln -s held-out.rs timed.rs
    # The one on the path may be a wrapper.
    ln -s "$(rustc --print sysroot)/bin/rustfmt" .
    ;;
run)
    input=$2
    shift 2
    exec "$@" ./rustfmt --edition 2024 --config-path /dev/null <"$input.rs"
    ;;
esac
