/*
 * The stream opens by saying how the recording was made, and only the first AUXTRACE record says
 * for certain whether that was per thread. So the records before it are kept, and replayed.
 */
#include "demux/perf.h"

#include "demux/container.h"
#include "demux/metadata.h"
#include "demux/session.h"

#define MAX_PREAMBLE (64 * MIB)

struct perf {
	struct demux *demux;
	struct container container;
	struct events events;
	struct metadata metadata;
	struct session session;
	byte_vec preamble;

	char *hostname, *release, *arch;
	const char *kcore_dir;
	struct clock_record clock; /* none if its multiplier is 0 */
	enum {
		BUFFERS_UNKNOWN,
		BUFFERS_PER_CPU,
		BUFFERS_PER_THREAD
	} buffers;
};

static bool has_started(const struct perf *perf)
{
	return perf->demux->writer.started;
}

static struct error *replay(struct perf *perf)
{
	struct cursor cursor = cursor_over(perf->preamble.items, perf->preamble.count);
	struct perf_record record;

	while (cursor_perf_record(&cursor, &record))
		TRY(session_record(&perf->session, &record));
	vec_free(&perf->preamble);
	return NULL;
}

static struct error *start(struct perf *perf)
{
	struct session *session = &perf->session;
	struct demux *demux = perf->demux;

	if (!perf->metadata.units.count)
		return error_new(
			"this is perf data with no CoreSight trace; record with -e cs_etm//");
	if (!perf->events.attrs.count)
		return error_new("the recording describes no event");

	const struct perf_event_attr *event = events_of_pmu(&perf->events, perf->metadata.pmu);

	session->timed = events_are_timed(&perf->events, perf->metadata.pmu);
	session->per_thread = perf->buffers ? perf->buffers == BUFFERS_PER_THREAD : !session->timed;
	session->snapshot = perf->metadata.snapshot;
	demux->router.expects_ids = metadata_promises_ids(&perf->metadata);

	struct recording_record recording = {
		.origin = perf->container.simpleperf ? ORIGIN_SIMPLEPERF : ORIGIN_PERF,
		.timed = session->timed,
		.per_thread = session->per_thread,
		.user_only = event->exclude_kernel,
		.hostname = perf->hostname,
		.release = perf->release,
		.arch = perf->arch,
		.kcore_dir = perf->kcore_dir,
	};

	writer_start(&demux->writer, &recording);

	/* With --clockid, records are not on the clock that the counter converts to. */
	if (perf->clock.multiplier && !event->use_clockid)
		RECORD_WRITE(demux->writer.out, FRAME_CLOCK, clock, perf->clock);
	vec_each(unit, &perf->metadata.units)
		sources_add(&demux->sources, *unit);
	return replay(perf);
}

static struct error *keep(struct perf *perf, const struct perf_record *record)
{
	struct perf_event_header header = { record->type, record->misc,
					    (uint16_t)(sizeof(header) + record->body.size) };

	vec_append(&perf->preamble, &header, sizeof(header));
	vec_append(&perf->preamble, record->body.data, record->body.size);
	return perf->preamble.count > MAX_PREAMBLE ? start(perf) : NULL;
}

static void take_clock(struct perf *perf, struct cursor cursor)
{
	struct clock_record clock;

	clock.shift = cursor_u64(&cursor);
	clock.multiplier = cursor_u64(&cursor);
	clock.zero = cursor_u64(&cursor);
	if (cursor.overrun || clock.shift >= 64)
		return;
	clock.cycles = cursor_u64(&cursor);
	clock.mask = cursor_u64(&cursor);

	bool usable = cursor_u8(&cursor) || cursor.overrun, wraps = cursor_u8(&cursor);

	if (!wraps)
		clock.cycles = clock.mask = 0;
	if (usable)
		perf->clock = clock;
}

/* Stands in for an AUXTRACE record that is long in coming. */
static void take_id_index(struct perf *perf, struct cursor cursor)
{
	cursor_take(&cursor, 3 * sizeof(uint64_t)); /* the count, and the first ID and its queue */

	int32_t cpu = (int32_t)cursor_u64(&cursor);

	if (!cursor.overrun && !perf->buffers)
		perf->buffers = cpu == NONE ? BUFFERS_PER_THREAD : BUFFERS_PER_CPU;
}

static struct error *take_first_auxtrace(struct perf *perf, const struct perf_record *record)
{
	struct perf_auxtrace auxtrace;

	if (auxtrace_parse(record->body, &auxtrace))
		perf->buffers = auxtrace.cpu == NONE ? BUFFERS_PER_THREAD : BUFFERS_PER_CPU;
	return start(perf) ?: session_record(&perf->session, record);
}

static struct error *take_record(void *self, const struct perf_record *record)
{
	struct perf *perf = self;

	if (has_started(perf))
		return session_wants(record->type) ? session_record(&perf->session, record) : NULL;
	switch (record->type) {
	case PERF_RECORD_AUXTRACE_INFO:
		return perf->metadata.units.count ? NULL
						  : metadata_parse(record->body, &perf->metadata);
	case PERF_RECORD_TIME_CONV:
		take_clock(perf, cursor_in(record->body));
		return NULL;
	case PERF_RECORD_ID_INDEX:
		take_id_index(perf, cursor_in(record->body));
		return NULL;
	case PERF_RECORD_AUXTRACE:
		return take_first_auxtrace(perf, record);
	default:
		return session_wants(record->type) ? keep(perf, record) : NULL;
	}
}

static struct error *take_build_ids(struct perf *perf, struct cursor cursor)
{
	struct perf_record record;

	while (cursor_perf_record(&cursor, &record)) {
		record.type = PERF_RECORD_HEADER_BUILD_ID;
		TRY(take_record(perf, &record));
	}
	return NULL;
}

static void take_text(char **text, struct cursor cursor)
{
	cursor_u32(&cursor); /* its padded length */
	free(*text);
	*text = xstrdup(cursor_string(&cursor));
}

static struct error *take_feature(void *self, uint64_t feature, struct bytes data)
{
	struct perf *perf = self;

	if (feature == PERF_FEATURE_HOSTNAME)
		take_text(&perf->hostname, cursor_in(data));
	else if (feature == PERF_FEATURE_OSRELEASE)
		take_text(&perf->release, cursor_in(data));
	else if (feature == PERF_FEATURE_ARCH)
		take_text(&perf->arch, cursor_in(data));
	return feature == PERF_FEATURE_BUILD_ID ? take_build_ids(perf, cursor_in(data)) : NULL;
}

static struct error *take_event(void *self, struct bytes attr, struct bytes ids)
{
	return events_add(&((struct perf *)self)->events, attr, ids);
}

static struct error *take_trace(void *self, struct bytes slice, bool last)
{
	return session_trace(&((struct perf *)self)->session, slice, last);
}

static struct error *first_error(struct error *first, struct error *second)
{
	if (first)
		error_free(second);
	return first ?: second;
}

struct error *perf_read(struct demux *demux, struct input *in, const char *kcore_dir)
{
	static const struct container_handler handler = { take_event, take_feature, take_record,
							  take_trace };
	struct perf perf = { .demux = demux,
			     .container = { .in = in, .handler = &handler, .self = &perf },
			     .kcore_dir = kcore_dir };

	events_init(&perf.events);
	session_init(&perf.session, demux, &perf.events);

	struct error *error = container_read(&perf.container);

	if (!has_started(&perf))
		error = first_error(error, start(&perf));
	if (has_started(&perf) && perf.container.unfinished)
		warn_user(
			"%s: perf did not finish this file; it was read to its end, and has no build-ID table",
			in->name);
	if (!error && !perf.session.traced)
		warn_user("%s: CoreSight was set up, but no trace was recorded", in->name);
	error = first_error(error, session_finish(&perf.session));
	events_free(&perf.events);
	vec_free(&perf.metadata.units);
	vec_free(&perf.preamble);
	free(perf.hostname);
	free(perf.release);
	free(perf.arch);
	return error;
}
