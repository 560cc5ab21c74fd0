#include "base/json.h"
#include "base/text.h"
#include "stat/stat.h"

static void set_count(json_t *object, const char *name, uint64_t count)
{
	json_object_set_new(object, name, json_integer((json_int_t)MIN(count, INT64_MAX)));
}

/* An object with a member for each count that is not 0. */
static json_t *counts(const uint64_t *values, const char *const *names, size_t count)
{
	json_t *object = json_object();

	for (size_t i = 0; i < count; i++)
		if (values[i])
			set_count(object, names[i], values[i]);
	return object;
}

static json_t *names_of_bits(unsigned bits, const char *const *names)
{
	json_t *array = json_array();

	for (; *names; names++, bits >>= 1)
		if (bits & 1)
			json_array_append_new(array, json_string(*names));
	return array;
}

/* Streams that were joined may differ. */
static json_t *name_of_bit(unsigned bits, const char *const *names)
{
	if (!bits)
		return json_null();
	return json_string(bits & (bits - 1) ? "mixed" : names[__builtin_ctz(bits)]);
}

static void set_tally(json_t *object, const struct tally *tally, double share)
{
	set_count(object, "instructions", tally->instructions);
	set_count(object, "pathless_instructions", tally->pathless);
	set_count(object, "ranges", tally->ranges);
	set_count(object, "branches", tally->branches);
	set_count(object, "exceptions", tally->exceptions);
	set_count(object, "pauses", tally->pauses);
	set_count(object, "cycles", tally->cycles);
	set_count(object, "bytes", tally->bytes);
	set_count(object, "lost_bytes", tally_lost(tally));
	json_object_set_new(object, "decoded_share", share < 0 ? json_null() : json_real(share));
	json_object_set_new(object, "gaps", counts(tally->gaps, gap_names, GAP_COUNT));
	json_object_set_new(object, "gap_bytes", counts(tally->lost, gap_names, GAP_COUNT));
}

static json_t *sources(const struct statistics *statistics)
{
	json_t *array = json_array();

	table_each(struct source_stat, source, &statistics->sources) {
		json_t *object = json_pack("{sisososs}", "cpu", source->key.cpu, "trace_id",
					   json_sprintf("0x%x", source->key.trace_id), "sink",
					   json_sprintf("0x%x", source->key.sink), "protocol",
					   protocol_names[source->key.protocol]);

		set_tally(object, &source->tally,
			  statistics_decoded_share(statistics, &source->tally,
						   source->expected_bytes));
		json_array_append_new(array, object);
	}
	return array;
}

static json_t *images(const struct statistics *statistics)
{
	json_t *array = json_array();

	table_each(struct image_stat, entry, &statistics->images) {
		const struct image_record *image = &entry->image;
		autofree char *build_id = text_hex(image->build_id);
		autofree char *advice = statistics_image_advice(statistics, entry);
		json_t *object = json_pack("{sosssssssoso}", "path", json_name(image->path), "kind",
					   image_kind_names[image->kind], "status",
					   image_status_names[image->status], "build_id", build_id,
					   "file", json_name(image->file), "advice",
					   advice ? json_name(advice) : json_null());

		set_count(object, "gaps", entry->loss.gaps);
		set_count(object, "lost_bytes", entry->loss.bytes);
		json_array_append_new(array, object);
	}
	return array;
}

static json_t *causes(const struct statistics *statistics)
{
	json_t *array = json_array();

	for (unsigned cause = 0; cause < CAUSE_COUNT; cause++) {
		if (!statistics->causes[cause].gaps)
			continue;

		autofree char *advice = cause_advice(&statistics->circumstances, cause);
		json_t *object =
			json_pack("{ssss}", "gap", cause_gap_name(cause), "advice", advice);

		set_count(object, "gaps", statistics->causes[cause].gaps);
		set_count(object, "lost_bytes", statistics->causes[cause].bytes);
		json_array_append_new(array, object);
	}
	return array;
}

static json_t *frames(const struct statistics *statistics)
{
	json_t *object = json_object();

	for (size_t type = 0; type < FRAME_TYPE_END; type++)
		if (statistics->frames[type])
			set_count(object, record_layouts[type].name, statistics->frames[type]);
	if (statistics->unknown_frames)
		set_count(object, "unknown", statistics->unknown_frames);
	return object;
}

void statistics_write_json(const struct statistics *statistics, enum status status,
			   struct output *out)
{
	autofree char *why_empty = statistics_why_empty(statistics);
	json_t *all = json_object();

	set_tally(all, &statistics->total,
		  statistics_decoded_share(statistics, &statistics->total,
					   statistics->expected_bytes));
	set_count(all, "status", status);
	set_count(all, "streams", statistics->streams);
	json_object_set_new(all, "stages", names_of_bits(statistics->stages, stage_words));
	json_object_set_new(all, "origin", name_of_bit(statistics->origins, origin_names));
	json_object_set_new(all, "timebase", name_of_bit(statistics->timebases, timebase_names));
	if (statistics->fitted)
		set_count(all, "clock_error_ns", statistics->clock_error);
	json_object_set_new(all, "why_empty", why_empty ? json_name(why_empty) : json_null());
	json_object_set_new(all, "losses", counts(statistics->losses, loss_names, LOSS_KIND_COUNT));
	json_object_set_new(all, "causes", causes(statistics));
	json_object_set_new(all, "sources", sources(statistics));
	json_object_set_new(all, "images", images(statistics));
	json_object_set_new(all, "frames", frames(statistics));
	json_write_line(out, all);
}
