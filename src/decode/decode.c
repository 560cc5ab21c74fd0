#include "decode/decode.h"

#include "decode/schedule/schedule.h"

struct decoding {
	struct image_cache *image_cache;
	struct decode_context context;
	struct schedule schedule;
};

static struct error *begin(void *self, uint32_t stages)
{
	struct decode_stage *stage = self;
	struct image_cache *image_cache;

	TRY(image_cache_new(&image_cache, &stage->options.finding));

	struct decoding *decoding = stage->decoding = xcalloc(1, sizeof(*decoding));

	decoding->image_cache = image_cache;
	decoding->context.choice = stage->options.engine;
	decoding->context.losses.of_shard = stages & STAGE_SPLIT;
	decoding->context.max_blocks = stage->options.max_blocks;
	decode_context_init(&decoding->context, image_cache, stage->out, stage->options.threads);
	return NULL;
}

static struct error *add_map(struct decode_context *context, const struct map_record *map)
{
	if (map->kind == MAP_DUMP)
		decode_context_forget_addresses(context);
	return machine_map(&context->machine, map);
}

static struct error *take_trace(struct decoding *decoding, const struct frame *frame)
{
	CLEANUP(trace_free) struct trace trace = { 0 };
	struct map_record map;
	uint64_t until = 0;

	TRY(trace_parse(frame, true, &trace));
	for (size_t i = 0; i < trace.header.run_count; i++)
		until = MAX(until, trace.runs[i].before);
	while (image_cache_next_map(decoding->image_cache, until, &map))
		TRY(add_map(&decoding->context, &map));
	return schedule_decode(&decoding->schedule, &decoding->context, &trace);
}

/* A decoder keeps the configuration that it started with. */
static void describe_source(struct decode_context *context, const struct source_record *record)
{
	struct source *source = decode_context_source(context, record->id);

	if (!source->decoder)
		source->record = *record;
	source->record.trace_id = record->trace_id;
}

static struct error *take_record(struct decoding *decoding, const struct record *record)
{
	struct decode_context *context = &decoding->context;

	circumstances_add(&context->losses.circumstances, record);
	switch (record->type) {
	case FRAME_TIMEBASE:
		context->dates_sideband = record->timebase.dates_sideband;
		break;
	case FRAME_SOURCE:
		describe_source(context, &record->source);
		break;
	case FRAME_LOSS:
		context->losses.any_upstream |=
			record->loss.count && record->loss.kind != LOSS_NO_AUX;
		break;
	case FRAME_MAP:
		return add_map(context, &record->map);
	case FRAME_POKE:
		memory_add_poke(&context->memory, &record->poke);
		break;
	default:
		break;
	}
	machine_add(&context->machine, record);
	return image_cache_add(decoding->image_cache, record);
}

static struct error *take(void *self, const struct frame *frame, const struct record *record)
{
	struct decode_stage *stage = self;

	if (record->type == FRAME_TRACE)
		return take_trace(stage->decoding, frame);
	if (record->type >= FRAME_IMAGE && record->type <= FRAME_COUNTS)
		return error_new("a %s frame in a stream that has not been decoded",
				 record_layouts[record->type].name);
	frame_copy(stage->out, frame);
	return take_record(stage->decoding, record);
}

static void write_totals(const struct decode_stage *stage)
{
	struct engine_bytes bytes = { 0 };

	vec_each(entry, &stage->decoding->context.sources) {
		const struct source *source = *entry;

		if (!source || !source->decoder)
			continue;
		RECORD_WRITE(stage->out, FRAME_TOTALS, totals,
			     { source->record.id, source->bytes });
		if (source_is_etm4(&source->record)) {
			bytes.all += source->decoder->engine.bytes.all;
			bytes.slow += source->decoder->engine.bytes.slow;
		}
	}
	if (stage->options.verbose && bytes.all)
		warn_user("the cached engine handled %.1f%% of %" PRIu64
			  " bytes of synchronised ETMv4 and ETE trace",
			  100.0 * (double)(bytes.all - bytes.slow) / (double)bytes.all, bytes.all);
	else if (stage->options.verbose)
		warn_user("there was no synchronised ETMv4 or ETE trace for the cached engine");
}

static struct error *end(void *self, enum status status)
{
	struct decode_stage *stage = self;
	struct decoding *decoding = stage->decoding;

	if (!decoding)
		return NULL;

	struct decode_context *context = &decoding->context;
	struct error *error = schedule_finish(&decoding->schedule, context);

	write_totals(stage);

	/* A reader that has left wants no summary. */
	output_flush(stage->out);
	if (!error && !stage->out->error && (status == STATUS_DONE || context->losses.trace_bytes))
		error = losses_report(&context->losses, &context->block_cache,
				      stage->options.strict);
	schedule_free(&decoding->schedule);
	decode_context_free(context);
	image_cache_free(decoding->image_cache);
	free(decoding);
	stage->decoding = NULL;
	return error;
}

const struct stream_handler decode_handler = {
	.needs = STAGE_DEMUX | STAGE_ORDER,
	.refuses = STAGE_DECODE,
	.adds = STAGE_DECODE,
	.begin = begin,
	.frame = take,
	.end = end,
};
