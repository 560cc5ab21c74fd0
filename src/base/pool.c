#include "base/pool.h"

#include <sched.h>
#include <signal.h>

unsigned pool_cpu_count(void)
{
	cpu_set_t cpus;

	/* It fails when the machine has more than the set holds. */
	return sched_getaffinity(0, sizeof(cpus), &cpus) ? CPU_SETSIZE : (unsigned)CPU_COUNT(&cpus);
}

void pool_init(struct pool *pool, unsigned size)
{
	*pool = (struct pool){
		.size = size,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.posted = PTHREAD_COND_INITIALIZER,
		.finished = PTHREAD_COND_INITIALIZER,
		.queue = TAILQ_HEAD_INITIALIZER(pool->queue),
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
static void take_job(struct pool *pool, struct pool_jobs *jobs, unsigned worker)
{
	size_t job = jobs->next++;

	if (jobs->next == jobs->count)
		TAILQ_REMOVE(&pool->queue, jobs, link);
	pthread_mutex_unlock(&pool->lock);
	jobs->work(jobs->self, job, worker);
	pthread_mutex_lock(&pool->lock);
	if (!--jobs->unfinished)
		pthread_cond_signal(&pool->finished);
}

static void *serve(void *self)
{
	struct pool *pool = self;

	pthread_mutex_lock(&pool->lock);
	for (unsigned worker = ++pool->last_worker; !pool->closing;) {
		if (TAILQ_EMPTY(&pool->queue)) {
			pool->idle++;
			pthread_cond_wait(&pool->posted, &pool->lock);
			pool->idle--;
		} else {
			take_job(pool, TAILQ_FIRST(&pool->queue), worker);
		}
	}
	pthread_mutex_unlock(&pool->lock);
	return NULL;
}

/*
 * Signals are for the main thread, but for SIGPIPE, which goes to the one that writes. If a thread
 * cannot start, the others do its share.
 */
static void add_thread(struct pool *pool)
{
	sigset_t all, old;

	sigfillset(&all);
	sigdelset(&all, SIGPIPE);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	if (!pthread_create(vec_reserve(&pool->threads, 1), NULL, serve, pool))
		pool->threads.count++;
	pthread_sigmask(SIG_SETMASK, &old, NULL);
}

void pool_start(struct pool *pool, struct pool_jobs *jobs, size_t helpers)
{
	pthread_mutex_lock(&pool->lock);
	jobs->next = 0;
	jobs->unfinished = jobs->count;
	if (jobs->count)
		TAILQ_INSERT_TAIL(&pool->queue, jobs, link);
	for (size_t i = 0; i < helpers; i++) {
		if (i < pool->idle)
			pthread_cond_signal(&pool->posted);
		else if (pool->threads.count + 1 < pool->size)
			add_thread(pool);
	}
	pthread_mutex_unlock(&pool->lock);
}

static void await_jobs(struct pool *pool, struct pool_jobs *jobs, bool helps)
{
	pthread_mutex_lock(&pool->lock);
	while (jobs->unfinished) {
		if (helps && jobs->next < jobs->count)
			take_job(pool, jobs, 0);
		else
			pthread_cond_wait(&pool->finished, &pool->lock);
	}
	pthread_mutex_unlock(&pool->lock);
}

void pool_finish(struct pool *pool, struct pool_jobs *jobs)
{
	await_jobs(pool, jobs, true);
}

void pool_wait(struct pool *pool, struct pool_jobs *jobs)
{
	await_jobs(pool, jobs, !pool->threads.count);
}
