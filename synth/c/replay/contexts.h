#pragma once
#include "base.h"

/* ==== Contexts in a replay: the trace has said who is asking ================================== */

#define HAS_GROUPS

uint8_t replayed_class;

FAST_PATH size_t class_in_context(size_t size_class)
{
    return replayed_class ? replayed_class : size_class;
}
