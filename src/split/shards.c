#include "split/shards.h"

/* Of all open shards together. The rest waits on the disk that they are going to. */
#define SHARD_MEMORY (32 * MIB)

/* Small frames are gathered up to this size before they are spilled. */
#define GATHERED_SIZE (4 * KIB)

/* A shard that passes the size asked for by this factor and this much is reported. */
#define OVERSIZE_FACTOR 2
#define OVERSIZE_MARGIN (64 * KIB)

struct newest_shard {
	int32_t cpu;
	struct shard *shard;
};

void shards_init(struct shards *shards, struct split_stage *stage, uint32_t stages)
{
	*shards = (struct shards){
		.stage = stage,
		.stages = stages | STAGE_SPLIT,
		.newest = TABLE(struct newest_shard, cpu),
		.spill = { .memory_limit = SHARD_MEMORY, .directory = stage->options.directory },
		.files = embedded_files_new(),
	};
	journal_init(&shards->journal);
}

static struct error *store_gathered(struct shards *shards, struct shard *shard)
{
	struct spilled stored;

	TRY(spill_put(&shards->spill, (struct bytes){ 0 },
		      (struct bytes){ shard->unstored.items, shard->unstored.count }, &stored));
	vec_push(&shard->stored, stored);

	/* Hundreds of shards cannot each keep room for a whole frame. */
	vec_free(&shard->unstored);
	return NULL;
}

static struct error *store_frame(struct shards *shards, struct shard *shard,
				 const struct frame *frame)
{
	struct frame_header header = { frame->type, frame->flags, (uint32_t)frame->payload.size };

	vec_append(&shard->unstored, &header, sizeof(header));
	vec_append(&shard->unstored, frame->payload.data, frame->payload.size);
	vec_append(&shard->unstored, &(uint64_t){ 0 }, frame_padding(frame->payload.size));
	return shard->unstored.count < GATHERED_SIZE ? NULL : store_gathered(shards, shard);
}

struct error *shards_add_frame(struct shards *shards, const struct frame *frame,
			       const struct record *record)
{
	/* Losses add up, so only one shard may have them. */
	if (record->type == FRAME_LOSS) {
		uint64_t *count = &shards->losses[record->loss.kind];

		*count = add_saturating(*count, record->loss.count);
		return NULL;
	}
	TRY(embedded_files_add(shards->files, record));
	if (record->type == FRAME_FILE || record->type == FRAME_FILE_DATA)
		return NULL;
	vec_each(shard, &shards->open)
		TRY(store_frame(shards, *shard, frame));
	return journal_add(&shards->journal, frame, record, shards->horizon);
}

static char *next_path(struct split_stage *stage, int32_t cpu)
{
	const char *directory = stage->options.directory;
	const char *slash = directory[strlen(directory) - 1] == '/' ? "" : "/";
	autofree char *suffix = cpu == NONE ? xstrdup("") : xasprintf("-cpu%d", cpu);

	return xasprintf("%s%s%06zu%s.cs", directory, slash, stage->shard_count++, suffix);
}

static struct error *open_shard(struct shards *shards, int32_t cpu, struct shard **shard)
{
	*shard = xcalloc(1, sizeof(**shard));
	(*shard)->path = next_path(shards->stage, cpu);
	(*shard)->room = shards->stage->options.size;
	vec_push(&shards->open, *shard);
	journal_prune(&shards->journal, shards->horizon);
	vec_each(entry, &shards->journal.entries)
		TRY(store_frame(shards, *shard, &entry->frame));
	return NULL;
}

struct error *shards_newest(struct shards *shards, int32_t cpu, struct shard **shard)
{
	struct newest_shard *newest = table_get(&shards->newest, &cpu);

	if (!newest->shard || !newest->shard->room)
		TRY(open_shard(shards, cpu, &newest->shard));
	*shard = newest->shard;
	return NULL;
}

static struct error *store_pieces(struct shards *shards, struct shard *shard)
{
	struct trace_header header = shards->header;
	byte_vec payload = { 0 };

	if (!shard->runs.count)
		return NULL;
	header.run_count = (uint32_t)shard->runs.count;
	header.piece_count = (uint32_t)shard->pieces.count;
	trace_encode(&payload, &header, shard->runs.items, shard->pieces.items, shard->bytes.items);
	vec_free(&shard->runs);
	vec_free(&shard->bytes);
	vec_free(&shard->pieces);
	shard->frame++;

	struct error *error =
		store_frame(shards, shard,
			    &(struct frame){ .type = FRAME_TRACE,
					     .payload = { payload.items, payload.count } });

	vec_free(&payload);
	return error;
}

struct error *shards_add_piece(struct shards *shards, struct shard_run *to, const struct run *run,
			       struct piece piece, const uint8_t *bytes)
{
	struct shard *shard = to->shard;

	if (to->frame != shard->frame + 1) {
		if (shard->runs.count == TRACE_MAX_RUNS)
			TRY(store_pieces(shards, shard));
		*to = (struct shard_run){ shard, shard->frame + 1, (uint16_t)shard->runs.count };
		vec_push(&shard->runs, *run);
		vec_push(&shard->bytes, (struct bytes){ bytes, 0 });
	}
	piece.run = to->index;
	vec_push(&shard->pieces, piece);
	shard->bytes.items[piece.run].size += piece_size(&piece);
	shard->runs.items[piece.run].size = (uint32_t)shard->bytes.items[piece.run].size;
	shard->runs.items[piece.run].flags |= run->flags;
	if (!(run->flags & RUN_LEAD_IN))
		shard->size += piece_size(&piece);
	shard->room = subtract_saturating(shards->stage->options.size, shard->size);
	return NULL;
}

struct error *shards_flush(struct shards *shards)
{
	struct error *error = NULL;

	vec_each(shard, &shards->open)
		error = error_first(error, store_pieces(shards, *shard));
	return error;
}

/* Each file goes ahead of its first map. Those that no map names go after the RECORDING. */
static struct error *write_frames(const struct shards *shards, struct bytes frames,
				  struct embedded_copy *files, struct output *out)
{
	for (size_t at = 0; at < frames.size;) {
		const struct frame_header *header = (const void *)(frames.data + at);
		struct frame frame = { header->type,
				       header->flags,
				       { (const void *)(header + 1), header->size } };
		struct record record;

		TRY(record_parse(&frame, &record));
		TRY(embedded_files_copy_for(shards->files, files, out, &record));
		frame_copy(out, &frame);
		if (record.type == FRAME_RECORDING)
			TRY(embedded_files_copy_common(shards->files, files, out));
		at += sizeof(*header) + header->size + frame_padding(header->size);
	}
	return NULL;
}

static struct error *write_contents(struct shards *shards, const struct shard *shard,
				    struct embedded_copy *files, struct output *out)
{
	vec_each(stored, &shard->stored) {
		autofree uint8_t *frames = xrealloc(NULL, stored->size, 1);

		TRY(spill_read(&shards->spill, *stored, frames));
		TRY(write_frames(shards, (struct bytes){ frames, stored->size }, files, out));
	}
	return write_frames(shards, (struct bytes){ shard->unstored.items, shard->unstored.count },
			    files, out);
}

static struct error *publish(struct split_stage *stage, struct output *out, const char *path,
			     enum status status)
{
	TRY(output_close(out, true));
	stage->carried = status_worse(stage->carried, status);
	output_printf(stage->out, "%s\n", path);
	output_flush(stage->out);
	return NULL;
}

static struct error *write_shard(struct shards *shards, struct shard *shard, enum status status,
				 bool with_losses)
{
	struct embedded_copy files = { 0 };
	struct output out;

	TRY(store_pieces(shards, shard));
	TRY(output_open(&out, shard->path));
	if (shards->stage->options.compress)
		output_compress(&out);
	stream_write_header(&out, shards->stages);

	struct error *error = write_contents(shards, shard, &files, &out);

	vec_free(&files.ids);
	if (error)
		return error_first(error, output_close(&out, false));
	for (size_t kind = 0; with_losses && kind < LOSS_KIND_COUNT; kind++)
		if (shards->losses[kind])
			RECORD_WRITE(&out, FRAME_LOSS, loss,
				     { (uint8_t)kind, shards->losses[kind] });
	stream_write_end(&out, status);
	shards->stage->largest = MAX(shards->stage->largest, shard->size);
	return publish(shards->stage, &out, shard->path, status);
}

static void free_shard(struct shards *shards, struct shard *shard)
{
	vec_each(stored, &shard->stored)
		spill_drop(&shards->spill, *stored);
	vec_free(&shard->stored);
	vec_free(&shard->unstored);
	free(shard->path);
	free(shard);
}

struct error *shards_retire(struct shards *shards, struct shard *shard)
{
	size_t index = 0;

	if (shard->room || shard->chunks)
		return NULL;
	while (shards->open.items[index] != shard)
		index++;
	vec_remove(&shards->open, index, 1);
	table_each(struct newest_shard, newest, &shards->newest)
		if (newest->shard == shard)
			newest->shard = NULL;

	struct error *error = write_shard(shards, shard, STATUS_DONE, false);

	free_shard(shards, shard);
	return error;
}

struct error *shards_finish(struct shards *shards, enum status status)
{
	/*
	 * The stream's status and losses need a shard to travel in, as does a stream with no trace.
	 */
	bool needed = status != STATUS_DONE || !shards->newest.count;
	struct error *error = NULL;
	struct shard *last;

	for (size_t kind = 0; kind < LOSS_KIND_COUNT; kind++)
		needed |= shards->losses[kind] != 0;
	if (needed && !shards->open.count)
		error = open_shard(shards, NONE, &last);
	vec_each(shard, &shards->open) {
		if (status != STATUS_INTERRUPTED)
			error = error_first(error, write_shard(shards, *shard,
							       error ? STATUS_FAILED : status,
							       shard == vec_last(&shards->open)));
		free_shard(shards, *shard);
	}
	vec_free(&shards->open);
	table_free(&shards->newest);
	spill_free(&shards->spill);
	journal_free(&shards->journal);
	embedded_files_free(shards->files);
	return error;
}

struct error *split_finish(struct split_stage *stage, enum status status)
{
	struct output out;
	uint64_t margin = stage->shard_count > 1 ? OVERSIZE_MARGIN : 0;

	if (subtract_saturating(stage->largest, margin) / OVERSIZE_FACTOR > stage->options.size)
		warn_user(
			"a shard holds %" PRIu64
			" bytes of trace, since no exact cut was possible sooner; see \"Where it cuts\" in cs-split(1)",
			stage->largest);
	if (status_worse(stage->carried, status) == stage->carried)
		return NULL;

	autofree char *path = next_path(stage, NONE);

	TRY(output_open(&out, path));
	if (stage->options.compress)
		output_compress(&out);
	stream_write_failure(&out, status);
	return publish(stage, &out, path, status);
}
