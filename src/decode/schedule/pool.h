/* Threads that share out numbered jobs. The caller is worker 0; the others start when needed. */
#pragma once

#include <pthread.h>

#include "base/vec.h"

typedef void pool_work(void *self, size_t job, unsigned worker);

struct pool {
	unsigned size;

	/* private */
	pthread_mutex_t lock;
	pthread_cond_t posted, finished;
	VEC(pthread_t) threads;
	unsigned last_worker;
	pool_work *work;
	void *self;
	size_t next_job, job_count, unfinished;
	bool closing;
};

void pool_init(struct pool *pool, unsigned size);
void pool_free(struct pool *pool);

/*
 * Returns when all the jobs are done, by at most `workers` threads. Jobs start in the order of
 * their numbers. Only one thread may call it, and never from a job.
 */
void pool_run(struct pool *pool, size_t workers, size_t job_count, pool_work *work, void *self);
