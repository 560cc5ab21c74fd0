#include "decode/program.h"

/* Each layout that waits for its time is a whole copy. */
#define MAX_WAITING_MAPPINGS (1u << 20)

static struct layout *layout_new(const struct layout *model, uint64_t serial, uint64_t since)
{
	struct layout *layout = xcalloc(1, sizeof(*layout));

	if (model)
		vec_append(&layout->mappings, model->mappings.items, model->mappings.count);
	layout->serial = serial;
	layout->since = since;
	return layout;
}

struct program *program_new(uint64_t serial, const struct program *parent)
{
	struct program *program = xcalloc(1, sizeof(*program));

	program->oldest = layout_new(parent ? parent->latest : NULL, serial, 0);
	program->latest = program->progress.layout = program->oldest;
	program->serial = serial;
	program->references = 1;
	return program;
}

struct program *program_retain(struct program *program)
{
	program->references++;
	return program;
}

static void drop_oldest(struct program *program)
{
	struct layout *oldest = program->oldest;

	if (program->progress.layout == oldest)
		program->progress = (struct program_progress){ .layout = oldest->next };
	program->oldest = oldest->next;
	vec_free(&oldest->mappings);
	free(oldest);
}

void program_release(struct program *program)
{
	if (--program->references)
		return;
	while (program->oldest)
		drop_oldest(program);
	free(program);
}

struct error *program_map(struct program *program, const struct mapping *mapping, uint64_t time,
			  uint64_t *last_serial, bool *replaced)
{
	size_t waiting = 0;

	/* A lookup that misses goes on to the later layouts, so all of them change. */
	for (struct layout *layout = program->oldest; layout; layout = layout->next) {
		layout->serial = ++*last_serial;
		waiting += layout->mappings.count + 64;
	}
	*replaced = time > program->latest->since && layout_conflicts(program->latest, mapping);
	if (!*replaced)
		return layout_add(program->latest, mapping);

	/* With no room to keep both, neither the old code nor the new can be trusted there. */
	if (waiting > MAX_WAITING_MAPPINGS) {
		struct mapping unknown = *mapping;

		unknown.image = NULL;
		*replaced = false;
		return layout_add(program->latest, &unknown);
	}
	program->latest->next = layout_new(program->latest, ++*last_serial, time);
	program->latest = program->latest->next;
	return layout_add(program->latest, mapping);
}

void program_settle(struct program *program, uint64_t time)
{
	while (program->oldest->next && program->oldest->next->since <= time)
		drop_oldest(program);
}
