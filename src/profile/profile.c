#include "profile/profile.h"

#include "base/text.h"
#include "image/name.h"

struct indexed_binary {
	struct binary_key {
		const char *name; /* the build ID in hex, or else the path */
		uint32_t kind, has_build_id;
	} key;
	struct profile_binary *binary;
};

/* A table of a struct whose key is its first `words` words. */
#define WORD_TABLE(type, words)                                                                    \
	((struct table){ .key_size = (words) * sizeof(uint64_t), .entry_size = sizeof(type) })

void profile_init(struct profile *profile)
{
	*profile = (struct profile){ .stages = UINT32_MAX,
				     .has_blocks = true,
				     .index = TABLE(struct indexed_binary, key) };
}

static void free_binary(struct profile_binary *binary)
{
	vec_free(&binary->paths);
	table_free(&binary->ranges);
	table_free(&binary->branches);
	table_free(&binary->conditions);
	table_free(&binary->segments);
	table_free(&binary->functions);
	table_free(&binary->rows);
	table_free(&binary->blocks);
	table_free(&binary->returns);
	free(binary);
}

void profile_free(struct profile *profile)
{
	vec_each(binary, &profile->binaries)
		free_binary(*binary);
	vec_free(&profile->binaries);
	table_free(&profile->index);
	names_free(&profile->names);
}

static struct profile_binary *new_binary(uint8_t kind)
{
	struct profile_binary binary = {
		.kind = kind,
		.ranges = WORD_TABLE(struct counts_range, 2),
		.branches = WORD_TABLE(struct counts_branch, 2),
		.conditions = WORD_TABLE(struct counts_condition, 1),
		.segments = WORD_TABLE(struct counts_segment, 4),
		.functions = TABLE(struct profile_function, key),
		.rows = WORD_TABLE(struct profile_row, 4),
		.blocks = WORD_TABLE(struct counts_range, 2),
		.returns = WORD_TABLE(struct counts_amount, 1),
	};

	return xmemdup(&binary, sizeof(binary));
}

static void add_path(struct profile_binary *binary, const char *path)
{
	vec_each(known, &binary->paths) {
		const char *later = *known;

		if (later == path)
			return;
		if (strcmp(path, later) < 0) {
			*known = path;
			path = later;
		}
	}
	vec_push(&binary->paths, path);
}

struct profile_binary *profile_binary(struct profile *profile, const struct image_record *image)
{
	struct bytes id = image->build_id;

	/* Some recordings pad a short build ID with zeros. */
	while (id.size && !id.data[id.size - 1])
		id.size--;

	autofree char *hex = text_hex(id);
	const char *path = names_intern(&profile->names, *image->path ? image->path : "[unknown]");
	struct binary_key key = { id.size ? names_intern(&profile->names, hex) : path, image->kind,
				  id.size > 0 };
	struct indexed_binary *entry = table_get(&profile->index, &key);

	if (!entry->binary) {
		entry->binary = new_binary(image->kind);
		vec_push(&profile->binaries, entry->binary);
	}

	struct profile_binary *binary = entry->binary;

	if (id.size && (!binary->build_id_size || image->build_id.size < binary->build_id_size)) {
		binary->build_id_size = image->build_id.size;
		memcpy(binary->build_id, id.data, id.size);
	}
	add_path(binary, path);
	return binary;
}

struct profile_function *profile_function(struct profile *profile, struct profile_binary *binary,
					  const struct symbol_record *symbol)
{
	const char *name = names_intern(&profile->names, symbol->name);
	struct profile_function_key key = { symbol->offset, name };

	if (*symbol->linkage_name)
		key.linkage_name = names_intern(&profile->names, symbol->linkage_name);
	else if (!*name)
		key.offset = 0; /* a symbol without a name is as good as none */

	struct profile_function *function = table_get(&binary->functions, &key);

	if (!function->name || strcmp(name, function->name) < 0)
		function->name = name;
	function->size = MAX(function->size, symbol->size);
	return function;
}

static int compare_lines(const struct profile_line *a, const struct profile_line *b)
{
	return strcmp(a->file, b->file) ?: COMPARE(a->number, b->number);
}

void function_set_line(struct profile_function *function, struct profile_line line)
{
	if (line.file && (!function->line.file || compare_lines(&line, &function->line) < 0))
		function->line = line;
}

bool binary_is_named(const struct profile_binary *binary, const char *name)
{
	vec_each(path, &binary->paths)
		if (!name ||
		    image_is_named(name, *path,
				   (struct bytes){ binary->build_id, binary->build_id_size }))
			return true;
	return false;
}

static int compare_words(const void *left, const void *right, void *table)
{
	const uint64_t *a = left, *b = right;

	for (size_t i = 0; i < ((const struct table *)table)->key_size / sizeof(*a); i++)
		if (a[i] != b[i])
			return COMPARE(a[i], b[i]);
	return 0;
}

static int compare_functions(const void *left, const void *right, UNUSED void *table)
{
	const struct profile_function_key *a = left, *b = right;

	return COMPARE(a->offset, b->offset) ?: strcmp(a->linkage_name, b->linkage_name);
}

static int compare_rows(const void *left, const void *right, UNUSED void *table)
{
	const struct profile_row *a = left, *b = right;

	if (a->offset != b->offset)
		return COMPARE(a->offset, b->offset);
	return COMPARE(a->size, b->size) ?: compare_lines(&a->line, &b->line);
}

static int compare_binaries(const void *left, const void *right)
{
	const struct profile_binary *a = *(struct profile_binary *const *)left;
	const struct profile_binary *b = *(struct profile_binary *const *)right;
	int order = strcmp(binary_path(a), binary_path(b));

	if (order)
		return order;
	return memcmp(a->build_id, b->build_id, MAX_BUILD_ID) ?: COMPARE(a->kind, b->kind);
}

static void sort_table(struct table *table, int (*compare)(const void *, const void *, void *))
{
	if (table->count)
		qsort_r(table->entries, table->count, table->entry_size, compare, table);
}

void profile_sort(struct profile *profile)
{
	vec_sort(&profile->binaries, compare_binaries);
	vec_each(binary, &profile->binaries) {
		sort_table(&(*binary)->ranges, compare_words);
		sort_table(&(*binary)->branches, compare_words);
		sort_table(&(*binary)->conditions, compare_words);
		sort_table(&(*binary)->segments, compare_words);
		sort_table(&(*binary)->returns, compare_words);
		sort_table(&(*binary)->functions, compare_functions);
		sort_table(&(*binary)->rows, compare_rows);
		if (!profile->has_blocks)
			table_free(&(*binary)->blocks);
		sort_table(&(*binary)->blocks, compare_words);
	}
}
