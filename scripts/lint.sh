#!/bin/sh
# Checks formatting and lints, and compiles each C and C++ file alone with warnings as errors.
# It needs what scripts/test.sh installs.
set -eu
cd "$(dirname "$0")/.."

cargo fmt --all --check
rustfmt --check --edition 2024 examples/builds/rust/build.rs examples/builds/rust/src/main.rs
cargo clippy --workspace --all-targets --all-features --locked -- -D warnings
shellcheck .ci/run scripts/*.sh examples/*.sh examples/*/*.sh figures/scripts/*.sh cli/tests/*.sh cli/tests/guests/*/*.sh

strict="-O2 -Wall -Wextra -Werror -fPIC -fno-builtin -idirafter tracer/c -DHEAPSMITH_CHECKER -DHEAPSMITH_STATISTICS -c -o /dev/null"
# With -I, its linux/kernel.h would hide the system's.
linux="-Isimulator/c -iquote synth/c -Isynth/c/linux -Isynth/c/linux/memory -Isynth/tests/c"
freestanding="-DHEAPSMITH_PAGES -Isimulator/c -Isynth/c -Isynth/c/freestanding -Isynth/tests/c -Itracer/guest -Iexamples/unikernel -Icli/tests/guests"
estimator="-UHEAPSMITH_STATISTICS -DSTREAM_COUNT=8 -DMIXED_SPAN_KIB=16 -DMOST_MIXED_STEPS=32 -DARENA_COUNT=8 -DCLASS_STEP=16 -DHARDENED=false -DDIRECT_BYTES=1048576 -Isynth/c/replay/estimator -Wno-unused-function $linux"
dynamorio=${DYNAMORIO_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/heapsmith/dynamorio-11.90.1}

flags_for() {
    case $1 in
    */replay/freestanding/*) echo "$freestanding -D_DEFAULT_SOURCE" ;;
    *freestanding* | *guest* | *unikernel* | *picolibc*) echo "$freestanding" ;;
    */estimator/* | */replay/main.c | */replay/variables.h) echo "$estimator" ;;
    */loader/*) echo "$linux -DON_ELF_LOADER -Wno-unused-function" ;;
    # Each is only a part of the allocator. Tests compile the whole of it with this warning on.
    */c/linux/*) echo "$linux -Wno-unused-function" ;;
    *) echo "$linux -Isynth/c/replay" ;;
    esac
}

# Unikraft's glue needs Unikraft's headers.
blocks=$(find ./*/c -name '*.[ch]' ! -path '*/unikraft/*')
# shellcheck disable=SC2046,SC2086 # one word per flag
compile_each_with() {
    compiler=$1
    for file in $blocks */tests/*/*.c figures/inputs/*.c \
        tracer/guest/*.c tracer/guest/unikraft/*.c examples/unikernel/*.c examples/builds/*/*.c; do
        case $file in
        # It includes a generated allocator, and its test compiles it with warnings as errors.
        */interleaved.c) ;;
        # These are the parts of one program.
        ./simulator/c/*.h | ./bench/c/*.h) ;;
        *.c) $compiler -std=c11 $strict $(flags_for "$file") "$file" ;;
        # A layer's functions and variables are for the layers above it to use.
        *.h) echo "#include \"$file\"" |
            $compiler -std=c11 $strict $(flags_for "$file") -Wno-unused-function -Wno-unused-variable -x c - ;;
        esac
    done
    for file in tracer/dynamorio/*.c; do
        $compiler -std=gnu11 $strict -DIN_DYNAMORIO -DLINUX -DX86_64 -DDR_DO_NOT_DEFINE_bool \
            -isystem "$dynamorio/include" -isystem "$dynamorio/ext/include" "$file"
    done
    for variant in -UOWN_POOL -DOWN_POOL; do
        $compiler -std=c++17 -fsized-deallocation $strict $variant cli/tests/programs/new_forms.cpp
    done
    for file in cli/tests/programs/*.cpp synth/tests/c/*.cpp; do
        $compiler -std=c++17 -fsized-deallocation $strict "$file"
    done
}

compile_each_with gcc &
with_gcc=$!
compile_each_with clang
# shellcheck disable=SC2086
for file in tracer/llvm/*.cpp; do
    clang++ -std=c++17 $strict -fno-rtti -isystem "$(llvm-config --includedir)" "$file"
done
wait $with_gcc
