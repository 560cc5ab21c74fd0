#include "decode/losses.h"

#define MAX_IMAGES_NAMED 10

void losses_free(struct losses *losses)
{
	loss_count_free(&losses->count);
}

void losses_add(struct losses *losses, const struct block_cache *block_cache,
		const struct mark *mark)
{
	struct block_definition at = { 0 };

	if (mark->kind == MARK_GAP)
		at = block_cache_block(block_cache, (uint32_t)mark->value)->definition;
	losses->any_decoded |= mark->kind == MARK_NO_PATH;
	loss_count_add(&losses->count, mark, at.address,
		       at.region ? block_cache->regions.items[at.region - 1].image : 0);
}

/* An earlier stage has told of these, or report_images() does. */
static bool is_reported(unsigned cause)
{
	return cause <= GAP_NO_METADATA || cause == GAP_UNREADABLE || cause == GAP_FILTERED;
}

static void report_cause(const struct circumstances *circumstances, unsigned cause,
			 const struct loss *loss)
{
	autofree char *advice = cause_advice(circumstances, cause);
	autofree char *cost = loss->bytes ? xasprintf(" (%" PRIu64 " byte%s of trace)", loss->bytes,
						      loss->bytes == 1 ? "" : "s")
					  : xstrdup("");

	warn_user("%" PRIu64 " gap%s%s: %s", loss->gaps, loss->gaps == 1 ? "" : "s", cost, advice);
}

static int costliest_first(const void *left, const void *right)
{
	const struct loss *a = *(const struct loss *const *)left,
			  *b = *(const struct loss *const *)right;

	return COMPARE(b->bytes, a->bytes) ?: COMPARE(b->gaps, a->gaps);
}

static void report_images(const struct losses *losses, const struct block_cache *block_cache)
{
	VEC(const struct loss *) lossy = { 0 };

	vec_each(loss, &losses->count.by_image)
		if (loss->gaps)
			vec_push(&lossy, loss);
	vec_sort(&lossy, costliest_first);
	for (size_t i = 0; i < MIN(lossy.count, MAX_IMAGES_NAMED); i++) {
		const struct image *image =
			block_cache->images
				.items[lossy.items[i] - losses->count.by_image.items - 1];
		autofree char *advice = image_advice(&losses->circumstances, &image->record,
						     *lossy.items[i], losses->trace_bytes);

		warn_user("%s", advice);
	}
	if (lossy.count > MAX_IMAGES_NAMED)
		warn_user("%zu more files lack code; cs-stat lists them",
			  lossy.count - MAX_IMAGES_NAMED);
	vec_free(&lossy);
}

struct error *losses_report(const struct losses *losses, const struct block_cache *block_cache,
			    bool strict)
{
	struct circumstances circumstances = losses->circumstances;
	bool any = losses->any_upstream;
	struct error *error;

	vec_each(image, &block_cache->images)
		circumstances_add(&circumstances, &(struct record){ .type = FRAME_IMAGE,
								    .image = (*image)->record });
	report_images(losses, block_cache);
	for (unsigned cause = 0; cause < CAUSE_COUNT; cause++) {
		const struct loss *loss = &losses->count.by_cause[cause];

		any |= loss->gaps && cause != GAP_FILTERED;
		if (loss->gaps && !is_reported(cause))
			report_cause(&circumstances, cause, loss);
	}

	if ((losses->trace_bytes || any) && !losses->any_decoded && !losses->of_shard)
		error = error_new("none of the trace was decoded; cs-stat gives the details");
	else if (strict && any)
		error = error_new("some trace was lost, and --strict was given");
	else
		return NULL;
	error->status = STATUS_INCOMPLETE;
	return error;
}
