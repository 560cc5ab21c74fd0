#include "base/spool.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "base/file.h"

#define SLICE (256 * KIB)

struct spool {
	int file, destination;
	const char *name;
	pthread_t sender;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	uint64_t size;
	bool finished;
	int failure; /* the sender's errno */
};

/* Returns how many bytes wait after `sent`; 0 when no more will come. */
static uint64_t await_backlog(struct spool *spool, uint64_t sent)
{
	pthread_mutex_lock(&spool->lock);
	while (sent == spool->size && !spool->finished)
		pthread_cond_wait(&spool->changed, &spool->lock);

	uint64_t backlog = spool->size - sent;

	pthread_mutex_unlock(&spool->lock);
	return backlog;
}

static void *send_backlog(void *argument)
{
	struct spool *spool = argument;
	autofree char *slice = xcalloc(SLICE, 1);

	for (uint64_t sent = 0, backlog; (backlog = await_backlog(spool, sent));) {
		size_t size = MIN(backlog, SLICE - sent % SLICE);

		if (!file_read_at(spool->file, slice, size, sent) ||
		    !file_write(spool->destination, slice, size)) {
			__atomic_store_n(&spool->failure, errno, __ATOMIC_RELAXED);
			break;
		}
		sent += size;
		if (sent % SLICE == 0)
			file_discard(spool->file, sent - SLICE, SLICE);
	}
	return NULL;
}

struct error *spool_start(struct spool **started, const char *directory, int fd, const char *name)
{
	int file;

	TRY(file_open_temporary(directory, &file));

	struct spool *spool = xcalloc(1, sizeof(*spool));

	*spool = (struct spool){ .file = file,
				 .destination = fd,
				 .name = name,
				 .lock = PTHREAD_MUTEX_INITIALIZER,
				 .changed = PTHREAD_COND_INITIALIZER };
	errno = pthread_create(&spool->sender, NULL, send_backlog, spool);
	if (errno) {
		struct error *error = error_system("cannot start the spool");

		close(file);
		free(spool);
		return error;
	}
	*started = spool;
	return NULL;
}

static void announce(struct spool *spool, size_t added, bool finished)
{
	pthread_mutex_lock(&spool->lock);
	spool->size += added;
	spool->finished = finished;
	pthread_cond_signal(&spool->changed);
	pthread_mutex_unlock(&spool->lock);
}

static struct error *sender_error(const struct spool *spool)
{
	errno = __atomic_load_n(&spool->failure, __ATOMIC_RELAXED);
	return errno ? error_system("cannot write %s", spool->name) : NULL;
}

struct error *spool_write(struct spool *spool, const void *data, size_t size)
{
	if (!file_write(spool->file, data, size))
		return error_system("cannot write the spool");
	announce(spool, size, false);
	return sender_error(spool);
}

struct error *spool_finish(struct spool *spool)
{
	announce(spool, 0, true);
	pthread_join(spool->sender, NULL);

	struct error *error = sender_error(spool);

	close(spool->file);
	free(spool);
	return error;
}
