#include "image/jit/perf_map.h"

#define MAX_PERF_MAP (96 * MIB)

size_t perf_map_read(struct symbols *symbols, const struct binary *file)
{
	char *text = binary_text(file, MAX_PERF_MAP);
	size_t size = strlen(text);

	if (size == MAX_PERF_MAP)
		warn_user("%s: only its first %zu MiB are read", file->name, MAX_PERF_MAP / MIB);
	vec_push(&symbols->strings, text);
	for (char *line; (line = strsep(&text, "\n"));) {
		struct symbol symbol = { .address = strtoull(line, &line, 16) };

		symbol.size = strtoull(line, &line, 16);
		line += strspn(line, " \t");
		symbol.name = strsep(&line, "\r");
		if (!*symbol.name)
			continue;
		ranges_add(&symbols->ranges, symbol.address,
			   add_saturating(symbol.address, symbol.size), symbols->all.count);
		vec_push(&symbols->all, symbol);
	}
	ranges_index(&symbols->ranges);
	return size;
}
