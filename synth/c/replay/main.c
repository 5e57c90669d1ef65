#include "backend.h"

/* ==== The replay of a design ==================================================================
 * A backend makes the calls, on the estimator or on a freestanding allocator. These are the settings
 * that all have:
 *
 *     objects             more than the highest number that an object has
 *     context_classes     the class of each context, from context 0 on; 0 for the usual one
 *     writes_placements   1 or 0 */

/* The allocator reads this in place of looking at its caller. */
extern uint8_t replayed_class;

int main(int argument_count, char **arguments)
{
    (void)argument_count;
    settings = arguments + 1;
    void **blocks = calloc(number_setting("objects"), sizeof *blocks);
    if (!blocks) {
        perror("cannot make the table of objects");
        return 1;
    }
    uint8_t class_of_context[UINT8_MAX + 1] = {0};
    char *classes = setting("context_classes");
    for (size_t context = 0; *classes && context <= UINT8_MAX; context++)
        class_of_context[context] = (uint8_t)next_number(&classes);
    bool writes_placements = number_setting("writes_placements");

    start_replay();
    uint32_t frees = 0;
    for (const struct call *call; (call = next_call());) {
        void **block = &blocks[call->object];
        if (call->kind >= PASS_TIME) {
            replay_interlude(call);
            continue;
        }
        if (call->kind == FREE) {
            replay_free(call, *block);
            frees++;
            continue;
        }
        replayed_class = class_of_context[call->context];
        *block = replay_request(call, *block);
        if (writes_placements)
            write_placement(call, placement_of(*block), frees);
        frees = 0;
    }
    print_totals();
    return 0;
}
