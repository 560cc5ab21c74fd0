/* Adds up what streams hold, and what was lost. */
#pragma once

#include "base/table.h"
#include "stat/count.h"
#include "stream/reader.h"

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

/* Images of different streams that agree in path, build ID and status are one. */
struct image_stat {
	const char *key;
	struct image_record image;
	uint64_t gaps, lost;
	void *storage; /* of the record's strings */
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

/* Its `self` is the statistics. Each stream is added to them as it ends. */
extern const struct stream_handler statistics_handler;

/* `status` is the worst of the streams'. */
void statistics_write_text(const struct statistics *statistics, enum status status,
			   struct output *out);
void statistics_write_json(const struct statistics *statistics, enum status status,
			   struct output *out);
