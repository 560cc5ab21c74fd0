#include "inject/inject.h"

#include "machine/maps.h"
#include "stream/record.h"

struct told_thread {
	int32_t pid;
	uint64_t program;
	char comm[PERF_COMM_SIZE];
	struct maps *maps; /* of the process that has this thread's ID */
};

static struct perf_sample_id sample_id(const struct injector *injector, int32_t pid, int32_t tid,
				       uint16_t source)
{
	const struct flow_reader *reader = &injector->sampler.reader;

	return (struct perf_sample_id){ pid, tid, reader->catalog.sources.items[source].cpu,
					reader->time };
}

static bool in_kernel(const struct injector *injector, uint64_t address)
{
	return address >= injector->kernel_start;
}

static uint16_t mode_of(const struct injector *injector, const struct actor *actor, uint64_t ip)
{
	uint8_t origin = injector->sampler.reader.catalog.recording.origin;

	/* perf hides a guest's samples, and a capture without perf has no host to tell it from. */
	if (actor->context & CONTEXT_GUEST && origin != ORIGIN_SNAPSHOT && origin != ORIGIN_RAW)
		return actor->context & CONTEXT_LEVEL ? PERF_RECORD_MISC_GUEST_KERNEL
						      : PERF_RECORD_MISC_GUEST_USER;
	return in_kernel(injector, ip) ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
}

/* A marker goes before the first address, and wherever the chain enters or leaves the kernel. */
static void add_link(struct injector *injector, uint64_t address)
{
	bool kernel = in_kernel(injector, address);

	if (!injector->chain.count || kernel != in_kernel(injector, *vec_last(&injector->chain)))
		vec_push(&injector->chain, kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER);
	vec_push(&injector->chain, address);
}

static void add_chain(struct injector *injector, uint16_t source, struct perf_sample *sample)
{
	const struct stack *stack = stacks_on(&injector->stacks, source);
	size_t room = injector->itrace.chain - 1;

	injector->chain.count = 0;
	add_link(injector, sample->ip);
	for (size_t depth = stack->frames.count; depth && room; depth--) {
		uint64_t address = stack->frames.items[depth - 1].return_address;

		if (address) {
			add_link(injector, address);
			room--;
		}
	}
	sample->chain = injector->chain.items;
	sample->chain_size = injector->chain.count;
}

/* Trace says nothing of prediction; perf calls every branch predicted. */
static void add_branches(struct injector *injector, const struct history *history,
			 struct perf_sample *sample)
{
	struct perf_branch_entry *entries = vec_reserve(&injector->branches, history->ring.count);

	for (size_t age = 0; age < history->ring.count; age++) {
		const struct past_branch *branch = history_at(history, age);

		entries[age] = (struct perf_branch_entry){ .from = branch->from,
							   .to = branch->to,
							   .predicted = 1 };
	}
	sample->branches = entries;
	sample->branch_count = history->ring.count;
}

static void write_sample(void *self, const struct sample *sample)
{
	struct injector *injector = self;
	const struct catalog *catalog = &injector->sampler.reader.catalog;
	const struct actor *actor = &sample->actor;
	struct perf_sample_id id = sample_id(injector, actor->pid, actor->tid, actor->source);
	struct perf_sample written = { .event = EVENT_BRANCHES,
				       .period = 1,
				       .ip = place_site(catalog, sample->from).address,
				       .target = catalog->blocks.items[sample->to.block].address };

	if (sample->kind == SAMPLE_GAP) {
		perf_write_error(&injector->file, &id, written.ip, sample->flags,
				 gap_names[sample->flags]);
		return;
	}
	written.mode = mode_of(injector, actor, written.ip ?: written.target);
	if (sample->kind == SAMPLE_INSTRUCTION) {
		written.event = EVENT_INSTRUCTIONS;
		written.period = sample->period;
		add_branches(injector, sample->history, &written);
		if (injector->itrace.chain)
			add_chain(injector, actor->source, &written);
	}
	perf_write_sample(&injector->file, &id, &written);
}

static void tell_thread(struct injector *injector, const struct track *track)
{
	const struct task_record *task = &injector->sampler.reader.catalog.tasks.items[track->task];
	struct told_thread *thread = thread_table_get(&injector->threads, track->tid, 0);
	struct perf_sample_id id = sample_id(injector, track->pid, track->tid, track->source);
	bool same_program = thread->program == task->program && thread->pid == track->pid;
	bool exec = *thread->comm && !same_program && track->pid == track->tid;

	if (!*task->comm ||
	    (same_program && strncmp(thread->comm, task->comm, sizeof(thread->comm) - 1) == 0))
		return;
	if (exec)
		maps_free(thread->maps);
	*thread = (struct told_thread){ track->pid, task->program, "", exec ? NULL : thread->maps };
	strncpy(thread->comm, task->comm, sizeof(thread->comm) - 1);
	perf_write_comm(&injector->file, &id, thread->comm, exec);
}

static void tell_region(struct injector *injector, const struct track *track,
			const struct region_record *region)
{
	const struct image_record *image =
		&injector->sampler.reader.catalog.images.items[region->image];
	struct told_thread *process = thread_table_get(&injector->threads, track->pid, 0);
	struct maps **maps = image->kind == IMAGE_GENERATED ? &injector->generated : &process->maps;
	struct perf_sample_id id = sample_id(injector, track->pid, track->tid, track->source);
	bool is_kernel = image->kind == IMAGE_KERNEL || image->kind == IMAGE_MODULE;
	bool *identified = vec_at(&injector->identified, region->image);

	/* Each image has its own copy of its path, which never moves. */
	struct mapping mapping = { region->start, region->end, region->start, region->offset,
				   (void *)image->path };
	struct mapping told = EVERYWHERE;

	if (!*identified && image->build_id.size && !(track->context & CONTEXT_GUEST)) {
		autofree char *name = image_name(image);

		perf_write_build_id(&injector->file,
				    is_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER,
				    name, image->build_id);
	}
	*identified = true;

	/*
	 * The kernel's and modules' maps belong to no process, and are copied as they were
	 * recorded.
	 */
	if (is_kernel || region->start >= region->end ||
	    (maps_find(*maps, region->start, &told) && told.end >= region->end &&
	     mappings_agree(&told, &mapping)))
		return;
	maps_add(maps, &mapping);

	struct map_record map = { .start = region->start,
				  .size = region->end - region->start,
				  .offset = region->offset,
				  .path = image->path };

	/*
	 * perf cannot read a jitdump as a binary. It names anonymous code from /tmp/perf-PID.map.
	 */
	if (image->kind == IMAGE_JIT) {
		map.path = "//anon";
		map.offset = map.start;
	}
	if (image->kind == IMAGE_GENERATED)
		perf_write_kernel_symbol(&injector->file, &id, &map, told.image);
	else
		perf_write_map(&injector->file, &id, &map);
}

/* Writes the records that a sample in this block needs before it. */
static void observe_block(struct injector *injector, const struct track *track, uint64_t block)
{
	const struct catalog *catalog = &injector->sampler.reader.catalog;
	uint64_t context = context_value(track->task, track->tid);
	uint32_t region = catalog->blocks.items[block].region;

	if (unlikely(!injector->last.valid || context != injector->last.context)) {
		injector->last = (struct told){ context, 0, true };
		tell_thread(injector, track);
	}
	if (unlikely(region != injector->last.region) && region) {
		injector->last.region = region;
		tell_region(injector, track, &catalog->regions.items[region]);
	}
}

static void observe_step(void *self, const struct track *track, const uint32_t *step, size_t count)
{
	struct injector *injector = self;

	observe_block(injector, track, step_block(*step));
	if (injector->itrace.chain)
		stacks_steps(&injector->stacks, track, step, count);
}

static bool stops_flow(const struct injector *injector, const struct mark *mark)
{
	return mark_breaks_flow(mark) || (mark->kind == MARK_EXCEPTION &&
					  injector->sampler.reader.catalog.recording.user_only);
}

static void observe_mark(void *self, const struct track *track, const struct mark *mark)
{
	struct injector *injector = self;

	/* As in perf. Otherwise a long period would miss most windows of strobed trace. */
	if (injector->itrace.history && stops_flow(injector, mark))
		sampler_end_period(&injector->sampler, track->source);
	if (mark->kind == MARK_EXCEPTION || (mark->kind == MARK_GAP && mark->value))
		observe_block(injector, track, mark->value);
	if (injector->itrace.chain)
		stacks_mark(&injector->stacks, track, mark);
}

static void observe_reset(void *self)
{
	struct injector *injector = self;

	injector->last.valid = false;
	stacks_reset(&injector->stacks);
}

void injector_init(struct injector *injector, const struct itrace *itrace, struct output *out,
		   bool piped)
{
	struct perf_events events = {
		.periods = { [EVENT_BRANCHES] = itrace->branches,
			     [EVENT_INSTRUCTIONS] = itrace->period },
		.has_chains = itrace->chain,
		.has_branch_stacks = itrace->history,
	};

	*injector = (struct injector){ .itrace = *itrace,
				       .file = { .out = out, .events = events, .piped = piped } };
}

static struct error *begin(void *self, uint32_t stages)
{
	static const struct flow_visitor observer = { .steps = observe_step,
						      .mark = observe_mark,
						      .reset = observe_reset };
	struct injector *injector = self;
	struct sample_client client = { .itrace = injector->itrace,
					.sample = write_sample,
					.observer = &observer };

	sampler_init(&injector->sampler, stages, &client, injector);
	injector->threads = THREAD_TABLE(struct told_thread);
	injector->last.valid = false;
	stacks_init(&injector->stacks, &injector->sampler.reader, NULL, NULL);
	injector->kernel_start = UINT64_C(1) << 63; /* as perf assumes, without a map */
	return NULL;
}

static void copy_kernel_map(struct injector *injector, const struct map_record *map)
{
	struct perf_sample_id id = { map->pid, map->tid, NONE, injector->sampler.reader.time };

	/* The address is 0 where perf was not allowed to see it. */
	if (map->kind == MAP_KERNEL && map->start)
		injector->kernel_start = MIN(injector->kernel_start, map->start);

	/* Generated code is mapped under a symbol's name, and tell_region() writes that. */
	if (!map->code.size && strpbrk(map->path, "[/."))
		perf_write_map(&injector->file, &id, map);
}

static struct error *take_frame(void *self, const struct frame *frame, const struct record *record)
{
	struct injector *injector = self;
	struct flow_reader *reader = &injector->sampler.reader;

	if (frame->type == FRAME_RECORDING)
		perf_file_count_cpus(&injector->file, record->recording.cpus);
	else if (frame->type == FRAME_SOURCE && record->source.cpu >= 0)
		perf_file_count_cpus(&injector->file, (uint32_t)record->source.cpu + 1);
	else if (frame->type == FRAME_MAP || frame_is_flow(frame->type))
		perf_file_begin(&injector->file, &reader->catalog.recording);
	if (frame->type == FRAME_TASK)
		injector->last.valid = false;
	if (frame->type == FRAME_MAP &&
	    (record->map.kind == MAP_KERNEL || record->map.kind == MAP_GUEST))
		copy_kernel_map(injector, &record->map);
	return flow_read(reader, frame, record);
}

static struct error *end(void *self, UNUSED enum status status)
{
	struct injector *injector = self;

	perf_file_begin(&injector->file, &injector->sampler.reader.catalog.recording);
	sampler_finish(&injector->sampler);
	perf_file_settle(&injector->file);
	stacks_free(&injector->stacks);
	thread_table_each(struct told_thread, thread, &injector->threads) maps_free(thread->maps);
	thread_table_free(&injector->threads);
	maps_free(injector->generated);
	injector->generated = NULL;
	vec_free(&injector->identified);
	sampler_free(&injector->sampler);
	return NULL;
}

const struct stream_handler injector_reading = {
	.needs = STAGE_DECODE,
	.begin = begin,
	.frame = take_frame,
	.end = end,
};

struct error *injector_finish(struct injector *injector)
{
	vec_free(&injector->chain);
	vec_free(&injector->branches);
	return perf_file_finish(&injector->file);
}
