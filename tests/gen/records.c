#include "records.h"

#include <sys/mman.h>

enum {
	MAX_BUILD_ID = 20,
	MISC_BUILD_ID_SIZE = 1 << 15,
};

size_t record_begin(struct bytes *out, uint32_t type, uint16_t misc)
{
	size_t start = out->size;

	put_u32(out, type);
	put_u16(out, misc);
	put_u16(out, 0);
	return start;
}

static void put_field(struct bytes *out, const struct sample *sample, uint64_t field,
		      uint64_t value)
{
	if (sample->event->sample_type & field)
		put_u64(out, value);
}

static uint64_t task_ids(const struct sample *sample)
{
	return (uint64_t)sample->tid << 32 | sample->pid;
}

static void put_sample_id(struct bytes *out, const struct sample *sample)
{
	put_field(out, sample, PERF_SAMPLE_TID, task_ids(sample));
	put_field(out, sample, PERF_SAMPLE_TIME, sample->time);
	put_field(out, sample, PERF_SAMPLE_ID, sample->event->id);
	put_field(out, sample, PERF_SAMPLE_STREAM_ID, sample->event->id);
	put_field(out, sample, PERF_SAMPLE_CPU, sample->cpu);
	put_field(out, sample, PERF_SAMPLE_IDENTIFIER, sample->event->id);
}

void record_end(struct bytes *out, size_t start, const struct sample *sample)
{
	if (sample)
		put_sample_id(out, sample);
	size_t size = out->size - start;
	if (size > UINT16_MAX)
		die("a record of %zu bytes does not fit its 16-bit size", size);
	out->data[start + 6] = (uint8_t)size;
	out->data[start + 7] = (uint8_t)(size >> 8);
}

void record_comm(struct bytes *out, const struct sample *sample, const char *name, bool exec)
{
	size_t start = record_begin(out, PERF_RECORD_COMM, exec ? PERF_RECORD_MISC_COMM_EXEC : 0);

	put_u64(out, task_ids(sample));
	put_string(out, name, 8);
	record_end(out, start, sample);
}

void record_task(struct bytes *out, const struct sample *sample, uint32_t type, uint32_t ppid,
		 uint32_t ptid)
{
	size_t start = record_begin(out, type, 0);
	struct sample running = *sample;

	put_u32(out, sample->pid);
	put_u32(out, ppid);
	put_u32(out, sample->tid);
	put_u32(out, ptid);
	put_u64(out, sample->time);
	if (type == PERF_RECORD_FORK) {
		running.pid = ppid;
		running.tid = ptid;
	}
	record_end(out, start, &running);
}

static void put_build_id(struct bytes *out, const struct bytes *id)
{
	if (id->size > MAX_BUILD_ID)
		die("perf holds build IDs of up to %d bytes", MAX_BUILD_ID);
	put_bytes(out, id->data, id->size);
	put_fill(out, 0, MAX_BUILD_ID - id->size);
}

static void put_mmap2_fields(struct bytes *out, const struct mapping *mapping)
{
	if (mapping->build_id) {
		put_u32(out, mapping->build_id->size);
		put_build_id(out, mapping->build_id);
	} else {
		put_u32(out, mapping->major);
		put_u32(out, mapping->minor);
		put_u64(out, mapping->inode);
		put_u64(out, mapping->generation);
	}
	put_u32(out, mapping->protection);
	put_u32(out, MAP_PRIVATE);
}

void record_mmap(struct bytes *out, const struct sample *sample, const struct mapping *mapping)
{
	uint16_t misc = mapping->mode;

	if (!(mapping->protection & PROT_EXEC))
		misc |= PERF_RECORD_MISC_MMAP_DATA;
	if (mapping->build_id && !mapping->old_style)
		misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
	size_t start =
		record_begin(out, mapping->old_style ? PERF_RECORD_MMAP : PERF_RECORD_MMAP2, misc);
	put_u64(out, task_ids(sample));
	put_u64(out, mapping->address);
	put_u64(out, mapping->size);
	put_u64(out, mapping->offset);
	if (!mapping->old_style)
		put_mmap2_fields(out, mapping);
	put_string(out, mapping->path, 8);
	record_end(out, start, sample);
}

void record_switch(struct bytes *out, const struct sample *sample, uint16_t misc)
{
	record_end(out, record_begin(out, PERF_RECORD_SWITCH, misc), sample);
}

void record_itrace_start(struct bytes *out, const struct sample *sample)
{
	size_t start = record_begin(out, PERF_RECORD_ITRACE_START, 0);

	put_u64(out, task_ids(sample));
	record_end(out, start, sample);
}

void record_hw_id(struct bytes *out, const struct sample *sample, uint8_t id, const uint32_t *sink)
{
	size_t start = record_begin(out, PERF_RECORD_AUX_OUTPUT_HW_ID, 0);

	/* Bit 56 is minor version 1, which added the sink. */
	put_u64(out, id | (sink ? BIT(56) | (uint64_t)*sink << 8 : 0));
	record_end(out, start, sample);
}

void record_aux(struct bytes *out, const struct sample *sample, uint64_t offset, uint64_t size,
		uint64_t flags)
{
	size_t start = record_begin(out, PERF_RECORD_AUX, 0);

	put_u64(out, offset);
	put_u64(out, size);
	put_u64(out, flags);
	record_end(out, start, sample);
}

void record_ksymbol(struct bytes *out, const struct sample *sample, const struct mapping *mapping,
		    bool removed)
{
	size_t start = record_begin(out, PERF_RECORD_KSYMBOL, 0);

	put_u64(out, mapping->address);
	put_u32(out, mapping->size);
	put_u16(out, PERF_RECORD_KSYMBOL_TYPE_BPF);
	put_u16(out, removed ? PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER : 0);
	put_string(out, mapping->path, 8);
	record_end(out, start, sample);
}

void record_sample(struct bytes *out, const struct sample *sample, uint64_t ip)
{
	size_t start = record_begin(out, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER);

	put_field(out, sample, PERF_SAMPLE_IDENTIFIER, sample->event->id);
	put_field(out, sample, PERF_SAMPLE_IP, ip);
	put_field(out, sample, PERF_SAMPLE_TID, task_ids(sample));
	put_field(out, sample, PERF_SAMPLE_TIME, sample->time);
	put_field(out, sample, PERF_SAMPLE_ADDR, 0);
	put_field(out, sample, PERF_SAMPLE_ID, sample->event->id);
	put_field(out, sample, PERF_SAMPLE_STREAM_ID, sample->event->id);
	put_field(out, sample, PERF_SAMPLE_CPU, sample->cpu);
	put_field(out, sample, PERF_SAMPLE_PERIOD, 1);
	put_field(out, sample, PERF_SAMPLE_CALLCHAIN, 0);
	record_end(out, start, NULL);
}

void record_time_conv(struct bytes *out, const struct time_conv *conv)
{
	size_t start = record_begin(out, RECORD_TIME_CONV, 0);

	put_u64(out, conv->shift);
	put_u64(out, conv->mult);
	put_u64(out, conv->zero);
	if (!conv->old_style) {
		put_u64(out, conv->cycles);
		put_u64(out, conv->mask);
		put_u64(out, conv->has_zero | conv->short_counter << 8);
	}
	record_end(out, start, NULL);
}

void record_build_id(struct bytes *out, uint32_t type, const struct mapping *mapping)
{
	size_t start = record_begin(out, type, mapping->mode | MISC_BUILD_ID_SIZE);
	bool guest = mapping->mode == PERF_RECORD_MISC_GUEST_KERNEL ||
		     mapping->mode == PERF_RECORD_MISC_GUEST_USER;

	put_u32(out, guest ? 0 : NO_ID); /* the machine */
	put_build_id(out, mapping->build_id);
	put_u32(out, mapping->build_id->size);
	put_string(out, mapping->path, 64);
	record_end(out, start, NULL);
}
