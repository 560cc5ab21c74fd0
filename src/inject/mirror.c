#include "inject/mirror.h"

#include "stream/identity.h"

struct mirror_thread {
	int32_t tid, pid;
	bool named;
	uint64_t program;
	char comm[16]; /* as long as perf's */
};

struct mirror_process {
	int32_t pid;
	VEC(struct region_record) regions; /* apart, in the order of their addresses */
};

void mirror_init(struct mirror *mirror, struct perf_file *file, const struct flow_reader *reader)
{
	*mirror = (struct mirror){ .file = file,
				   .reader = reader,
				   .threads = TABLE(struct mirror_thread, tid),
				   .processes = TABLE(struct mirror_process, pid) };
}

void mirror_free(struct mirror *mirror)
{
	table_each(struct mirror_process, process, &mirror->processes)
		vec_free(&process->regions);
	table_free(&mirror->processes);
	table_free(&mirror->threads);
	vec_free(&mirror->identified);
}

static struct perf_stamp stamp_of(const struct mirror *mirror, const struct track *track)
{
	const struct source_record *source = &mirror->reader->catalog.sources.items[track->source];

	return (struct perf_stamp){ track->pid, track->tid, source->cpu, mirror->reader->time };
}

static void update_thread(struct mirror *mirror, const struct track *track)
{
	const struct task_record *task = &mirror->reader->catalog.tasks.items[track->task];
	struct mirror_thread *thread = table_get(&mirror->threads, &track->tid);
	struct perf_stamp stamp = stamp_of(mirror, track);
	bool same_program = thread->program == task->program && thread->pid == track->pid;
	bool exec = thread->named && !same_program && track->pid == track->tid;

	mirror->process = table_get(&mirror->processes, &track->pid);
	mirror->tid = track->tid;
	mirror->task = track->task;
	mirror->region = 0;
	if (!*task->comm || (thread->named && same_program &&
			     strncmp(thread->comm, task->comm, sizeof(thread->comm) - 1) == 0))
		return;
	if (exec)
		mirror->process->regions.count = 0;
	*thread = (struct mirror_thread){ track->tid, track->pid, true, task->program, "" };
	strncpy(thread->comm, task->comm, sizeof(thread->comm) - 1);
	perf_write_comm(mirror->file, &stamp, thread->comm, exec);
}

/* Returns false if the process has the region already. */
static bool map_region(struct mirror_process *process, const struct region_record *region)
{
	const struct region_record *mapped = process->regions.items;
	size_t count = process->regions.count, low = 0, high = count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (mapped[middle].end <= region->start)
			low = middle + 1;
		else
			high = middle;
	}
	if (low < count && mapped[low].start == region->start && mapped[low].end == region->end &&
	    mapped[low].offset == region->offset && mapped[low].image == region->image)
		return false;
	while (high < count && mapped[high].start < region->end)
		high++;
	vec_remove(&process->regions, low, high - low);
	(void)vec_reserve(&process->regions, 1);

	struct region_record *slot = process->regions.items + low;

	memmove(slot + 1, slot, (process->regions.count++ - low) * sizeof(*slot));
	*slot = *region;
	return true;
}

static void update_region(struct mirror *mirror, const struct track *track,
			  const struct region_record *region)
{
	const struct image_record *image = &mirror->reader->catalog.images.items[region->image];
	bool in_kernel = image->kind == IMAGE_KERNEL || image->kind == IMAGE_MODULE;
	bool *identified = vec_at(&mirror->identified, region->image);
	struct perf_stamp stamp = stamp_of(mirror, track);

	if (!*identified && image->build_id.size && !(track->context & CONTEXT_GUEST)) {
		autofree char *name = image_name(image);

		perf_write_build_id(mirror->file,
				    in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER,
				    name, image->build_id);
	}
	*identified = true;

	/* The kernel's maps belong to no process, and are copied as they were recorded. */
	if (!in_kernel && region->start < region->end && map_region(mirror->process, region))
		perf_write_map(mirror->file, &stamp,
			       &(struct map_record){ .start = region->start,
						     .size = region->end - region->start,
						     .offset = region->offset,
						     .path = image->path });
}

void mirror_update(struct mirror *mirror, const struct track *track, uint32_t region)
{
	if (unlikely(!mirror->process || track->task != mirror->task || track->tid != mirror->tid))
		update_thread(mirror, track);
	if (unlikely(region != mirror->region) && region) {
		mirror->region = region;
		update_region(mirror, track, &mirror->reader->catalog.regions.items[region]);
	}
}
