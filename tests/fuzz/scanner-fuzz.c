/*
 * cs-order's timestamp scan. The first byte picks a trace unit, the second the size of the runs,
 * and a third of 0xff repeats the rest. The cuts must be those of a plain walk over the packets,
 * and the pieces must not depend on the runs.
 */
#include "order/merge_input.h"

#define MAX_TRACE (160 * KIB)

typedef VEC(struct dated_piece) piece_vec;

static const struct source_record sources[] = {
	{ .protocol = PROTOCOL_ETM4,
	  .config = 0x840,
	  .idr0 = 0x28000ea1,
	  .idr1 = 0x4100f422,
	  .idr2 = 0x488 },
	{ .protocol = PROTOCOL_ETM4,
	  .config = 0x850,
	  .idr0 = 0x06018ea1,
	  .idr1 = 0x4100f463,
	  .idr8 = 8 },
	{ .protocol = PROTOCOL_ETE,
	  .config = 0x8880,
	  .idr0 = 0x2801cea1,
	  .idr2 = 0x40001088,
	  .devarch = 0x47735a13 },
	{ .protocol = PROTOCOL_ETM3,
	  .config = 0x10001860,
	  .etmidr = 0x410cf250,
	  .etmccer = 0x344008f2,
	  .trace_id = 1 },
	{ .protocol = PROTOCOL_PTM,
	  .config = 0x1000d000,
	  .etmidr = 0x411cf312,
	  .etmccer = 0x14c01ac2,
	  .trace_id = 1 },
};

static void require(bool condition)
{
	if (!condition)
		abort();
}

static void expect_cut(const struct timestamp_scan *scan, size_t *index, size_t at, unsigned kind,
		       uint64_t timestamp)
{
	require(*index < scan->cuts.count);

	const struct cut *cut = &scan->cuts.items[(*index)++];

	/* A timestamp is taken for a loss only in favour of a lower one. */
	require(cut->at == at);
	if (kind == CUT_TIME && cut->kind == CUT_LOSS)
		require(cut->timestamp < timestamp);
	else
		require(cut->kind == kind && (kind != CUT_TIME || cut->timestamp == timestamp));
}

static void check_cuts(const struct timestamp_scan *scan, struct bytes trace)
{
	size_t index = 0, at = etm4_find_sync(trace.data, trace.size);
	uint64_t base = 0, last = 0;
	bool dated = false;

	while (at < trace.size) {
		struct packet packet =
			etm4_packet(&scan->grammar, trace.data + at, trace.size - at);

		if (!packet.size)
			break;
		at += packet.size;
		if (packet.kind == PACKET_INFO) {
			base = 0;
		} else if (packet.kind == PACKET_TIMESTAMP) {
			base = etm4_timestamp(trace.data + at - packet.size, base);
			if (!dated || base != last)
				expect_cut(scan, &index, at, CUT_TIME, base);
			last = base;
			dated = true;
		} else if (packet.kind == PACKET_TRACE_ON) {
			expect_cut(scan, &index, at - 1, CUT_PAUSE, 0);
			dated = false;
		} else if (packet.kind == PACKET_BAD || packet.kind == PACKET_OVERFLOW) {
			expect_cut(scan, &index, at, CUT_LOSS, 0);
			dated = false;
			at += etm4_find_sync(trace.data + at, trace.size - at);
		}
	}
	require(index == scan->cuts.count);
}

static void check_scanner(const struct source_record *source, struct bytes trace)
{
	struct timestamp_scan scan;

	timestamp_scan_init(&scan, source);
	timestamp_scan_start_chunk(&scan);
	while (timestamp_scan_feed(
		&scan, (struct bytes){ trace.data + scan.scanned, trace.size - scan.scanned }))
		continue;
	check_cuts(&scan, trace);
	timestamp_scan_free(&scan);
}

static piece_vec cut_pieces(const struct source_record *source, struct bytes trace, size_t run_size,
			    struct pool *pool)
{
	struct spill spill = { .memory_limit = UINT64_MAX };
	struct clock clock = { .timebase.timebase = TIMEBASE_TRACE };
	struct merge_input *input =
		merge_input_new(source, &spill, &clock, pool, run_size * (1 + run_size % 3));
	struct bytes header = { (const void *)&(struct run){ 0 }, sizeof(struct run) };
	piece_vec pieces = { 0 };
	size_t done = 0;

	for (size_t at = 0; at < trace.size; at += run_size) {
		struct bytes part = { trace.data + at, MIN(run_size, trace.size - at) };
		struct queued run = { 0 };

		require(!spill_put(&spill, part, header, &run.bytes) &&
			!merge_input_add(input, run));
	}
	while (require(!merge_input_refill(input)), merge_input_has_piece(input)) {
		size_t start = done;

		for (; merge_input_has_piece(input); input->piece++) {
			require(merge_input_offset(input) == done &&
				!(input->piece->place & DATED_FIRST) == !!pieces.count);
			done += dated_piece_size(input->piece);
			require(!(input->piece->place & DATED_LAST) == (done != trace.size));
			vec_push(&pieces,
				 (struct dated_piece){ input->piece->time, input->piece->span,
						       (uint32_t)done });
		}

		struct bytes passed = merge_input_take_passed(input);

		require(passed.size == done - start &&
			!memcmp(passed.data, trace.data + start, passed.size));
	}
	require(done == trace.size);
	merge_input_free(input);
	spill_free(&spill);
	return pieces;
}

static void check_pieces(const struct source_record *source, struct bytes trace, size_t run_size)
{
	struct pool pool;

	pool_init(&pool, 2);

	piece_vec whole = cut_pieces(source, trace, trace.size, NULL);
	piece_vec parted = cut_pieces(source, trace, run_size, run_size % 2 ? NULL : &pool);

	pool_free(&pool);
	require(whole.count == parted.count);
	for (size_t i = 0; i < whole.count; i++) {
		const struct dated_piece *a = &whole.items[i], *b = &parted.items[i];

		require(a->place == b->place && a->time == b->time && a->span == b->span);
	}
	vec_free(&whole);
	vec_free(&parted);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < 4 || size > MAX_TRACE)
		return 0;

	const struct source_record *source = &sources[data[0] % ARRAY_SIZE(sources)];
	size_t length = size - 3, total = data[2] == 0xff ? MAX_TRACE : length;
	autofree uint8_t *trace = xcalloc(total, 1);

	for (size_t at = 0; at < total; at += length)
		memcpy(trace + at, data + 3, MIN(length, total - at));
	if (source_is_etm4(source))
		check_scanner(source, (struct bytes){ trace, total });
	check_pieces(source, (struct bytes){ trace, total }, (data[1] + 1u) * (total / 1024 + 1));
	return 0;
}
