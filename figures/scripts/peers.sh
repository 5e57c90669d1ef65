#!/bin/sh
# Builds mimalloc3.so and snmalloc.so in the current folder, from the sources that their crates carry.
set -eu
mkdir -p crates/src
touch crates/src/lib.rs
cat >crates/Cargo.toml <<'END'
[package]
name = "peers"
edition = "2021"

[dependencies]
libmimalloc-sys = "=3.7.3"
snmalloc-sys = "=0.7.6"

[workspace]
END
(cd crates && cargo vendor --quiet --respect-source-config >/dev/null)

mimalloc=crates/vendor/libmimalloc-sys/mimalloc
cc -O3 -DNDEBUG -DMI_MALLOC_OVERRIDE -DMI_SHARED_LIB -DMI_SHARED_LIB_EXPORT -ftls-model=initial-exec \
    -fno-builtin-malloc -fvisibility=hidden -fPIC -shared -pthread -I"$mimalloc/include" \
    "$mimalloc/src/static.c" -o mimalloc3.so

cmake -S crates/vendor/snmalloc-sys/upstream -B crates/build -DCMAKE_BUILD_TYPE=Release -DSNMALLOC_BUILD_TESTING=OFF
cmake --build crates/build --target snmallocshim
cp crates/build/libsnmallocshim.so snmalloc.so
rm -r crates
