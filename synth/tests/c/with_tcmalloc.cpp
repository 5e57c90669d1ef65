// gperftools' extensions, in C and in C++.
#include "check.h"

#include <cstring>
#include <gperftools/malloc_extension.h>
#include <gperftools/malloc_extension_c.h>
#include <gperftools/nallocx.h>
#include <gperftools/tcmalloc.h>

static size_t figure(const char *name)
{
    size_t in_cxx = 0, in_c = 0;
    CHECK(MallocExtension::instance()->GetNumericProperty(name, &in_cxx));
    CHECK(MallocExtension_GetNumericProperty(name, &in_c) && in_c == in_cxx);
    return in_cxx;
}

static void blocks_mix()
{
    MallocExtension *extension = MallocExtension::instance();
    for (size_t size = 1; size < 80 * MIB; size = size * 5 + 3) {
        void *block = malloc(size);
        CHECK(tc_malloc_size(block) == malloc_usable_size(block));
        CHECK(extension->GetAllocatedSize(block) == malloc_usable_size(block));
        CHECK(extension->GetOwnership(block) == MallocExtension::kOwned);
        CHECK(nallocx(size, 0) >= size && nallocx(size, 0) <= tc_malloc_size(block));
        CHECK(extension->GetEstimatedAllocatedSize(size) == nallocx(size, 0));
        tc_free(tc_realloc(block, 2 * size));
        free(tc_memalign(64, size));
        tc_free_sized(calloc(size, 1), size);
        tc_delete(operator new(size));
        block = tc_new(size);
        CHECK(tc_malloc_size(block) >= size);
        operator delete(block);
    }
}

static void statistics_and_release()
{
    enum { BLOCKS = 10000, BYTES = 1000 };
    static void *blocks[BLOCKS];
    size_t before = figure("generic.current_allocated_bytes");
    for (int round = 0; round < 2; round++) {
        for (void *&block : blocks)
            block = memset(round ? tc_malloc(BYTES) : malloc(BYTES), 1, BYTES);
        CHECK(figure("generic.current_allocated_bytes") - before - BLOCKS * BYTES < MIB);
        CHECK(figure("generic.heap_size") > BLOCKS * BYTES);
        for (void *block : blocks)
            free(block);
    }
    size_t resident = resident_bytes();
    CHECK(figure("tcmalloc.pageheap_free_bytes") > 5 * MIB);
    MallocExtension::instance()->ReleaseFreeMemory();
    CHECK(resident_bytes() < resident - 5 * MIB && figure("tcmalloc.pageheap_free_bytes") < MIB);
}

int main()
{
    RUN_EACH(blocks_mix, statistics_and_release);
}
