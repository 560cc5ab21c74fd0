/*
 * The stream opens by saying how the recording was made. That takes the metadata, and the first
 * AUXTRACE record, which alone says for certain whether it was per thread. Until both have come,
 * records are kept in the preamble.
 */
#include "demux/perf/recording.h"

#include <sys/stat.h>
#include <sys/utsname.h>

#include "demux/perf/aux_queues.h"
#include "demux/perf/events.h"
#include "demux/perf/metadata.h"
#include "demux/perf/preamble.h"
#include "demux/perf/reader.h"
#include "demux/perf/sideband.h"
#include "etm/config.h"

/* With the metadata known, the stream starts after this much even if no trace has come. */
#define MAX_PREAMBLE (16 * MIB)

/* As a record's type: a slice of the last AUXTRACE record's bytes. `misc` is set on the last. */
#define TRACE_SLICE UINT32_MAX

struct perf_recording {
	struct demux *demux;
	struct perf_reader reader;
	struct event_table events;
	struct aux_queues queues;
	struct sideband sideband;

	/* Until the stream has started. */
	struct preamble preamble;
	bool has_trace;
	bool in_tail; /* the synthesized records have begun, and trace came before them */
	uint32_t cpu_count;
	uint64_t end_time;
	struct etm_metadata metadata;
	char *texts[PERF_FEATURE_ARCH + 1]; /* the features that are one string */
	const char *kcore_dir;
	struct clock_record clock; /* none if its multiplier is 0 */
	bool knows_buffers;	   /* a record has said whether they are per thread */

	bool timed;
	uint64_t latest_before; /* the greatest time at the end of the last round */
	uint32_t position;	/* of the record in its round */
	struct error *damage;	/* the first record that had to be skipped */
};

/* One bad record need not cost the rest, so it fails the run only at the end. */
static struct error *skip_damaged(struct perf_recording *perf, const struct perf_record *record)
{
	if (!perf->damage)
		perf->damage = error_new("skipped a damaged record of type %u", record->type);
	return NULL;
}

static struct error *take_aux(struct perf_recording *perf, const struct perf_record *record,
			      const struct perf_sample_id *sample)
{
	struct perf_aux aux;

	if (record->body.size < sizeof(aux))
		return skip_damaged(perf, record);
	memcpy(&aux, record->body.data, sizeof(aux));
	if (aux.size)
		sources_note_drain(&perf->demux->sources, sample->cpu);
	return aux_queues_add_record(&perf->queues, &aux, sample);
}

/* Returns false if the record is too short. */
static bool parse_auxtrace(struct bytes body, struct perf_auxtrace *auxtrace)
{
	size_t size = offsetof(struct perf_auxtrace, cpu) + sizeof(auxtrace->cpu);

	if (body.size >= size)
		memcpy(auxtrace, body.data, size);
	return body.size >= size;
}

static struct error *take_auxtrace(struct perf_recording *perf, const struct perf_record *record)
{
	struct source_table *sources = &perf->demux->sources;
	struct perf_auxtrace auxtrace;

	if (!parse_auxtrace(record->body, &auxtrace))
		return error_new("a damaged AUXTRACE record");

	struct demux_source *source = sources_find_cpu(sources, auxtrace.cpu);

	if (source)
		sources_set_queue(sources, source, auxtrace.index);
	return aux_queues_begin_trace(&perf->queues, &auxtrace);
}

/* The layout is in the kernel's include/linux/coresight-pmu.h. */
static struct error *take_hw_id(struct perf_recording *perf, const struct perf_record *record,
				int32_t cpu)
{
	struct source_table *sources = &perf->demux->sources;
	struct cursor cursor = cursor_in(record->body);
	uint64_t id = cursor_u64(&cursor);
	unsigned major = (unsigned)(id >> 60), minor = id >> 56 & 15;

	if (cursor.overrun)
		return skip_damaged(perf, record);
	if (major)
		return error_new("HW_ID version %u.%u needs a newer cs-pipe", major, minor);

	/* A perf that does not ask for the CPU relies on the IDs in its metadata. */
	struct demux_source *source = cpu == NONE ? NULL : sources_get_cpu(sources, cpu);

	if (source)
		sources_confirm(sources, source, minor ? (uint32_t)(id >> 8) : 0, (uint8_t)id);
	router_retry(&perf->demux->router);
	return NULL;
}

static struct error *take_lost(struct perf_recording *perf, const struct perf_record *record)
{
	uint64_t *total = &perf->demux->losses[LOSS_RECORDS];
	struct cursor cursor = cursor_in(record->body);

	cursor_u64(&cursor); /* the event's ID */
	*total = add_saturating(*total, cursor_u64(&cursor));
	return cursor.overrun ? skip_damaged(perf, record) : NULL;
}

static struct error *take_sideband(struct perf_recording *perf, const struct perf_record *record,
				   struct perf_sample_id sample)
{
	struct run_writer *writer = &perf->demux->writer;
	struct record converted;

	if (sample.time)
		sample.time = run_writer_allowed_time(writer, sample.time);
	if (!sideband_convert(&perf->sideband, record, &sample, &converted))
		return skip_damaged(perf, record);
	if (converted.type)
		record_write(writer->out, &converted);
	return NULL;
}

static struct error *take_kernel_record(struct perf_recording *perf, struct perf_record record)
{
	struct perf_sample_id sample;

	if (!events_take_sample(&perf->events, &record.body, &sample))
		return skip_damaged(perf, &record);
	if (!perf->timed)
		sample.time = perf->queues.round * TICKS_PER_ROUND + ++perf->position;
	else if (sample.time > INT64_MAX)
		sample.time = 0; /* perf also writes -1 for no time */
	perf->queues.latest = MAX(perf->queues.latest, sample.time);
	switch (record.type) {
	case PERF_RECORD_AUX:
		return take_aux(perf, &record, &sample);
	case PERF_RECORD_AUX_OUTPUT_HW_ID:
		return take_hw_id(perf, &record, sample.cpu);
	case PERF_RECORD_LOST:
		return take_lost(perf, &record);
	case PERF_RECORD_ITRACE_START:
		sources_note_start(&perf->demux->sources, sample.cpu, sample.time);
		return take_sideband(perf, &record, sample);
	default:
		return take_sideband(perf, &record, sample);
	}
}

/* perf reads every ring once a round, so no record is older than all of the round before last. */
static void end_round(struct perf_recording *perf)
{
	perf->queues.settled = perf->latest_before;
	perf->latest_before = perf->queues.latest;
	perf->position = 0;
	perf->queues.round++;

	uint64_t queued = aux_queues_end_round(&perf->queues);
	uint64_t unrouted = router_end_round(&perf->demux->router);

	run_writer_round(&perf->demux->writer, MIN(queued, unrouted));
}

static bool is_wanted(uint32_t type)
{
	return type == PERF_RECORD_AUX || type == PERF_RECORD_AUX_OUTPUT_HW_ID ||
	       type == PERF_RECORD_LOST || type == PERF_RECORD_FINISHED_ROUND ||
	       type == PERF_RECORD_AUXTRACE || sideband_converts(type);
}

/* For a wanted record, once the stream has started. */
static struct error *follow(void *self, const struct perf_record *record)
{
	struct perf_recording *perf = self;

	if (record->type == TRACE_SLICE)
		TRY(aux_queues_add_trace(&perf->queues, record->body, record->misc));
	else if (record->type == PERF_RECORD_FINISHED_ROUND)
		end_round(perf);
	else if (record->type == PERF_RECORD_AUXTRACE)
		TRY(take_auxtrace(perf, record));
	else if (record->type == PERF_RECORD_HEADER_BUILD_ID || record->type == BUILD_ID_ENTRY)
		TRY(take_sideband(perf, record, (struct perf_sample_id){ 0 }));
	else
		TRY(take_kernel_record(perf, *record));
	return demux_flush(perf->demux);
}

/* Elsewhere a file's time is that of a copy, and would only make equal recordings differ. */
static bool is_this_kernel(const struct perf_recording *perf)
{
	const char *release = perf->texts[PERF_FEATURE_OSRELEASE];
	struct utsname here;

	return release && uname(&here) == 0 && strcmp(release, here.release) == 0;
}

static struct error *start_stream(struct perf_recording *perf)
{
	struct demux *demux = perf->demux;

	if (!perf->metadata.units.count && perf->has_trace)
		return error_new(
			"the recording has trace, but not the metadata that decoding needs; "
			"with --tail-synthesize, perf writes that only as it exits");
	if (!perf->metadata.units.count)
		return error_new(
			"this is perf data with no CoreSight trace; record with -e cs_etm//");
	if (!perf->events.attrs.count)
		return error_new("the recording describes no event");

	const struct perf_event_attr *event = events_of_pmu(&perf->events, perf->metadata.pmu);

	perf->timed = events_are_timed(&perf->events, perf->metadata.pmu);
	if (!perf->knows_buffers)
		perf->queues.per_thread = !perf->timed;
	perf->queues.snapshot = perf->metadata.snapshot;
	demux->router.expects_ids = perf->metadata.has_hw_ids;

	struct recording_record recording = {
		.origin = perf->reader.simpleperf ? ORIGIN_SIMPLEPERF : ORIGIN_PERF,
		.timed = perf->timed,
		.per_thread = perf->queues.per_thread,
		.user_only = event->exclude_kernel,
		.hostname = perf->texts[PERF_FEATURE_HOSTNAME],
		.release = perf->texts[PERF_FEATURE_OSRELEASE],
		.arch = perf->texts[PERF_FEATURE_ARCH],
		.kcore_dir = perf->kcore_dir,
		.clock_id = event->use_clockid ? event->clockid : NONE,
		.cpus = perf->cpu_count,
		.end_time = is_this_kernel(perf) ? perf->end_time : 0,
	};

	run_writer_start(&demux->writer, &recording);

	/* With --clockid, records are not on the clock that the counter converts to. */
	if (perf->clock.multiplier && !event->use_clockid)
		RECORD_WRITE(demux->writer.out, FRAME_CLOCK, clock, perf->clock);
	vec_each(unit, &perf->metadata.units) {
		sources_add(&demux->sources, *unit);
		demux->keeps_sink_order |=
			source_traces_instructions(unit) && !source_has_timestamps(unit);
	}
	sources_count_legacy_ids(&demux->sources);

	struct error *error = preamble_replay(&perf->preamble, follow, perf);

	preamble_free(&perf->preamble);
	return error;
}

static void learn_buffers(struct perf_recording *perf, int32_t cpu)
{
	perf->queues.per_thread = cpu == NONE;
	perf->knows_buffers = true;
}

/* Its first entry stands in for an AUXTRACE record that is long in coming. */
static void take_id_index(struct perf_recording *perf, struct bytes body)
{
	struct cursor cursor = cursor_in(body);

	events_add_index(&perf->events, body);
	cursor_take(&cursor, 3 * sizeof(uint64_t)); /* the count, and the entry's ID and queue */

	int32_t cpu = (int32_t)cursor_u64(&cursor);

	if (!cursor.overrun && !perf->knows_buffers && !perf->demux->writer.started)
		learn_buffers(perf, cpu);
}

static struct error *keep(struct perf_recording *perf, const struct perf_record *record)
{
	struct perf_auxtrace auxtrace;

	if (record->type == PERF_RECORD_AUXTRACE) {
		if (!perf->has_trace && parse_auxtrace(record->body, &auxtrace))
			learn_buffers(perf, auxtrace.cpu);
		perf->has_trace = true;
	}
	if (perf->in_tail)
		return preamble_add(&perf->preamble, record,
				    sideband_converts(record->type) ? SYNTHESIZED_TAIL
								    : OTHER_RECORDS);
	if (!perf->metadata.units.count)
		return preamble_add(&perf->preamble, record, BEFORE_METADATA);
	TRY(preamble_add(&perf->preamble, record, OTHER_RECORDS));
	return perf->has_trace || perf->preamble.size > MAX_PREAMBLE ? start_stream(perf) : NULL;
}

static struct error *follow_or_keep(struct perf_recording *perf, const struct perf_record *record)
{
	return perf->demux->writer.started ? follow(perf, record) : keep(perf, record);
}

static struct error *take_record(void *self, const struct perf_record *record)
{
	struct perf_recording *perf = self;

	if (is_wanted(record->type) && record->type != BUILD_ID_ENTRY)
		return follow_or_keep(perf, record);
	if (record->type == PERF_RECORD_ID_INDEX)
		take_id_index(perf, record->body);
	if (record->type == PERF_RECORD_TIME_CONV)
		metadata_parse_clock(record->body, &perf->clock);
	if (record->type == PERF_RECORD_AUXTRACE_INFO || record->type == PERF_RECORD_FINISHED_INIT)
		perf->in_tail = perf->has_trace;
	if (record->type != PERF_RECORD_AUXTRACE_INFO || perf->metadata.units.count)
		return NULL;
	return metadata_parse(record->body, &perf->metadata);
}

static struct error *take_feature(void *self, uint64_t feature, struct bytes data)
{
	struct perf_recording *perf = self;
	struct cursor cursor = cursor_in(data);

	if (feature == PERF_FEATURE_BUILD_ID) {
		for (struct perf_record record; cursor_perf_record(&cursor, &record);) {
			record.type = BUILD_ID_ENTRY;
			TRY(follow_or_keep(perf, &record));
		}
	} else if (feature < ARRAY_SIZE(perf->texts) && !perf->texts[feature]) {
		cursor_u32(&cursor); /* its padded length */
		perf->texts[feature] = xstrdup(cursor_string(&cursor));
	} else if (feature == PERF_FEATURE_NRCPUS) {
		perf->cpu_count = cursor_u32(&cursor);
	} else if (feature == PERF_FEATURE_BPF_PROG_INFO) {
		bpf_code_add(&perf->sideband.bpf, data);
	}
	return NULL;
}

static struct error *take_event(void *self, struct bytes attr, struct bytes ids)
{
	return events_add(&((struct perf_recording *)self)->events, attr, ids);
}

static struct error *take_trace(void *self, struct bytes slice, bool last)
{
	return follow_or_keep(self, &(struct perf_record){ TRACE_SLICE, last, slice });
}

/* When the input was last written, in nanoseconds since the Epoch; 0 for a pipe. */
static uint64_t modification_time(const struct input *in)
{
	struct stat status;

	if (!in->regular || fstat(in->fd, &status) || status.st_mtim.tv_sec < 0)
		return 0;
	return (uint64_t)status.st_mtim.tv_sec * NS_PER_SECOND + (uint64_t)status.st_mtim.tv_nsec;
}

static void free_recording(struct perf_recording *perf)
{
	events_free(&perf->events);
	sideband_free(&perf->sideband);
	preamble_free(&perf->preamble);
	vec_free(&perf->metadata.units);
	for (size_t i = 0; i < ARRAY_SIZE(perf->texts); i++)
		free(perf->texts[i]);
}

struct error *perf_recording_read(struct demux *demux, struct input *in, const char *kcore_dir,
				  bool *reached_end)
{
	static const struct perf_handler handler = {
		.features = 1 << PERF_FEATURE_BUILD_ID | 1 << PERF_FEATURE_HOSTNAME |
			    1 << PERF_FEATURE_OSRELEASE | 1 << PERF_FEATURE_ARCH |
			    1 << PERF_FEATURE_NRCPUS | 1 << PERF_FEATURE_BPF_PROG_INFO,
		.event = take_event,
		.feature = take_feature,
		.record = take_record,
		.trace = take_trace,
	};
	CLEANUP(free_recording)
	struct perf_recording perf = { .demux = demux,
				       .reader = { .in = in, .handler = &handler, .self = &perf },
				       .end_time = modification_time(in),
				       .kcore_dir = kcore_dir };

	events_init(&perf.events);
	aux_queues_init(&perf.queues, demux);
	sideband_init(&perf.sideband);
	preamble_init(&perf.preamble, &demux->spill);

	struct error *error = perf_read(&perf.reader);

	*reached_end = perf.reader.reached_end;
	if (!demux->writer.started)
		error = error_first(error, start_stream(&perf));
	if (demux->writer.started && perf.reader.unfinished)
		warn_user(
			"%s: perf did not finish this file; it was read to its end, and has no build-ID table",
			in->name);
	if (!error && aux_queues_are_empty(&perf.queues))
		warn_user("%s: CoreSight was set up, but no trace was recorded", in->name);
	error = error_first(error, aux_queues_finish(&perf.queues));
	return error_first(error, perf.damage);
}
