// Uses every form of new and delete, with sizes from 7001 that nothing else asks for.
#include <cstdint>
#include <new>

static volatile std::size_t too_much = SIZE_MAX / 4;

#ifdef OWN_POOL
// The runtime's other forms must still lead here, and this memory must never reach free.
alignas(16) static char pool[1 << 16];
static std::size_t pool_used;

#ifndef __clang__
#pragma GCC diagnostic ignored "-Wsized-deallocation"
#endif

void *operator new(std::size_t size)
{
    if (size > sizeof pool - pool_used)
        throw std::bad_alloc();
    pool_used += (size + 15) / 16 * 16;
    return pool + pool_used - (size + 15) / 16 * 16;
}

void operator delete(void *block) noexcept
{
    if (block < pool || block >= pool + sizeof pool)
        __builtin_trap();
}
#endif

int main(int argument_count, char **)
{
    const std::align_val_t wide{64};
    operator delete(operator new(7001));
    operator delete(operator new(7002), 7002);
    operator delete(operator new(7003, std::nothrow), std::nothrow);
    operator delete[](operator new[](7004));
    operator delete[](operator new[](7005), 7005);
    operator delete[](operator new[](7006, std::nothrow), std::nothrow);
    operator delete(operator new(7040, wide), wide);
    operator delete(operator new(7104, wide), 7104, wide);
    operator delete(operator new(7168, wide, std::nothrow), wide, std::nothrow);
    operator delete[](operator new[](7232, wide), wide);
    operator delete[](operator new[](7296, wide), 7296, wide);
    operator delete[](operator new[](7360, wide, std::nothrow), wide, std::nothrow);
    if (argument_count == 1)
        return 0;
    try {
        operator delete[](operator new[](too_much));
    } catch (const std::bad_alloc &) {
        operator delete(operator new(7007));
        return operator new(too_much, std::nothrow) != nullptr;
    }
    return 1;
}
