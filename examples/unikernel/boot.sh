#!/bin/sh
# QEMU under software emulation, with a serial console and no network. Give it -kernel IMAGE.
exec timeout --foreground 300 qemu-system-x86_64 -accel tcg -nodefaults -display none -serial stdio \
    -no-reboot -m 64 "$@"
