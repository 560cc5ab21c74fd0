/*
 * Stands in for base/pool.c, to work out how long a program would take with a core for each of its
 * threads. Every job runs on the one real thread, and its CPU time moves only the clock of the
 * thread that would have taken it. Reading and writing never wait. What cores cost one another, in
 * locks, caches and memory, is left out.
 *
 * At exit it prints two times, in milliseconds: when the first write was deferred, and the end.
 */
#include <stdio.h>
#include <time.h>

#include "base/pool.h"

/* In nanoseconds: what a wakeup costs the thread that asks for it, and how long it takes. */
#define WAKE_COST 2000
#define WAKE_DELAY 20000

#define MAX_POOLS 16

/* By pool and worker: when it runs out of jobs. */
static int64_t free_at[MAX_POOLS][POOL_MAX_SIZE];
static unsigned pool_count;

/* The first job of the first pool, which is the output's. */
static int64_t first_write;

/* From the real thread's CPU time to the clock of the thread that it is playing. */
static int64_t offset;

static int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec + offset;
}

static void set_clock(int64_t time)
{
	offset += time - now();
}

__attribute__((destructor)) static void report(void)
{
	fprintf(stderr, "%.1f %.1f\n", (double)first_write / 1e6, (double)now() / 1e6);
}

unsigned pool_cpu_count(void)
{
	return 16;
}

/* `last_worker` holds the pool's number, and `idle` how many workers its last jobs may use. */
void pool_init(struct pool *pool, unsigned size)
{
	*pool = (struct pool){ .size = size, .last_worker = pool_count++ % MAX_POOLS };
}

void pool_free(UNUSED struct pool *pool)
{
}

/* Runs the next job on whichever of the workers from `first` up to `end` is free first. */
static void take_job(struct pool *pool, struct pool_jobs *jobs, size_t first, size_t end)
{
	int64_t *workers = free_at[pool->last_worker], caller = now();
	size_t best = first;

	for (size_t i = first; i < end; i++)
		best = MAX(workers[i], caller) < MAX(workers[best], caller) ? i : best;
	if (best && workers[best] < caller)
		workers[best] = (caller += WAKE_COST) + WAKE_DELAY;
	set_clock(MAX(workers[best], caller));
	jobs->work(jobs->self, jobs->next++, (unsigned)best);
	workers[best] = now();
	jobs->unfinished = MAX(jobs->unfinished, (size_t)workers[best] + (best ? WAKE_DELAY : 0));
	set_clock(caller);
}

/* `unfinished` holds the time at which the caller would see that they have ended. */
void pool_start(struct pool *pool, struct pool_jobs *jobs, size_t helpers)
{
	if (!pool->last_worker && !first_write)
		first_write = now();
	jobs->next = jobs->unfinished = 0;
	pool->idle = (unsigned)MIN(helpers + 1, pool->size);
	if (jobs->count == 1 && pool->idle > 1)
		take_job(pool, jobs, 1, pool->size);
}

void pool_finish(struct pool *pool, struct pool_jobs *jobs)
{
	while (jobs->next < jobs->count)
		take_job(pool, jobs, 0, pool->idle);
	set_clock(MAX(now(), (int64_t)jobs->unfinished));
}

void pool_wait(struct pool *pool, struct pool_jobs *jobs)
{
	pool_finish(pool, jobs);
}
