#include "filter/outlet.h"

struct outlet_source {
	uint64_t generation; /* of its context; 0 before the first */
	uint64_t context_value;
	uint8_t context_detail;
	bool is_cut; /* its last mark was a cut */
};

void outlet_init(struct outlet *outlet, struct output *out)
{
	*outlet = (struct outlet){ .generation = 1 };
	flow_writer_init(&outlet->writer, out);
}

void outlet_finish(struct outlet *outlet)
{
	flow_flush(&outlet->writer);
	flow_writer_free(&outlet->writer);
	vec_free(&outlet->sources);
}

void outlet_set(struct outlet *outlet, uint16_t source, const struct setting *setting)
{
	struct outlet_source *written = vec_at(&outlet->sources, source);

	if (written->generation != outlet->generation ||
	    written->context_value != setting->context_value ||
	    written->context_detail != setting->context_detail) {
		written->generation = outlet->generation;
		written->context_value = setting->context_value;
		written->context_detail = setting->context_detail;
		flow_write_mark(&outlet->writer, (struct mark){ .kind = MARK_CONTEXT,
								.detail = setting->context_detail,
								.source = source,
								.value = setting->context_value });
	}
	if (setting->time > outlet->time) {
		outlet->time = setting->time;
		flow_write_mark(&outlet->writer, (struct mark){ .kind = MARK_TIME,
								.source = source,
								.value = setting->time });
	}
}

void outlet_forget_contexts(struct outlet *outlet)
{
	outlet->generation++;
}

void outlet_steps(struct outlet *outlet, uint16_t source, const uint32_t *steps, size_t count)
{
	vec_at(&outlet->sources, source)->is_cut = false;
	flow_write_steps(&outlet->writer, source, steps, count);
}

void outlet_mark(struct outlet *outlet, struct mark mark)
{
	struct outlet_source *written = vec_at(&outlet->sources, mark.source);
	bool cuts = mark.kind == MARK_GAP && mark.detail == GAP_FILTERED;

	if (!cuts || !written->is_cut)
		flow_write_mark(&outlet->writer, mark);
	written->is_cut = cuts;
}
