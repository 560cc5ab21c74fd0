#include "decode/engine/engine.h"

/* Trace with no clean sync for this long goes to OpenCSD, which needs none of it kept. */
#define MAX_REREAD (4 * MIB)
#define REREAD_STRIDE 4096u

/* What a refusal goes back to. */
struct savepoint {
	struct flow_builder_state flow;
	struct flow_buffer_length length;
	size_t verdicts;
};

/* A follower's real state and output, put aside while bytes are read a second time. */
struct muting {
	struct flow_builder_state flow;
	struct worker_context place;
	struct flow_buffer scratch;
};

void engine_init(struct engine *engine, const struct source_record *source, bool may_cache)
{
	*engine = (struct engine){ .may_cache = may_cache && cached_suits(source) };
	flow_builder_init(&engine->builder, source);
	cached_init(&engine->cached, &engine->builder, &engine->window);
}

void engine_free(struct engine *engine)
{
	opencsd_close(engine->opencsd);
	vec_free(&engine->window.bytes);
}

static void on_element(void *builder, const struct element *element)
{
	flow_builder_element(builder, element);
}

static size_t on_read(void *builder, uint64_t address, int level, void *to, size_t size)
{
	return flow_builder_read(builder, address, level, to, size);
}

struct error *engine_check(struct engine *engine)
{
	static const struct opencsd_client client = { on_element, on_read };

	if (engine->opencsd)
		return NULL;
	return opencsd_open_decoder(&engine->opencsd, engine->builder.viewpoint.source, &client,
				    &engine->builder);
}

static void look(struct engine *engine)
{
	flow_builder_look(&engine->builder);
	cached_forget(&engine->cached);
}

void engine_move(struct engine *engine, const struct worker_context *place)
{
	const struct address_cache *cache = engine->builder.place.cache;
	uint32_t view = engine->builder.view_number;

	engine->builder.place = *place;
	look(engine);
	if (engine->opencsd && !engine->is_caching &&
	    (cache != place->cache || view != engine->builder.view_number))
		opencsd_forget_code(engine->opencsd);
}

static void start_opencsd(struct engine *engine, uint32_t index)
{
	error_free(engine_check(engine));
	opencsd_reset(must_have(engine->opencsd), index);
	engine->is_caching = false;
}

void engine_start(struct engine *engine, uint32_t index)
{
	engine->position = index;
	engine->anchor = (struct anchor){ index, index, engine->builder.state };
	engine->has_next_anchor = false;
	engine->is_caching = engine->may_cache;
	if (engine->is_caching)
		cached_start(&engine->cached, index);
	else
		start_opencsd(engine, index);
}

static void mute(struct engine *engine, struct muting *muting,
		 const struct flow_builder_state *flow)
{
	struct flow_builder *builder = &engine->builder;

	*muting = (struct muting){ .flow = builder->state, .place = builder->place };
	builder->state = *flow;
	builder->place.buffer = &muting->scratch;
	builder->place.bounds.verdicts = NULL;
	look(engine);
}

static void unmute(struct engine *engine, struct muting *muting)
{
	engine->builder.state = muting->flow;
	engine->builder.place = muting->place;
	flow_buffer_free(&muting->scratch);
	look(engine);
}

/* OpenCSD goes on from the position, at least as far as `until`. */
static void hand_over(struct engine *engine, uint32_t until)
{
	struct muting muting;

	mute(engine, &muting, &engine->anchor.flow);
	start_opencsd(engine, engine->anchor.start);
	for (uint32_t at = engine->anchor.start, size; at != engine->position; at += size) {
		size = MIN(engine->position - at, REREAD_STRIDE);
		opencsd_feed(engine->opencsd, trace_window_between(&engine->window, at, at + size));
		flow_buffer_truncate(&muting.scratch, (struct flow_buffer_length){ 0 });
	}
	unmute(engine, &muting);
	opencsd_forget_code(engine->opencsd);
	engine->searched = until;
	engine->has_next_anchor = false;
}

static void note_sync(struct engine *engine, uint32_t start)
{
	struct bytes bytes =
		trace_window_between(&engine->window, start, trace_window_end(&engine->window));
	uint32_t size = (uint32_t)etm4_clean_sync(&engine->cached.grammar, bytes.data, bytes.size);

	engine->has_next_anchor = size;
	engine->next_anchor = (struct anchor){ start, start + size, engine->builder.state };
}

static uint32_t next_stop(const struct engine *engine, uint32_t end)
{
	return engine->has_next_anchor && index_precedes(engine->next_anchor.end, end)
		       ? engine->next_anchor.end
		       : end;
}

/* Returns whether the position has just passed a clean sync. */
static bool advance(struct engine *engine, uint32_t position)
{
	engine->position = position;
	if (!engine->has_next_anchor || position != engine->next_anchor.end)
		return false;
	engine->anchor = engine->next_anchor;
	engine->has_next_anchor = false;
	return true;
}

static struct savepoint save(const struct flow_builder *builder)
{
	const struct verdicts *verdicts = builder->place.bounds.verdicts;

	return (struct savepoint){ builder->state, flow_buffer_length(builder->place.buffer),
				   verdicts ? verdicts->noted.count : 0 };
}

static void restore(struct flow_builder *builder, const struct savepoint *savepoint)
{
	builder->state = savepoint->flow;
	flow_buffer_truncate(builder->place.buffer, savepoint->length);
	if (builder->place.bounds.verdicts)
		verdicts_undo(builder->place.bounds.verdicts, savepoint->verdicts);
}

static void run_cached(struct engine *engine, struct piece_ends *ends)
{
	struct savepoint savepoint = save(&engine->builder);
	struct piece_end near = { .end = next_stop(engine, ends->next->end) };
	struct piece_ends ahead =
		engine->has_next_anchor ? (struct piece_ends){ &near, &near } : *ends;
	enum cached_result result = cached_run(&engine->cached, &ahead);
	uint32_t reached = engine->cached.state.position, stop = ahead.next->end;

	if (result == CACHED_REFUSED) {
		restore(&engine->builder, &savepoint);
		hand_over(engine, reached);
		return;
	}
	if (!engine->has_next_anchor)
		*ends = ahead;
	if (result == CACHED_SYNCED) {
		engine->position = reached;
		note_sync(engine, reached - ETM4_SYNC_SIZE);
	} else if (!advance(engine, stop) && stop - engine->anchor.start > MAX_REREAD) {
		hand_over(engine, stop);
	}
}

/* The cached engine reads the sync that OpenCSD has just read, and takes over if they agree. */
static void hand_back(struct engine *engine)
{
	struct piece_end here = { .end = engine->position };
	struct piece_ends ends = { &here, &here };
	struct muting muting;
	enum cached_result result;

	mute(engine, &muting, &engine->anchor.flow);
	cached_start(&engine->cached, engine->anchor.start);
	while ((result = cached_run(&engine->cached, &ends)) == CACHED_SYNCED)
		continue;
	engine->is_caching = result == CACHED_DONE &&
			     !memcmp(&engine->builder.state, &muting.flow, sizeof(muting.flow));
	unmute(engine, &muting);
}

static void feed_opencsd(struct engine *engine, uint32_t end)
{
	opencsd_feed(engine->opencsd, trace_window_between(&engine->window, engine->position, end));
	engine->bytes.slow += end - engine->position;
	if (advance(engine, end))
		hand_back(engine);
}

/* Stops after the next sync, as the cached engine does. */
static void run_to_sync(struct engine *engine, uint32_t end)
{
	struct bytes bytes = trace_window_between(&engine->window, engine->searched, end);
	size_t found = etm4_find_sync(bytes.data, bytes.size);

	if (found == bytes.size) {
		feed_opencsd(engine, end);
		engine->searched += (uint32_t)subtract_saturating(bytes.size, ETM4_SYNC_SIZE - 1);
		return;
	}
	engine->searched += (uint32_t)found + ETM4_SYNC_SIZE;
	feed_opencsd(engine, engine->searched);
	note_sync(engine, engine->searched - ETM4_SYNC_SIZE);
}

void engine_run(struct engine *engine, struct piece_ends *ends)
{
	uint32_t start = engine->position, end;

	while (engine->position != (end = ends->next->end)) {
		if (engine->is_caching)
			run_cached(engine, ends);
		else if (engine->may_cache && !engine->has_next_anchor &&
			 index_precedes(engine->searched, end))
			run_to_sync(engine, end);
		else
			feed_opencsd(engine, next_stop(engine, end));
	}
	engine->bytes.all += end - start;
}

void engine_finish(struct engine *engine)
{
	if (engine->is_caching)
		cached_finish(&engine->cached, engine->position);
	else
		opencsd_finish(engine->opencsd);
}

uint32_t engine_oldest(const struct engine *engine)
{
	if (engine->is_caching)
		return engine->anchor.start;
	if (engine->has_next_anchor)
		return engine->next_anchor.start;
	return engine->may_cache && index_precedes(engine->searched, engine->position)
		       ? engine->searched
		       : engine->position;
}

bool engines_agree(const struct engine *a, const struct engine *b)
{
	return a->is_caching && b->is_caching && cached_agree(&a->cached, &b->cached) &&
	       a->builder.chunk_tid == b->builder.chunk_tid &&
	       !memcmp(&a->builder.state, &b->builder.state, sizeof(a->builder.state));
}
