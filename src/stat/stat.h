/* Adds up what streams hold, and what was lost. */
#pragma once

#include "base/table.h"
#include "stream/flow_reader.h"

struct tally {
	uint64_t bytes; /* of trace */
	uint64_t instructions;
	uint64_t pathless; /* those among them that ran by an unknown path */
	uint64_t ranges, branches, exceptions, pauses, cycles;
	uint64_t gaps[GAP_COUNT];
	uint64_t lost[GAP_COUNT]; /* bytes */
};

/* Sources of different streams that agree in all of this are one. It has no padding. */
struct source_key {
	int32_t cpu;
	uint32_t sink;
	uint16_t protocol, trace_id;
};

struct source_stat {
	struct source_key key;
	struct tally tally;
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
	struct table sources; /* of struct source_stat */
	struct table images;  /* of struct image_stat */

	/* private: the stream being read */
	struct flow_reader reader;
	VEC(struct source_state) source_states;
	VEC(struct image_state) image_states;
	VEC(uint64_t) weights;
};

void statistics_init(struct statistics *statistics);
void statistics_free(struct statistics *statistics);

/* A stream_handler's three functions. */
struct error *statistics_begin(void *self, uint32_t stages);
struct error *statistics_add(void *self, const struct frame *frame, const struct record *record);
struct error *statistics_end(void *self, enum status status);

/* Gaps and bytes, without what cs-filter removed. */
uint64_t tally_gaps(const struct tally *tally);
uint64_t tally_lost(const struct tally *tally);

/* From 0 to 1; negative where it has no meaning: before cs-decode, and with no instruction trace.
 */
double statistics_decoded_share(const struct statistics *statistics);
double source_decoded_share(const struct statistics *statistics, const struct source_stat *source);

/* What is wrong with an image and what to do about it, which the caller frees; or NULL. */
char *image_advice(const struct statistics *statistics, const struct image_stat *image);

/* Why there are no instructions; NULL if there are some. */
const char *statistics_verdict(const struct statistics *statistics);

void statistics_write_text(const struct statistics *statistics, struct output *out);
void statistics_write_json(const struct statistics *statistics, enum status status,
			   struct output *out);
