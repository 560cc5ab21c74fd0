/* What threads and images go by, so that filters and reports agree. */
#pragma once

#include "stream/record.h"

/* Every CPU has an idle thread of its own, with TID 0; unknown threads are kept apart likewise. */
static inline uint64_t thread_key(int32_t tid, uint16_t source)
{
	return (uint32_t)tid | (tid > 0 ? 0 : (uint64_t)source << 32);
}

/* As perf names it, or "[unknown]". The caller frees it. */
static inline char *image_name(const struct image_record *image)
{
	char *name = xstrdup(*image->path ? image->path : "[unknown]");
	char *bracket = strchr(name, ']');

	/* The kernel's recorded path ends in the symbol that it is placed by. */
	if (image->kind == IMAGE_KERNEL && bracket)
		bracket[1] = '\0';
	return name;
}
