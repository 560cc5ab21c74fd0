#include "flow/losses.h"

struct loss_source {
	uint64_t context_value;
	uint8_t context;
	bool leading_in;

	/* Of its last gap, to which skipped bytes are charged. */
	uint8_t cause;
	uint32_t image;
};

static uint8_t cause_of_unmapped(const struct loss_source *source, uint64_t address)
{
	bool in_kernel = source->context & CONTEXT_LEVEL || address >> 63;
	int32_t tid = (int32_t)(source->context_value >> 32);

	if (source->context & CONTEXT_GUEST)
		return in_kernel ? CAUSE_GUEST_KERNEL : CAUSE_GUEST_USER;
	if (in_kernel)
		return CAUSE_UNMAPPED_KERNEL;
	if ((uint32_t)source->context_value)
		return CAUSE_UNMAPPED_USER;
	return tid ? CAUSE_UNKNOWN_THREAD : CAUSE_OUTSIDER;
}

static void charge(struct loss_count *count, const struct loss_source *source, struct loss loss)
{
	if (source->leading_in)
		return;
	count->by_cause[source->cause].gaps += loss.gaps;
	count->by_cause[source->cause].bytes += loss.bytes;
	if (source->cause == GAP_UNREADABLE) {
		vec_at(&count->by_image, source->image)->gaps += loss.gaps;
		count->by_image.items[source->image].bytes += loss.bytes;
	}
}

void loss_count_add(struct loss_count *count, const struct mark *mark, uint64_t address,
		    uint32_t image)
{
	struct loss_source *source = vec_at(&count->sources, mark->source);

	if (mark->kind == MARK_CONTEXT) {
		source->context_value = mark->value;
		source->context = mark->detail;
	} else if (mark->kind == MARK_LEAD_IN) {
		source->leading_in = mark->detail;
	} else if (mark->kind == MARK_GAP) {
		source->cause = mark->detail == GAP_UNREADABLE && !image
					? cause_of_unmapped(source, address)
					: mark->detail;
		source->image = image;
		charge(count, source, (struct loss){ .gaps = 1 });
	} else if (mark->kind == MARK_SKIPPED) {
		charge(count, source, (struct loss){ .bytes = mark->value });
	}
}

void loss_count_free(struct loss_count *count)
{
	vec_free(&count->by_image);
	vec_free(&count->sources);
}
