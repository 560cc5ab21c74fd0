/* Shows what any stream holds, frame by frame: its records, the packets of its trace, or both. */
#pragma once

#include "stream/record.h"

struct dump_options {
	bool records, packets;
	bool json;
	bool verbose; /* packets come with their queue and bytes */
};

struct dump;

struct dump *dump_new(const struct dump_options *options, uint32_t stages, struct output *out);
struct error *dump_add(struct dump *dump, const struct frame *frame, const struct record *record);

/* Writes the last lines, and frees the dump. Takes NULL. */
void dump_finish(struct dump *dump, enum status status);
