// Two components allocate through the same lines: a template's two instances, and a function that is
// inlined into only one of them.
#include <cstdlib>

static void *volatile kept;

template <int Instance> [[gnu::noinline]] static void from_template()
{
    free(kept), kept = malloc(32 - Instance);
}

[[gnu::always_inline]] static inline void sometimes_inlined()
{
    free(kept), kept = malloc(32);
}

[[gnu::noinline]] static void first_component()
{
    from_template<0>();
    from_template<1>();
    sometimes_inlined();
}

[[gnu::noinline]] static void second_component()
{
    static void (*volatile not_inlined)() = sometimes_inlined;
    from_template<0>();
    from_template<1>();
    not_inlined();
}

int main()
{
    for (int round = 0; round < 1000; round++) {
        first_component();
        second_component();
    }
}
