/* What the machine gives a program, and needs from it. */
#pragma once
#include <stddef.h>

void print(const char *text);
_Noreturn void halt(void);

/* The program defines these. The first is called for each region of free RAM. */
void add_memory(void *base, size_t bytes);
void run(const char *command_line);
