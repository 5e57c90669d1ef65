/* One byte shadows each 8 of the heap. At a block's start it is 0 for unknown, the size plus one,
 * or LONG_SIZE, in which case the size follows in the bytes that shadow the rest of the block. */
#include "sizes.h"

#include "../system/own_memory.h"

/* An address has an index into the directory, one into a table, and its place in a region. */
enum { ADDRESS_BITS = 48, INDEX_BITS = 13, REGION_BITS = ADDRESS_BITS - 2 * INDEX_BITS };
enum { GRAIN_BITS = 3, LONG_SIZE = 255 };
enum { TABLE_BYTES = sizeof(void *) << INDEX_BITS };
enum { SHADOW_BYTES = (1 << (REGION_BITS - GRAIN_BITS)) + sizeof(size_t) };
/* Under a limit on address space, sizes are forgotten rather than take more shares than these. */
enum { SHADOW_SHARES = 4 };

/* Null until it is needed. */
static void *_Atomic shadow_directory;
static _Atomic size_t shadow_bytes_taken;
static _Atomic bool shadow_is_full;

/* Only the pages that are touched take memory. */
static COLD void *install_pages(void *_Atomic *place, size_t bytes)
{
    if (shadow_is_full)
        return *place;
    bool is_affordable = (shadow_bytes_taken += bytes) / SHADOW_SHARES <= share_of_limit();
    void *earlier = NULL, *pages = is_affordable ? map_own_memory(bytes, -1) : NULL;
    if (!pages)
        shadow_is_full = true;
    else if (!atomic_compare_exchange_strong(place, &earlier, pages))
        syscall(SYS_munmap, pages, bytes);
    return *place;
}

static HOT void *entry_of(void *_Atomic *table, uintptr_t index, size_t bytes, bool create)
{
    void *_Atomic *place = &table[index % (1 << INDEX_BITS)];
    void *pages = *place;
    return pages || !create ? pages : install_pages(place, bytes);
}

static HOT uint8_t *shadow_of(const void *block, bool create)
{
    void *directory = shadow_directory;
    uintptr_t address = (uintptr_t)block, region = address >> REGION_BITS;
    if (!directory || address >> ADDRESS_BITS || address % (1 << GRAIN_BITS))
        return NULL;
    void *table = entry_of(directory, region >> INDEX_BITS, TABLE_BYTES, create);
    uint8_t *shadow = table ? entry_of(table, region, SHADOW_BYTES, create) : NULL;
    return shadow ? shadow + (address % (1 << REGION_BITS) >> GRAIN_BITS) : NULL;
}

INTERNAL void sizes_start(void)
{
    if (!shadow_directory)
        install_pages(&shadow_directory, TABLE_BYTES);
}

INTERNAL HOT void sizes_set(const void *block, size_t size)
{
    uint8_t *shadow = shadow_of(block, size != UNKNOWN_SIZE);
    if (!shadow)
        return;
    /* A later block may start where these bytes were. */
    size_t none = 0;
    if (*shadow == LONG_SIZE && size == UNKNOWN_SIZE)
        __builtin_memcpy(shadow + 1, &none, sizeof none);
    *shadow = size + 1 < LONG_SIZE ? (uint8_t)(size + 1) : LONG_SIZE;
    if (*shadow == LONG_SIZE)
        __builtin_memcpy(shadow + 1, &size, sizeof size);
}

INTERNAL HOT size_t sizes_get(const void *block)
{
    const uint8_t *shadow = shadow_of(block, false);
    size_t size = shadow ? (size_t)*shadow - 1 : UNKNOWN_SIZE;
    if (shadow && *shadow == LONG_SIZE)
        __builtin_memcpy(&size, shadow + 1, sizeof size);
    return size;
}
