#include "recording.h"

#include "metadata.h"

#include <linux/bpf.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

enum {
	FILE_HEADER_BYTES = 104,
	PIPE_HEADER_BYTES = 16,
	SECTION_BYTES = 16,
	MAX_COMPRESSED_INPUT = 60000,
};

static void put_text(struct bytes *out, const char *text)
{
	size_t size = strlen(text) + 1;

	put_u32(out, size + padding_to(size, 64));
	put_string(out, text, 64);
}

void recording_set_text(struct recording *recording, enum feature feature, const char *text)
{
	recording->features[feature].size = 0;
	put_text(&recording->features[feature], text);
}

void recording_set_cpu_count(struct recording *recording, uint32_t count)
{
	put_u32(&recording->features[FEATURE_NRCPUS], count); /* available */
	put_u32(&recording->features[FEATURE_NRCPUS], count); /* online */
}

void recording_init(struct recording *recording)
{
	struct bytes *pmus = &recording->features[FEATURE_PMU_MAPPINGS];

	*recording = (struct recording){ .attr_size = PERF_ATTR_SIZE_VER7 };
	recording_set_text(recording, FEATURE_HOSTNAME, "synthetic");
	recording_set_text(recording, FEATURE_OSRELEASE, "6.12.0-synthetic");
	recording_set_text(recording, FEATURE_ARCH, "aarch64");
	put_u32(pmus, 1);
	put_u32(pmus, CS_ETM_PMU_TYPE);
	put_text(pmus, "cs_etm");
}

struct event *recording_add_event(struct recording *recording, uint32_t type, uint64_t config,
				  uint64_t sample_type)
{
	struct event *event = list_add(&recording->events);

	*event = (struct event){ .type = type,
				 .config = config,
				 .sample_type = sample_type,
				 .id = recording->events.count };
	return event;
}

void recording_add_trace_events(struct recording *recording, uint64_t config, uint64_t sample_type)
{
	recording_add_event(recording, CS_ETM_PMU_TYPE, config, sample_type);
	recording_add_event(recording, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY, sample_type)
		->tracking = true;
}

/* A count, and for each program a perf_bpil: bpf_prog_info, with offsets for its pointers. */
void recording_add_bpf(struct recording *recording, const struct mapping *function,
		       const struct bytes *code)
{
	const uint64_t code_addresses_and_sizes = BIT(0) | BIT(3) | BIT(4);
	struct bytes *feature = &recording->features[FEATURE_BPF_PROG_INFO];
	struct bpf_prog_info info = { .nr_jited_ksyms = 1,
				      .nr_jited_func_lens = 1,
				      .jited_func_lens = 8,
				      .jited_prog_insns = 16,
				      .jited_prog_len = code->size };
	uint32_t count;

	if (!starts_with(function->path, "bpf_prog_"))
		die("a BPF program is named bpf_prog_TAG or bpf_prog_TAG_NAME");
	uint64_t tag = __builtin_bswap64(strtoull(function->path + strlen("bpf_prog_"), NULL, 16));
	memcpy(info.tag, &tag, sizeof(tag));
	if (!feature->size)
		put_u32(feature, 0);
	memcpy(&count, feature->data, sizeof(count));
	count++;
	memcpy(feature->data, &count, sizeof(count));
	put_u32(feature, sizeof(info));
	put_u32(feature, info.jited_prog_insns + code->size);
	put_u64(feature, code_addresses_and_sizes);
	put_bytes(feature, &info, sizeof(info));
	put_u64(feature, function->address);
	put_u64(feature, code->size);
	put_bytes(feature, code->data, code->size);
}

/* Errors stay in the stream until close_file() reports them. */
static void write_to(FILE *file, const void *data, size_t size)
{
	if (file && size)
		fwrite(data, 1, size, file);
}

static void write_and_free(FILE *file, struct bytes *bytes)
{
	write_to(file, bytes->data, bytes->size);
	free(bytes->data);
}

static void write_data(struct recording *recording, const void *data, size_t size)
{
	if (recording->to_init_map) {
		put_bytes(&recording->features[FEATURE_INIT_MAP], data, size);
		return;
	}
	write_to(recording->file, data, size);
	write_to(recording->pipe, data, size);
	recording->data_size += size;
}

static void put_attr(struct bytes *out, const struct event *event,
		     const struct recording *recording)
{
	uint32_t size = recording->attr_size;
	struct perf_event_attr attr = {
		.type = event->type,
		.size = size,
		.config = event->config,
		.sample_period = 1,
		.sample_type = event->sample_type,
		.read_format = PERF_FORMAT_ID,
		.disabled = 1,
		.inherit = 1,
		.exclude_kernel = recording->user_only,
		.exclude_hv = recording->user_only,
		.enable_on_exec = 1,
		.sample_id_all = 1,
		.mmap = event->tracking,
		.mmap2 = event->tracking,
		.comm = event->tracking,
		.comm_exec = event->tracking,
		.task = event->tracking,
		.use_clockid = recording->has_clock_id,
		.clockid = recording->clock_id,
	};
	size_t known = size < sizeof(attr) ? size : sizeof(attr);

	put_bytes(out, &attr, known);
	put_fill(out, 0, size - known);
}

static void flush_compressed(struct recording *recording);

void recording_describe(struct recording *recording)
{
	struct bytes out = { 0 };

	flush_compressed(recording);
	for (size_t i = 0; i < recording->events.count; i++) {
		size_t start = record_begin(&out, RECORD_ATTR, 0);

		put_attr(&out, &recording->events.items[i], recording);
		put_u64(&out, recording->events.items[i].id);
		record_end(&out, start, NULL);
	}
	for (size_t i = FEATURE_BUILD_ID + 1; i < FEATURE_COUNT; i++) {
		if (!recording->features[i].size)
			continue;
		size_t start = record_begin(&out, RECORD_FEATURE, 0);
		put_u64(&out, i);
		put_bytes(&out, recording->features[i].data, recording->features[i].size);
		record_end(&out, start, NULL);
	}
	write_and_free(recording->pipe, &out);
}

static void put_feature_bitmap(struct bytes *out, const struct recording *recording)
{
	uint8_t bitmap[FEATURE_COUNT / 8] = { 0 };

	for (size_t i = 0; i < FEATURE_COUNT; i++)
		if (recording->features[i].size)
			bitmap[i / 8] |= 1 << i % 8;
	put_bytes(out, bitmap, sizeof(bitmap));
}

/* The header, the events' IDs and their attributes. perf too writes them first and last. */
static void write_file_start(struct recording *recording)
{
	size_t count = recording->events.count, entry_size = recording->attr_size + SECTION_BYTES;
	uint64_t attrs_offset = FILE_HEADER_BYTES + 8 * count;
	struct bytes out = { 0 };

	recording->data_offset = attrs_offset + count * entry_size;
	put_bytes(&out, "PERFILE2", 8);
	put_u64(&out, FILE_HEADER_BYTES);
	put_u64(&out, entry_size);
	put_u64(&out, attrs_offset);
	put_u64(&out, count * entry_size);
	put_u64(&out, recording->data_offset);
	put_u64(&out, recording->data_size);
	put_fill(&out, 0, SECTION_BYTES); /* event types, long unused */
	/* As in perf's own first header, the bits are set before their sections exist. */
	put_feature_bitmap(&out, recording);
	for (size_t i = 0; i < count; i++)
		put_u64(&out, recording->events.items[i].id);
	for (size_t i = 0; i < count; i++) {
		put_attr(&out, &recording->events.items[i], recording);
		put_u64(&out, FILE_HEADER_BYTES + 8 * i);
		put_u64(&out, 8);
	}
	write_and_free(recording->file, &out);
}

static void start_compressing(struct recording *recording)
{
	struct bytes *feature = &recording->features[FEATURE_COMPRESSED];

	recording->compressor = ZSTD_createCCtx();
	if (!recording->compressor)
		die("out of memory");
	if (!recording->compressed_split || recording->compressed_split > MAX_COMPRESSED_INPUT)
		recording->compressed_split = MAX_COMPRESSED_INPUT;
	put_u32(feature, 0); /* version */
	put_u32(feature, 1); /* zstd */
	put_u32(feature, ZSTD_CLEVEL_DEFAULT);
	put_u32(feature, 1);	      /* ratio */
	put_u32(feature, 129 * 4096); /* the ring's size, which bounds one record's content */
}

void recording_begin(struct recording *recording)
{
	struct bytes header = { 0 };

	if (recording->compressed_type)
		start_compressing(recording);
	put_bytes(&header, "PERFILE2", 8);
	put_u64(&header, PIPE_HEADER_BYTES);
	write_and_free(recording->pipe, &header);
	if (!recording->tail_synthesize)
		recording_describe(recording);
	write_file_start(recording);
}

/* One zstd stream runs through all the records, and perf never ends it. */
static void write_compressed(struct recording *recording, const uint8_t *data, size_t size)
{
	static uint8_t packed[UINT16_MAX];
	ZSTD_outBuffer output = { packed, sizeof(packed), 0 };
	ZSTD_inBuffer input = { data, size, 0 };
	bool aligned = recording->compressed_type == RECORD_COMPRESSED2;
	struct bytes record = { 0 };

	if (ZSTD_compressStream2(recording->compressor, &output, &input,
				 recording->simpleperf ? ZSTD_e_end : ZSTD_e_flush) != 0)
		die("zstd failed");
	record_begin(&record, recording->compressed_type, 0);
	if (aligned)
		put_u64(&record, output.pos);
	put_bytes(&record, packed, output.pos);
	if (aligned)
		put_fill(&record, 0, padding_to(output.pos, 8));
	record_end(&record, 0, NULL);
	write_data(recording, record.data, record.size);
	free(record.data);
}

static void flush_compressed(struct recording *recording)
{
	struct bytes *held = &recording->uncompressed;
	size_t split = recording->compressed_split;

	for (size_t at = 0; at < held->size; at += split)
		write_compressed(recording, held->data + at,
				 held->size - at < split ? held->size - at : split);
	held->size = 0;
}

void recording_use_init_map(struct recording *recording, bool use)
{
	flush_compressed(recording);
	recording->to_init_map = use;
}

void recording_write_ring(struct recording *recording, struct bytes *records)
{
	if (recording->compressor)
		put_bytes(&recording->uncompressed, records->data, records->size);
	else
		write_data(recording, records->data, records->size);
	records->size = 0;
}

void recording_write(struct recording *recording, struct bytes *records)
{
	flush_compressed(recording);
	write_data(recording, records->data, records->size);
	records->size = 0;
}

void recording_mark(struct recording *recording, uint32_t type)
{
	struct bytes record = { 0 };

	record_end(&record, record_begin(&record, type, 0), NULL);
	recording_write(recording, &record);
	free(record.data);
}

static void write_auxtrace(struct recording *recording, const struct auxtrace *header,
			   const uint8_t *trace, size_t size, size_t padding)
{
	static const uint8_t zeros[8];
	struct bytes record = { 0 };

	record_begin(&record, RECORD_AUXTRACE, 0);
	put_u64(&record, size + padding);
	put_u64(&record, header->offset);
	put_u64(&record, header->reference);
	put_u32(&record, header->queue);
	put_u32(&record, header->tid);
	put_u32(&record, header->cpu);
	put_u32(&record, 0);
	record_end(&record, 0, NULL);

	flush_compressed(recording);
	put_u64(&recording->auxtrace_index, recording->data_offset + recording->data_size);
	put_u64(&recording->auxtrace_index, record.size);
	write_data(recording, record.data, record.size);
	write_data(recording, trace, size);
	write_data(recording, zeros, padding);
	free(record.data);
}

void recording_write_trace(struct recording *recording, const struct auxtrace *header,
			   const uint8_t *trace, size_t size)
{
	if (!recording->simpleperf || !recording->compressor) {
		write_auxtrace(recording, header, trace, size, padding_to(size, 8));
		return;
	}

	uint8_t *frame = allocate(ZSTD_compressBound(size), 1);

	size = ZSTD_compress(frame, ZSTD_compressBound(size), trace, size, ZSTD_CLEVEL_DEFAULT);
	write_auxtrace(recording, header, frame, size, 0);
	free(frame);
}

static void write_feature_sections(const struct recording *recording)
{
	const struct bytes *features = recording->features;
	uint64_t offset = recording->data_offset + recording->data_size;
	struct bytes table = { 0 };

	for (size_t i = 0; i < FEATURE_COUNT; i++)
		offset += features[i].size ? SECTION_BYTES : 0;
	for (size_t i = 0; i < FEATURE_COUNT; i++) {
		if (!features[i].size)
			continue;
		put_u64(&table, offset);
		put_u64(&table, features[i].size);
		offset += features[i].size;
	}
	write_and_free(recording->file, &table);
	for (size_t i = 0; i < FEATURE_COUNT; i++)
		write_to(recording->file, features[i].data, features[i].size);
}

void recording_end(struct recording *recording)
{
	struct bytes *index = &recording->auxtrace_index;

	flush_compressed(recording);
	if (!recording->file || recording->killed)
		return;
	put_u64(&recording->features[FEATURE_AUXTRACE], index->size / SECTION_BYTES);
	put_bytes(&recording->features[FEATURE_AUXTRACE], index->data, index->size);
	write_feature_sections(recording);
	if (fseek(recording->file, 0, SEEK_SET) != 0)
		die("cannot write: %m");
	write_file_start(recording);
}
