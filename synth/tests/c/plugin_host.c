/* A C program that runs a plugin's main. With a second argument it opens it with RTLD_DEEPBIND. */
#define _GNU_SOURCE
#include "check.h"

#include <dlfcn.h>

int main(int argument_count, char **arguments)
{
    void *plugin = dlopen(arguments[1], RTLD_LAZY | (argument_count > 2 ? RTLD_DEEPBIND : 0));
    CHECK(plugin);
    return ((int (*)(void))dlsym(plugin, "main"))();
}
