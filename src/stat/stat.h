/* Adds up what streams hold, and what was lost. */
#pragma once

#include "base/table.h"
#include "stat/count.h"

/* Sources of different streams that agree in all of this are one. It has no padding. */
struct source_key {
	int32_t cpu;
	uint32_t sink;
	uint16_t protocol, trace_id;
};

struct source_stat {
	struct source_key key;
	struct tally tally;
	uint64_t expected_bytes; /* the instruction trace that there should have been */
};

struct image_stat {
	uint64_t key;
	struct image_record image;
	uint64_t gaps, lost;
	void *storage;
};

struct statistics {
	uint64_t streams;
	uint32_t stages;    /* that any stream has been through */
	unsigned origins;   /* a bit for each that was seen */
	unsigned timebases; /* likewise */
	uint64_t frames[FRAME_TYPE_END], unknown_frames;
	uint64_t losses[LOSS_KIND_COUNT];
	struct tally total;
	uint64_t expected_bytes;
	struct table sources; /* of struct source_stat */
	struct table images;  /* of struct image_stat */

	struct stream_count current; /* private: the stream being read */
};

void statistics_init(struct statistics *statistics);
void statistics_free(struct statistics *statistics);

/* A stream_handler's three functions. */
struct error *statistics_begin(void *self, uint32_t stages);
struct error *statistics_add(void *self, const struct frame *frame, const struct record *record);
struct error *statistics_end(void *self, enum status status);

/* `status` is the worst of the streams'. */
void statistics_write_text(const struct statistics *statistics, enum status status,
			   struct output *out);
void statistics_write_json(const struct statistics *statistics, enum status status,
			   struct output *out);
