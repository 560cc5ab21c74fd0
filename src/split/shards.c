#include "split/shards.h"

#define MAX_OPEN_SHARDS 2048

struct newest {
	int32_t cpu;
	struct shard *shard;
};

void shards_init(struct shards *shards, struct split_stage *stage, uint32_t stages)
{
	*shards = (struct shards){ .stage = stage,
				   .stages = stages | STAGE_SPLIT,
				   .newest = TABLE(struct newest, cpu) };
	journal_init(&shards->journal);
	depot_init(&shards->depot);
}

static bool is_embedded(const struct record *record)
{
	return record->type == FRAME_FILE || record->type == FRAME_FILE_DATA;
}

static struct error *give(const struct shards *shards, struct shard *shard,
			  const struct frame *frame, const struct record *record)
{
	TRY(depot_lend(&shards->depot, &shard->loan, &shard->out, record));
	if (!is_embedded(record))
		frame_copy(&shard->out, frame);
	return NULL;
}

struct error *shards_share(struct shards *shards, const struct frame *frame,
			   const struct record *record)
{
	/* Losses add up, so only one shard may have them. */
	if (record->type == FRAME_LOSS) {
		uint64_t *count = &shards->losses[record->loss.kind];

		*count = add_saturating(*count, record->loss.count);
		return NULL;
	}
	TRY(depot_add(&shards->depot, record));
	vec_each(shard, &shards->open)
		TRY(give(shards, *shard, frame, record));
	return is_embedded(record) ? NULL
				   : journal_add(&shards->journal, frame, record, shards->horizon);
}

static struct error *catch_up(struct shards *shards, struct shard *shard)
{
	journal_prune(&shards->journal, shards->horizon);
	vec_each(entry, &shards->journal.entries) {
		struct record record = journal_record(entry);

		TRY(give(shards, shard, &entry->frame, &record));
		if (record.type == FRAME_RECORDING)
			TRY(depot_lend_common(&shards->depot, &shard->loan, &shard->out));
	}
	return NULL;
}

static struct error *open_shard(struct shards *shards, int32_t cpu, struct shard **shard)
{
	struct split_stage *stage = shards->stage;
	const char *directory = stage->options.directory;
	const char *slash = directory[strlen(directory) - 1] == '/' ? "" : "/";
	autofree char *suffix = cpu == NONE ? xstrdup("") : xasprintf("-cpu%d", cpu);

	if (shards->open.count == MAX_OPEN_SHARDS)
		return error_new("more than %d shards would be open at once", MAX_OPEN_SHARDS);
	TRY(shard_open(shard, directory,
		       xasprintf("%s%s%06zu%s.cs", directory, slash, stage->shard_count++, suffix),
		       shards->stages, stage->options.compress));
	vec_push(&shards->open, *shard);
	return catch_up(shards, *shard);
}

struct error *shards_newest(struct shards *shards, int32_t cpu, struct shard **shard)
{
	struct newest *newest = table_get(&shards->newest, &cpu);

	if (!newest->shard || newest->shard->full)
		TRY(open_shard(shards, cpu, &newest->shard));
	*shard = newest->shard;
	return NULL;
}

static struct error *finish_shard(struct shards *shards, struct shard *shard, enum status status)
{
	struct error *error = shard_finish(shard, status);

	if (!error && status != STATUS_INTERRUPTED) {
		output_printf(shards->stage->out, "%s\n", shard->path);
		output_flush(shards->stage->out);
	}
	shard_free(shard);
	return error;
}

struct error *shards_retire(struct shards *shards, struct shard *shard,
			    const struct trace_header *header)
{
	size_t index = 0;

	if (!shard->full || shard->chunks)
		return NULL;
	while (shards->open.items[index] != shard)
		index++;
	vec_remove(&shards->open, index, 1);
	table_each(struct newest, newest, &shards->newest)
		if (newest->shard == shard)
			newest->shard = NULL;
	shard_flush(shard, header);
	return finish_shard(shards, shard, STATUS_DONE);
}

struct error *shards_flush(struct shards *shards, const struct trace_header *header)
{
	bool failed = false;

	vec_each(shard, &shards->open) {
		shard_flush(*shard, header);
		failed |= (*shard)->out.error != NULL;
	}
	/* shards_finish() gives the reason. */
	return failed ? error_status(STATUS_FAILED) : NULL;
}

/* The stream's status and losses need a shard to travel in, as does a stream with no trace. */
static struct error *write_summary(struct shards *shards, enum status status)
{
	bool has_news = status != STATUS_DONE || !shards->newest.count;
	struct shard *shard = shards->open.count ? *vec_last(&shards->open) : NULL;

	for (size_t kind = 0; kind < LOSS_KIND_COUNT; kind++)
		has_news |= shards->losses[kind] != 0;
	if (!has_news)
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
	depot_free(&shards->depot);
	return first;
}
