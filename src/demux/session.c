#include "demux/session.h"

#include "demux/sideband.h"
#include "etm/config.h"

#define MAX_QUEUES 65536
#define MAX_WAITING_RECORDS (1u << 21)

/* A round visits every watched queue, so with very many of them only some rounds count. */
#define QUEUES_PER_ROUND 1024

#define AUX_LOSS_FLAGS (PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL | PERF_AUX_FLAG_COLLISION)
#define AUX_FLAG_RAW 0x100

/* Far beyond any real offset or size, and far from overflow. */
#define AUX_LIMIT (INT64_C(1) << 60)

void session_init(struct session *session, struct demux *demux, const struct events *events)
{
	*session = (struct session){ .demux = demux,
				     .events = events,
				     .queues = TABLE(struct queue, owner) };
}

bool session_wants(uint32_t type)
{
	switch (type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
	case PERF_RECORD_LOST:
	case PERF_RECORD_COMM:
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
	case PERF_RECORD_AUX:
	case PERF_RECORD_AUX_OUTPUT_HW_ID:
	case PERF_RECORD_ITRACE_START:
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
	case PERF_RECORD_TEXT_POKE:
	case PERF_RECORD_HEADER_BUILD_ID:
	case PERF_RECORD_FINISHED_ROUND:
	case PERF_RECORD_AUXTRACE:
		return true;
	default:
		return false;
	}
}

/* One bad record need not cost the rest, so it fails the run only at the end. */
static struct error *skip_damaged(struct session *session, const struct perf_record *record)
{
	if (!session->damage)
		session->damage = error_new("skipped a damaged record of type %u", record->type);
	return NULL;
}

/* A snapshot of a ring that is not full yet starts before offset 0. */
static int64_t aux_offset(uint64_t field)
{
	return MAX(-AUX_LIMIT, MIN((int64_t)field, AUX_LIMIT));
}

static struct error *find_queue(struct session *session, int32_t owner, struct queue **queue)
{
	size_t count = session->queues.count;

	*queue = table_get(&session->queues, &owner);
	if (session->queues.count > count)
		**queue = (struct queue){ .owner = owner,
					  .index = NONE,
					  .per_thread = session->per_thread };
	session->traced = true;
	return session->queues.count > MAX_QUEUES ? error_new("more than %d AUX queues", MAX_QUEUES)
						  : NULL;
}

static void watch(struct session *session, struct queue *queue)
{
	if (queue->watched || queue_is_idle(queue))
		return;
	queue->watched = true;
	vec_push(&session->watched, queue->owner);
}

static struct error *take_aux(struct session *session, const struct perf_record *record,
			      const struct perf_sample_id *sample)
{
	struct cursor cursor = cursor_in(record->body);
	int64_t offset = aux_offset(cursor_u64(&cursor));
	uint64_t size = cursor_u64(&cursor), flags = cursor_u64(&cursor);
	struct aux_record aux = {
		.time = sample->time,
		.cpu = sample->cpu,
		.pid = sample->pid,
		.tid = sample->tid,
		.raw = flags & AUX_FLAG_RAW,
		.lossy = flags & AUX_LOSS_FLAGS,
		.overwrite = flags & PERF_AUX_FLAG_OVERWRITE,
	};
	struct queue *queue;

	if (cursor.overrun || size > AUX_LIMIT)
		return skip_damaged(session, record);
	aux.start = aux.overwrite ? offset - (int64_t)size : offset;
	aux.end = aux.start + (int64_t)size;
	session->snapshot |= aux.overwrite;
	TRY(find_queue(session, session->per_thread ? sample->tid : sample->cpu, &queue));
	session->waiting_records -= queue_waiting_records(queue);
	queue_add_record(session->demux, queue, &aux);
	watch(session, queue);

	/* Snapshots can be hours apart, and then the oldest bytes were overwritten long ago. */
	bool full = session->waiting_records + queue_waiting_records(queue) > MAX_WAITING_RECORDS;

	if (full && aux.overwrite)
		queue_drop_record(session->demux, queue);
	session->waiting_records += queue_waiting_records(queue);
	if (full && !aux.overwrite)
		return error_new("more than %u AUX records wait for their trace",
				 MAX_WAITING_RECORDS);
	return NULL;
}

bool auxtrace_parse(struct bytes body, struct perf_auxtrace *auxtrace)
{
	size_t size = offsetof(struct perf_auxtrace, cpu) + sizeof(auxtrace->cpu);

	if (body.size >= size)
		memcpy(auxtrace, body.data, size);
	return body.size >= size;
}

static struct error *take_auxtrace(struct session *session, const struct perf_record *record)
{
	struct sources *sources = &session->demux->sources;
	struct perf_auxtrace auxtrace;
	struct queue *queue;

	if (!auxtrace_parse(record->body, &auxtrace))
		return error_new("a damaged AUXTRACE record");
	session->trace_owner = session->per_thread ? auxtrace.tid : auxtrace.cpu;
	session->trace_offset = aux_offset(auxtrace.offset);
	TRY(find_queue(session, session->trace_owner, &queue));
	queue->index = auxtrace.index;

	struct source *source = sources_find_cpu(sources, auxtrace.cpu);

	if (source)
		sources_set_queue(sources, source, auxtrace.index);
	return NULL;
}

static struct error *conclude(struct session *session)
{
	writer_flush(&session->demux->writer);
	return demux_check(session->demux);
}

struct error *session_trace(struct session *session, struct bytes slice, bool last)
{
	struct queue *queue = table_get(&session->queues, &session->trace_owner);

	session->waiting_records -= queue_waiting_records(queue);
	queue_add_bytes(session->demux, queue,
			(struct aux_bytes){ session->trace_offset, slice, last }, session->snapshot,
			&session->now);
	session->waiting_records += queue_waiting_records(queue);
	watch(session, queue);
	session->trace_offset += (int64_t)slice.size;
	return conclude(session);
}

/* The layout is in the kernel's include/linux/coresight-pmu.h. */
static struct error *take_hw_id(struct session *session, const struct perf_record *record,
				int32_t cpu)
{
	struct sources *sources = &session->demux->sources;
	struct cursor cursor = cursor_in(record->body);
	uint64_t id = cursor_u64(&cursor);
	unsigned major = (unsigned)(id >> 60), minor = id >> 56 & 15;

	if (cursor.overrun)
		return skip_damaged(session, record);
	if (major)
		return error_new("HW_ID version %u.%u needs a newer cs-pipe", major, minor);

	/* A perf that does not ask for the CPU relies on the IDs in its metadata. */
	struct source *source = cpu == NONE ? NULL : sources_get_cpu(sources, cpu);

	if (source)
		sources_confirm(sources, source, minor ? (uint32_t)(id >> 8) : 0, (uint8_t)id);
	router_retry(&session->demux->router);
	return NULL;
}

static struct error *take_lost(struct session *session, const struct perf_record *record)
{
	uint64_t *total = &session->demux->losses[LOSS_RECORDS];
	struct cursor cursor = cursor_in(record->body);

	cursor_u64(&cursor); /* the event's ID */
	*total = add_saturating(*total, cursor_u64(&cursor));
	return cursor.overrun ? skip_damaged(session, record) : NULL;
}

static bool needs_switches(struct session *session, int32_t cpu)
{
	const struct source *source = sources_find_cpu(&session->demux->sources, cpu);

	return !session->per_thread && source && !source_names_threads(&source->record);
}

static struct error *take_sideband(struct session *session, const struct perf_record *record,
				   struct perf_sample_id sample)
{
	struct writer *writer = &session->demux->writer;
	struct record converted;

	if (sample.time)
		sample.time = writer_allowed_time(writer, sample.time);
	if (!sideband_convert(record, &sample, &converted))
		return skip_damaged(session, record);
	if (converted.type &&
	    (converted.type != FRAME_SWITCH || needs_switches(session, sample.cpu)))
		record_write(writer->out, &converted);
	return NULL;
}

/* Returns a time that the later runs of every queue follow. */
static uint64_t visit_queues(struct session *session)
{
	uint64_t time = UINT64_MAX;
	size_t kept = 0;

	vec_each(owner, &session->watched) {
		struct queue *queue = table_get(&session->queues, owner);
		uint64_t bound = queue_end_round(session->demux, queue, &session->now);

		time = MIN(time, bound);
		queue->watched = !queue_is_idle(queue);
		if (queue->watched)
			session->watched.items[kept++] = *owner;
	}
	session->watched.count = kept;
	return time;
}

/* perf reads every ring once a round, so no record is older than all of the round before last. */
static void end_round(struct session *session)
{
	struct moment *now = &session->now;

	now->settled = session->latest_before;
	session->latest_before = now->latest;
	session->position = 0;
	now->round++;
	if (now->round % (session->watched.count / QUEUES_PER_ROUND + 1))
		return;

	uint64_t bound = visit_queues(session);

	if (router_end_round(&session->demux->router))
		writer_round(&session->demux->writer, MIN(bound, now->settled));
}

static struct error *take_kernel_record(struct session *session, struct perf_record record)
{
	struct perf_sample_id sample;

	if (!events_take_sample(session->events, &record.body, &sample))
		return skip_damaged(session, &record);
	if (!session->timed)
		sample.time = session->now.round * TICKS_PER_ROUND + ++session->position;
	else if (sample.time > INT64_MAX)
		sample.time = 0; /* perf also writes -1 for no time */
	session->now.latest = MAX(session->now.latest, sample.time);
	switch (record.type) {
	case PERF_RECORD_AUX:
		return take_aux(session, &record, &sample);
	case PERF_RECORD_AUX_OUTPUT_HW_ID:
		return take_hw_id(session, &record, sample.cpu);
	case PERF_RECORD_LOST:
		return take_lost(session, &record);
	default:
		return take_sideband(session, &record, sample);
	}
}

struct error *session_record(struct session *session, const struct perf_record *record)
{
	if (record->type == PERF_RECORD_FINISHED_ROUND)
		end_round(session);
	else if (record->type == PERF_RECORD_AUXTRACE)
		TRY(take_auxtrace(session, record));
	else if (record->type == PERF_RECORD_HEADER_BUILD_ID)
		TRY(take_sideband(session, record, (struct perf_sample_id){ 0 }));
	else
		TRY(take_kernel_record(session, *record));
	return conclude(session);
}

struct error *session_finish(struct session *session)
{
	table_each(struct queue, queue, &session->queues)
		queue_finish(session->demux, queue, &session->now);
	table_free(&session->queues);
	vec_free(&session->watched);
	return session->damage;
}
