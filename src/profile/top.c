/* The table of functions, by what ran in each. */
#include "profile/formats.h"

#include "base/row.h"
#include "base/text.h"

#define MAX_BINARY_COLUMN 32

struct top_row {
	const struct profile_function *function;
	const struct profile_binary *binary;
	uint64_t weight;
	size_t rank; /* in the profile's order, which settles ties */
};

typedef VEC(struct top_row) top_row_vec;

static int compare_rows(const void *left, const void *right)
{
	const struct top_row *a = left, *b = right;

	return COMPARE(b->weight, a->weight) ?: COMPARE(a->rank, b->rank);
}

static top_row_vec sorted_rows(const binary_vec *binaries, enum weight weight)
{
	top_row_vec rows = { 0 };

	vec_each(binary, binaries)
		table_each(const struct profile_function, function, &(*binary)->functions) {
			struct top_row row = { function, *binary,
					       weight ? function->weight : function->instructions,
					       rows.count };

			if (function->instructions || row.weight)
				vec_push(&rows, row);
		}
	vec_sort(&rows, compare_rows);
	return rows;
}

static const char *name_of(const struct top_row *row)
{
	return *row->function->name ? row->function->name : "[unknown]";
}

static void write_json(struct output *out, const top_row_vec *rows, const struct profile *profile)
{
	struct row line = { .json = true };

	vec_each(row, rows) {
		row_begin(&line, "function");
		row_name(&line, "function", name_of(row));
		row_name(&line, "binary", binary_path(row->binary));
		row_unsigned(&line, "calls", function_calls(row->function));
		row_unsigned(&line, "instructions", row->function->instructions);
		if (profile->weight)
			row_unsigned(&line, weight_names[profile->weight], row->weight);
		row_boolean(&line, "exact", !profile_has_losses(profile));
		row_write(&line, out);
	}
	vec_free(&line.text);
}

static void write_table(struct output *out, const top_row_vec *rows, enum weight weight)
{
	size_t width = strlen("binary");
	double total = 0;

	vec_each(row, rows) {
		total += (double)row->weight;
		width = MAX(width, strnlen(basename(binary_path(row->binary)), MAX_BINARY_COLUMN));
	}
	output_printf(out, "%14s %7s %12s  %-*s  %s\n",
		      weight == WEIGHT_TIME ? "nanoseconds" : weight_names[weight], "share",
		      "calls", (int)width, "binary", "function");
	vec_each(row, rows) {
		autofree char *binary = text_printable(basename(binary_path(row->binary)));
		autofree char *name = text_printable(name_of(row));

		output_printf(out, "%14" PRIu64 " %6.2f%% %12" PRIu64 "  %-*s  %s\n", row->weight,
			      row->weight ? 100 * (double)row->weight / total : 0,
			      function_calls(row->function), (int)width, binary, name);
	}
}

void profile_write_top(struct output *out, const binary_vec *binaries,
		       const struct profile *profile, bool json)
{
	top_row_vec rows = sorted_rows(binaries, profile->weight);

	if (json)
		write_json(out, &rows, profile);
	else
		write_table(out, &rows, profile->weight);
	vec_free(&rows);
}
