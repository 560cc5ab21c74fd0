#include "decode/losses.h"

#include "image/find/diagnosis.h"

#define MAX_IMAGES_NAMED 10

/* The user has been told of the other reasons already. */
static const char *const explanations[CAUSE_COUNT] = {
	[CAUSE_UNMAPPED_USER] = "at addresses that no map names; try --image FILE@ADDRESS",
	[CAUSE_UNMAPPED_KERNEL] = "at kernel addresses that no map names; try -k VMLINUX",
	[CAUSE_GUEST_KERNEL] = "in a guest's kernel; try --guestvmlinux FILE",
	[CAUSE_GUEST_USER] = "in a guest's programs",
	[CAUSE_UNKNOWN_THREAD] = "at addresses that no map names; try --image FILE@ADDRESS",
	[CAUSE_OUTSIDER] = "at addresses that no map names; try --image FILE@ADDRESS",
	[GAP_UNSYNCED] = "before a buffer's first sync",
	[GAP_OVERFLOW] = "where a trace unit overflowed",
	[GAP_BAD_PACKET] = "at bad packets",
	[GAP_AMBIGUOUS] = "where either of two mappings may have run; record with timestamps",
	[GAP_LEVEL] = "where the exception level was in doubt",
	[GAP_IMPOSSIBLE] =
		"where the code cannot do what the trace says; it may not be the code that ran",
};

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

/* Returns whether there was any. */
static bool report(const struct loss *loss, const char *explanation)
{
	autofree char *cost =
		loss->bytes ? xasprintf(" (%" PRIu64 " bytes of trace)", loss->bytes) : xstrdup("");

	if (loss->gaps && explanation)
		warn_user("%" PRIu64 " gap%s%s %s", loss->gaps, loss->gaps == 1 ? "" : "s", cost,
			  explanation);
	return loss->gaps;
}

static int costliest_first(const void *left, const void *right)
{
	const struct loss *a = *(const struct loss *const *)left,
			  *b = *(const struct loss *const *)right;

	return COMPARE(b->bytes, a->bytes) ?: COMPARE(b->gaps, a->gaps);
}

static bool report_images(const struct losses *losses, const struct block_cache *block_cache)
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
		autofree char *diagnosis = image_diagnosis(
			&image->record,
			(double)lossy.items[i]->bytes / (double)MAX(losses->trace_bytes, 1));

		warn_user("%s", diagnosis);
	}
	if (lossy.count > MAX_IMAGES_NAMED)
		warn_user("%zu more files lack code; cs-stat lists them",
			  lossy.count - MAX_IMAGES_NAMED);

	bool any = lossy.count;

	vec_free(&lossy);
	return any;
}

struct error *losses_report(const struct losses *losses, const struct block_cache *block_cache,
			    bool strict)
{
	bool any = report_images(losses, block_cache) || losses->any_upstream;
	struct error *error;

	for (size_t cause = 0; cause < CAUSE_COUNT; cause++)
		any |= report(&losses->count.by_cause[cause], explanations[cause]);

	if ((losses->trace_bytes || any) && !losses->any_decoded && !losses->of_shard)
		error = error_new("none of the trace was decoded; cs-stat gives the details");
	else if (strict && any)
		error = error_new("some trace was lost, and --strict was given");
	else
		return NULL;
	error->status = STATUS_INCOMPLETE;
	return error;
}
