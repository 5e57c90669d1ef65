/* The tests define options on the command line. */
#pragma once
