/* The tests define other options on the command line. */
#pragma once
#define CONFIG_LIBUKBOOT 1
#ifdef DOUBLE_OF_0_17
#define CONFIG_UKPLAT_LCPU_MAXCOUNT 2
#else
#define CONFIG_UKPLAT_CPU_MAXCOUNT 2
#endif
