#include "split/shard.h"

#include <unistd.h>

#include "base/file.h"

/* A compressor takes megabytes, and hundreds of shards can be open: each gets one at its end. */
static struct error *open_draft(struct shard *shard)
{
	int fd;

	TRY(file_open_temporary(shard->directory, &fd));
	output_adopt(&shard->out, fd, shard->path);
	return NULL;
}

static struct error *compress_draft(const struct shard *shard)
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

struct error *shard_open(struct shard **opened, const char *directory, char *path, uint32_t stages,
			 bool compress)
{
	struct shard *shard = xcalloc(1, sizeof(*shard));

	*shard = (struct shard){ .path = path, .directory = directory, .compress = compress };

	struct error *error = compress ? open_draft(shard) : output_open(&shard->out, path);

	if (error) {
		shard_free(shard);
		return error;
	}
	stream_write_header(&shard->out, stages);
	*opened = shard;
	return NULL;
}

void shard_add(struct shard *shard, struct placement *placement, const struct trace_header *header,
	       const struct parcel *parcel)
{
	struct piece piece = parcel->piece;

	if (placement->shard != shard || placement->frame != shard->frame) {
		if (shard->runs.count == TRACE_MAX_RUNS)
			shard_flush(shard, header);
		*placement = (struct placement){ shard, shard->frame, (uint16_t)shard->runs.count };
		vec_push(&shard->runs, parcel->run);
		vec_push(&shard->bytes, (struct bytes){ parcel->bytes, 0 });
	}
	piece.run = placement->run;
	vec_push(&shard->pieces, piece);
	shard->runs.items[piece.run].flags |= parcel->run.flags;
	shard->bytes.items[piece.run].size += piece_size(&piece);
	if (!(parcel->run.flags & RUN_LEAD_IN))
		shard->size += piece_size(&piece);
}

void shard_flush(struct shard *shard, const struct trace_header *header)
{
	struct trace_header own = { (uint32_t)shard->runs.count, (uint32_t)shard->pieces.count,
				    header->time, header->settled };

	if (!own.run_count)
		return;
	for (size_t i = 0; i < own.run_count; i++)
		shard->runs.items[i].size = (uint32_t)shard->bytes.items[i].size;
	trace_write(&shard->out, &own, shard->runs.items, shard->pieces.items, shard->bytes.items);

	/* Hundreds of shards cannot each keep buffers for a whole frame. */
	output_drain(&shard->out);
	vec_free(&shard->runs);
	vec_free(&shard->bytes);
	vec_free(&shard->pieces);
	shard->frame++;
}

struct error *shard_finish(struct shard *shard, enum status status)
{
	bool appears = status != STATUS_INTERRUPTED;

	stream_write_end(&shard->out, status);
	output_drain(&shard->out);
	if (shard->compress && appears && !shard->out.error)
		shard->out.error = compress_draft(shard);
	return output_close(&shard->out, appears);
}

void shard_free(struct shard *shard)
{
	vec_free(&shard->loan.ids);
	vec_free(&shard->runs);
	vec_free(&shard->bytes);
	vec_free(&shard->pieces);
	free(shard->path);
	free(shard);
}
