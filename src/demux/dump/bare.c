#include "demux/dump/bare.h"

#include <ctype.h>

#include "perf/format.h"

/* Fewer bytes of 0xff than this at the end of a dump may be trace. */
#define MIN_UNWRITTEN 64

void dump_reader_open(struct dump_reader *reader, struct demux *demux, struct found_framing found)
{
	struct chunk_origin origin = { .queue = NONE,
				       .cpu = NONE,
				       .pid = NONE,
				       .tid = NONE,
				       .raw = found.framing == FRAMING_NONE,
				       .keeps_unnamed = found.has_unnamed };

	*reader = (struct dump_reader){ .demux = demux, .framing = found.framing };
	demux->router.ids_final = true;
	chunk_open(demux, &reader->chunk, &origin);
}

static void feed_ones(struct dump_reader *reader, uint64_t count)
{
	uint8_t ones[4 * KIB];

	memset(ones, 0xff, MIN(count, sizeof(ones)));
	for (size_t size; (size = MIN(count, sizeof(ones))); count -= size)
		chunk_feed(reader->demux, &reader->chunk, (struct bytes){ ones, size });
}

/*
 * An empty ETB or ETF reads as all ones, and so does erased flash. As packets those would be atoms,
 * so they are held until something else follows.
 */
static void feed(struct dump_reader *reader, struct bytes bytes)
{
	size_t ones = count_trailing(bytes, 0xff);

	if (ones < bytes.size) {
		feed_ones(reader, reader->held_ones);
		chunk_feed(reader->demux, &reader->chunk,
			   (struct bytes){ bytes.data, bytes.size - ones });
		reader->held_ones = 0;
	}
	reader->held_ones += ones;
	reader->size += bytes.size;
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
		feed(reader, from_port ? framing_align(reader->framing, &reader->tpiu, slice,
						       &reader->frames)
				       : slice);
		TRY(demux_flush(demux));
	}
	return input_error(in);
}

void dump_reader_close(struct dump_reader *reader)
{
	/*
	 * Ones up to the end of the last frame are its own. Nothing says so of unformatted trace.
	 */
	size_t unit = reader->framing == FRAMING_NONE ? 1 : FORMATTER_FRAME;
	uint64_t held = reader->held_ones;

	feed_ones(reader, held < MIN_UNWRITTEN ? held : (held - reader->size) % unit);
	reader->demux->losses[LOSS_NO_ID] += reader->tpiu.skipped;
	chunk_close(reader->demux, &reader->chunk, GAP_NONE, 0);
	chunk_free(&reader->chunk);
	vec_free(&reader->frames);
}

static void add_raw_sources(struct source_table *sources, const struct bare_options *options,
			    struct found_framing found)
{
	struct source_record unit = options->unit;

	unit.trace_id = 0;
	if (found.has_unnamed)
		sources_add(sources, unit);
	vec_each(id, &options->ids) {
		unit.trace_id = *id;
		sources_add(sources, unit);
	}
	if (options->ids.count)
		return;
	if (found.framing == FRAMING_NONE)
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

/* Leaves enough zeros for a sync, and whole blocks, so that any framing keeps its alignment. */
static void skip_unwritten(struct input *in)
{
	for (;; input_skip(in, DSTREAM_BLOCK)) {
		struct bytes next = input_peek(in, DSTREAM_BLOCK + 2 * FORMATTER_FRAME);

		if (count_leading(next, 0) < DSTREAM_BLOCK + 2 * FORMATTER_FRAME &&
		    count_leading(next, 0xff) < DSTREAM_BLOCK)
			return;
	}
}

static bool is_ascii_text(struct bytes bytes)
{
	for (size_t i = 0; i < bytes.size; i++)
		if (!isprint(bytes.data[i]) && !isspace(bytes.data[i]))
			return false;
	return bytes.size;
}

static struct error *find_framing(struct input *in, const struct bare_options *options,
				  struct found_framing *found)
{
	struct bytes start = input_peek(in, DEFRAME_SLICE);
	struct bytes ids = { options->ids.items, options->ids.count };

	start.size -= count_trailing(start, 0xff);
	TRY(framing_find(start, &options->unit, ids, found));
	if (found->framing != FRAMING_UNKNOWN)
		return NULL;
	if (is_ascii_text(start))
		return error_new(
			"this is text; save the buffer as binary, or convert it: Intel HEX with `objcopy -I ihex -O binary`, and hex bytes with `xxd -r -p`");
	warn_user(
		"%s: no sync packet of %s trace is near its start, so it is taken for frames from "
		"memory; if not, give --core, --protocol or --framing",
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
	skip_unwritten(in);
	if (found.framing == FRAMING_UNKNOWN)
		TRY(find_framing(in, options, &found));
	run_writer_start(&demux->writer,
			 &(struct recording_record){ .origin = ORIGIN_RAW, .clock_id = NONE });
	add_raw_sources(&demux->sources, options, found);
	input_skip(in, found.offset);
	demux->losses[LOSS_NO_ID] += found.offset;
	dump_reader_open(&reader, demux, found);

	struct error *error = dump_reader_read(&reader, in);

	dump_reader_close(&reader);
	if (!error && !found_trace(&demux->sources))
		return error_new("no trace was found in it; is --framing right?");
	return error;
}
