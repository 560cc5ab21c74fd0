/* The bounds of functions, from the unwind tables that stripping leaves in a program. */
#pragma once

#include "image/elf/binary.h"
#include "image/elf/ranges.h"

/* Adds a range of addresses for each function in .eh_frame and .ARM.exidx. */
void unwind_add_functions(range_vec *functions, const struct binary *binary);
