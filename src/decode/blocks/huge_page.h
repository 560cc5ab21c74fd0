/*
 * Zeroed memory for tables that are read at random. Where the kernel grants a huge page, the whole
 * of it costs one fault and one entry of the TLB. Elsewhere only the parts that are touched take
 * memory.
 */
#pragma once

#include <sys/mman.h>

#include "base/util.h"

#define HUGE_PAGE (2 * MIB)

static inline void *huge_page_new(void)
{
	uint8_t *mapped = mmap(NULL, 2 * HUGE_PAGE, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	size_t before = -(uintptr_t)must_have(mapped == MAP_FAILED ? NULL : mapped) % HUGE_PAGE;

	if (before)
		munmap(mapped, before);
	munmap(mapped + before + HUGE_PAGE, HUGE_PAGE - before);
	madvise(mapped + before, HUGE_PAGE, MADV_HUGEPAGE);
	return mapped + before;
}

/* Takes NULL. */
static inline void huge_page_free(void *page)
{
	if (page)
		munmap(page, HUGE_PAGE);
}
