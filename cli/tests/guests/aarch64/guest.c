/* A whole guest. It switches off at any fault. */
#include "machine.h"

void *malloc(size_t size);
void free(void *object);

extern char _end[];
char stack[32 << 10] __attribute__((aligned(16)));

/* It turns the signing of return addresses on, which is bit 31. */
__asm__(".text\n"
        ".globl _start\n"
        "_start: ldr x0, =stack + (32 << 10); mov sp, x0; mov x29, #0\n"
        "adr x0, vectors; msr vbar_el1, x0\n"
        "mrs x0, sctlr_el1; orr x0, x0, #1 << 31; msr sctlr_el1, x0; isb\n"
        "bl start; b halt\n"
        ".balign 2048\n"
        "vectors: .skip 0x200\n"
        ".globl halt\n"
        "halt: ldr x0, =0x84000008; hvc #0\n"
        ".ltorg");

void *memmove(void *to, const void *from, size_t count)
{
    for (size_t done = 0; done < count; done++) {
        size_t index = to < from ? done : count - 1 - done;
        ((char *)to)[index] = ((const char *)from)[index];
    }
    return to;
}

void *memcpy(void *to, const void *from, size_t count)
{
    return memmove(to, from, count);
}

void *memset(void *to, int byte, size_t count)
{
    while (count--)
        ((char *)to)[count] = (char)byte;
    return to;
}

void print(const char *text)
{
    for (; *text; text++)
        *(volatile char *)0x09000000 = *text;
}

__attribute__((noinline)) static void churn(void)
{
    for (int index = 0; index < 50000; index++)
        free(malloc(100 + (size_t)index % 7));
}

__attribute__((noinline)) int main(void)
{
    churn();
    for (int index = 0; index < 4500; index++)
        if (!malloc(1040))
            return 1;
    print("all fitted\n");
    return 0;
}

/* QEMU puts a device tree at the start of RAM, whose node for that RAM has its address and then its size. */
void start(void)
{
    const volatile unsigned *word = (const unsigned *)0x40000000;
    while (word[0] != __builtin_bswap32(0x40000000) || word[-1] || word[1])
        word++;
    add_memory(_end, 0x40000000 + __builtin_bswap32(word[2]) - (size_t)_end);
    main();
}
