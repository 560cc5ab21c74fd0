#include "gdbserver/history.h"

#define MEMORY_LIMIT (16 * MIB)
#define RECENT_BITS 16
#define LOOK_AHEAD 8

/*
 * The outermost frames that are known stay in memory, because a later return can show their caller.
 * Their IDs have this bit. Other frames never change, and their IDs are their indices plus one.
 */
#define ROOT (UINT32_C(1) << 31)

/* Most calls repeat an earlier one, and then share its frame. */
struct recent_frame {
	uint64_t return_address;
	uint32_t caller, id;
};

static uint32_t add_frame(struct flow_history *history, struct history_frame frame)
{
	uint64_t hash = (frame.return_address ^ (uint64_t)frame.caller << 32) *
			UINT64_C(0x9e3779b97f4a7c15);
	struct recent_frame *recent = &history->recent[hash >> (64 - RECENT_BITS)];

	if (recent->return_address != frame.return_address || recent->caller != frame.caller) {
		memcpy(paged_end(&history->frames), &frame, sizeof(frame));
		paged_add(&history->frames, 1);
		*recent = (struct recent_frame){ frame.return_address, frame.caller,
						 (uint32_t)history->frames.count & ~ROOT };
	}
	return recent->id;
}

static uint32_t add_root(struct flow_history *history, int32_t depth)
{
	vec_push(&history->roots, (struct history_frame){ .depth = depth });
	return (uint32_t)(history->roots.count - 1) | ROOT;
}

static uint64_t address_of(const struct flow_history *history, struct place place)
{
	return place_block(&history->flow.catalog, place)->address + place.at;
}

static uint32_t enter_outermost(struct flow_history *history, const struct stack *stack)
{
	const struct stack_frame *frame = stack->frames.items, *left = &history->left;

	if (left->tag && left->depth == 1 && frame->entry == ENTRY_JUMP)
		return left->tag;
	if (!left->tag || left->depth != 1 || !left->returned ||
	    (stack->pending.flags & BRANCH_KIND) != BRANCH_RETURN)
		return add_root(history, 0);

	uint32_t callee = left->tag & ~ROOT;
	uint32_t caller = add_root(history, history->roots.items[callee].depth - 1);

	history->roots.items[callee].caller = caller;
	history->roots.items[callee].return_address = address_of(history, frame->entered);
	return caller;
}

/* Where the caller of a new frame stands; 0 if that is not known. */
static uint64_t caller_address(const struct flow_history *history, const struct stack *stack)
{
	const struct catalog *catalog = &history->flow.catalog;
	const struct stack_frame *frame = vec_last(&stack->frames);

	/* gdb names a caller by the byte before its address, which here is another function's. */
	if (unlikely(frame->origin == ENTRY_EXCEPTION || frame->origin == ENTRY_SIGNAL)) {
		const struct block *block = place_block(catalog, frame->caller);

		if (block->first.symbol && block->address == frame->return_address &&
		    catalog->symbols.items[block->first.symbol].offset == block->offset)
			return frame->return_address + 2;
	}
	if (likely(frame->return_address))
		return frame->return_address;
	if (history->left.tag && history->left.depth == frame->depth)
		return history->left.return_address;
	if (frame->origin != ENTRY_CALLBACK || !place_is_known(stack->pending.from))
		return 0;
	return address_of(history, stack->pending.from) +
	       place_block(catalog, stack->pending.from)->last_size;
}

static void enter(void *self, struct stack *stack)
{
	struct flow_history *history = self;
	struct stack_frame *frame = vec_last(&stack->frames);

	history->stacks.stop = true;
	if (stack->frames.count == 1) {
		frame->tag = enter_outermost(history, stack);
		return;
	}

	int32_t depth = history->roots.items[stack->frames.items->tag & ~ROOT].depth +
			(int32_t)frame->depth - 1;
	uint64_t address = caller_address(history, stack);

	if (frame[-1].depth == frame->depth)
		frame->tag = frame[-1].tag;
	else if (address)
		frame->tag =
			add_frame(history, (struct history_frame){ address, frame[-1].tag, depth });
	else
		frame->tag = add_root(history, depth);
}

static void leave(void *self, struct stack *stack)
{
	struct flow_history *history = self;

	history->stacks.stop = true;
	history->left = *vec_last(&stack->frames);
}

void history_init(struct flow_history *history, uint32_t stages)
{
	static const struct stack_visitor visitor = { .enter = enter, .leave = leave };
	struct paged words = { .spill = &history->spill, .item_size = sizeof(uint32_t) };

	*history = (struct flow_history){
		.step_blocks = words,
		.step_threads = words,
		.step_frames = words,
		.frames = { .spill = &history->spill, .item_size = sizeof(struct history_frame) },
		.blocks = TABLE(struct history_block, key),
		.mappings = TABLE(struct history_mapping, key),
		.threads = TABLE(struct history_thread, key),
		.uses = TABLE(struct history_use, key),
		.symbols = TABLE(struct history_symbol, key),
		.spill = { .memory_limit = MEMORY_LIMIT, .compress = true },
		.recent = xcalloc(1 << RECENT_BITS, sizeof(struct recent_frame)),
	};
	flow_reader_init(&history->flow, stages, NULL, NULL);
	stacks_init(&history->stacks, &history->flow, &visitor, history);
}

static uint32_t add_mapping(struct flow_history *history, const struct block *block)
{
	const struct span *spans = history->flow.catalog.spans.items;
	struct history_mapping_key key = { block->image, block->address - block->offset };
	uint32_t index = (uint32_t)table_index(&history->mappings, &key);
	struct history_mapping *mapping = history_mapping(history, index);

	mapping->low = mapping->high ? MIN(mapping->low, block->address) : block->address;
	mapping->high = MAX(mapping->high, block->address + block->size);
	for (uint32_t i = block->first_span; i < block->first_span + block->span_count; i++) {
		struct history_symbol *symbol = table_get(
			&history->symbols, &(struct history_symbol_key){ spans[i].symbol, index });

		symbol->thumb = block->isa == ISA_T32;
	}
	return index;
}

static uint32_t learn_block(struct flow_history *history, uint32_t id)
{
	const struct block *block = &history->flow.catalog.blocks.items[id];
	const uint8_t *code = block_code(&history->flow.catalog, block);
	struct history_block_key key = { .address = block->address,
					 .code_digest =
						 code ? hash_bytes(code, block->size) | 1 : 0,
					 .size = block->size,
					 .mapping = add_mapping(history, block),
					 .isa = block->isa };
	size_t known = history->blocks.count, index = table_index(&history->blocks, &key);

	if (index == known && code) {
		((struct history_block *)history->blocks.entries)[index].code = history->code.count;
		vec_append(&history->code, code, block->size);
	}
	return history->known_blocks.items[id] = (uint32_t)index + 1;
}

static inline uint32_t block_index(struct flow_history *history, uint32_t id)
{
	return (history->known_blocks.items[id] ?: learn_block(history, id)) - 1;
}

static void set_thread(struct flow_history *history, uint16_t source, uint32_t task_id, int32_t tid)
{
	const struct task_record *task = &history->flow.catalog.tasks.items[task_id];
	struct history_thread_key key = { (uint32_t)tid | (tid > 0 ? 0 : (uint64_t)source << 32),
					  task->program };
	size_t index = table_index(&history->threads, &key);
	struct history_thread *thread = history_thread(history, index);

	if (!thread->comm)
		thread->first = thread->last = thread->final = NO_STEP;
	thread->pid = task->pid;
	thread->tid = tid;
	thread->source = source;
	thread->comm = names_intern(&history->comms, task->comm);
	*vec_at(&history->running, source) = (uint32_t)index + 1;
}

static uint32_t running_thread(struct flow_history *history, uint16_t source)
{
	if (!*vec_at(&history->running, source))
		set_thread(history, source, 0, NONE);
	return history->running.items[source] - 1;
}

/* Counts steps whose blocks the caller has written. They must fit in the page. */
static void add_steps(struct flow_history *history, uint32_t index, uint32_t frame, size_t count)
{
	struct history_thread *thread = history_thread(history, index);
	uint32_t *threads = paged_end(&history->step_threads),
		 *frames = paged_end(&history->step_frames);
	uint32_t page = (uint32_t)(history->step_blocks.count / PAGE_ITEMS);

	if (!thread->pages.count || *vec_last(&thread->pages) != page)
		vec_push(&thread->pages, page);
	for (size_t i = 0; i < count; i++) {
		threads[i] = index;
		frames[i] = frame;
	}
	paged_add(&history->step_blocks, count);
	paged_add(&history->step_threads, count);
	paged_add(&history->step_frames, count);
}

static void add_step(struct flow_history *history, uint32_t thread, uint32_t frame, uint32_t block)
{
	*(uint32_t *)paged_end(&history->step_blocks) = block;
	add_steps(history, thread, frame, 1);
}

static void note_use(struct flow_history *history, uint32_t index, uint32_t block)
{
	struct history_thread *thread = history_thread(history, index);
	uint32_t mapping = history_block(history, block)->key.mapping;

	if (thread->mapping != mapping + 1) {
		struct history_use *use =
			table_get(&history->uses, &(struct history_use_key){ index, mapping });

		use->last = history->step_blocks.count;
		thread->mapping = mapping + 1;
	}
}

/*
 * The stacks stop at each call and return, so that the steps of one turn share a frame. They look
 * over all that they are given before they begin, so they get little more than the last turn took.
 */
static void take_steps(struct flow_history *history, const struct flow_item *item)
{
	uint32_t index = running_thread(history, item->track->source);
	struct history_thread *thread = history_thread(history, index);
	const uint32_t *steps = item->steps, *end = steps + item->count;

	thread->first = MIN(thread->first, history->step_blocks.count);
	for (size_t count = 0; steps < end;) {
		struct stack *stack =
			stacks_reach(&history->stacks, item->track, step_block(*steps));
		uint32_t frame = vec_last(&stack->frames)->tag;
		uint32_t *blocks = paged_end(&history->step_blocks);

		count = MIN(MIN((size_t)(end - steps), paged_room(&history->step_blocks)),
			    count + LOOK_AHEAD);
		history->left.tag = 0;
		count = stacks_steps(&history->stacks, item->track, steps, count);
		for (size_t i = 0; i < count; i++)
			blocks[i] = block_index(history, step_block(*steps++));
		note_use(history, index, blocks[0]);
		add_steps(history, index, frame, count);
	}
	history->left.tag = 0;
	thread->final = thread->last = history->step_blocks.count - 1;
	thread->stop_frame = 0;
	thread->in_gap = false;
}

static void take_mark(struct flow_history *history, const struct track *track,
		      const struct mark *mark)
{
	bool is_gap = mark->kind == MARK_GAP || mark->kind == MARK_NO_PATH;
	bool stops = mark->value && (mark->kind == MARK_EXCEPTION ||
				     (mark->kind == MARK_GAP && mark->detail == GAP_UNREADABLE));
	uint32_t index = running_thread(history, track->source);
	struct history_thread *thread = history_thread(history, index);

	stacks_mark(&history->stacks, track, mark);
	history->left.tag = 0;
	if (thread->last == NO_STEP)
		return;
	if (stops) {
		thread->stop_block = block_index(history, (uint32_t)mark->value);
		thread->stop_frame =
			vec_last(&stacks_on(&history->stacks, track->source)->frames)->tag;
		note_use(history, index, thread->stop_block);
	}
	if (is_gap && !thread->in_gap) {
		struct history_block_key key = { .gap = mark->kind == MARK_GAP && mark->detail
								? mark->detail
								: GAP_NO_PATH };

		add_step(history, index, 0, (uint32_t)table_index(&history->blocks, &key));
		thread->in_gap = true;
	}
}

struct error *history_add(struct flow_history *history, const struct frame *frame,
			  const struct record *record)
{
	if (frame->type == FRAME_RESET) {
		stacks_reset(&history->stacks);
		history->known_blocks.count = 0;
	}
	TRY(flow_reader_add(&history->flow, frame, record));
	vec_at(&history->known_blocks, history->flow.catalog.blocks.count - 1);
	for (struct flow_item item; flow_next(&history->flow, &item);) {
		const struct mark *mark = item.mark;

		if (!item.track->lead_in && mark)
			take_mark(history, item.track, mark);
		else if (!item.track->lead_in)
			take_steps(history, &item);
		if (mark && mark->kind == MARK_CONTEXT)
			set_thread(history, mark->source, (uint32_t)mark->value,
				   (int32_t)(mark->value >> 32));
	}
	return NULL;
}

/*
 * A thread that took an exception and never ran again stands at its location: a crash, or a wait.
 */
void history_finish(struct flow_history *history)
{
	for (uint32_t index = 0; index < history->threads.count; index++) {
		struct history_thread *thread = history_thread(history, index);

		if (!thread->stop_frame)
			continue;

		struct history_block_key key = history_block(history, thread->stop_block)->key;

		key.code_digest = key.size = 0;
		thread->final = history->step_blocks.count;
		add_step(history, index, thread->stop_frame,
			 (uint32_t)table_index(&history->blocks, &key));
	}
}

void history_free(struct flow_history *history)
{
	stacks_free(&history->stacks);
	flow_reader_free(&history->flow);
	paged_free(&history->step_blocks);
	paged_free(&history->step_threads);
	paged_free(&history->step_frames);
	paged_free(&history->frames);
	spill_free(&history->spill);
	table_each(struct history_thread, thread, &history->threads)
		vec_free(&thread->pages);
	table_free(&history->blocks);
	table_free(&history->mappings);
	table_free(&history->threads);
	table_free(&history->uses);
	table_free(&history->symbols);
	names_free(&history->comms);
	vec_free(&history->code);
	vec_free(&history->roots);
	vec_free(&history->known_blocks);
	vec_free(&history->running);
	free(history->recent);
}

const struct error *history_failure(const struct flow_history *history)
{
	return history->step_blocks.error ?: history->step_threads.error ?: history->step_frames.error ?: history->frames.error;
}

uint32_t history_frame_at(struct flow_history *history, uint64_t step)
{
	return load32(paged_at(&history->step_frames, step));
}

struct history_frame history_frame(struct flow_history *history, uint32_t id)
{
	if (id & ROOT && (id & ~ROOT) < history->roots.count)
		return history->roots.items[id & ~ROOT];
	if (!id || id & ROOT || id > history->frames.count)
		return (struct history_frame){ 0 };
	return *(const struct history_frame *)paged_at(&history->frames, id - 1);
}

uint64_t history_seek(struct flow_history *history, uint32_t thread, uint64_t step, bool forward)
{
	const uint32_t *pages = history_thread(history, thread)->pages.items;
	size_t count = history_thread(history, thread)->pages.count;
	uint64_t stride = forward ? 1 : UINT64_MAX, total = history->step_threads.count;

	if (step >= total)
		return NO_STEP;

	/*
	 * Going back from index 0 wraps to a number that is not below `count`, and so ends the
	 * loop.
	 */
	size_t index =
		PARTITION_POINT(i, count, pages[i] < step / PAGE_ITEMS + !forward) - !forward;

	for (; index < count; index += stride) {
		uint64_t first = (uint64_t)pages[index] * PAGE_ITEMS,
			 size = MIN(PAGE_ITEMS, total - first);
		const uint32_t *threads = paged_at(&history->step_threads, first);

		for (uint64_t i = MIN(subtract_saturating(step, first), size - 1); i < size;
		     i += stride)
			if (threads[i] == thread)
				return first + i;
	}
	return NO_STEP;
}

uint32_t history_instruction_end(const struct flow_history *history,
				 const struct history_block *block, uint32_t at)
{
	const uint8_t *code = block->key.code_digest ? history->code.items + block->code : NULL;

	return at + instruction_size(block->key.isa, code ? code + at : NULL, block->key.size - at);
}

uint32_t history_instruction_start(const struct flow_history *history,
				   const struct history_block *block, uint32_t at)
{
	uint32_t start = 0;

	if (block->key.isa != ISA_T32 || !block->key.code_digest)
		return at - at % history_instruction_end(history, block, 0);
	for (uint32_t end; (end = history_instruction_end(history, block, start)) <= at;)
		start = end;
	return start;
}
