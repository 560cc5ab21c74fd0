#include "demux/capture.h"

#include "perf/format.h"

/* Each of a DSTREAM's blocks ends with the probe's own status. */
#define DSTREAM_BLOCK 512
#define DSTREAM_PAYLOAD 504

_Static_assert(DEFRAME_SLICE % DSTREAM_BLOCK == 0, "a slice begins with a block");

void capture_open(struct capture *capture, struct demux *demux, enum framing framing)
{
	struct chunk_origin origin = {
		.queue = NONE, .cpu = NONE, .pid = NONE, .tid = NONE, .raw = framing == FRAMING_NONE
	};

	*capture = (struct capture){ .demux = demux, .framing = framing };
	demux->router.impatient = true;
	chunk_open(demux, &capture->chunk, &origin);
}

static struct bytes align_frames(struct capture *capture, struct bytes slice)
{
	bool dstream = capture->framing == FRAMING_DSTREAM;

	capture->frames.count = 0;
	for (size_t at = 0; at < slice.size; at += DSTREAM_BLOCK) {
		size_t size = MIN(slice.size - at, dstream ? DSTREAM_PAYLOAD : DSTREAM_BLOCK);

		tpiu_align(&capture->tpiu, (struct bytes){ slice.data + at, size },
			   &capture->frames);
	}
	return (struct bytes){ capture->frames.items, capture->frames.count };
}

struct error *capture_read(struct capture *capture, struct input *in)
{
	if (capture->framing == FRAMING_FRAMES)
		capture->framing = tpiu_recognise(input_peek(in, DEFRAME_SLICE)) ? FRAMING_TPIU
										 : FRAMING_MEMORY;

	bool from_port = capture->framing == FRAMING_TPIU || capture->framing == FRAMING_DSTREAM;
	struct demux *demux = capture->demux;

	for (struct bytes slice; (slice = input_peek(in, DEFRAME_SLICE)).size;
	     input_skip(in, slice.size)) {
		chunk_feed(demux, &capture->chunk,
			   from_port ? align_frames(capture, slice) : slice);
		writer_flush(&demux->writer);
		TRY(demux_check(demux));
	}
	return input_error(in);
}

void capture_close(struct capture *capture)
{
	capture->demux->losses[LOSS_NO_ID] += capture->tpiu.skipped;
	chunk_close(capture->demux, &capture->chunk, GAP_NONE, 0);
	chunk_free(&capture->chunk);
	vec_free(&capture->frames);
}

static void add_raw_sources(struct sources *sources, const struct raw_options *options)
{
	struct source_record unit = options->unit;

	vec_each(id, &options->ids) {
		unit.trace_id = *id;
		sources_add(sources, unit);
	}
	if (options->ids.count)
		return;
	if (options->framing == FRAMING_NONE)
		sources_add(sources, unit);
	else
		sources->stranger = unit;
}

static bool found_trace(const struct sources *sources)
{
	vec_each(source, &sources->all)
		if (source->bytes)
			return true;
	return false;
}

struct error *capture_read_raw(struct demux *demux, struct input *in,
			       const struct raw_options *options)
{
	struct bytes start = input_peek(in, sizeof(uint64_t));
	struct capture capture;

	if (!start.size)
		return input_error(in) ?: error_new("the input is empty");
	if (start.size == sizeof(uint64_t) && memcmp(start.data, PERF_MAGIC, start.size) == 0)
		return error_new("this is perf data; leave --raw out");
	writer_start(&demux->writer, &(struct recording_record){ .origin = ORIGIN_RAW });
	add_raw_sources(&demux->sources, options);
	capture_open(&capture, demux, options->framing);

	struct error *error = capture_read(&capture, in);

	capture_close(&capture);
	if (!error && !found_trace(&demux->sources))
		return error_new("no trace was found in it; is --framing right?");
	return error;
}
