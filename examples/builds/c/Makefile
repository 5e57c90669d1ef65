# Check in design.toml; the allocator's C is generated from it.
HEAPSMITH ?= heapsmith
CFLAGS ?= -O2 -Wall -Wextra
LDLIBS += -pthread

app: app.o allocator/heapsmith_alloc.o

# The allocator stays fast in a debug build.
allocator/heapsmith_alloc.o: override CFLAGS += -O2

allocator/heapsmith_alloc.c: design.toml
	$(HEAPSMITH) synth $< -o allocator

.PHONY: clean
clean:
	rm -rf app app.o allocator
