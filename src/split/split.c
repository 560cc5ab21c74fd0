#include "split/split.h"

#include "split/dealer.h"

/* Sideband is kept this much longer than it seems needed, for trace that was dated late. */
#define GRACE NS_PER_SECOND
#define GRACE_UNTIMED (8 * TICKS_PER_ROUND)

struct split {
	struct catalog catalog;
	struct shards shards;
	struct calm calm;
	struct dealer dealer;
};

static struct error *begin(void *self, uint32_t stages)
{
	struct split_stage *stage = self;
	struct split *split = stage->split = xcalloc(1, sizeof(*split));

	catalog_init(&split->catalog, stages);
	shards_init(&split->shards, stage, stages);
	calm_init(&split->calm);
	split->dealer = (struct dealer){ .options = &stage->options,
					 .catalog = &split->catalog,
					 .shards = &split->shards,
					 .calm = &split->calm };
	return NULL;
}

static struct error *take_trace(struct split *split, const struct frame *frame)
{
	struct trace trace;

	TRY(trace_parse(frame, true, &trace));
	split->shards.horizon = subtract_saturating(
		trace.header.settled, split->catalog.recording.timed ? GRACE : GRACE_UNTIMED);
	return dealer_deal(&split->dealer, &trace);
}

static struct error *take_frame(void *self, const struct frame *frame, const struct record *record)
{
	struct split *split = ((struct split_stage *)self)->split;

	if (frame->type == FRAME_TRACE)
		return take_trace(split, frame);
	calm_note_record(&split->calm, record);
	TRY(catalog_add(&split->catalog, frame, record));
	return shards_share(&split->shards, frame, record);
}

static struct error *end(void *self, enum status status)
{
	autofree struct split *split = ((struct split_stage *)self)->split;
	struct error *error = shards_finish(&split->shards, status);

	dealer_free(&split->dealer);
	calm_free(&split->calm);
	catalog_free(&split->catalog);
	return error;
}

const struct stream_handler split_handler = {
	.needs = STAGE_DEMUX | STAGE_ORDER,
	.refuses = STAGE_DECODE | STAGE_SPLIT,
	.rearranges = true,
	.begin = begin,
	.frame = take_frame,
	.end = end,
};
