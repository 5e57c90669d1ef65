// What new does when memory has run out. As a plugin it is run by plugin_host.c. With UNNAMED it
// never names bad_alloc, so a static runtime leaves that class out. With OWN_NEW it replaces new.
#include "check.h"

#include <cstring>
#include <exception>
#include <new>
#include <sys/resource.h>

static volatile size_t impossible = SIZE_MAX / 4;
static void *volatile kept;

template <typename Work> static bool throws_bad_alloc(Work work)
{
    try {
        work();
#ifndef UNNAMED
    } catch (const std::bad_alloc &) {
        return true;
#else
    } catch (const std::exception &error) {
        return strcmp(error.what(), "std::bad_alloc") == 0;
#endif
    }
    return false;
}

static void exhaust()
{
    CHECK(throws_bad_alloc([] { kept = new char[impossible]; })); // The runtime sets itself up.
    size_t bytes = statm_bytes(ADDRESS_SPACE) + 8 * MIB;
    rlimit limit = {bytes, bytes};
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
    for (size_t size = 4096; size; size -= 16)
        while ((kept = malloc(size)))
            ;
}

static void every_form()
{
    exhaust();
    CHECK(throws_bad_alloc([] { kept = new long; }));
    CHECK(throws_bad_alloc([] { kept = operator new[](100, std::align_val_t(64)); }));
    CHECK(!operator new(100, std::nothrow) &&
          !operator new[](100, std::align_val_t(64), std::nothrow));
}

#ifdef OWN_NEW
static int own_calls;

void *operator new(size_t size)
{
    own_calls++;
    void *block = malloc(size);
    return block ? block : throw std::bad_alloc();
}

void operator delete(void *block) noexcept
{
    free(block);
}

void operator delete(void *block, size_t) noexcept
{
    free(block);
}

// The other forms lead to the program's.
int main()
{
    CHECK((kept = new char[9]) && (kept = new (std::nothrow) char[9]) && own_calls == 2);
    CHECK(!(kept = new (std::nothrow) char[impossible]) && own_calls == 3);
    RUN_EACH(every_form);
}
#else
static void handlers()
{
    static void *reserve = malloc(MIB);
    static int calls, destroyed;
    exhaust();
    struct Refusal {
        ~Refusal()
        {
            destroyed++;
        }
    };
    std::set_new_handler([] { calls++, throw Refusal(); });
    CHECK(!operator new(100, std::nothrow) && calls == 1 && destroyed == 1);
    CHECK(std::uncaught_exceptions() == 0 && !std::current_exception());
    std::set_new_handler([] {
        if (++calls == 3)
            free(reserve);
    });
    CHECK(operator new[](100, std::nothrow) && calls == 3);
}

static void *use_new(void *)
{
    CHECK(operator new(100, std::nothrow) && !operator new(impossible, std::nothrow));
    CHECK(throws_bad_alloc([] { kept = new char[impossible]; }));
    return nullptr;
}

// In a plugin this runs under the loader's lock.
__attribute__((constructor)) static void wait_for_thread()
{
    in_thread(use_new, nullptr);
}

int main()
{
    RUN_EACH(every_form, handlers);
}
#endif
