/* The table of functions, by the instructions that ran in each. */
#include "profile/formats.h"

#include "base/text.h"

#define MAX_BINARY_COLUMN 32

struct top_row {
	const struct profile_function *function;
	const char *binary;
	size_t rank; /* in the profile's order, which settles ties */
};

static int compare_rows(const void *left, const void *right)
{
	const struct top_row *a = left, *b = right;

	return COMPARE(b->function->instructions, a->function->instructions)
		       ?: COMPARE(a->rank, b->rank);
}

static void write_row(struct output *out, const struct top_row *row, double total, int width)
{
	const struct profile_function *function = row->function;
	autofree char *binary = text_printable(row->binary);
	autofree char *name = text_printable(*function->name ? function->name : "[unknown]");

	output_printf(out, "%14" PRIu64 " %6.2f%% %12" PRIu64 "  %-*s  %s\n",
		      function->instructions, 100 * (double)function->instructions / total,
		      function_calls(function), width, binary, name);
}

void profile_write_top(struct output *out, const binary_vec *binaries)
{
	VEC(struct top_row) rows = { 0 };
	size_t width = strlen("binary");
	double total = 0;

	vec_each(binary, binaries) {
		const char *name = basename(binary_path(*binary));

		table_each(const struct profile_function, function, &(*binary)->functions) {
			struct top_row row = { function, name, rows.count };

			if (!function->instructions)
				continue;
			vec_push(&rows, row);
			total += (double)function->instructions;
			width = MAX(width, strnlen(name, MAX_BINARY_COLUMN));
		}
	}
	vec_sort(&rows, compare_rows);
	output_printf(out, "%14s %7s %12s  %-*s  %s\n", "instructions", "share", "calls",
		      (int)width, "binary", "function");
	vec_each(row, &rows)
		write_row(out, row, total, (int)width);
	vec_free(&rows);
}
