#include "split/shards.h"

#include <unistd.h>

#include "base/file.h"

#define MAX_OPEN_SHARDS 2048

struct newest_shard {
	int32_t cpu;
	struct shard *shard;
};

void shards_init(struct shards *shards, struct split_stage *stage, uint32_t stages)
{
	*shards = (struct shards){ .stage = stage,
				   .stages = stages | STAGE_SPLIT,
				   .newest = TABLE(struct newest_shard, cpu) };
	journal_init(&shards->journal);
	shards->files = embedded_files_new();
}

static bool is_embedded(const struct record *record)
{
	return record->type == FRAME_FILE || record->type == FRAME_FILE_DATA;
}

static struct error *write_frame(const struct shards *shards, struct shard *shard,
				 const struct frame *frame, const struct record *record)
{
	TRY(embedded_files_copy_for(shards->files, &shard->files, &shard->out, record));
	if (!is_embedded(record))
		frame_copy(&shard->out, frame);
	return NULL;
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
	vec_each(shard, &shards->open)
		TRY(write_frame(shards, *shard, frame, record));
	return is_embedded(record) ? NULL
				   : journal_add(&shards->journal, frame, record, shards->horizon);
}

static struct error *write_journal(struct shards *shards, struct shard *shard)
{
	journal_prune(&shards->journal, shards->horizon);
	vec_each(entry, &shards->journal.entries) {
		struct record record = journal_record(entry);

		TRY(write_frame(shards, shard, &entry->frame, &record));
		if (record.type == FRAME_RECORDING)
			TRY(embedded_files_copy_common(shards->files, &shard->files, &shard->out));
	}
	return NULL;
}

/* A compressor takes megabytes, and hundreds of shards can be open: each gets one at its end. */
static struct error *open_output(const struct split_options *options, struct shard *shard)
{
	int fd;

	if (!options->compress)
		return output_open(&shard->out, shard->path);
	TRY(file_open_temporary(options->directory, &fd));
	output_adopt(&shard->out, fd, shard->path);
	return NULL;
}

static struct error *compress_shard(const struct shard *shard)
{
	autofree uint8_t *buffer = xrealloc(NULL, OUTPUT_BUFFER, 1);
	struct output out;
	ssize_t size;
	off_t at = 0;

	TRY(output_open(&out, shard->path));
	output_compress(&out);
	for (; (size = pread(shard->out.fd, buffer, OUTPUT_BUFFER, at)) > 0; at += size)
		output_write(&out, buffer, (size_t)size);
	if (size < 0 && !out.error)
		out.error = error_system("cannot compress %s", shard->path);
	return output_close(&out, true);
}

static void free_shard(struct shard *shard)
{
	vec_free(&shard->files.ids);
	free(shard->path);
	free(shard);
}

static struct error *open_shard(struct shards *shards, int32_t cpu, struct shard **shard)
{
	struct split_stage *stage = shards->stage;
	const char *directory = stage->options.directory;
	const char *slash = directory[strlen(directory) - 1] == '/' ? "" : "/";
	autofree char *suffix = cpu == NONE ? xstrdup("") : xasprintf("-cpu%d", cpu);

	if (shards->open.count == MAX_OPEN_SHARDS)
		return error_new("more than %d shards would be open at once", MAX_OPEN_SHARDS);
	*shard = xcalloc(1, sizeof(**shard));
	(*shard)->path =
		xasprintf("%s%s%06zu%s.cs", directory, slash, stage->shard_count++, suffix);

	struct error *error = open_output(&stage->options, *shard);

	if (error) {
		free_shard(*shard);
		*shard = NULL;
		return error;
	}
	stream_write_header(&(*shard)->out, shards->stages);
	vec_push(&shards->open, *shard);
	return write_journal(shards, *shard);
}

struct error *shards_newest(struct shards *shards, int32_t cpu, struct shard **shard)
{
	struct newest_shard *newest = table_get(&shards->newest, &cpu);

	if (!newest->shard || newest->shard->full)
		TRY(open_shard(shards, cpu, &newest->shard));
	*shard = newest->shard;
	return NULL;
}

static void flush_shard(const struct shards *shards, struct shard *shard)
{
	struct trace_header header = shards->header;

	if (!shard->runs.count)
		return;
	header.run_count = (uint32_t)shard->runs.count;
	header.piece_count = (uint32_t)shard->pieces.count;
	trace_write(&shard->out, &header, shard->runs.items, shard->pieces.items,
		    shard->bytes.items);

	/* Hundreds of shards cannot each keep buffers for a whole frame. */
	output_drain(&shard->out);
	vec_free(&shard->runs);
	vec_free(&shard->bytes);
	vec_free(&shard->pieces);
	shard->frame++;
}

void shards_add_piece(struct shards *shards, struct shard_run *to, const struct run *run,
		      struct piece piece, const uint8_t *bytes)
{
	struct shard *shard = to->shard;

	if (to->frame != shard->frame + 1) {
		if (shard->runs.count == TRACE_MAX_RUNS)
			flush_shard(shards, shard);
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
}

static struct error *finish_shard(struct shards *shards, struct shard *shard, enum status status)
{
	bool appears = status != STATUS_INTERRUPTED;

	flush_shard(shards, shard);
	stream_write_end(&shard->out, status);
	output_drain(&shard->out);
	if (shards->stage->options.compress && appears && !shard->out.error)
		shard->out.error = compress_shard(shard);

	struct error *error = output_close(&shard->out, appears);

	if (!error && appears) {
		output_printf(shards->stage->out, "%s\n", shard->path);
		output_flush(shards->stage->out);
	}
	free_shard(shard);
	return error;
}

struct error *shards_retire(struct shards *shards, struct shard *shard)
{
	size_t index = 0;

	if (!shard->full || shard->chunks)
		return NULL;
	while (shards->open.items[index] != shard)
		index++;
	vec_remove(&shards->open, index, 1);
	table_each(struct newest_shard, newest, &shards->newest)
		if (newest->shard == shard)
			newest->shard = NULL;
	return finish_shard(shards, shard, STATUS_DONE);
}

struct error *shards_flush(struct shards *shards)
{
	bool failed = false;

	vec_each(shard, &shards->open) {
		flush_shard(shards, *shard);
		failed |= (*shard)->out.error != NULL;
	}
	/* shards_finish() gives the reason. */
	return failed ? error_status(STATUS_FAILED) : NULL;
}

/* The stream's status and losses need a shard to travel in, as does a stream with no trace. */
static struct error *write_summary(struct shards *shards, enum status status)
{
	bool needed = status != STATUS_DONE || !shards->newest.count;
	struct shard *shard = shards->open.count ? *vec_last(&shards->open) : NULL;

	for (size_t kind = 0; kind < LOSS_KIND_COUNT; kind++)
		needed |= shards->losses[kind] != 0;
	if (!needed)
		return NULL;
	if (!shard)
		TRY(open_shard(shards, NONE, &shard));
	for (size_t kind = 0; kind < LOSS_KIND_COUNT; kind++)
		if (shards->losses[kind])
			RECORD_WRITE(&shard->out, FRAME_LOSS, loss,
				     { (uint8_t)kind, shards->losses[kind] });
	return NULL;
}

struct error *shards_finish(struct shards *shards, enum status status)
{
	struct error *first = write_summary(shards, status);

	vec_each(shard, &shards->open) {
		struct error *error = finish_shard(shards, *shard, first ? STATUS_FAILED : status);

		if (first)
			error_free(error);
		else
			first = error;
	}
	vec_free(&shards->open);
	table_free(&shards->newest);
	journal_free(&shards->journal);
	embedded_files_free(shards->files);
	return first;
}
