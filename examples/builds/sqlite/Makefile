# ALLOCATOR is a folder that `heapsmith synth` wrote.
ALLOCATOR ?= allocator
CFLAGS ?= -O2 -Wall -Wextra
CPPFLAGS += -I$(ALLOCATOR) -DHEAPSMITH_NO_OVERRIDE
LDLIBS += -lsqlite3 -pthread

app: app.c sqlite_heap.c $(ALLOCATOR)/heapsmith_alloc.c

.PHONY: clean
clean:
	rm -f app
