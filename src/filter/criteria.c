#include "filter/criteria.h"

#include "base/text.h"
#include "image/name.h"

static bool parse_decimal(const char *text, uint64_t *value)
{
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
		vec_push(list, (struct wanted_name){ .name = must_have(strndup(text, length)) });
		text += length;
	} while (*text++);
	return true;
}

bool parse_calls(const char *text, name_list *list)
{
	size_t first = list->count;

	if (!parse_names(text, list))
		return false;
	for (struct wanted_name *call = list->items + first; call < list->items + list->count;
	     call++) {
		char *colon = strrchr(call->name, ':');

		/* Any other colon is part of a C++ name. */
		if (!colon || colon[1] < '0' || colon[1] > '9')
			continue;
		if (colon == call->name || !parse_number(colon + 1, &call->number) || !call->number)
			return false;
		*colon = '\0';
	}
	return true;
}

static bool has_name(const char *wanted, const char *name, const char *linkage_name)
{
	return strcmp(wanted, name) == 0 || strcmp(wanted, linkage_name) == 0;
}

static uint64_t calls_named(const struct functions *functions, const char *name)
{
	for (uint32_t id = 1; id <= functions->entries.count; id++)
		if (has_name(name, function_name(functions, id),
			     function_at(functions, id)->linkage_name))
			return functions_calls(functions, id);
	return 0;
}

static bool warn_of_names(const name_list *list, const char *what)
{
	bool warned = false;

	vec_each(wanted, list) {
		if (!wanted->matched)
			warn_user("no flow matches the %s '%s'", what, wanted->name);
		warned |= !wanted->matched;
	}
	return warned;
}

void criteria_warn(const struct criteria *criteria, const struct functions *functions)
{
	bool warned = warn_of_names(&criteria->comms, "thread name");

	warned |= warn_of_names(&criteria->binaries, "binary");
	warned |= warn_of_names(&criteria->symbols, "function");
	vec_each(call, &criteria->calls) {
		if (!call->matched && call->number)
			warn_user("no flow matches call %" PRIu64 " of '%s', which has %" PRIu64
				  " calls",
				  call->number, call->name, calls_named(functions, call->name));
		else if (!call->matched)
			warn_user("no flow matches a call of '%s'", call->name);
		warned |= !call->matched;
	}
	if (!warned && !criteria->kept_any)
		warn_user("no flow matches the options, so nothing is kept");
}

static void free_names(name_list *list)
{
	vec_each(name, list)
		free(name->name);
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
	free_names(&criteria->calls);
	vec_free(&criteria->called);
}

uint32_t criteria_needs(const struct criteria *criteria)
{
	if (criteria->symbols.count || criteria->calls.count)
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

static bool accepts_name(name_list *list, const char *name, const char *linkage_name)
{
	bool accepted = !list->count;

	vec_each(wanted, list)
		if (has_name(wanted->name, name, linkage_name))
			accepted = wanted->matched = true;
	return accepted;
}

bool wants_cpu(const struct criteria *criteria, int32_t cpu)
{
	return accepts(&criteria->cpus, (uint32_t)cpu);
}

bool wants_time(const struct criteria *criteria, uint64_t time)
{
	return accepts(&criteria->times, time);
}

bool criteria_are_past(const struct criteria *criteria, uint64_t time)
{
	vec_each(span, &criteria->times)
		if (time <= span->last)
			return false;
	return criteria->times.count;
}

bool wants_track(struct criteria *criteria, const struct catalog *catalog,
		 const struct track *track)
{
	return wants_cpu(criteria, catalog->sources.items[track->source].cpu) &&
	       accepts(&criteria->pids, (uint32_t)track->pid) &&
	       accepts(&criteria->tids, (uint32_t)track->tid) &&
	       accepts_name(&criteria->comms, catalog->tasks.items[track->task].comm, "");
}

static bool wants_image(struct criteria *criteria, const struct image_record *image)
{
	bool accepted = !criteria->binaries.count;

	vec_each(wanted, &criteria->binaries)
		if (image_is_named(wanted->name, *image->path ? image->path : "[unknown]",
				   image->build_id))
			accepted = wanted->matched = true;
	return accepted;
}

bool wants_block(struct criteria *criteria, const struct catalog *catalog,
		 const struct block *block)
{
	bool accepted = !criteria->symbols.count;

	for (size_t i = 0; i < block->span_count; i++) {
		const struct span *span = &catalog->spans.items[block->first_span + i];
		const struct symbol_record *symbol = &catalog->symbols.items[span->symbol];
		const struct symbol_record *parent = &catalog->symbols.items[symbol->parent];

		accepted |= accepts_name(&criteria->symbols, symbol->name, symbol->linkage_name);
		accepted |= accepts_name(&criteria->symbols, parent->name, parent->linkage_name);
	}
	return wants_image(criteria, &catalog->images.items[block->image]) && accepted;
}

bool wants_call(struct criteria *criteria, const struct functions *functions,
		const struct stack_frame *frame)
{
	enum {
		NOT_LOOKED_UP,
		NAMED,
		NOT_NAMED
	};
	uint8_t *called = vec_at(&criteria->called, frame->function);
	bool accepted = false;

	if (likely(*called == NOT_NAMED) || frame->entry >= ENTRY_PART)
		return false;
	*called = NOT_NAMED;
	vec_each(call, &criteria->calls) {
		const struct stack_function *function = function_at(functions, frame->function);

		if (!has_name(call->name, function->key.name, function->linkage_name))
			continue;
		*called = NAMED;
		if (!call->number || call->number == frame->number)
			accepted = call->matched = true;
	}
	return accepted;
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
