#include "demux/dump/bare.h"

#include "perf/format.h"

void dump_reader_open(struct dump_reader *reader, struct demux *demux, enum framing framing)
{
	struct chunk_origin origin = {
		.queue = NONE, .cpu = NONE, .pid = NONE, .tid = NONE, .raw = framing == FRAMING_NONE
	};

	*reader = (struct dump_reader){ .demux = demux, .framing = framing };
	demux->router.ids_final = true;
	chunk_open(demux, &reader->chunk, &origin);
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
		chunk_feed(demux, &reader->chunk,
			   from_port ? framing_align(reader->framing, &reader->tpiu, slice,
						     &reader->frames)
				     : slice);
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

static void add_raw_sources(struct source_table *sources, const struct bare_options *options,
			    enum framing framing)
{
	struct source_record unit = options->unit;

	vec_each(id, &options->ids) {
		unit.trace_id = *id;
		sources_add(sources, unit);
	}
	if (options->ids.count)
		return;
	if (framing == FRAMING_NONE)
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

static struct error *find_framing(struct input *in, const struct bare_options *options,
				  struct found_framing *found)
{
	struct bytes ids = { options->ids.items, options->ids.count };

	TRY(framing_find(input_peek(in, DEFRAME_SLICE), &options->unit, ids, found));
	if (found->framing != FRAMING_UNKNOWN)
		return NULL;
	warn_user(
		"%s: no sync packet of %s trace is near its start, so it is taken for frames from "
		"memory; if not, give --protocol or --framing",
		in->name, protocol_names[options->unit.protocol]);
	found->framing = FRAMING_MEMORY;
	return NULL;
}

struct error *bare_read(struct demux *demux, struct input *in, const struct bare_options *options)
{
	struct bytes start = input_peek(in, strlen(PERF_MAGIC));
	struct found_framing found = { .framing = options->framing };
	struct dump_reader reader;

	if (!start.size)
		return input_error(in) ?: error_new("the input is empty");
	if (perf_has_magic(start))
		return error_new("this is perf data; leave --raw out");
	if (found.framing == FRAMING_UNKNOWN)
		TRY(find_framing(in, options, &found));
	run_writer_start(&demux->writer,
			 &(struct recording_record){ .origin = ORIGIN_RAW, .clock_id = NONE });
	add_raw_sources(&demux->sources, options, found.framing);
	input_skip(in, found.offset);
	demux->losses[LOSS_NO_ID] += found.offset;
	dump_reader_open(&reader, demux, found.framing);

	struct error *error = dump_reader_read(&reader, in);

	dump_reader_close(&reader);
	if (!error && !found_trace(&demux->sources))
		return error_new("no trace was found in it; is --framing right?");
	return error;
}
