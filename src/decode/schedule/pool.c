#include "decode/schedule/pool.h"

#include <signal.h>

void pool_init(struct pool *pool, unsigned size)
{
	*pool = (struct pool){
		.size = size,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.posted = PTHREAD_COND_INITIALIZER,
		.finished = PTHREAD_COND_INITIALIZER,
	};
}

void pool_free(struct pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	pool->closing = true;
	pthread_cond_broadcast(&pool->posted);
	pthread_mutex_unlock(&pool->lock);
	vec_each(thread, &pool->threads)
		pthread_join(*thread, NULL);
	vec_free(&pool->threads);
}

/* Called with the lock. */
static void take_jobs(struct pool *pool, unsigned worker)
{
	while (pool->next_job < pool->job_count) {
		size_t job = pool->next_job++;

		pthread_mutex_unlock(&pool->lock);
		pool->work(pool->self, job, worker);
		pthread_mutex_lock(&pool->lock);
		if (!--pool->unfinished)
			pthread_cond_signal(&pool->finished);
	}
}

static void *serve(void *self)
{
	struct pool *pool = self;

	pthread_mutex_lock(&pool->lock);
	for (unsigned worker = ++pool->last_worker;;
	     pthread_cond_wait(&pool->posted, &pool->lock)) {
		take_jobs(pool, worker);
		if (pool->closing)
			break;
	}
	pthread_mutex_unlock(&pool->lock);
	return NULL;
}

/* Signals are for the main thread. If a thread cannot start, the others do its share. */
static void grow(struct pool *pool, size_t workers)
{
	sigset_t all, old;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	while (pool->threads.count + 1 < workers &&
	       !pthread_create(vec_reserve(&pool->threads, 1), NULL, serve, pool))
		pool->threads.count++;
	pthread_sigmask(SIG_SETMASK, &old, NULL);
}

void pool_run(struct pool *pool, size_t workers, size_t job_count, pool_work *work, void *self)
{
	workers = MIN(MIN(workers, pool->size), job_count);
	if (pool->threads.count + 1 < workers)
		grow(pool, workers);
	pthread_mutex_lock(&pool->lock);
	pool->work = work;
	pool->self = self;
	pool->next_job = 0;
	pool->job_count = pool->unfinished = job_count;
	for (size_t i = 1; i < workers; i++)
		pthread_cond_signal(&pool->posted);
	take_jobs(pool, 0);
	while (pool->unfinished)
		pthread_cond_wait(&pool->finished, &pool->lock);
	pthread_mutex_unlock(&pool->lock);
}
