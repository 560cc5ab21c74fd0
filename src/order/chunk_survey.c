#include "order/chunk_survey.h"

#include "order/timestamp_scan.h"

/* A chunk is known by this many of its first bytes, and by a timestamp among a few more. */
#define DIGEST_SIZE 64
#define HEAD_SIZE 256

/* The end of a run that is searched for its last timestamp: two of Linux's sync periods. */
#define TAIL_SIZE (8 * KIB + 256)

/* How much of a chunk is searched whole for its threads. */
#define THREAD_SEARCH_SIZE (4 * MIB)
#define MAX_THREADS 4096

/* The last two AUX records of a source, a sink or a queue. All runs of a record have its time. */
struct aux_times {
	struct aux_key {
		enum {
			OF_SOURCE,
			OF_SINK,
			OF_QUEUE
		} of;
		uint32_t id;
	} key;
	uint64_t latest, previous;
};

struct cpu_source {
	int32_t cpu;
	struct surveyed *source;
};

/* A thread on one CPU, since that CPU's last chunk. A time or count of 0 is unknown. */
struct thread_turns {
	int32_t tid;
	uint64_t first_in, last_out;
	uint64_t first_count, last_count; /* where the trace shows it */
};

struct surveyed {
	uint16_t id;
	struct timestamp_scan scan;

	/* To recognise a repeat: the last chunk that had bytes, and the current one. */
	uint64_t digest, digest_count;
	bool ticks; /* its timestamps have been seen to differ, so they are not stuck */
	bool is_open, repeats;

	/* Of the current chunk. */
	uint64_t after, before, first_count, last_count;
	size_t searched;

	/* From the switches of its CPU. */
	bool has_started, is_traced;
	uint64_t untraced_since, traced_since;
	struct table threads;
};

void survey_init(struct chunk_survey *survey)
{
	survey->aux_times = TABLE(struct aux_times, key);
	survey->cpus = TABLE(struct cpu_source, cpu);
}

void survey_free(struct chunk_survey *survey)
{
	vec_each(source, &survey->sources) {
		if (!*source)
			continue;
		timestamp_scan_free(&(*source)->scan);
		table_free(&(*source)->threads);
		free(*source);
	}
	vec_free(&survey->sources);
	vec_free(&survey->open);
	vec_free(&survey->bytes);
	table_free(&survey->aux_times);
	table_free(&survey->cpus);
}

static struct surveyed *source_of(struct chunk_survey *survey, uint16_t id)
{
	struct surveyed **source = vec_at(&survey->sources, id);

	if (!*source) {
		*source = xcalloc(1, sizeof(**source));
		(*source)->id = id;
		(*source)->threads = TABLE(struct thread_turns, tid);
		timestamp_scan_init(&(*source)->scan, catalog_source(survey->catalog, id));
	}
	return *source;
}

static void note_threads(struct surveyed *source)
{
	vec_each(seen, &source->scan.threads) {
		struct thread_turns *turns = table_find(&source->threads, &seen->tid);

		if (turns && seen->timestamp) {
			turns->first_count = turns->first_count ?: seen->timestamp;
			turns->last_count = seen->timestamp;
		}
	}
	source->scan.threads.count = 0;
}

/* Scans bytes from their first sync on, and gives their first and last timestamps, or zeros. */
static void find_timestamps(struct surveyed *source, struct bytes bytes, uint64_t found[2])
{
	struct timestamp_scan *scan = &source->scan;

	found[0] = found[1] = 0;
	timestamp_scan_start_chunk(scan);
	while (timestamp_scan_feed(
		scan, (struct bytes){ bytes.data + scan->scanned, bytes.size - scan->scanned })) {
		vec_each(cut, &scan->cuts) {
			if (cut->kind == CUT_TIME && cut->timestamp) {
				found[0] = found[0] ?: cut->timestamp;
				found[1] = cut->timestamp;
			}
		}
		scan->cuts.count = 0;
		note_threads(source);
	}
}

void survey_arrival(struct chunk_survey *survey, struct queued *item, struct bytes bytes)
{
	struct surveyed *source = source_of(survey, item->source);
	uint64_t found[2];

	find_timestamps(source, (struct bytes){ bytes.data, MIN(bytes.size, HEAD_SIZE) }, found);
	source->ticks |= found[0] != found[1];
	item->first_count = found[0];
	item->digest = hash_bytes(bytes.data, MIN(bytes.size, DIGEST_SIZE));
}

uint64_t survey_next_after(const struct chunk_survey *survey, const struct source_record *source)
{
	const struct aux_times *own =
		table_find(&survey->aux_times, &(struct aux_key){ OF_SOURCE, source->id });
	const struct aux_times *sink =
		table_find(&survey->aux_times, &(struct aux_key){ OF_SINK, source->sink });

	return MAX(own ? own->latest : 0, sink ? sink->latest : 0);
}

/* An AUX record empties a sink, so a chunk began after the last of its source, sink and queue. */
static uint64_t add_aux_time(struct chunk_survey *survey, const struct queued *run, bool has_bytes)
{
	uint32_t sink = catalog_source(survey->catalog, run->source)->sink;
	const struct aux_key keys[] = { { OF_SOURCE, run->source },
					{ OF_QUEUE, (uint32_t)run->queue },
					{ OF_SINK, sink } };
	uint64_t after = 0;

	for (size_t i = 0; i < ARRAY_SIZE(keys) - !sink; i++) {
		struct aux_times *times = table_get(&survey->aux_times, &keys[i]);

		if (run->time > times->latest && has_bytes) {
			times->previous = times->latest;
			times->latest = run->time;
		}
		after = MAX(after, run->time > times->latest ? times->latest : times->previous);
	}
	return MIN(after, run->time);
}

static struct surveyed *source_on(struct chunk_survey *survey, int32_t cpu)
{
	struct cpu_source *entry = table_get(&survey->cpus, &cpu);

	if (!entry->source && cpu != NONE)
		vec_each(source, &survey->catalog->sources)
			if (source->cpu == cpu && source_traces_instructions(source))
				return entry->source = source_of(survey, source->id);
	return entry->source;
}

/* The kernel's own trace begins before a switch is recorded, and goes on after it. */
static uint64_t switch_slack(const struct chunk_survey *survey)
{
	return survey->catalog->recording.user_only ? 0 : CLOCK_SKEW;
}

static void note_turn(struct surveyed *source, const struct switch_record *record, uint64_t slack)
{
	struct thread_turns *turns = table_find(&source->threads, &record->tid);

	if (!turns && record->tid > 0 && source->threads.count < MAX_THREADS) {
		turns = table_get(&source->threads, &record->tid);
		if (record->kind == SWITCH_IN)
			turns->first_in = subtract_saturating(record->time, slack);
	}
	if (turns)
		turns->last_out =
			record->kind == SWITCH_OUT ? add_saturating(record->time, slack) : 0;
}

void survey_add_switch(struct chunk_survey *survey, const struct switch_record *record)
{
	struct surveyed *source = source_on(survey, record->cpu);

	if (!source)
		return;
	note_turn(source, record, switch_slack(survey));
	if (record->kind == SWITCH_OUT) {
		source->is_traced = false;
		source->untraced_since = record->time;
		return;
	}

	/* A chunk begins with a switch only if the CPU was not traced when its sink was emptied. */
	uint64_t emptied = survey_next_after(survey, catalog_source(survey->catalog, source->id));
	bool starts = record->kind == SWITCH_TRACE_START;

	if ((starts && !source->has_started && !emptied) ||
	    (!source->is_traced && source->untraced_since <= emptied))
		source->traced_since =
			subtract_saturating(record->time, starts ? 0 : switch_slack(survey));
	source->has_started |= starts;
	source->is_traced = true;
}

/* A run is searched whole only where threads took turns in it, since each turn gives bounds. */
static struct error *search_run(struct chunk_survey *survey, struct surveyed *source,
				struct spilled run)
{
	struct bytes bytes = { vec_reserve(&survey->bytes, run.size),
			       run.size - sizeof(struct run) };
	bool whole = source->threads.count > 1 && source->searched < THREAD_SEARCH_SIZE;
	size_t skipped =
		whole || !source->first_count ? 0 : subtract_saturating(bytes.size, TAIL_SIZE);
	uint64_t found[2];

	TRY(spill_read(survey->spill, run, survey->bytes.items));
	source->searched += bytes.size;
	source->scan.notes_threads = source->threads.count > 1;
	find_timestamps(source, (struct bytes){ bytes.data + skipped, bytes.size - skipped },
			found);
	source->scan.notes_threads = false;
	source->first_count = source->first_count ?: found[0];
	source->last_count = found[1] ?: source->last_count;
	return NULL;
}

/*
 * If one CPU starts tracing as another empties their shared sink, Linux 6.12 can leave the sink
 * stopped, and then deliver its old bytes again.
 */
static bool is_repeat(struct surveyed *source, const struct queued *run)
{
	bool same_count = run->first_count == source->digest_count;
	bool repeats = run->first_count && same_count && run->digest == source->digest;

	source->ticks |= run->first_count && source->digest_count && !same_count;
	source->digest = run->digest;
	source->digest_count = run->first_count;
	return repeats && source->ticks;
}

struct error *survey_add_run(struct chunk_survey *survey, struct queued *run, bool *repeated)
{
	struct surveyed *source = source_of(survey, run->source);
	bool has_bytes = run->bytes.size > sizeof(struct run);

	if (has_bytes && !source->is_open) {
		source->is_open = true;
		source->repeats = is_repeat(source, run);
		source->first_count = run->first_count;
		source->last_count = source->searched = 0;
		vec_push(&survey->open, source);
	}
	*repeated = source->is_open && source->repeats;
	run->after = add_aux_time(survey, run, has_bytes && !*repeated);
	source->after = run->after;
	source->before = run->time;
	return survey->clock->fitting && has_bytes && !*repeated
		       ? search_run(survey, source, run->bytes)
		       : NULL;
}

static void add_bound(struct chunk_survey *survey, const struct surveyed *source, uint64_t count,
		      uint64_t time, bool upper)
{
	if (count && timestamps_wrap(catalog_source(survey->catalog, source->id)))
		count = clock_unwrap(survey->clock, count);
	if (count && time)
		clock_fit_add(&survey->clock->fit, (struct clock_bound){ count, time, upper });
}

static void add_bounds(struct chunk_survey *survey, struct surveyed *source)
{
	add_bound(survey, source, source->first_count, MAX(source->after, source->traced_since),
		  false);
	table_each(struct thread_turns, turns, &source->threads) {
		add_bound(survey, source, turns->first_count, turns->first_in, false);
		add_bound(survey, source, turns->last_count, turns->last_out, true);
	}
	add_bound(survey, source, source->last_count, source->before, true);
	table_free(&source->threads);
}

void survey_end_chunk(struct chunk_survey *survey)
{
	vec_each(source, &survey->open) {
		if (survey->clock->fitting && !(*source)->repeats)
			add_bounds(survey, *source);
		(*source)->is_open = false;
	}
	survey->open.count = 0;
}
