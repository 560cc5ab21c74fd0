#include "demux/dump/bare.h"

#include "perf/format.h"

/* Each of a DSTREAM's blocks ends with the probe's own status. */
#define DSTREAM_BLOCK 512
#define DSTREAM_PAYLOAD 504

_Static_assert(DEFRAME_SLICE % DSTREAM_BLOCK == 0, "a slice begins with a block");

void dump_reader_open(struct dump_reader *reader, struct demux *demux, enum framing framing)
{
	struct chunk_origin origin = {
		.queue = NONE, .cpu = NONE, .pid = NONE, .tid = NONE, .raw = framing == FRAMING_NONE
	};

	*reader = (struct dump_reader){ .demux = demux, .framing = framing };
	demux->router.ids_final = true;
	chunk_open(demux, &reader->chunk, &origin);
}

static struct bytes align_frames(struct dump_reader *reader, struct bytes slice)
{
	bool dstream = reader->framing == FRAMING_DSTREAM;

	reader->frames.count = 0;
	for (size_t at = 0; at < slice.size; at += DSTREAM_BLOCK) {
		size_t size = MIN(slice.size - at, dstream ? DSTREAM_PAYLOAD : DSTREAM_BLOCK);

		tpiu_align(&reader->tpiu, (struct bytes){ slice.data + at, size }, &reader->frames);
	}
	return (struct bytes){ reader->frames.items, reader->frames.count };
}

struct error *dump_reader_read(struct dump_reader *reader, struct input *in)
{
	if (reader->framing == FRAMING_FRAMES)
		reader->framing = tpiu_recognise(input_peek(in, DEFRAME_SLICE)) ? FRAMING_TPIU
										: FRAMING_MEMORY;

	bool from_port = reader->framing == FRAMING_TPIU || reader->framing == FRAMING_DSTREAM;
	struct demux *demux = reader->demux;

	for (struct bytes slice; (slice = input_peek(in, DEFRAME_SLICE)).size;
	     input_skip(in, slice.size)) {
		chunk_feed(demux, &reader->chunk, from_port ? align_frames(reader, slice) : slice);
		TRY(demux_flush(demux));
	}
	return input_error(in);
}

void dump_reader_close(struct dump_reader *reader)
{
	reader->demux->losses[LOSS_NO_ID] += reader->tpiu.skipped;
	chunk_close(reader->demux, &reader->chunk, GAP_NONE, 0);
	chunk_free(&reader->chunk);
	vec_free(&reader->frames);
}

static void add_raw_sources(struct source_table *sources, const struct bare_options *options)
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
		sources->undescribed = unit;
}

static bool found_trace(const struct source_table *sources)
{
	vec_each(source, &sources->all)
		if (source->bytes)
			return true;
	return false;
}

struct error *bare_read(struct demux *demux, struct input *in, const struct bare_options *options)
{
	struct bytes start = input_peek(in, sizeof(uint64_t));
	struct dump_reader reader;

	if (!start.size)
		return input_error(in) ?: error_new("the input is empty");
	if (start.size == sizeof(uint64_t) && memcmp(start.data, PERF_MAGIC, start.size) == 0)
		return error_new("this is perf data; leave --raw out");
	run_writer_start(&demux->writer, &(struct recording_record){ .origin = ORIGIN_RAW });
	add_raw_sources(&demux->sources, options);
	dump_reader_open(&reader, demux, options->framing);

	struct error *error = dump_reader_read(&reader, in);

	dump_reader_close(&reader);
	if (!error && !found_trace(&demux->sources))
		return error_new("no trace was found in it; is --framing right?");
	return error;
}
