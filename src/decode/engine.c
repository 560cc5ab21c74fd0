#include "decode/engine.h"

/* Trace with no clean sync for this long goes to OpenCSD, which needs none of it kept. */
#define MAX_REREAD (4 * MIB)
#define REREAD_STRIDE 4096u

/* What a refusal goes back to. */
struct savepoint {
	struct follower_state flow;
	struct trail_length length;
	size_t verdicts;
};

/* A follower's real state and output, put aside while bytes are read a second time. */
struct muting {
	struct follower_state flow;
	struct workplace place;
	struct trail scratch;
};

void engine_init(struct engine *engine, const struct source_record *source, bool may_cache)
{
	*engine = (struct engine){ .may_cache = may_cache && cached_suits(source) };
	follower_init(&engine->follower, source);
	cached_init(&engine->cached, &engine->follower, &engine->tape);
}

void engine_free(struct engine *engine)
{
	opencsd_close(engine->opencsd);
	vec_free(&engine->tape.bytes);
}

static void on_element(void *follower, const struct element *element)
{
	follower_element(follower, element);
}

static size_t on_read(void *follower, uint64_t address, int level, void *to, size_t size)
{
	return follower_read(follower, address, level, to, size);
}

struct error *engine_check(struct engine *engine)
{
	static const struct opencsd_client client = { on_element, on_read };

	if (engine->opencsd)
		return NULL;
	return opencsd_open_decoder(&engine->opencsd, engine->follower.viewpoint.source, &client,
				    &engine->follower);
}

static void look(struct engine *engine)
{
	follower_look(&engine->follower);
	cached_forget(&engine->cached);
}

void engine_move(struct engine *engine, const struct workplace *place)
{
	const struct address_cache *cache = engine->follower.place.cache;
	uint32_t view = engine->follower.view_number;

	engine->follower.place = *place;
	look(engine);
	if (engine->opencsd && !engine->is_caching &&
	    (cache != place->cache || view != engine->follower.view_number))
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
	engine->anchor = (struct anchor){ index, index, engine->follower.state };
	engine->has_next_anchor = false;
	engine->is_caching = engine->may_cache;
	if (engine->is_caching)
		cached_start(&engine->cached, index);
	else
		start_opencsd(engine, index);
}

static void mute(struct engine *engine, struct muting *muting, const struct follower_state *flow)
{
	struct follower *follower = &engine->follower;

	*muting = (struct muting){ .flow = follower->state, .place = follower->place };
	follower->state = *flow;
	follower->place.trail = &muting->scratch;
	follower->place.moment.verdicts = NULL;
	look(engine);
}

static void unmute(struct engine *engine, struct muting *muting)
{
	engine->follower.state = muting->flow;
	engine->follower.place = muting->place;
	trail_free(&muting->scratch);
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
		opencsd_feed(engine->opencsd, tape_between(&engine->tape, at, at + size));
		trail_truncate(&muting.scratch, (struct trail_length){ 0 });
	}
	unmute(engine, &muting);
	opencsd_forget_code(engine->opencsd);
	engine->searched = until;
	engine->has_next_anchor = false;
}

static void note_sync(struct engine *engine, uint32_t start)
{
	struct bytes bytes = tape_between(&engine->tape, start, tape_end(&engine->tape));
	uint32_t size = (uint32_t)etm4_clean_sync(&engine->cached.grammar, bytes.data, bytes.size);

	engine->has_next_anchor = size;
	engine->next_anchor = (struct anchor){ start, start + size, engine->follower.state };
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

static struct savepoint save(const struct follower *follower)
{
	const struct verdicts *verdicts = follower->place.moment.verdicts;

	return (struct savepoint){ follower->state, trail_length(follower->place.trail),
				   verdicts ? verdicts->noted.count : 0 };
}

static void restore(struct follower *follower, const struct savepoint *savepoint)
{
	follower->state = savepoint->flow;
	trail_truncate(follower->place.trail, savepoint->length);
	if (follower->place.moment.verdicts)
		verdicts_undo(follower->place.moment.verdicts, savepoint->verdicts);
}

static void run_cached(struct engine *engine, struct course *course)
{
	struct savepoint savepoint = save(&engine->follower);
	struct stop near = { .end = next_stop(engine, course->next->end) };
	struct course ahead = engine->has_next_anchor ? (struct course){ &near, &near } : *course;
	enum cached_result result = cached_run(&engine->cached, &ahead);
	uint32_t reached = engine->cached.state.position, stop = ahead.next->end;

	if (result == CACHED_REFUSED) {
		restore(&engine->follower, &savepoint);
		hand_over(engine, reached);
		return;
	}
	if (!engine->has_next_anchor)
		*course = ahead;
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
	struct stop here = { .end = engine->position };
	struct course course = { &here, &here };
	struct muting muting;
	enum cached_result result;

	mute(engine, &muting, &engine->anchor.flow);
	cached_start(&engine->cached, engine->anchor.start);
	while ((result = cached_run(&engine->cached, &course)) == CACHED_SYNCED)
		continue;
	engine->is_caching = result == CACHED_DONE &&
			     !memcmp(&engine->follower.state, &muting.flow, sizeof(muting.flow));
	unmute(engine, &muting);
}

static void feed_opencsd(struct engine *engine, uint32_t end)
{
	opencsd_feed(engine->opencsd, tape_between(&engine->tape, engine->position, end));
	engine->bytes.slow += end - engine->position;
	if (advance(engine, end))
		hand_back(engine);
}

/* Stops after the next sync, as the cached engine does. */
static void run_to_sync(struct engine *engine, uint32_t end)
{
	struct bytes bytes = tape_between(&engine->tape, engine->searched, end);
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

void engine_run(struct engine *engine, struct course *course)
{
	uint32_t start = engine->position, end;

	while (engine->position != (end = course->next->end)) {
		if (engine->is_caching)
			run_cached(engine, course);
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
	       a->follower.chunk_tid == b->follower.chunk_tid &&
	       !memcmp(&a->follower.state, &b->follower.state, sizeof(a->follower.state));
}
