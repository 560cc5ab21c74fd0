#pragma once

#include "image/elf/binary.h"

#define MAX_KERNEL_TEXT (256 * MIB)

/*
 * What an ELF core holds between two addresses, up to MAX_KERNEL_TEXT, as a core of its own in
 * memory: /proc/kcore cannot be mapped, and spans terabytes. NULL if it holds nothing there, cannot
 * be read or is not of an Arm kernel.
 */
struct binary *kcore_excerpt(const char *path, uint64_t start, uint64_t end);
