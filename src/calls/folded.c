/* A tree with a node for each distinct stack, which all threads and streams share. */
#include "calls/calls.h"

#include "base/text.h"

#define CACHE_BITS 15

/* A node's number, which is a frame's tag, is its index plus one. 0 is the root. */
struct node {
	struct node_key {
		const char *name;
		uint64_t parent;
	} key;
	uint64_t instructions;
};

/* Saves naming the function and hashing that, at nearly every call. */
struct shortcut {
	uint32_t parent, function, node;
};

struct folding {
	struct table nodes;
	struct shortcut cache[1 << CACHE_BITS];
};

static struct node *node_at(const struct folding *folding, size_t number)
{
	return (struct node *)folding->nodes.entries + number - 1;
}

static uint32_t child_of(struct folding *folding, uint32_t parent, const char *name)
{
	const struct node *node = table_get(&folding->nodes, &(struct node_key){ name, parent });

	return (uint32_t)(node - node_at(folding, 1)) + 1;
}

static void start(struct calls *calls)
{
	struct folding *folding = calls->state = xcalloc(1, sizeof(*folding));

	folding->nodes = TABLE(struct node, key);
}

static __attribute__((noinline)) void learn(struct calls *calls, struct shortcut *shortcut,
					    uint32_t parent, uint32_t function)
{
	uint32_t node = child_of(calls->state, parent, calls_name(calls, function));

	*shortcut = (struct shortcut){ parent, function, node };
}

static void enter(void *self, struct stack *stack, UNUSED enum entry entry)
{
	struct calls *calls = self;
	struct folding *folding = calls->state;
	struct stack_frame *frame = vec_last(&stack->frames);
	uint32_t parent = stack->frames.count > 1 ? frame[-1].tag : 0;
	uint64_t hash = ((uint64_t)parent << 32 | frame->function) * UINT64_C(0x9e3779b97f4a7c15);
	struct shortcut *known = &folding->cache[hash >> (64 - CACHE_BITS)];

	if (unlikely(known->parent != parent || known->function != frame->function || !known->node))
		learn(calls, known, parent, frame->function);
	frame->tag = known->node;
}

static void leave(void *self, struct stack *stack)
{
	const struct stack_frame *frame = vec_last(&stack->frames);

	node_at(((struct calls *)self)->state, frame->tag)->instructions += frame->instructions;
}

static void no_path(struct calls *calls, uint64_t instructions)
{
	uint32_t node = child_of(calls->state, 0, names_intern(&calls->names, "[unknown]"));

	node_at(calls->state, node)->instructions += instructions;
}

/* The next stream numbers its functions afresh. */
static void end_stream(struct calls *calls)
{
	struct folding *folding = calls->state;

	memset(folding->cache, 0, sizeof(folding->cache));
}

/* A node's children, in the order of their names. */
struct family {
	uint32_t first_child, next_sibling;
};

static int compare_names(const void *a, const void *b, void *folding)
{
	const struct node_key *left = &node_at(folding, *(const uint32_t *)a)->key;
	const struct node_key *right = &node_at(folding, *(const uint32_t *)b)->key;

	return COMPARE(left->parent, right->parent) ?: strcmp(left->name, right->name);
}

static struct family *find_families(struct folding *folding)
{
	uint32_t count = (uint32_t)folding->nodes.count;
	autofree uint32_t *order = xcalloc(count + 1, sizeof(*order));
	struct family *families = xcalloc(count + 1, sizeof(*families));

	for (uint32_t i = 0; i < count; i++)
		order[i] = i + 1;
	qsort_r(order, count, sizeof(*order), compare_names, folding);
	while (count--) {
		struct family *parent = &families[node_at(folding, order[count])->key.parent];

		families[order[count]].next_sibling = parent->first_child;
		parent->first_child = order[count];
	}
	return families;
}

/* Recurses no deeper than a stack can be. */
static void write_children(struct calls *calls, const struct family *families, uint32_t parent,
			   byte_vec *path)
{
	size_t length = path->count;

	for (uint32_t at = families[parent].first_child; at; at = families[at].next_sibling) {
		const struct node *node = node_at(calls->state, at);

		vec_append(path, node->key.name, strlen(node->key.name));
		if (node->instructions) {
			output_write(calls->out, path->items, path->count);
			output_printf(calls->out, " %" PRIu64 "\n", node->instructions);
		}
		vec_push(path, ';');
		write_children(calls, families, at, path);
		path->count = length;
	}
}

static void finish(struct calls *calls)
{
	struct folding *folding = calls->state;
	autofree struct family *families = find_families(folding);
	byte_vec path = { 0 };

	write_children(calls, families, 0, &path);
	vec_free(&path);
	table_free(&folding->nodes);
	free(folding);
}

/* The format has no escapes. Rust's array types hold semicolons. */
static char *spell(const char *name)
{
	char *text = text_printable(name);

	for (char *at = text; (at = strchr(at, ';'));)
		*at = ':';
	return text;
}

const struct calls_format calls_folded = {
	.visitor = { enter, leave },
	.start = start,
	.no_path = no_path,
	.end_stream = end_stream,
	.finish = finish,
	.spell = spell,
};
