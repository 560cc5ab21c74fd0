#include "flow/stack_frames.h"

void stack_abandon(struct stacks *stacks, struct stack *stack, size_t count)
{
	while (stack->frames.count > count)
		frame_pop(stacks, stack, false);
}

void stack_finish_return(struct stacks *stacks, struct stack *stack)
{
	if (stack->pending.flags != BRANCH_RETURN || !stack->frames.count ||
	    stack->frames.items[base_index(stack)].origin == ENTRY_EXCEPTION)
		return;
	frames_unwind(&(struct arrival){ stacks, stack, NULL }, base_index(stack));
	stack->pending.flags = BRANCH_UNSEEN;
	stack->next_address = 0;
}

/* Readies a frame that shares the machine's innermost one. */
static struct stack_frame *share_frame(const struct arrival *at)
{
	struct stack_frame *frame = vec_reserve(&at->stack->frames, 1);

	frame->return_address = 0;
	frame->caller = (struct place){ 0 };
	frame->depth = frame[-1].depth;
	frame->origin = ENTRY_JUMP;
	frame->level = frame[-1].level;
	return frame;
}

void frames_replace(const struct arrival *at, size_t index, enum entry entry)
{
	frames_unwind(at, index);
	frame_enter(at, entry, site_function(at), 0,
		    entry == ENTRY_JUMP && at->site->starts_symbol);
}

/*
 * A PLT's stubs, its header, which has no symbol, and the dynamic linker only lead to a function.
 */
static bool is_linkage(const struct arrival *at, const struct stack_frame *frame)
{
	const struct stack_function *from = function_at(at->stacks->functions, frame->function);
	const struct stack_function *to = function_at(at->stacks->functions, at->site->function);

	return from->is_stub || (from->key.binary != to->key.binary &&
				 (from->in_linker ||
				  (frame->entry == ENTRY_JUMP && scope_is_unnamed(frame->scope))));
}

/* Flow is in another function, and no call or return took it there. */
static void jump(const struct arrival *at, bool begins)
{
	struct stack *stack = at->stack;
	size_t index = function_index(stack);
	bool keeps_caller = at->stacks->tail_calls && at->site->starts_symbol &&
			    stack->frames.count < STACK_MAX_DEPTH &&
			    !is_linkage(at, &stack->frames.items[index]);

	/* Functions that call one another in a circle must not pile up. */
	for (size_t i = base_index(stack); i < index; i++) {
		if (stack->frames.items[i].scope != at->site->scope)
			continue;
		if (!at->site->starts_symbol) {
			frames_unwind(at, i + 1);
			return;
		}
		index = i;
		keeps_caller = false;
	}
	if (keeps_caller)
		share_frame(at)->caller = pending_origin(stack);
	else
		frames_unwind(at, index);
	frame_enter(at, ENTRY_JUMP, site_function(at), 0, begins);
}

static struct chain_key chain_at(const struct arrival *at, uint32_t id)
{
	return ((const struct stack_chain *)at->stacks->chains.entries)[id - 1].key;
}

/* A chain's ID is greater than those of the chains around it. */
static void enter_chain(const struct arrival *at, uint32_t id)
{
	while (top_frame(at)->chain > id)
		frame_pop(at->stacks, at->stack, true);
	if (top_frame(at)->chain == id)
		return;

	struct chain_key chain = chain_at(at, id);

	enter_chain(at, chain.outer);
	share_frame(at);
	frame_enter(at, chain.entry, chain.function, id, false);
}

void frames_settle(const struct arrival *at, bool begins)
{
	if (top_frame(at)->scope != at->site->scope)
		jump(at, begins);
	if (top_frame(at)->chain != at->site->chain)
		enter_chain(at, at->site->chain);
}

void stack_restore(struct stacks *stacks, struct stack *stack, struct stack_site *site,
		   struct stack_site *caller, const struct mark *mark)
{
	const struct arrival at = { stacks, stack, site };
	bool begins = mark->number & FRAME_MARK_BEGINS;

	stack->pending.from = (struct place){ 0 };
	stack->next_address = 0;
	if (caller) {
		stack->pending.from =
			(struct place){ caller->block, caller->size - caller->last_size, NULL };
		stack->next_address = caller->address + caller->size;
		if (stack->frames.count)
			frames_settle(&(struct arrival){ stacks, stack, caller }, false);
	}
	if (mark->detail == ENTRY_JUMP && stack->frames.count) {
		frames_settle(&at, begins);
		return;
	}
	frame_open(&at, mark->detail)->level =
		mark->number >> FRAME_MARK_LEVEL_SHIFT & CONTEXT_LEVEL;
	frame_enter(&at, begins ? mark->detail : ENTRY_UNKNOWN, site_function(&at), 0, begins);
}
