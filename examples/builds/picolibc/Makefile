# A bare-metal AArch64 program whose C library allocates from the generated heap.
# Usage: make ALLOCATOR=FOLDER boot, with a folder from `heapsmith synth --target freestanding`.
# It needs Debian's gcc-aarch64-linux-gnu, picolibc-aarch64-linux-gnu and qemu-system-arm.
CFLAGS ?= -O2
PICOLIBC = --specs=/usr/lib/picolibc/aarch64-linux-gnu/picolibc.specs --crt0=semihost --oslib=semihost
# The RAM of QEMU's `virt` machine starts at 1 GiB.
MEMORY = __flash=0x40200000 __flash_size=2M __ram=0x40400000 __ram_size=8M __stack_size=64K

app.elf: app.c heap.c $(ALLOCATOR)/heapsmith_alloc.c
	aarch64-linux-gnu-gcc $(PICOLIBC) $(CFLAGS) -static -fno-pie -no-pie -I$(ALLOCATOR) \
	    $(MEMORY:%=-Wl,--defsym=%) -Wl,--build-id=none -Tpicolibc.ld $^ -o $@

boot: app.elf
	timeout --foreground 60 qemu-system-aarch64 -accel tcg -M virt -cpu cortex-a57 -m 16 -nodefaults \
	    -display none -chardev stdio,id=out -semihosting-config enable=on,chardev=out -kernel $<

.PHONY: boot
