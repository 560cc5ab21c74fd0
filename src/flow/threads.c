#include "flow/threads.h"

struct thread_entry {
	struct thread_id {
		int32_t tid;
		uint32_t source; /* 0 for a thread that can move between sources */
	} id;
	void *state;
};

void *thread_table_look_up(struct thread_table *threads, int32_t tid, uint16_t source)
{
	if (!threads->states.count)
		threads->by_key = TABLE(struct thread_entry, id);

	struct thread_entry *entry =
		table_get(&threads->by_key, &(struct thread_id){ tid, tid > 0 ? 0 : source });

	if (!entry->state) {
		entry->state = xcalloc(1, threads->state_size);
		vec_push(&threads->states, entry->state);
	}
	*vec_at(&threads->by_source, source) = (struct recent_thread){ tid, entry->state };
	return entry->state;
}

void thread_table_free(struct thread_table *threads)
{
	vec_each(state, &threads->states)
		free(*state);
	vec_free(&threads->states);
	vec_free(&threads->by_source);
	table_free(&threads->by_key);
}
