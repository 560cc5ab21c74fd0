/*
 * Branches, from steps and marks. Flow gives a branch's target only with what comes next, so each
 * source has a branch pending. An exception is a branch of its own, and so are the start and the
 * end of flow.
 */
#pragma once

#include "flow/place.h"

enum branch_kind {
	BRANCH_NONE, /* flow runs straight on, or only starts or stops */
	BRANCH_JUMP,
	BRANCH_CONDITIONAL,
	BRANCH_CALL,
	BRANCH_SYSCALL,
	BRANCH_FAULT,
	BRANCH_INTERRUPT,
	BRANCH_RETURN,
	BRANCH_SYSCALL_RETURN,
	BRANCH_EXCEPTION_RETURN,
};

/* A branch's flags are its kind and these. */
enum {
	BRANCH_KIND = 15,
	BRANCH_STARTS = 1 << 4,
	BRANCH_STOPS = 1 << 5,
	BRANCH_INDIRECT = 1 << 6, /* of a jump or call: its target is in a register */
	BRANCH_FLAGS_END = 1 << 7,
};

/* A source's last instruction, and how flow left it. Keep `from` across a reset. */
struct pending_branch {
	unsigned flags; /* 0 while flow runs straight on; BRANCH_STARTS while it is stopped */
	struct place from;
};

#define PENDING_STOPPED ((struct pending_branch){ .flags = BRANCH_STARTS })

/* A branch whose target is known: the ID of a block or location, or 0 where trace gives none. */
struct completed_branch {
	unsigned flags;
	struct place from;
	uint32_t to;
};

/* The flags of a block's last instruction, when it is taken. */
static inline unsigned block_branch_flags(const struct block *block)
{
	static const uint8_t flags[BLOCK_KIND_COUNT][2] = {
		[BLOCK_PLAIN] = { BRANCH_JUMP, BRANCH_JUMP },
		[BLOCK_JUMP] = { BRANCH_JUMP, BRANCH_CONDITIONAL },
		[BLOCK_CALL] = { BRANCH_CALL, BRANCH_CALL },
		[BLOCK_INDIRECT_JUMP] = { BRANCH_JUMP | BRANCH_INDIRECT,
					  BRANCH_CONDITIONAL | BRANCH_INDIRECT },
		[BLOCK_INDIRECT_CALL] = { BRANCH_CALL | BRANCH_INDIRECT,
					  BRANCH_CALL | BRANCH_INDIRECT },
		[BLOCK_RETURN] = { BRANCH_RETURN, BRANCH_RETURN },
		[BLOCK_EXCEPTION_RETURN] = { BRANCH_EXCEPTION_RETURN, BRANCH_EXCEPTION_RETURN },
	};

	return flags[block->kind][block->flags & BLOCK_CONDITIONAL];
}

static inline unsigned exception_branch_kind(const struct mark *exception)
{
	static const uint8_t kinds[] = { [EXCEPTION_SYSCALL] = BRANCH_SYSCALL,
					 [EXCEPTION_INTERRUPT] = BRANCH_INTERRUPT,
					 [EXCEPTION_FAULT] = BRANCH_FAULT };

	return kinds[exception->detail];
}

static inline bool branch_is_exception(unsigned flags)
{
	return (flags & BRANCH_KIND) >= BRANCH_SYSCALL && (flags & BRANCH_KIND) <= BRANCH_INTERRUPT;
}

/* Only its target tells the return from a system call from that of another exception. */
static inline unsigned branch_flags_at(unsigned flags, const struct block *target)
{
	return unlikely(flags == BRANCH_EXCEPTION_RETURN) && target->flags & BLOCK_AFTER_SYSCALL
		       ? BRANCH_SYSCALL_RETURN
		       : flags;
}

/* Moves to the end of a step. A branch that was pending has that step's block as its target. */
static inline void pending_leave(struct pending_branch *pending, const struct catalog *catalog,
				 uint32_t step)
{
	const struct block *block = &catalog->blocks.items[step_block(step)];

	pending->flags = step_taken(step) * block_branch_flags(block);
	pending->from = (struct place){ step_block(step), block->size - block->last_size, NULL };
}

/* Moves past a mark of any kind. Returns true, and sets `done`, if that completes a branch. */
bool pending_take_mark(struct pending_branch *pending, const struct mark *mark,
		       struct completed_branch *done);
