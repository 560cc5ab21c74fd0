#include "stream/record.h"

#include "base/cursor.h"

static const struct field *fields_of(unsigned type)
{
	return type < FRAME_TYPE_END ? record_layouts[type].fields : NULL;
}

static bool is_named(const char *const *names, uint64_t value)
{
	for (; *names; names++)
		if (!value--)
			return true;
	return false;
}

static bool parse_field(struct cursor *cursor, const struct field *field, void *member)
{
	if (field->kind == FIELD_STRING) {
		const char *text = cursor_string(cursor);

		*(const char **)member = text;
		return strlen(text) <= MAX_NAME;
	}
	if (field->kind == FIELD_BYTES) {
		struct bytes *bytes = member;

		bytes->size = cursor_u32(cursor);
		bytes->data = cursor_take(cursor, bytes->size);
		return strcmp(field->name, "build_id") != 0 || bytes->size <= MAX_BUILD_ID;
	}

	uint64_t value = cursor_integer(cursor, field->size);

	memcpy(member, &value, field->size);
	return field->kind != FIELD_ENUM || is_named(field->values, value);
}

static void set_default(const struct field *field, void *member)
{
	if (field->kind == FIELD_STRING)
		*(const char **)member = "";
	else if (field->kind == FIELD_BYTES)
		*(struct bytes *)member = (struct bytes){ (const uint8_t *)"", 0 };
	else
		memcpy(member, &field->absent, field->size);
}

struct error *record_parse(const struct frame *frame, struct record *record)
{
	struct cursor cursor = cursor_over(frame->payload.data, frame->payload.size);
	const struct field *field = fields_of(frame->type);

	record->type = frame->type;
	for (unsigned version = field ? field->since : 0; field && field->name; field++) {
		void *member = (char *)record + field->offset;

		/* A record may end only where the fields of a later version begin. */
		if (cursor.left)
			version = field->since;
		if (field->since > version)
			set_default(field, member);
		else if (!parse_field(&cursor, field, member) || cursor.overrun)
			return error_new("bad %s in a %s record", field->name,
					 record_layouts[frame->type].name);
	}
	if ((frame->type == FRAME_SOURCE && record->source.id >= MAX_SOURCES) ||
	    (frame->type == FRAME_TOTALS && record->totals.source >= MAX_SOURCES))
		return error_new("more than %d sources", MAX_SOURCES);
	return NULL;
}

void record_write(struct output *out, const struct record *record)
{
	struct bytes parts[64];
	size_t count = 0;

	if (record->type == FRAME_FILE && file_is_private(&record->file))
		output_make_private(out);
	for (const struct field *field = fields_of(record->type); field->name; field++) {
		const void *member = (const char *)record + field->offset;

		if (field->kind == FIELD_STRING) {
			const char *text = *(const char *const *)member ?: "";

			parts[count++] =
				(struct bytes){ (const uint8_t *)text, strnlen(text, MAX_NAME) };
			parts[count++] = (struct bytes){ (const uint8_t *)"", 1 };
		} else if (field->kind == FIELD_BYTES) {
			const struct bytes *bytes = member;

			parts[count++] =
				(struct bytes){ (const uint8_t *)&bytes->size, sizeof(uint32_t) };
			parts[count++] = *bytes;
		} else {
			parts[count++] = (struct bytes){ member, field->size };
		}
	}
	frame_write(out, record->type, parts, count);
}

/* Returns the room that the record's strings and bytes need; moves them to `to` unless NULL. */
static size_t relocate(struct record *record, uint8_t *to)
{
	size_t used = 0;

	for (const struct field *field = fields_of(record->type); field && field->name; field++) {
		if (field->kind != FIELD_STRING && field->kind != FIELD_BYTES)
			continue;

		void *member = (char *)record + field->offset;
		const void *data;

		memcpy(&data, member, sizeof(data));

		size_t size = field->kind == FIELD_BYTES ? ((struct bytes *)member)->size
			      : data			 ? strlen(data) + 1
							 : 0;

		if (to && size) {
			data = memcpy(to + used, data, size);
			memcpy(member, &data, sizeof(data));
		}
		used += size;
	}
	return used;
}

void *record_keep(struct record *record)
{
	uint8_t *storage = xcalloc(relocate(record, NULL), 1);

	relocate(record, storage);
	return storage;
}
