/* The guest's half of `heapsmith record --tracer qemu`; heapsmith has the other.
 *
 * The stream starts with "HSG1" and a HELLO. On x86-64 it does so on an I/O port, and goes on there or
 * in a ring that the host reads from the guest's RAM. On AArch64 all of it is in the ring. A record is a
 * kind, numbers in LEB128, and a check byte that covers the whole stream so far. The guest waits for the
 * host, so no record is ever dropped. */
#include "heapsmith_guest.h"

#include <stdbool.h>
#include <stdint.h>

/* For a guest whose static data is not mapped one to one. */
#ifndef HEAPSMITH_PHYSICAL_ADDRESS
#define HEAPSMITH_PHYSICAL_ADDRESS(address) ((uintptr_t)(address))
#endif

/* The host's settings are a channel and a depth for stacks. Without a host they are all ones. */
enum { CHANNEL_BITS = 0xc0, BY_PORT = 0x80, BY_MEMORY = 0x40, MOST_FRAMES = 0x3f };
enum kind { HELLO, MALLOC, CALLOC, REALLOC, FREE, STACK, PAGES, FREE_PAGES, STAGE };
enum { RING_BYTES = 128 << 10, STACK_SLOTS = 4096, LARGEST_STACK = 1 << 20 };

static struct {
    uint8_t beacon[32];
    uint64_t written, read; /* bytes so far, by the guest and by the host */
    uint8_t bytes[RING_BYTES];
} ring __attribute__((aligned(64)));

static uint64_t stack_hashes[STACK_SLOTS], last_address, unpublished;
static uint8_t settings, check;
static bool has_started, uses_ring;

#if defined __x86_64__
enum { PORT = 0x4e9 };

static uint8_t meet_host(void)
{
    uint8_t byte;
    __asm__ volatile("inb %1, %0" : "=a"(byte) : "d"((uint16_t)PORT));
    return byte;
}

static void write_port(uint8_t byte)
{
    __asm__ volatile("outb %0, %1" : : "a"(byte), "d"((uint16_t)PORT));
}

static void relax(void)
{
    __asm__ volatile("pause");
}

static uint64_t mask_interrupts(void)
{
    uint64_t flags;
    __asm__ volatile("pushfq; popq %0; cli" : "=r"(flags) : : "memory");
    return flags;
}

static void restore_interrupts(uint64_t flags)
{
    __asm__ volatile("pushq %0; popfq" : : "r"(flags) : "memory", "cc");
}

static uintptr_t unsigned_address(uintptr_t address)
{
    return address;
}
#elif defined __aarch64__
/* There is no port, and no device that every machine has. So the host writes its settings after these
 * words in a copy of the image, and then searches the guest's RAM for their complement. */
static volatile char notice[] = "heapsmith's recorder is set to: \xff";

static uint8_t meet_host(void)
{
    for (size_t index = 0; index < sizeof ring.beacon; index++)
        __atomic_store_n(&ring.beacon[index], (uint8_t)~notice[index], __ATOMIC_RELAXED);
    uses_ring = true;
    return (uint8_t)notice[sizeof ring.beacon];
}

static void write_port(uint8_t byte)
{
    (void)byte;
}

static void relax(void)
{
    __asm__ volatile("yield");
}

static uint64_t mask_interrupts(void)
{
    uint64_t flags;
    __asm__ volatile("mrs %0, daif; msr daifset, #3" : "=r"(flags) : : "memory");
    return flags;
}

static void restore_interrupts(uint64_t flags)
{
    __asm__ volatile("msr daif, %0" : : "r"(flags) : "memory");
}

/* A return address may be signed. This is XPACLRI, which older cores ignore. */
static uintptr_t unsigned_address(uintptr_t address)
{
    register uintptr_t link __asm__("x30") = address;
    __asm__("hint #7" : "+r"(link));
    return link;
}
#else
#error "heapsmith records guests on x86-64 and AArch64."
#endif

static void put_byte(uint8_t byte)
{
    check = (uint8_t)(check * 33 + byte + 1);
    if (!uses_ring) {
        write_port(byte);
        return;
    }
    while (unpublished - __atomic_load_n(&ring.read, __ATOMIC_ACQUIRE) >= RING_BYTES)
        relax();
    ring.bytes[unpublished++ % RING_BYTES] = byte;
}

static void put_number(uint64_t number)
{
    for (; number > 0x7f; number >>= 7)
        put_byte((uint8_t)(number | 0x80));
    put_byte((uint8_t)number);
}

/* Most are near the one before. */
static void put_address(const void *address)
{
    put_number((uintptr_t)address ^ last_address);
    last_address = (uintptr_t)address;
}

static void end_record(void)
{
    put_byte(check);
    __atomic_store_n(&ring.written, unpublished, __ATOMIC_RELEASE);
}

static bool is_recorded(void)
{
    return (settings & CHANNEL_BITS) == BY_PORT || (settings & CHANNEL_BITS) == BY_MEMORY;
}

static void start(void)
{
    has_started = true;
    settings = meet_host();
    if (!is_recorded())
        return;
    for (const char *magic = "HSG1"; *magic; magic++)
        put_byte((uint8_t)*magic);
    bool wants_ring = (settings & CHANNEL_BITS) == BY_MEMORY && !uses_ring;
    put_byte(HELLO);
    put_number(wants_ring ? HEAPSMITH_PHYSICAL_ADDRESS(&ring.written) : 0);
    put_number(wants_ring ? RING_BYTES : 0);
    end_record();
    uses_ring |= wants_ring;
}

/* Returns a number for the stack, or 0 for none. One that the host has not seen is sent first. */
static unsigned put_stack(const void *frame)
{
    uintptr_t returns[MOST_FRAMES];
    unsigned depth = 0;
    uint64_t hash = 1;
    for (const uintptr_t *link = frame; link && depth < (settings & MOST_FRAMES) && link[1];) {
        returns[depth] = unsigned_address(link[1]);
        hash = (hash ^ returns[depth++]) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 29;
        /* Code without frame pointers leaves anything here, so only a step up the stack is taken. */
        uintptr_t next = link[0];
        bool is_sound = next > (uintptr_t)link && next - (uintptr_t)frame < LARGEST_STACK;
        link = is_sound && next % sizeof next == 0 ? (const uintptr_t *)next : NULL;
    }
    unsigned slot = depth ? hash % (STACK_SLOTS - 1) + 1 : 0;
    if (slot && stack_hashes[slot] != hash) {
        stack_hashes[slot] = hash;
        put_byte(STACK);
        put_number(slot);
        put_number(depth);
        for (unsigned index = 0; index < depth; index++)
            put_address((const void *)returns[index]);
        end_record();
    }
    return slot;
}

/* `size` counts pages for PAGES and FREE_PAGES, and is the stage of a STAGE. `detail` is the
 * alignment of a MALLOC, or the old block of a REALLOC. */
static void report(enum kind kind, const void *block, size_t size, uintptr_t detail,
                   const void *frame)
{
    if (has_started && !is_recorded())
        return;
    uint64_t flags = mask_interrupts();
    if (!has_started)
        start();
    if (is_recorded()) {
        unsigned stack = put_stack(frame);
        put_byte(kind);
        put_address(block);
        if (kind != FREE) {
            put_number(size);
            put_number(detail);
            put_number(stack);
        }
        end_record();
    }
    restore_interrupts(flags);
}

void heapsmith_guest_allocated(void *block, size_t size, size_t alignment, const void *frame)
{
    if (block)
        report(MALLOC, block, size, alignment, frame);
}

void heapsmith_guest_allocated_zeroed(void *block, size_t size, const void *frame)
{
    if (block)
        report(CALLOC, block, size, 0, frame);
}

void heapsmith_guest_reallocated(void *old, void *block, size_t size, const void *frame)
{
    if (block)
        report(old ? REALLOC : MALLOC, block, size, (uintptr_t)old, frame);
    else if (size == 0)
        heapsmith_guest_freed(old);
}

void heapsmith_guest_freed(void *block)
{
    if (block)
        report(FREE, block, 0, 0, NULL);
}

void heapsmith_guest_allocated_pages(void *first, size_t count, const void *frame)
{
    if (first)
        report(PAGES, first, count, 0, frame);
}

void heapsmith_guest_freed_pages(void *first, size_t count)
{
    if (first)
        report(FREE_PAGES, first, count, 0, NULL);
}

void heapsmith_guest_reached(enum heapsmith_stage stage)
{
    report(STAGE, NULL, stage, 0, NULL);
}
