#include "filter/filter.h"

#include "filter/chunks.h"
#include "filter/sieve.h"

static struct error *begin(void *self, uint32_t stages)
{
	struct filter *filter = self;

	filter->sieve = NULL;
	if (stages & STAGE_DECODE)
		filter->sieve = sieve_new(&filter->criteria, stages, filter->out);
	else
		catalog_init(&filter->catalog, stages);
	return NULL;
}

static struct error *take_frame(void *self, const struct frame *frame, const struct record *record)
{
	struct filter *filter = self;

	if (filter->sieve)
		return sieve_add(filter->sieve, frame, record);
	return filter_chunks(&filter->criteria, &filter->catalog, frame, record, filter->out);
}

static struct error *end(void *self, UNUSED enum status status)
{
	struct filter *filter = self;

	if (filter->sieve)
		sieve_finish(filter->sieve);
	else
		catalog_free(&filter->catalog);
	return NULL;
}

struct stream_handler filter_handler(const struct filter *filter)
{
	return (struct stream_handler){ .needs = criteria_needs(&filter->criteria),
					.adds = STAGE_FILTER,
					.rearranges = true,
					.begin = begin,
					.frame = take_frame,
					.end = end };
}
