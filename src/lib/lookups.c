#include "lib/lookups.h"

#include "base/text.h"
#include "image/name.h"

/* The public structs have no padding, so each is its own key. */
#define SET_OF(type) ((struct table){ .key_size = sizeof(type), .entry_size = sizeof(type) })

void lookups_init(struct lookups *lookups)
{
	*lookups = (struct lookups){ .threads = SET_OF(struct cspipe_thread),
				     .places = SET_OF(struct cspipe_place),
				     .images = SET_OF(struct cspipe_image),
				     .symbols = SET_OF(struct cspipe_symbol),
				     .lines = SET_OF(struct cspipe_line) };
}

void lookups_free(struct lookups *lookups)
{
	table_free(&lookups->threads);
	table_free(&lookups->places);
	table_free(&lookups->images);
	table_free(&lookups->symbols);
	table_free(&lookups->lines);
	names_free(&lookups->names);
	vec_free(&lookups->image_ids);
	vec_free(&lookups->line_ids);
}

void lookups_begin_stream(struct lookups *lookups)
{
	lookups->image_ids.count = lookups->line_ids.count = 0;
}

const void *lookups_entry(const struct table *table, uint32_t id)
{
	return id && id <= table->count ? (char *)table->entries + (id - 1) * table->entry_size
					: NULL;
}

static uint32_t id_of(struct table *table, const void *item)
{
	return (uint32_t)table_index(table, item) + 1;
}

static const char *keep(struct lookups *lookups, const char *name)
{
	return names_intern(&lookups->names, name);
}

uint32_t lookups_thread(struct lookups *lookups, const struct catalog *catalog, uint32_t task,
			int32_t tid)
{
	const struct task_record *record = &catalog->tasks.items[task];

	if (!task && tid == NONE)
		return 0;
	return id_of(&lookups->threads,
		     &(struct cspipe_thread){ record->pid, tid, keep(lookups, record->comm) });
}

static uint32_t image_id(struct lookups *lookups, const struct catalog *catalog, uint32_t id)
{
	const struct image_record *image = &catalog->images.items[id];
	uint32_t *known = vec_at(&lookups->image_ids, id);

	if (id && !*known) {
		autofree char *name = image_name(image);
		autofree char *build_id = text_hex(image->build_id);

		*known = id_of(&lookups->images, &(struct cspipe_image){ keep(lookups, name),
									 keep(lookups, image->file),
									 keep(lookups, build_id) });
	}
	return *known;
}

static uint32_t symbol_id(struct lookups *lookups, const struct catalog *catalog, uint32_t id)
{
	const struct symbol_record *symbol = &catalog->symbols.items[id];

	if (!id)
		return 0;

	struct cspipe_symbol kept = {
		.name = keep(lookups, symbol->name),
		.linkage_name =
			keep(lookups, *symbol->linkage_name ? symbol->linkage_name : symbol->name),
		.offset = symbol->offset,
		.size = symbol->size,
		.image = image_id(lookups, catalog, symbol->image),
	};

	return id_of(&lookups->symbols, &kept);
}

/* A line's caller has a lower ID, so taking them in order needs no recursion. */
static uint32_t line_id(struct lookups *lookups, const struct catalog *catalog, uint32_t id)
{
	vec_at(&lookups->line_ids, 0);
	while (lookups->line_ids.count <= id) {
		const struct line_record *line = &catalog->lines.items[lookups->line_ids.count];
		struct cspipe_line kept = { keep(lookups, line->file),
					    keep(lookups, line->function), line->number,
					    lookups->line_ids.items[line->caller] };

		vec_push(&lookups->line_ids, id_of(&lookups->lines, &kept));
	}
	return lookups->line_ids.items[id];
}

uint32_t lookups_place(struct lookups *lookups, const struct catalog *catalog, struct place place)
{
	if (!place_is_known(place))
		return 0;

	struct site site = place_site(catalog, place);
	struct cspipe_place kept = {
		.offset = site.offset,
		.image = image_id(lookups, catalog, site.image),
		.symbol = symbol_id(lookups, catalog, site.names.symbol),
		.line = line_id(lookups, catalog, site.names.line),
		.size = place_block(catalog, place)->size - place.at,
	};

	return id_of(&lookups->places, &kept);
}
