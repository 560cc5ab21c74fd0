/*
 * Coverage, as geninfo(1) describes it. Within a function, a line ran as often as its most frequent
 * instruction; its copies in several functions and binaries add up.
 */
#include "profile/formats.h"

#include "base/text.h"

/* From this offset to the next level's, each instruction ran `count` times. */
struct level {
	uint64_t offset, count;
};

typedef VEC(struct level) level_vec;

/* In the order of a file's section. */
enum fact_kind {
	FACT_FUNCTION,
	FACT_BRANCH,
	FACT_LINE
};

struct fact {
	struct profile_line line;
	enum fact_kind kind;
	const char *name; /* of a function; otherwise "" */
	size_t rank;	  /* keeps a line's branches in the order of their code */
	uint64_t count, untaken;
	bool ran; /* of a function: some of its own code did */
};

typedef VEC(struct fact) fact_vec;

struct line_copy {
	struct copy_key {
		struct profile_line line;
		size_t function;
	} key;
	uint64_t count;
};

/* How many of a sorted table's entries begin at or before an offset, which is their first word. */
static size_t entries_up_to(const struct table *table, uint64_t offset)
{
	const char *entries = table->entries;

	return PARTITION_POINT(i, table->count, load64(entries + i * table->entry_size) <= offset);
}

static int compare_levels(const void *a, const void *b)
{
	return COMPARE(((const struct level *)a)->offset, ((const struct level *)b)->offset);
}

static level_vec levels_of(const struct profile_binary *binary)
{
	level_vec changes = { 0 }, levels = { 0 };

	table_each(const struct counts_range, range, &binary->ranges) {
		vec_push(&changes, (struct level){ range->first, range->count });
		vec_push(&changes, (struct level){ range->last + 1, -range->count });
	}
	vec_sort(&changes, compare_levels);
	vec_push(&levels, (struct level){ 0 });
	vec_each(change, &changes) {
		struct level next = { change->offset, vec_last(&levels)->count };

		if (vec_last(&levels)->offset != change->offset)
			vec_push(&levels, next);
		vec_last(&levels)->count += change->count;
	}
	vec_free(&changes);
	return levels;
}

static uint64_t highest_count(const level_vec *levels, const struct profile_row *row)
{
	size_t at = PARTITION_POINT(i, levels->count, levels->items[i].offset <= row->offset);
	uint64_t highest = levels->items[at - 1].count;

	for (; at < levels->count && levels->items[at].offset - row->offset < row->size; at++)
		highest = MAX(highest, levels->items[at].count);
	return highest;
}

static void count_copy(struct table *copies, struct copy_key key, uint64_t count)
{
	struct line_copy *copy = table_get(copies, &key);

	copy->count = MAX(copy->count, count);
}

static void gather_lines(fact_vec *facts, const struct profile_binary *binary)
{
	struct table copies = TABLE(struct line_copy, key);
	level_vec levels = levels_of(binary);

	table_each(const struct profile_row, row, &binary->rows)
		count_copy(&copies,
			   (struct copy_key){ row->line,
					      entries_up_to(&binary->functions, row->offset) },
			   highest_count(&levels, row));
	/* A function's first line has no row if all the code there was inlined from elsewhere. */
	table_each(const struct profile_function, function, &binary->functions)
		if (function->line.file && function_calls(function))
			count_copy(&copies,
				   (struct copy_key){ function->line,
						      entries_up_to(&binary->functions,
								    function->key.offset) },
				   function_calls(function));
	table_each(const struct line_copy, copy, &copies)
		vec_push(facts,
			 (struct fact){ copy->key.line, FACT_LINE, "", .count = copy->count });
	table_free(&copies);
	vec_free(&levels);
}

static void gather_functions(fact_vec *facts, const struct profile_binary *binary)
{
	table_each(const struct profile_function, function, &binary->functions)
		if (function->line.file)
			vec_push(facts, (struct fact){ function->line, FACT_FUNCTION,
						       function->key.linkage_name,
						       .count = function_calls(function),
						       .ran = function->instructions });
}

static void gather_branches(fact_vec *facts, const struct profile_binary *binary)
{
	const struct profile_row *rows = binary->rows.entries;

	table_each(const struct counts_condition, condition, &binary->conditions) {
		size_t after = entries_up_to(&binary->rows, condition->offset);

		if (!after || condition->offset - rows[after - 1].offset >= rows[after - 1].size)
			continue;

		struct fact fact = {
			rows[after - 1].line, FACT_BRANCH,	"",
			facts->count + 1,     condition->taken, .untaken = condition->untaken
		};

		vec_push(facts, fact);
	}
}

/* Facts that compare equal are about one thing. A function is known by its name alone. */
static int compare_facts(const void *left, const void *right)
{
	const struct fact *a = left, *b = right;

	if (a->line.file != b->line.file)
		return strcmp(a->line.file, b->line.file);
	if (a->kind != b->kind)
		return COMPARE(a->kind, b->kind);
	if (a->kind == FACT_FUNCTION)
		return strcmp(a->name, b->name);
	return COMPARE(a->line.number, b->line.number) ?: COMPARE(a->rank, b->rank);
}

static void merge_facts(fact_vec *facts)
{
	size_t count = 0;

	vec_sort(facts, compare_facts);
	vec_each(fact, facts) {
		if (!count || compare_facts(&facts->items[count - 1], fact) != 0) {
			facts->items[count++] = *fact;
			continue;
		}

		struct fact *kept = &facts->items[count - 1];

		kept->count += fact->count;
		kept->ran |= fact->ran;
		kept->line.number = MIN(kept->line.number, fact->line.number);
	}
	facts->count = count;
}

static int compare_starts(const void *left, const void *right)
{
	const struct fact *a = left, *b = right;

	return COMPARE(a->line.number, b->line.number) ?: strcmp(a->name, b->name);
}

/* The functions that begin on one line, and the count of the first of their lines that ran. */
static void settle_functions(struct fact *first, const struct fact *end, uint64_t line_count)
{
	bool any_hit = false;

	for (struct fact *function = first; function < end; function++) {
		if (!line_count)
			function->count = 0;
		else if (!function->count && function->ran)
			function->count = line_count;
		any_hit |= function->count > 0;
	}
	if (!any_hit)
		first->count = line_count;
}

/*
 * genhtml 2 takes a function to reach to the next one, and demands that it is hit just if one of
 * those lines is. One that ran only inlined, or whose start the trace missed, has no calls to show.
 */
static void agree_with_lines(struct fact *first, const struct fact *end)
{
	struct fact *stop = first;

	while (stop < end && stop->kind == FACT_FUNCTION)
		stop++;
	qsort(first, (size_t)(stop - first), sizeof(*first), compare_starts);

	const struct fact *line = stop;

	for (struct fact *next = first; first < stop; first = next) {
		while (next < stop && next->line.number == first->line.number)
			next++;
		while (line < end && (line->kind != FACT_LINE || !line->count ||
				      line->line.number < first->line.number))
			line++;

		bool is_own = line < end && (next == stop || line->line.number < next->line.number);

		settle_functions(first, next, is_own ? line->count : 0);
	}
}

/* Each of these writes the facts of its kind that come next, and returns the first of another. */
static const struct fact *write_functions(struct output *out, const struct fact *first,
					  const struct fact *end)
{
	const struct fact *stop = first;
	size_t hit = 0;

	for (; stop < end && stop->kind == FACT_FUNCTION; stop++) {
		autofree char *name = text_printable(stop->name);

		output_printf(out, "FN:%" PRIu64 ",%s\n", stop->line.number, name);
	}
	for (const struct fact *fact = first; fact < stop; fact++) {
		autofree char *name = text_printable(fact->name);

		output_printf(out, "FNDA:%" PRIu64 ",%s\n", fact->count, name);
		hit += fact->count > 0;
	}
	output_printf(out, "FNF:%td\nFNH:%zu\n", stop - first, hit);
	return stop;
}

static const struct fact *write_branches(struct output *out, const struct fact *first,
					 const struct fact *end)
{
	const struct fact *fact = first;
	size_t hit = 0;

	for (size_t block = 0; fact < end && fact->kind == FACT_BRANCH; fact++, block++) {
		const uint64_t ways[] = { fact->untaken, fact->count };

		if (fact > first && fact[-1].line.number != fact->line.number)
			block = 0;
		for (size_t way = 0; way < ARRAY_SIZE(ways); way++) {
			output_printf(out, "BRDA:%" PRIu64 ",%zu,%zu,", fact->line.number, block,
				      way);
			if (fact->count || fact->untaken)
				output_printf(out, "%" PRIu64 "\n", ways[way]);
			else
				output_printf(out, "-\n");
			hit += ways[way] > 0;
		}
	}
	output_printf(out, "BRF:%td\nBRH:%zu\n", 2 * (fact - first), hit);
	return fact;
}

static void write_lines(struct output *out, const struct fact *first, const struct fact *end)
{
	size_t hit = 0;

	for (const struct fact *fact = first; fact < end; fact++) {
		output_printf(out, "DA:%" PRIu64 ",%" PRIu64 "\n", fact->line.number, fact->count);
		hit += fact->count > 0;
	}
	output_printf(out, "LF:%td\nLH:%zu\n", end - first, hit);
}

static void write_file(struct output *out, const struct fact *first, const struct fact *end)
{
	autofree char *file = text_printable(first->line.file);

	output_printf(out, "TN:\nSF:%s\n", file);
	write_lines(out, write_branches(out, write_functions(out, first, end), end), end);
	output_printf(out, "end_of_record\n");
}

void profile_write_lcov(struct output *out, const binary_vec *binaries)
{
	fact_vec facts = { 0 };

	vec_each(binary, binaries) {
		gather_functions(&facts, *binary);
		gather_branches(&facts, *binary);
		gather_lines(&facts, *binary);
	}
	merge_facts(&facts);
	for (size_t first = 0, end = 0; first < facts.count; first = end) {
		while (end < facts.count &&
		       facts.items[end].line.file == facts.items[first].line.file)
			end++;
		agree_with_lines(facts.items + first, facts.items + end);
		write_file(out, facts.items + first, facts.items + end);
	}
	vec_free(&facts);
}
