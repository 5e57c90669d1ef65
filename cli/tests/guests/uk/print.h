#pragma once
#include "machine.h"

/* For a format with one string in it. */
#define uk_pr_crit(format, text) (print(text), print("\n"))
