/*
 * A sample is a call stack and the last branches, newest first. llvm-profgen counts the ranges
 * between those branches, and unwinds the stack through them (PerfReader.cpp, LLVM 19).
 *
 * Each of ours begins with the branch into a range, and ends with a made-up branch from the range's
 * last instruction to outside the binary. So every real branch is in one sample, and none is
 * dropped for ending in a prologue. A return to outside would cut the stack, so a sample runs on
 * through returns that stay in the binary.
 */
#include "profile/contexts.h"

#include "base/text.h"

#define OUTSIDE 1 /* no instruction is at an odd address */
#define MAX_NODES ((size_t)1 << 20)
#define MAX_CALLERS 256
#define PAGE 4096

struct sample_jump {
	uint64_t from, to;
};

typedef VEC(struct sample_jump) jump_vec; /* oldest first */

/* A branch at whose target a thread will resume. After a return, its sample waits here too. */
struct interruption {
	struct sample_jump jump;
	jump_vec jumps;
};

/* A source's sample so far. It is open while it has jumps. */
struct open_sample {
	jump_vec jumps;
	uint64_t last, after; /* the address of its last instruction, and of the one after */
	uint8_t kind;	      /* of that instruction, if flow left by it; or BLOCK_PLAIN */
	bool taken;
};

/*
 * A sample is a path from the root, 0: its callers, outermost first, and then its jumps. A caller
 * has its return address in `to`, and no `from`. IDs count from 1.
 */
struct context_node {
	struct context_key {
		uint64_t parent;
		struct sample_jump jump;
	} key;
	uint64_t count;
};

static const struct context_node *node_at(const struct context_profile *profile, uint64_t id)
{
	return (const struct context_node *)profile->nodes.entries + id - 1;
}

static uint32_t node_below(struct context_profile *profile, uint32_t parent,
			   struct sample_jump jump, uint64_t count)
{
	struct context_node *node =
		table_get(&profile->nodes, &(struct context_key){ parent, jump });

	node->count += count;
	return (uint32_t)(node - node_at(profile, 1)) + 1;
}

/* Where the binary's file links an offset of an image. */
static uint64_t address_of(const struct context_profile *profile, uint32_t image, uint64_t offset)
{
	if (image >= profile->chosen.count || !profile->chosen.items[image])
		return OUTSIDE;
	vec_each(segment, &profile->segments)
		if (offset - segment->offset < segment->size)
			return offset - segment->offset + segment->address;
	return OUTSIDE;
}

/* A frame's tag is its node plus one, once that is known. A caller outside begins a new path. */
static uint32_t node_of_stack(struct context_profile *profile, struct stack *stack)
{
	struct stack_frame *frames = stack->frames.items;
	size_t known = stack->frames.count;

	while (known && !frames[known - 1].tag)
		known--;

	uint32_t node = known ? frames[known - 1].tag - 1 : 0;

	for (size_t i = known; i < stack->frames.count; i++) {
		const struct block *call = place_block(&profile->reader.catalog, frames[i].caller);
		uint64_t address = address_of(profile, call->image, block_last_offset(call));

		if (!i || frames[i].depth != frames[i - 1].depth)
			node = frames[i].origin == ENTRY_CALL && address != OUTSIDE
				       ? node_below(profile, node,
						    (struct sample_jump){
							    0, address + call->last_size },
						    0)
				       : 0;
		frames[i].tag = node + 1;
	}
	return node;
}

static void write_sample(const struct context_profile *profile, const struct context_node *last)
{
	uint64_t id = last->key.parent;

	while (id && node_at(profile, id)->key.jump.from)
		id = node_at(profile, id)->key.parent;
	output_printf(profile->out, "%" PRIu64 "\n\t%x\n", last->count, OUTSIDE);
	for (size_t depth = 0; id && depth < MAX_CALLERS;
	     depth++, id = node_at(profile, id)->key.parent)
		output_printf(profile->out, "\t%" PRIx64 "\n", node_at(profile, id)->key.jump.to);
	for (const struct context_node *node = last; node && node->key.jump.from;
	     node = node->key.parent ? node_at(profile, node->key.parent) : NULL)
		output_printf(profile->out, " 0x%" PRIx64 "/0x%" PRIx64 "/P/-/-/0",
			      node->key.jump.from, node->key.jump.to);
	output_printf(profile->out, "\n");
}

static void forget_tags(struct stack *stack)
{
	vec_each(frame, &stack->frames)
		frame->tag = 0;
}

static void write_samples(struct context_profile *profile)
{
	table_each(const struct context_node, node, &profile->nodes)
		if (node->count)
			write_sample(profile, node);
	table_free(&profile->nodes);
	thread_table_each(struct stack, stack, &profile->stacks.threads) forget_tags(stack);
	vec_each(stack, &profile->stacks.parked)
		forget_tags(stack);
}

/* Counts the jumps below a node of callers, and empties them. */
static void count_sample(struct context_profile *profile, uint32_t node, jump_vec *jumps,
			 uint64_t last)
{
	if (!jumps->count)
		return;
	vec_each(jump, jumps)
		node = node_below(profile, node, *jump, 0);
	node_below(profile, node, (struct sample_jump){ last, OUTSIDE }, 1);
	jumps->count = 0;
	if (profile->nodes.count > MAX_NODES)
		write_samples(profile);
}

/* Call it before the stacks move on from the sample's last step. */
static void close_sample(struct context_profile *profile, uint16_t source)
{
	struct open_sample *sample = vec_at(&profile->samples, source);

	if (!sample->jumps.count)
		return;

	uint32_t node = node_of_stack(profile, stacks_on(&profile->stacks, source));

	/* The made-up branch of a call pushes a frame as the real one does. */
	if (sample->kind == BLOCK_CALL || sample->kind == BLOCK_INDIRECT_CALL)
		node = node_below(profile, node, (struct sample_jump){ 0, sample->after }, 0);
	count_sample(profile, node, &sample->jumps, sample->last);
}

/* Counts a sample that still waits, without its callers. */
static void give_up(struct context_profile *profile, struct interruption *held)
{
	count_sample(profile, 0, &held->jumps, held->jump.from);
	held->jump = (struct sample_jump){ 0 };
}

static void swap_jumps(jump_vec *a, jump_vec *b)
{
	jump_vec first = *a;

	*a = *b;
	*b = first;
}

static void interrupt(struct context_profile *profile, const struct track *track, uint32_t location)
{
	const struct block *target = &profile->reader.catalog.blocks.items[location];
	struct open_sample *sample = &profile->samples.items[track->source];
	struct interruption *held =
		thread_table_get(&profile->interruptions, track->tid, track->source);

	give_up(profile, held);
	held->jump = (struct sample_jump){ sample->last,
					   address_of(profile, target->image, target->offset) };
	if (sample->kind == BLOCK_RETURN)
		swap_jumps(&held->jumps, &sample->jumps);
}

/* Returns the jump by which flow comes to an address, where no step just before shows it. */
static struct sample_jump resume(struct context_profile *profile, const struct track *track,
				 uint64_t address)
{
	struct interruption *held =
		thread_table_get(&profile->interruptions, track->tid, track->source);
	struct sample_jump jump = { OUTSIDE, address };

	if (held->jump.to == address) {
		jump = held->jump;
		swap_jumps(&held->jumps, &profile->samples.items[track->source].jumps);
	}
	give_up(profile, held);
	return jump;
}

static void count_step(struct context_profile *profile, const struct track *track, uint32_t step)
{
	const struct block *block = &profile->reader.catalog.blocks.items[step_block(step)];
	struct open_sample *sample = vec_at(&profile->samples, track->source);
	uint64_t address = address_of(profile, block->image, block->offset);

	if (address == OUTSIDE || (sample->taken && sample->kind != BLOCK_RETURN))
		close_sample(profile, track->source);
	if (address != OUTSIDE && (sample->taken || !sample->jumps.count)) {
		struct sample_jump jump = sample->taken
						  ? (struct sample_jump){ sample->last, address }
						  : resume(profile, track, address);

		vec_push(&sample->jumps, jump);
	}
	sample->taken = address != OUTSIDE && step_taken(step);
	sample->kind = sample->taken ? block->kind : BLOCK_PLAIN;
	sample->after = address + block->size;
	sample->last = sample->after - block->last_size;
	stacks_steps(&profile->stacks, track, &step, 1);
}

static void count_steps(void *self, const struct track *track, const uint32_t *steps, size_t count)
{
	for (size_t i = 0; i < count; i++)
		count_step(self, track, steps[i]);
}

static void count_mark(void *self, const struct track *track, const struct mark *mark)
{
	struct context_profile *profile = self;

	if (mark_breaks_flow(mark) || mark->kind == MARK_EXCEPTION || mark->kind == MARK_CONTEXT ||
	    mark->kind == MARK_HANDOFF) {
		struct open_sample *sample = vec_at(&profile->samples, track->source);

		if (sample->taken && (mark->kind == MARK_EXCEPTION || mark->kind == MARK_PAUSE))
			interrupt(profile, track, (uint32_t)mark->value);
		close_sample(profile, track->source);
		sample->taken = false;
	}
	stacks_mark(&profile->stacks, track, mark);
}

static void keep_stacks(void *self)
{
	stacks_reset(&((struct context_profile *)self)->stacks);
}

static void enter_frame(UNUSED void *self, struct stack *stack)
{
	vec_last(&stack->frames)->tag = 0;
}

static void leave_frame(UNUSED void *self, UNUSED struct stack *stack)
{
}

/* The line says that the text was loaded where it was linked. */
static struct error *load_segments(struct context_profile *profile,
				   const struct image_record *image)
{
	struct debug_info *info = debug_info_open(profile->image_files, image);
	autofree char *name = image_name(image), *path = text_printable(name);

	debug_info_segments(info, &profile->segments);
	debug_info_close(info);
	vec_append(&profile->build_id, image->build_id.data, image->build_id.size);
	vec_each(segment, &profile->segments) {
		uint64_t skew = segment->address % PAGE;

		if (!segment->executable)
			continue;
		if (image->kind == IMAGE_ELF)
			output_printf(profile->out,
				      " PERF_RECORD_MMAP2 1/1: [0x%" PRIx64 "(0x%" PRIx64
				      ") @ 0x%" PRIx64 " 00:00 0 0]: r-xp %s\n",
				      segment->address - skew, segment->size + skew,
				      segment->file_offset - skew, path);
		return NULL;
	}
	return error_new("%s: this format's addresses need the file, which cannot be read", name);
}

static struct error *take_image(struct context_profile *profile, const struct image_record *image)
{
	bool *chosen = vec_at(&profile->chosen, image->id);
	const byte_vec *id = &profile->build_id;

	TRY(image_choose(&profile->choice, image->path, image->build_id, chosen));
	if (!*chosen)
		return NULL;
	if (!profile->segments.count)
		return load_segments(profile, image);
	if (id->count && image->build_id.size &&
	    memcmp(id->items, image->build_id.data, MIN(id->count, image->build_id.size)) != 0)
		return error_new("two builds of %s ran; give --binary a build ID", image->path);
	return NULL;
}

static struct error *begin(void *self, uint32_t stages)
{
	static const struct flow_visitor counting = { false, count_steps, count_mark, keep_stacks };
	static const struct stack_visitor tagging = { enter_frame, leave_frame };
	struct context_profile *profile = self;

	flow_reader_init(&profile->reader, stages, &counting, profile);
	profile->reader.ignores = FLOW_IGNORES_CYCLES | FLOW_IGNORES_TIME;
	stacks_init(&profile->stacks, &profile->reader, &tagging, profile);
	profile->image_files = image_files_new();
	profile->interruptions = THREAD_TABLE(struct interruption);
	profile->nodes = TABLE(struct context_node, key);
	return NULL;
}

static struct error *take_frame(void *self, const struct frame *frame, const struct record *record)
{
	struct context_profile *profile = self;

	TRY(image_files_add(profile->image_files, record));
	TRY(flow_read(&profile->reader, frame, record));
	return frame->type == FRAME_IMAGE ? take_image(profile, &record->image) : NULL;
}

static struct error *end(void *self, UNUSED enum status status)
{
	struct context_profile *profile = self;

	for (size_t source = 0; source < profile->samples.count; source++) {
		close_sample(profile, (uint16_t)source);
		vec_free(&profile->samples.items[source].jumps);
	}
	thread_table_each(struct interruption, held, &profile->interruptions)
	{
		give_up(profile, held);
		vec_free(&held->jumps);
	}
	write_samples(profile);
	vec_free(&profile->samples);
	vec_free(&profile->chosen);
	thread_table_free(&profile->interruptions);
	image_files_free(profile->image_files);
	stacks_free(&profile->stacks);
	flow_reader_free(&profile->reader);
	return NULL;
}

const struct stream_handler context_reading = {
	.needs = STAGE_DECODE | STAGE_SYMBOLIZE,
	.begin = begin,
	.frame = take_frame,
	.end = end,
};

void context_profile_free(struct context_profile *profile)
{
	free(profile->choice.path);
	vec_free(&profile->build_id);
	vec_free(&profile->segments);
}
