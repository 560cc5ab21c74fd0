#include "base/spool.h"

#include <pthread.h>

#include "base/file.h"
#include "base/spill.h"

#define SLICE (256 * KIB)
#define MEMORY_LIMIT (16 * MIB)

struct spool {
	int destination;
	const char *name;
	pthread_t sender;
	bool warned;

	pthread_mutex_t lock; /* over all that follows */
	pthread_cond_t changed;
	struct spill spill;
	FIFO(struct spilled) slices;
	bool finished;
	struct error *error; /* the sender's, which then ends */
};

/* Called with the lock, which it lets go while it waits for the reader. */
static struct error *send_slice(struct spool *spool, uint8_t *buffer)
{
	struct spilled slice = *fifo_front(&spool->slices);

	fifo_pop(&spool->slices);
	TRY(spill_take(&spool->spill, slice, buffer));
	pthread_mutex_unlock(&spool->lock);

	struct error *error = file_write(spool->destination, buffer, slice.size)
				      ? NULL
				      : error_system("cannot write %s", spool->name);

	pthread_mutex_lock(&spool->lock);
	return error;
}

static void *send_slices(void *argument)
{
	struct spool *spool = argument;
	autofree uint8_t *buffer = xrealloc(NULL, SLICE, 1);

	pthread_mutex_lock(&spool->lock);
	while (!spool->error && (fifo_length(&spool->slices) || !spool->finished)) {
		if (fifo_length(&spool->slices)) {
			spool->error = send_slice(spool, buffer);
			pthread_cond_broadcast(&spool->changed);
		} else {
			pthread_cond_wait(&spool->changed, &spool->lock);
		}
	}
	pthread_mutex_unlock(&spool->lock);
	return NULL;
}

struct error *spool_start(struct spool **started, const char *directory, int fd, const char *name)
{
	autoclose int trial = -1;

	if (directory)
		TRY(file_open_temporary(directory, &trial));

	struct spool *spool = xcalloc(1, sizeof(*spool));

	*spool =
		(struct spool){ .destination = fd,
				.name = name,
				.lock = PTHREAD_MUTEX_INITIALIZER,
				.changed = PTHREAD_COND_INITIALIZER,
				.spill = { .memory_limit = MEMORY_LIMIT, .directory = directory } };

	int failure = pthread_create(&spool->sender, NULL, send_slices, spool);

	if (failure) {
		free(spool);
		return error_new("cannot start the spool: %s", strerror(failure));
	}
	*started = spool;
	return NULL;
}

/* Called with the lock. A put can fail only while slices fill the memory, so the wait ends. */
static void add_slice(struct spool *spool, struct bytes bytes)
{
	while (!spool->error) {
		struct spilled slice;
		struct error *error = spill_put(&spool->spill, (struct bytes){ 0 }, bytes, &slice);

		if (!error) {
			vec_push(&spool->slices, slice);
			pthread_cond_broadcast(&spool->changed);
			return;
		}
		if (!spool->warned)
			warn_user("%s; waiting for the reader, which may stall the recording",
				  error->message);
		spool->warned = true;
		error_free(error);
		pthread_cond_wait(&spool->changed, &spool->lock);
	}
}

struct error *spool_write(struct spool *spool, const void *data, size_t size)
{
	pthread_mutex_lock(&spool->lock);
	for (size_t done = 0; done < size; done += SLICE)
		add_slice(spool,
			  (struct bytes){ (const uint8_t *)data + done, MIN(size - done, SLICE) });

	struct error *error = spool->error ? error_new("%s", spool->error->message) : NULL;

	pthread_mutex_unlock(&spool->lock);
	return error;
}

struct error *spool_finish(struct spool *spool)
{
	pthread_mutex_lock(&spool->lock);
	spool->finished = true;
	pthread_cond_broadcast(&spool->changed);
	pthread_mutex_unlock(&spool->lock);
	pthread_join(spool->sender, NULL);

	struct error *error = spool->error;

	for (size_t i = spool->slices.head; i < spool->slices.count; i++)
		spill_drop(&spool->spill, spool->slices.items[i]);
	vec_free(&spool->slices);
	spill_free(&spool->spill);
	free(spool);
	return error;
}
