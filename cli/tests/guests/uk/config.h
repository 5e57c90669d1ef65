/* The tests define other options on the command line. */
#pragma once
#define CONFIG_LIBUKBOOT 1
