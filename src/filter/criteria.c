#include "filter/criteria.h"

#include "base/text.h"
#include "stream/record.h"

static bool parse_decimal(const char *text, uint64_t *value)
{
	/* perf script pads CPU numbers with zeros, which are no sign of octal. */
	while (text[0] == '0' && text[1])
		text++;
	return parse_number(text, value) && *value <= INT32_MAX;
}

bool parse_numbers(const char *text, interval_list *list)
{
	autofree char *copy = xstrdup(text);

	for (char *rest = copy, *last; (last = strsep(&rest, ","));) {
		const char *first = strsep(&last, "-");
		struct interval numbers;

		if (!parse_decimal(first, &numbers.first) ||
		    !parse_decimal(last ?: first, &numbers.last) || numbers.first > numbers.last)
			return false;
		vec_push(list, numbers);
	}
	return true;
}

bool parse_times(const char *text, interval_list *list)
{
	autofree char *copy = xstrdup(text);

	for (char *rest = copy, *stop; (stop = strsep(&rest, " "));) {
		const char *start = strsep(&stop, ",");
		struct interval times = { 0, UINT64_MAX };

		if (!stop || (*start && !parse_time(start, &times.first)) ||
		    (*stop && !parse_time(stop, &times.last)) || times.first > times.last)
			return false;
		vec_push(list, times);
	}
	return true;
}

static size_t name_length(const char *text)
{
	size_t length = 0;

	for (int depth = 0; text[length] && (text[length] != ',' || depth > 0); length++)
		depth += !!strchr("(<", text[length]) - !!strchr(")>", text[length]);
	return length;
}

bool parse_names(const char *text, name_list *list)
{
	do {
		size_t length = name_length(text);

		if (!length)
			return false;
		vec_push(list, must_have(strndup(text, length)));
		text += length;
	} while (*text++);
	return true;
}

static void free_names(name_list *list)
{
	vec_each(name, list)
		free(*name);
	vec_free(list);
}

void criteria_free(struct criteria *criteria)
{
	vec_free(&criteria->cpus);
	vec_free(&criteria->pids);
	vec_free(&criteria->tids);
	vec_free(&criteria->times);
	free_names(&criteria->comms);
	free_names(&criteria->binaries);
	free_names(&criteria->symbols);
}

uint32_t criteria_needs(const struct criteria *criteria)
{
	if (criteria->symbols.count)
		return STAGE_SYMBOLIZE;
	if (criteria->pids.count || criteria->tids.count || criteria->times.count ||
	    criteria->comms.count || criteria->binaries.count || criteria->user ||
	    criteria->kernel || criteria->last)
		return STAGE_DECODE;
	return 0;
}

static bool accepts(const interval_list *list, uint64_t value)
{
	for (size_t i = 0; i < list->count; i++)
		if (value >= list->items[i].first && value <= list->items[i].last)
			return true;
	return !list->count;
}

static bool accepts_name(const name_list *list, const char *name)
{
	for (size_t i = 0; i < list->count; i++)
		if (strcmp(name, list->items[i]) == 0)
			return true;
	return !list->count;
}

bool wants_cpu(const struct criteria *criteria, int32_t cpu)
{
	return accepts(&criteria->cpus, (uint32_t)cpu);
}

bool wants_time(const struct criteria *criteria, uint64_t time)
{
	return accepts(&criteria->times, time);
}

bool wants_track(const struct criteria *criteria, const struct catalog *catalog,
		 const struct track *track)
{
	return wants_cpu(criteria, catalog->sources.items[track->source].cpu) &&
	       accepts(&criteria->pids, (uint32_t)track->pid) &&
	       accepts(&criteria->tids, (uint32_t)track->tid) &&
	       accepts_name(&criteria->comms, catalog->tasks.items[track->task].comm);
}

static bool wants_image(const struct criteria *criteria, const struct image_record *image)
{
	autofree char *name = image_name(image);

	return accepts_name(&criteria->binaries, name) ||
	       accepts_name(&criteria->binaries, basename(name));
}

bool wants_block(const struct criteria *criteria, const struct catalog *catalog,
		 const struct block *block)
{
	if (!wants_image(criteria, &catalog->images.items[block->image]))
		return false;
	for (size_t i = 0; i < block->span_count; i++) {
		const struct span *span = &catalog->spans.items[block->first_span + i];
		const struct symbol_record *symbol = &catalog->symbols.items[span->symbol];

		if (accepts_name(&criteria->symbols, symbol->name) ||
		    accepts_name(&criteria->symbols, symbol->linkage_name))
			return true;
	}
	return !criteria->symbols.count;
}

bool wants_mode(const struct criteria *criteria, const struct catalog *catalog, uint8_t context,
		const struct block *block)
{
	unsigned kind = catalog->images.items[block->image].kind;
	bool in_kernel = context & CONTEXT_LEVEL_KNOWN
				 ? context & CONTEXT_LEVEL
				 : kind == IMAGE_KERNEL || kind == IMAGE_MODULE;

	return criteria->user == criteria->kernel || in_kernel == criteria->kernel;
}
