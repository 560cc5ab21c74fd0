/*
 * What the records around a chunk say about it, before it is cut into pieces: the time that it
 * began after, whether a sink has delivered it twice, and the bounds that it puts on the clock fit.
 *
 * Runs are shown to survey_arrival() as they come. Then they and the switches are added in the
 * order of record time, and survey_end_chunk() is called after the last run of each AUX record.
 */
#pragma once

#include "base/table.h"
#include "order/clock.h"
#include "order/spill_queue.h"
#include "stream/trace.h"

/* Set the first three members and call survey_init(). It borrows them. */
struct chunk_survey {
	struct catalog *catalog;
	struct clock *clock;
	struct spill *spill;

	/* private */
	struct table aux_times, cpus;
	VEC(struct surveyed *) sources;
	VEC(struct surveyed *) open; /* those with a run in the current chunk */
	byte_vec bytes;
};

void survey_init(struct chunk_survey *survey);
void survey_free(struct chunk_survey *survey);

/* Sets the item's `first_count` and `digest`, from the first bytes of a chunk. */
void survey_arrival(struct chunk_survey *survey, struct queued *item, struct bytes bytes);

/* Needed only while the clock is being fitted. */
void survey_add_switch(struct chunk_survey *survey, const struct switch_record *record);

/*
 * Sets the run's `after`. `repeated` says that it belongs to a chunk whose bytes are those of the
 * source's last one. Fails if spilled trace cannot be read.
 */
struct error *survey_add_run(struct chunk_survey *survey, struct queued *run, bool *repeated);
void survey_end_chunk(struct chunk_survey *survey);

/* The time that every chunk of the source that is still to be added began after. */
uint64_t survey_next_after(const struct chunk_survey *survey, const struct source_record *source);
