// Plain C++, whose new and delete are inlined by flags alone.
#include <map>
#include <new>
#include <string>

#include "check.h"

struct node {
    node *next;
    long weight[2];
};

extern "C" __attribute__((noinline)) node *make_node(node *next)
{
    return new node{next, {1, 2}};
}

extern "C" __attribute__((noinline)) void drop_node(node *old)
{
    delete old;
}

static void *churn(void *)
{
    for (int round = 0; round < 20; round++) {
        // The runtime allocates some of what this code frees, and the other way round.
        std::map<int, std::string> names;
        node *list = nullptr;
        for (int index = 0; index < 3000; index++) {
            list = make_node(list);
            names[index % 700] += std::to_string(index) + " and a tail that is too long to fit";
        }
        for (node *next; list; list = next) {
            CHECK(list->weight[0] == 1 && list->weight[1] == 2);
            next = list->next;
            drop_node(list);
        }
        CHECK(names[699].rfind("699 and", 0) == 0);
    }
    return nullptr;
}

int main()
{
    in_thread(churn, nullptr);
    churn(nullptr);
    static int handled;
    std::set_new_handler([] { handled++, std::set_new_handler(nullptr); });
    try {
        void *volatile block = ::operator new((size_t)1 << 60);
        CHECK(!block && "it throws");
    } catch (const std::bad_alloc &) {
        return handled != 1;
    }
    return 1;
}
