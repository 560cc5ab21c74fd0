/*
 * A timeline in Perfetto's own format: a protobuf Trace, whose TracePackets hold TrackDescriptors
 * and TrackEvents. The field numbers are those of protos/perfetto/trace/perfetto_trace.proto.
 */
#include "base/text.h"
#include "calls/timeline.h"

enum {
	TRACE_PACKET = 1,

	PACKET_TIMESTAMP = 8,
	PACKET_SEQUENCE_ID = 10,
	PACKET_TRACK_EVENT = 11,
	PACKET_INTERNED_DATA = 12,
	PACKET_SEQUENCE_FLAGS = 13,
	PACKET_TRACK_DESCRIPTOR = 60,
	SEQUENCE_STATE_CLEARED = 1,
	SEQUENCE_NEEDS_STATE = 2,

	DESCRIPTOR_UUID = 1,
	DESCRIPTOR_NAME = 2,
	DESCRIPTOR_PROCESS = 3,
	DESCRIPTOR_THREAD = 4,
	DESCRIPTOR_PARENT_UUID = 5,
	PROCESS_PID = 1,
	PROCESS_NAME = 6,
	THREAD_PID = 1,
	THREAD_TID = 2,
	THREAD_NAME = 5,

	EVENT_ANNOTATION = 4,
	EVENT_TYPE = 9,
	EVENT_NAME_IID = 10,
	EVENT_TRACK_UUID = 11,
	TYPE_SLICE_BEGIN = 1,
	TYPE_SLICE_END = 2,
	TYPE_INSTANT = 3,
	ANNOTATION_BOOL = 2,
	ANNOTATION_NAME = 10,

	INTERNED_EVENT_NAME = 2,
	INTERNED_IID = 1,
	INTERNED_NAME = 2,
};

/* A track's UUID is its index plus this. */
enum {
	CPUS_UUID = 1,
	FIRST_TRACK_UUID
};

#define PROCESS_UUIDS (UINT64_C(1) << 32)

static void put_varint(byte_vec *to, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		vec_push(to, (uint8_t)(value | 0x80));
	vec_push(to, (uint8_t)value);
}

static void put_number(byte_vec *to, unsigned field, uint64_t value)
{
	put_varint(to, field << 3);
	put_varint(to, value);
}

/* Returns where the field's content starts, for close_field(). */
static size_t open_field(byte_vec *to, unsigned field)
{
	put_varint(to, field << 3 | 2);
	return to->count;
}

/* Puts the content's length before it. */
static void close_field(byte_vec *to, size_t start)
{
	size_t size = to->count - start;
	uint8_t length[10];

	put_varint(to, size);

	size_t length_size = to->count - start - size;

	memcpy(length, to->items + start + size, length_size);
	memmove(to->items + start + length_size, to->items + start, size);
	memcpy(to->items + start, length, length_size);
}

static void put_text(byte_vec *to, unsigned field, const char *name)
{
	autofree char *text = text_utf8(name);
	size_t start = open_field(to, field);

	vec_append(to, text, strlen(text));
	close_field(to, start);
}

static size_t open_packet(struct timeline_file *file)
{
	size_t start = open_field(&file->packet, TRACE_PACKET);

	put_number(&file->packet, PACKET_SEQUENCE_ID, 1);
	return start;
}

static void close_packet(struct timeline_file *file, size_t start)
{
	close_field(&file->packet, start);
	output_write(file->out, file->packet.items, file->packet.count);
	file->packet.count = 0;
}

static void start(struct timeline_file *file)
{
	byte_vec *to = &file->packet;
	size_t packet = open_packet(file);

	put_number(to, PACKET_SEQUENCE_FLAGS, SEQUENCE_STATE_CLEARED);

	size_t descriptor = open_field(to, PACKET_TRACK_DESCRIPTOR);

	put_number(to, DESCRIPTOR_UUID, CPUS_UUID);
	put_text(to, DESCRIPTOR_NAME, "CPUs");
	close_field(to, descriptor);
	close_packet(file, packet);
}

/* Only its main thread knows a process's name. */
static void describe_process(struct timeline_file *file, const struct timeline_track *track)
{
	byte_vec *to = &file->packet;
	size_t packet = open_packet(file), descriptor = open_field(to, PACKET_TRACK_DESCRIPTOR);

	put_number(to, DESCRIPTOR_UUID, PROCESS_UUIDS + (uint32_t)track->key.pid);

	size_t process = open_field(to, DESCRIPTOR_PROCESS);

	put_number(to, PROCESS_PID, (uint64_t)track->key.pid);
	if (track->key.kind == TRACK_CALLS && track->key.pid == track->key.tid)
		put_text(to, PROCESS_NAME, track->name);
	close_field(to, process);
	close_field(to, descriptor);
	close_packet(file, packet);
}

static void describe(struct timeline_file *file, uint32_t index, const struct timeline_track *track)
{
	struct timeline_track_key key = track->key;
	byte_vec *to = &file->packet;

	if (key.kind != TRACK_CPU)
		describe_process(file, track);

	size_t packet = open_packet(file), descriptor = open_field(to, PACKET_TRACK_DESCRIPTOR);

	put_number(to, DESCRIPTOR_UUID, FIRST_TRACK_UUID + index);
	if (key.kind == TRACK_CALLS) {
		size_t thread = open_field(to, DESCRIPTOR_THREAD);

		put_number(to, THREAD_PID, (uint64_t)key.pid);
		put_number(to, THREAD_TID, (uint64_t)key.tid);
		put_text(to, THREAD_NAME, track->name);
		close_field(to, thread);
	} else {
		put_text(to, DESCRIPTOR_NAME, track->name);
		put_number(to, DESCRIPTOR_PARENT_UUID,
			   key.kind == TRACK_CPU ? CPUS_UUID : PROCESS_UUIDS + (uint32_t)key.pid);
	}
	close_field(to, descriptor);
	close_packet(file, packet);
}

/* A name is defined in the packet that first uses it. */
static uint64_t intern(struct timeline_file *file, const char *name)
{
	size_t known = file->names.count;
	const struct timeline_name *entry = table_get(&file->names, &name);
	uint64_t id = (uint64_t)(entry - (const struct timeline_name *)file->names.entries) + 1;
	byte_vec *to = &file->packet;

	if (id > known) {
		size_t data = open_field(to, PACKET_INTERNED_DATA);
		size_t definition = open_field(to, INTERNED_EVENT_NAME);

		put_number(to, INTERNED_IID, id);
		put_text(to, INTERNED_NAME, name);
		close_field(to, definition);
		close_field(to, data);
	}
	return id;
}

static void write_packet(struct timeline_file *file, const struct timeline_event *event,
			 unsigned type, uint64_t time)
{
	byte_vec *to = &file->packet;
	size_t packet = open_packet(file);
	uint64_t name = type == TYPE_SLICE_END ? 0 : intern(file, event->name);

	put_number(to, PACKET_TIMESTAMP, time);
	put_number(to, PACKET_SEQUENCE_FLAGS, SEQUENCE_NEEDS_STATE);

	size_t body = open_field(to, PACKET_TRACK_EVENT);

	put_number(to, EVENT_TYPE, type);
	put_number(to, EVENT_TRACK_UUID, FIRST_TRACK_UUID + event->track);
	if (name)
		put_number(to, EVENT_NAME_IID, name);
	if (event->has_gap) {
		size_t annotation = open_field(to, EVENT_ANNOTATION);

		put_text(to, ANNOTATION_NAME, "gap");
		put_number(to, ANNOTATION_BOOL, true);
		close_field(to, annotation);
	}
	close_field(to, body);
	close_packet(file, packet);
}

static void write_event(struct timeline_file *file, const struct timeline_event *event,
			UNUSED const struct timeline_track *track)
{
	if (event->phase == 'i')
		write_packet(file, event, TYPE_INSTANT, event->time);
	if (event->phase == 'B' || event->phase == 'X')
		write_packet(file, event, TYPE_SLICE_BEGIN, event->time);
	if (event->phase == 'E')
		write_packet(file, event, TYPE_SLICE_END, event->time);
	if (event->phase == 'X')
		write_packet(file, event, TYPE_SLICE_END, event->time + event->duration);
}

/* A trace is just its packets. */
static void finish(UNUSED struct timeline_file *file)
{
}

const struct timeline_writer perfetto_writer = { 2000000, start, describe, write_event, finish };
