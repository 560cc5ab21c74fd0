/* A timeline as Trace Event JSON, an event on each line. Every track has to be a thread there. */
#include "base/json.h"
#include "calls/timeline.h"

/* Above the numbers of all threads' own tracks. */
#define STATE_TIDS (1 << 30)
#define CPUS_PID ((1 << 30) - (1 << 23))

static void start(struct timeline_file *file)
{
	output_printf(file->out, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
}

static void open_event(struct timeline_file *file, struct timeline_track_key track, char phase,
		       const char *quoted_name)
{
	uint32_t tid = (uint32_t)track.tid + (track.kind == TRACK_STATE ? STATE_TIDS
					      : track.kind == TRACK_CPU ? CPUS_PID
									: 0);

	output_printf(file->out, "%s\n{\"ph\":\"%c\",\"pid\":%d,\"tid\":%u,\"name\":%s",
		      file->has_events ? "," : "", phase,
		      track.kind == TRACK_CPU ? CPUS_PID : track.pid, tid, quoted_name);
	file->has_events = true;
}

static void describe(struct timeline_file *file, UNUSED uint32_t index,
		     const struct timeline_track *track)
{
	autofree char *name = json_quoted(track->name);
	struct timeline_track_key key = track->key;

	open_event(file, key, 'M', "\"thread_name\"");
	output_printf(file->out, ",\"args\":{\"name\":%s}}", name);
	if (key.kind == TRACK_CPU || (key.kind == TRACK_CALLS && key.pid == key.tid)) {
		open_event(file, key, 'M', "\"process_name\"");
		output_printf(file->out, ",\"args\":{\"name\":%s}}",
			      key.kind == TRACK_CPU ? "\"CPUs\"" : name);
	}
}

static void write_time(struct output *out, const char *key, uint64_t time)
{
	output_printf(out, ",\"%s\":%" PRIu64 ".%03" PRIu64, key, time / 1000, time % 1000);
}

static void write_event(struct timeline_file *file, const struct timeline_event *event,
			const struct timeline_track *track)
{
	struct timeline_name *name = table_get(&file->names, &event->name);
	const char *end = event->phase == 'i' ? ",\"s\":\"t\"}"
			  : event->has_gap    ? ",\"args\":{\"gap\":true}}"
					      : "}";

	if (!name->spelling)
		name->spelling = json_quoted(event->name);
	open_event(file, track->key, event->phase, name->spelling);
	write_time(file->out, "ts", event->time);
	if (event->phase == 'X')
		write_time(file->out, "dur", event->duration);
	output_write(file->out, end, strlen(end));
}

static void finish(struct timeline_file *file)
{
	output_printf(file->out, "\n]}\n");
}

const struct timeline_writer trace_event_writer = { 600000, start, describe, write_event, finish };
