/* Adds up what streams hold, and what was lost. */
#pragma once

#include "base/table.h"
#include "flow/advice.h"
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
	struct loss loss;
	void *storage; /* of the record's strings */
};

struct statistics {
	uint64_t streams;
	uint32_t stages;    /* that any stream has been through */
	unsigned origins;   /* a bit for each that was seen */
	unsigned timebases; /* likewise */
	uint64_t frames[FRAME_TYPE_END], unknown_frames;
	uint64_t losses[LOSS_KIND_COUNT];
	struct circumstances circumstances;
	bool fitted;	      /* times come from a clock that cs-order fitted */
	uint64_t clock_error; /* the most that they may be off, in nanoseconds */
	struct tally total;
	struct loss causes[CAUSE_COUNT];
	uint64_t expected_bytes;
	struct table sources; /* of struct source_stat */
	struct table images;  /* of struct image_stat */

	struct stream_count current; /* private: the stream being read */
};

void statistics_init(struct statistics *statistics);
void statistics_free(struct statistics *statistics);

/* Its `self` is the statistics. Each stream is added to them as it ends. */
extern const struct stream_handler statistics_handler;

/* Gaps and bytes, without what cs-filter removed. */
uint64_t tally_gaps(const struct tally *tally);
uint64_t tally_lost(const struct tally *tally);

/* The share of the `expected` bytes, from 0 to 1; negative before cs-decode, and with no trace. */
double statistics_decoded_share(const struct statistics *statistics, const struct tally *tally,
				uint64_t expected);

/* See image_advice(). */
char *statistics_image_advice(const struct statistics *statistics, const struct image_stat *image);

/* Why there are no instructions, which the caller frees; NULL if there are some. */
char *statistics_why_empty(const struct statistics *statistics);

/* The name of the gap that a cause belongs to. */
static inline const char *cause_gap_name(unsigned cause)
{
	return gap_names[cause < GAP_COUNT ? cause : GAP_UNREADABLE];
}

/* `status` is the worst of the streams'. */
void statistics_write_text(const struct statistics *statistics, enum status status,
			   struct output *out);
void statistics_write_json(const struct statistics *statistics, enum status status,
			   struct output *out);
