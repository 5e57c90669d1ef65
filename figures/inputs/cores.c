/* What examples/builds/picolibc/heap.c needs to be a Linux program's malloc, with each thread as a core. */
#include <stdatomic.h>
#include <stdbool.h>

__asm__(".pushsection .bss\n"
        ".globl __heap_start, __heap_end\n"
        ".hidden __heap_start, __heap_end\n"
        ".balign 4096\n"
        "__heap_start: .skip 512 << 20\n"
        "__heap_end:\n"
        ".popsection");

static _Alignas(64) _Atomic bool is_held;
static _Alignas(64) _Atomic unsigned threads;
static _Thread_local __attribute__((tls_model("initial-exec"))) unsigned number;

unsigned heapsmith_core(void)
{
    return (number ? number : (number = ++threads)) % 2;
}

void heapsmith_lock(void)
{
    while (atomic_exchange_explicit(&is_held, true, memory_order_acquire))
        while (atomic_load_explicit(&is_held, memory_order_relaxed))
            ;
}

void heapsmith_unlock(void)
{
    atomic_store_explicit(&is_held, false, memory_order_release);
}
