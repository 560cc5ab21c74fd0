/*
 * Threads that share out numbered jobs. The caller is worker 0; the others start when needed. One
 * thread at a time may call these functions, and never from a job of the same pool.
 */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "base/vec.h"

#define POOL_MAX_SIZE 256

typedef void pool_work(void *self, size_t job, unsigned worker);

/* Set the first three members and leave the rest zero. */
struct pool_jobs {
	pool_work *work;
	void *self;
	size_t count;

	/* private */
	size_t next, unfinished;
	TAILQ_ENTRY(pool_jobs) link;
};

struct pool {
	unsigned size;

	/* private */
	pthread_mutex_t lock;
	pthread_cond_t posted, finished;
	VEC(pthread_t) threads;
	unsigned last_worker, idle;
	TAILQ_HEAD(, pool_jobs) queue; /* those with a job that has not started */
	bool closing;
};

/* How many CPUs this process may run on. */
unsigned pool_cpu_count(void);

/* The pool must not move once made. Finish all jobs before it is freed. */
void pool_init(struct pool *pool, unsigned size);
void pool_free(struct pool *pool);

/* Queues the jobs, and wakes up to `helpers` threads. Jobs start in the order of their numbers. */
void pool_start(struct pool *pool, struct pool_jobs *jobs, size_t helpers);

/* Runs those of the jobs that no thread has taken, and waits for the others. It may be repeated. */
void pool_finish(struct pool *pool, struct pool_jobs *jobs);

/* The same, but runs a job only if no thread could start. A pool of two then runs one at a time. */
void pool_wait(struct pool *pool, struct pool_jobs *jobs);
