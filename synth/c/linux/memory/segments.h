#pragma once
#include "geometry.h"

/* ==== Mapping segments: memory is committed as it is needed ===================================
 * A segment needs room to grow that it has not reserved. So segments lie far from where the kernel
 * puts other mappings. If one turns up there all the same, that segment just stops growing. */

#ifdef ON_ELF_LOADER
enum { LEAST_GROWTH = 16 << 20 }; /* there are no limits for addresses to count against */
#else
enum { LEAST_GROWTH = 64 << 10 };
#endif
enum { SLOTS_TRIED = 16, FIRST_LEAP_SLOTS = 16 };

/* Where the search for a free slot starts. Threads may race to move it; any value will do. */
static _Atomic uintptr_t next_slot;

/* Half of an address that the kernel chose is far below its other mappings, and about as random. It is
 * also far above the lowest addresses, where a unikernel has memory that mmap does not know of. */
static inline uintptr_t distant_address(void)
{
    char *usual = system_map(NULL, page_bytes());
    if (!usual)
        return 0;
    system_unmap(usual, page_bytes());
    return (uintptr_t)usual / 2;
}

static inline size_t last_page_bytes(void)
{
    return (HARDENED ? 2 : 1) * page_bytes(); /* with a guard */
}

static inline enum map_outcome map_both_ends(char *slot, size_t bytes)
{
    enum map_outcome outcome = system_map_at(slot, bytes);
    if (outcome != IS_MAPPED)
        return outcome;
    outcome = system_map_at(slot + LAST_PAGE_OFFSET, last_page_bytes());
    if (outcome == IS_MAPPED && claim_slot(slot))
        return IS_MAPPED;
    if (outcome == IS_MAPPED)
        system_unmap(slot + LAST_PAGE_OFFSET, last_page_bytes());
    system_unmap(slot, bytes);
    return outcome == IS_REFUSED ? IS_REFUSED : IS_OCCUPIED;
}

/* Maps and claims a slot. Raises `*bytes` if it had to map all of it. */
static inline char *map_slot(size_t *bytes)
{
    if (!next_slot)
        next_slot = round_up(distant_address() + 1, SEGMENT_BYTES);
    uintptr_t origin = next_slot, offset = 0;
    for (size_t attempt = 0; attempt < SLOTS_TRIED; attempt++) {
        char *slot = (char *)(origin + offset);
        for (size_t passed = 0; slot_entry(slot) && passed < SLOT_ENTRIES; passed++)
            slot += SEGMENT_BYTES;
        enum map_outcome outcome = map_both_ends(slot, *bytes);
        if (outcome == IS_REFUSED)
            return NULL;
        if (outcome == IS_MAPPED) {
            next_slot = (uintptr_t)slot + SEGMENT_BYTES;
            return slot;
        }
        /* Other copies of this allocator may be in the way, so look further and further afield. */
        offset = system_random() / 2 % (FIRST_LEAP_SLOTS << attempt) * SEGMENT_BYTES;
    }
    /* No hint was taken, as in some sandboxes. Map a whole slot wherever the system likes. */
    char *slot = system_map_aligned(LAST_PAGE_OFFSET + last_page_bytes(), SEGMENT_BYTES, 0);
    if (slot && !claim_slot(slot)) {
        system_unmap(slot, LAST_PAGE_OFFSET + last_page_bytes());
        return NULL;
    }
    *bytes = LAST_PAGE_OFFSET;
    return slot;
}

/* A system may give huge pages to every mapping. Opt out, so that only "Paging" asks for them. */
static inline void advise_page_size(char *start, size_t bytes)
{
    system_advise(start, bytes, HUGE_PAGES ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

/* A segment may shrink, but its header stays. So the map of an owned slot can always be read. */
RARE_PATH struct segment *segment_create(bool starts_huge)
{
    size_t header_bytes = round_up(sizeof(struct segment) + 2 * ALIGNMENT, page_bytes());
    size_t bytes = starts_huge ? HUGE_PAGE_BYTES : header_bytes + LEAST_GROWTH;
    char *slot = map_slot(&bytes);
    if (!slot)
        return NULL;
    advise_page_size(slot, bytes);
    if (starts_huge && !HUGE_PAGES)
        system_advise(slot, HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    if (HARDENED)
        system_guard(slot + LAST_PAGE_OFFSET + page_bytes(), true);
    struct segment *segment = (struct segment *)slot;
    segment->prepared_bytes = (uint32_t)header_bytes;
    segment->page_log2 = (uint8_t)__builtin_ctzl(page_bytes());
    segment->ahead_end = starts_huge ? HUGE_PAGE_BYTES : 0;
    segment->asks_for_huge_pages = starts_huge && !HUGE_PAGES;
    segment->starts_huge = starts_huge;
    segment->is_fixed = bytes == LAST_PAGE_OFFSET;
    /* An emulator may read for an atomic store, and a first read forfeits the huge page. */
    segment->mapped_bytes = (uint32_t)bytes;
    return segment;
}

/* Maps the first `needed_bytes`, and about `spare_bytes` more if the system allows. */
SLOW_PATH bool segment_grow(struct segment *segment, size_t needed_bytes, size_t spare_bytes)
{
    size_t start = segment->mapped_bytes, least = round_up(needed_bytes, page_bytes());
    if (least <= start || segment->is_fixed)
        return least <= start;
    size_t step = HUGE_PAGES && least > HUGE_PAGE_BYTES ? HUGE_PAGE_BYTES : LEAST_GROWTH;
    size_t end = smaller(round_up(least + spare_bytes, step), LAST_PAGE_OFFSET);
    enum map_outcome outcome = system_map_at((char *)segment + start, end - start);
    if (outcome != IS_MAPPED && end > least)
        outcome = system_map_at((char *)segment + start, (end = least) - start);
    segment->is_fixed = outcome == IS_OCCUPIED;
    if (outcome != IS_MAPPED)
        return false;
    advise_page_size((char *)segment + start, end - start);
    segment->mapped_bytes = (uint32_t)end;
    if (HUGE_PAGES && end % HUGE_PAGE_BYTES == 0 && end - start >= HUGE_PAGE_BYTES)
        segment->ahead_end = (uint32_t)end;
    return true;
}

/* Unmaps all but the first `kept_bytes`, which works on locked memory too. */
static inline void segment_shrink(struct segment *segment, size_t kept_bytes)
{
    size_t mapped_bytes = segment->mapped_bytes;
    if (kept_bytes >= mapped_bytes)
        return;
    /* Disown the addresses first, since others may map them as soon as they are unmapped. */
    segment->mapped_bytes = (uint32_t)kept_bytes;
    system_unmap((char *)segment + kept_bytes, mapped_bytes - kept_bytes);
    segment->prepared_bytes = (uint32_t)smaller(segment->prepared_bytes, kept_bytes);
    segment->ahead_end = (uint32_t)smaller(segment->ahead_end, kept_bytes);
    /* The tables hold only zeroes from here on, but a hole would break up their huge page. */
    segment->starts_huge &= kept_bytes >= HUGE_PAGE_BYTES;
    if (segment->starts_huge)
        return;
    system_release(whole_pages_in(&segment->map[kept_bytes / GRANULE_BYTES], segment->pages));
    if (HARDENED)
        system_release(whole_pages_in(live_word((char *)segment + kept_bytes), segment + 1));
}

/* For a segment that holds no block. */
static inline void segment_destroy(struct segment *segment)
{
    give_up_slot(segment);
    system_unmap((char *)segment + LAST_PAGE_OFFSET, last_page_bytes());
    system_unmap(segment, segment->mapped_bytes);
}
