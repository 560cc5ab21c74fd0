/*
 * A tree with a node for each distinct stack, which all threads and streams share, and the weight
 * of what ran in each. It is the `state` of the formats that use it.
 */
#pragma once

#include "calls/calls.h"

/* A node's number is its index. Node 0 is the root, and a parent comes before its children. */
struct stack_node {
	struct stack_node_key {
		uint32_t parent, name_id;
	} key;
	uint32_t function; /* one that has the name */
	uint64_t weight;   /* without its children's */
};

struct stack_tree {
	struct table nodes;
	uint64_t losses; /* gaps, but for filtered ones */

	/* private */
	size_t limit;
	struct stack_shortcut *shortcuts;
};

static inline struct stack_node *stack_node_at(const struct stack_tree *tree, uint32_t number)
{
	return (struct stack_node *)tree->nodes.entries + number;
}

void stack_tree_start(struct calls *calls);
void stack_tree_free(struct stack_tree *tree);

/* These three are a format's visitor; `self` is the struct calls. */
void stack_tree_enter(void *self, struct stack *stack);
void stack_tree_leave(void *self, struct stack *stack);
void stack_tree_mark(void *self, const struct track *track, const struct mark *mark);

/* It has as many nodes as memory is allowed for. */
static inline bool stack_tree_is_full(const struct stack_tree *tree)
{
	return tree->nodes.count > tree->limit;
}

/* Each node's weight with all its descendants', by number. The caller frees it. */
uint64_t *stack_tree_totals(const struct stack_tree *tree);

/*
 * Merges the nodes whose total is less than `least` into their parents; with UINT64_MAX, forgets
 * all weight. Only a format's tidy() may call it.
 */
void stack_tree_prune(struct calls *calls, uint64_t least);

/*
 * The numbers of all nodes but the root: each before its children, and those by name. The caller
 * frees it.
 */
uint32_t *stack_tree_order(const struct calls *calls);
