#include "decode/decode.h"

#include "decode/schedule/schedule.h"

struct decoding {
	struct image_cache *image_cache;
	struct decode_context context;
	struct schedule schedule;
	bool saw_trace, saw_host, saw_guest;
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

static struct error *put_map(struct decoding *decoding, const struct map_record *map)
{
	return machine_add(&decoding->context.machine,
			   &(struct record){ .type = FRAME_MAP, .map = *map });
}

static bool *saw_kernel(struct decoding *decoding, enum map_kind kind)
{
	return kind == MAP_GUEST ? &decoding->saw_guest : &decoding->saw_host;
}

/* A kernel that the user supplied, and no map names, lies under all its modules. */
static struct error *add_unmapped_kernel(struct decoding *decoding, enum map_kind kind)
{
	const struct map_record *map =
		*saw_kernel(decoding, kind)
			? NULL
			: image_cache_unmapped_kernel(decoding->image_cache, kind);

	*saw_kernel(decoding, kind) = true;
	return map ? put_map(decoding, map) : NULL;
}

static struct error *add_map(struct decoding *decoding, const struct map_record *map)
{
	if (map->kind == MAP_DUMP) {
		decode_context_forget_addresses(&decoding->context);
	} else if (map->kind != MAP_USER) {
		if (image_cache_image(decoding->image_cache, map)->record.kind == IMAGE_KERNEL)
			*saw_kernel(decoding, map->kind) = true;
		TRY(add_unmapped_kernel(decoding, map->kind));
	}
	return put_map(decoding, map);
}

static struct error *add_given_maps(struct decoding *decoding)
{
	size_t count;
	const struct map_record *maps = image_cache_given_maps(decoding->image_cache, &count);

	for (size_t i = 0; i < count; i++)
		TRY(add_map(decoding, &maps[i]));
	return add_unmapped_kernel(decoding, MAP_KERNEL)
		       ?: add_unmapped_kernel(decoding, MAP_GUEST);
}

static struct error *take_trace(struct decoding *decoding, const struct frame *frame)
{
	struct trace trace;

	TRY(trace_parse(frame, true, &trace));
	TRY(decoding->saw_trace ? NULL : add_given_maps(decoding));
	decoding->saw_trace = true;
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

	switch (record->type) {
	case FRAME_RECORDING:
		context->memory.of_snapshot = record->recording.origin == ORIGIN_SNAPSHOT;
		break;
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
		return add_map(decoding, &record->map);
	case FRAME_POKE:
		memory_add_poke(&context->memory, &record->poke);
		break;
	default:
		break;
	}
	return frame_is_sideband(record->type) ? machine_add(&context->machine, record)
					       : image_cache_add(decoding->image_cache, record);
}

static struct error *take(void *self, const struct frame *frame, const struct record *record)
{
	struct decode_stage *stage = self;

	if (record->type == FRAME_TRACE)
		return take_trace(stage->decoding, frame);
	if (record->type >= FRAME_IMAGE && record->type < FRAME_TYPE_END)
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
