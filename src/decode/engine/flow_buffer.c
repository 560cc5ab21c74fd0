#include "decode/engine/flow_buffer.h"

void flow_buffer_free(struct flow_buffer *buffer)
{
	vec_free(&buffer->codes);
	vec_free(&buffer->steps);
	vec_free(&buffer->marks);
}

void flow_buffer_add_step(struct flow_buffer *buffer, uint32_t step)
{
	uint16_t *last = buffer->codes.count ? vec_last(&buffer->codes) : NULL;

	if (last && *last > CODE_STEPS && *last < CODE_STEPS + PATH_MAX_STEPS)
		++*last;
	else
		vec_push(&buffer->codes, CODE_STEPS + 1);
	vec_push(&buffer->steps, step);
}

void flow_buffer_add_mark(struct flow_buffer *buffer, struct mark mark)
{
	if (mark.kind == MARK_CYCLES && mark.value <= CODE_MAX_CYCLES) {
		vec_push(&buffer->codes, (uint16_t)(CODE_CYCLES + mark.value));
	} else {
		vec_push(&buffer->codes, CODE_MARK);
		vec_push(&buffer->marks, mark);
	}
}

size_t flow_buffer_room(const struct flow_buffer *buffer)
{
	return buffer->codes.capacity * sizeof(*buffer->codes.items) +
	       buffer->steps.capacity * sizeof(*buffer->steps.items) +
	       buffer->marks.capacity * sizeof(*buffer->marks.items);
}

struct paths flow_buffer_paths(const struct flow_buffer *buffer, uint16_t source, uint16_t table)
{
	return (struct paths){ { source, table, (uint32_t)buffer->marks.count,
				 (uint32_t)buffer->steps.count, (uint32_t)buffer->codes.count },
			       buffer->marks.items,
			       buffer->steps.items,
			       buffer->codes.items };
}
