#include "print/packets.h"

#include "etm/opencsd.h"

struct packet_source {
	bool opened;
	struct opencsd *opencsd; /* NULL if its bytes are skipped */
	uint64_t skipped;
	int32_t queue;
};

static void begin_row(struct packet_lister *lister, const char *type)
{
	const struct source_record *source = catalog_source(lister->catalog, lister->current);

	row_begin(&lister->row, type);
	row_signed(&lister->row, "cpu", source->cpu);
	row_hex(&lister->row, "trace_id", source->trace_id);
}

static void list_packet(void *self, const struct opencsd_packet *packet)
{
	struct packet_lister *lister = self;
	const struct packet_source *source = &lister->sources.items[lister->current];
	struct row *row = &lister->row;
	char text[1024];

	opencsd_describe(source->opencsd, packet, text, sizeof(text));
	begin_row(lister, "packet");
	if (lister->verbose)
		row_signed(row, "queue", source->queue);
	row_unsigned(row, "offset", packet->index);
	if (lister->verbose)
		row_bytes(row, "bytes", packet->bytes);
	if (row->json) {
		row_name(row, "text", text);
	} else {
		row_put(row, " ");
		row_printable(row, 0, text);
	}
	row_write(row, lister->out);
}

static void open_source(struct packet_lister *lister, struct packet_source *source)
{
	const struct source_record *record = catalog_source(lister->catalog, lister->current);

	source->opened = true;
	if (source_traces_instructions(record))
		error_report(opencsd_open_packets(&source->opencsd, record, list_packet, lister));
}

static void begin_chunk(struct packet_lister *lister, const struct packet_source *source,
			const struct run *run)
{
	if (source->opencsd) {
		opencsd_finish(source->opencsd);
		opencsd_reset(source->opencsd, (uint32_t)run->offset);
	}
	if (run->gap && run->gap != GAP_FILTERED) {
		begin_row(lister, "gap");
		row_word(&lister->row, "reason", gap_names[run->gap]);
		row_write(&lister->row, lister->out);
	}
}

void packets_list(struct packet_lister *lister, const struct run *run, struct bytes bytes)
{
	struct packet_source *source = vec_at(&lister->sources, run->source);

	lister->current = run->source;
	if (!source->opened && bytes.size)
		open_source(lister, source);
	if (run->flags & RUN_FIRST)
		begin_chunk(lister, source, run);
	source->queue = run->queue;
	if (!source->opencsd)
		source->skipped += bytes.size;
	else if (bytes.size)
		opencsd_feed(source->opencsd, bytes);
}

void packets_finish(struct packet_lister *lister)
{
	for (lister->current = 0; lister->current < lister->sources.count; lister->current++) {
		const struct packet_source *source = &lister->sources.items[lister->current];
		const struct source_record *record =
			catalog_source(lister->catalog, lister->current);

		if (source->opencsd)
			opencsd_finish(source->opencsd);
		opencsd_close(source->opencsd);
		if (source->skipped)
			warn_user("trace ID %#x: skipped %" PRIu64 " bytes of protocol %s",
				  record->trace_id, source->skipped,
				  protocol_names[record->protocol]);
	}
	vec_free(&lister->sources);
	vec_free(&lister->row.text);
}
