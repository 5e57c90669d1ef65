#pragma once
#ifdef ON_ELF_LOADER
#include "loader/paging.h"
#else
#include "paging.h"
#endif

/* ==== Residence: two bits for each page of a segment ==========================================
 * A page is "written" from when a chunk first covers it until it goes back to the kernel. Any other
 * holds only zeroes, and using it costs a fault. A written page is "idle" while it lies wholly
 * inside a free chunk. Idle pages are what the heap keeps for reuse, and what it can give back. */

/* Numbered within a segment. Empty unless first < end. */
struct pages {
    size_t first, end;
};

static inline size_t page_at(const struct segment *segment, const void *address)
{
    return (size_t)((const char *)address - (const char *)segment) >> segment->page_log2;
}

static inline char *page_start(const struct segment *segment, size_t page)
{
    return (char *)segment + (page << segment->page_log2);
}

static inline struct pages pages_touching(const struct segment *segment, const void *start,
                                          size_t bytes)
{
    return (struct pages){page_at(segment, start),
                          page_at(segment, (const char *)start + bytes - 1) + 1};
}

static inline struct pages pages_inside(const struct segment *segment, const void *start,
                                        const void *end)
{
    return (struct pages){page_at(segment, (const char *)start - 1) + 1, page_at(segment, end)};
}

/* Takes as many of the first pages as share a word. Returns that word, and their bits in `mask`. */
FAST_PATH struct page_bits *next_word(struct segment *segment, struct pages *pages, uint64_t *mask)
{
    size_t first = pages->first, count = smaller(pages->end - first, 64 - first % 64);
    *mask = UINT64_MAX >> (64 - count) << first % 64;
    pages->first += count;
    return &segment->pages[first / 64];
}

/* Most words have none, and the count may be a call. */
FAST_PATH size_t bits_in(uint64_t word)
{
    return word ? (size_t)__builtin_popcountll(word) : 0;
}

static inline size_t unwritten_bytes(struct segment *segment, struct pages pages)
{
    size_t count = 0;
    for (uint64_t mask; pages.first < pages.end;) {
        struct page_bits *bits = next_word(segment, &pages, &mask);
        count += bits_in(mask & ~bits->written);
    }
    return count << segment->page_log2;
}

static inline bool is_written_page(const struct segment *segment, size_t page)
{
    return segment->pages[page / 64].written >> page % 64 & 1;
}

static inline bool is_idle_page(const struct segment *segment, size_t page)
{
    return segment->pages[page / 64].idle >> page % 64 & 1;
}

/* The longest run of these pages that is known to hold zeroes. */
static inline struct range zeroes_among(const struct segment *segment, struct pages pages)
{
    struct pages longest = {0, 0};
    for (size_t page = pages.first, first = page; page < pages.end; page++) {
        if (is_written_page(segment, page))
            first = page + 1;
        else if (page + 1 - first > longest.end - longest.first)
            longest = (struct pages){first, page + 1};
    }
    return (struct range){(uintptr_t)page_start(segment, longest.first),
                          (uintptr_t)page_start(segment, longest.end)};
}

/* How many bytes' worth of pages changed each of their bits. */
struct page_changes {
    size_t written_bytes, idle_bytes;
};

/* Afterwards none of the pages is idle, and all or none are written. */
FAST_PATH struct page_changes mark_pages(struct segment *segment, struct pages pages,
                                         bool are_written)
{
    size_t written = 0, idle = 0;
    for (uint64_t mask; pages.first < pages.end;) {
        struct page_bits *bits = next_word(segment, &pages, &mask);
        uint64_t flipped = mask & (are_written ? ~bits->written : bits->written);
        written += bits_in(flipped);
        idle += bits_in(mask & bits->idle);
        *bits = (struct page_bits){bits->written ^ flipped, bits->idle & ~mask};
    }
    segment->idle_pages -= (uint32_t)idle;
    return (struct page_changes){written << segment->page_log2, idle << segment->page_log2};
}

/* For pages that were in use until now. Returns their bytes. */
static inline size_t mark_idle(struct segment *segment, struct pages pages)
{
    size_t count = larger(pages.end, pages.first) - pages.first;
    for (uint64_t mask; pages.first < pages.end;) {
        struct page_bits *bits = next_word(segment, &pages, &mask);
        bits->idle |= mask;
    }
    segment->idle_pages += (uint32_t)count;
    return count << segment->page_log2;
}

/* The segment must have an idle page. The run is cut at a 2 MiB boundary, which bounds the time that
 * releasing it takes, and lets a huge page go back whole. */
static inline struct pages highest_idle_run(const struct segment *segment)
{
    size_t word = (segment->prepared_bytes >> segment->page_log2) / 64;
    while (!segment->pages[word].idle)
        word--;
    size_t end = word * 64 + 64 - (size_t)__builtin_clzll(segment->pages[word].idle);
    size_t first = end - 1, pages_in_huge = (size_t)HUGE_PAGE_BYTES >> segment->page_log2;
    while (first & (pages_in_huge - 1) && is_idle_page(segment, first - 1))
        first--;
    return (struct pages){first, end};
}
