#include "gdbserver/process.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "gdbserver/symbol_file.h"
#include "image/debug_info.h"
#include "image/elf/sections.h"

/* What a mapping of the history is to this process. */
struct process_mapping {
	bool used;
	uint32_t object; /* its index plus one, or 0 */
};

static bool ran(const struct history_thread *thread)
{
	return thread->last != NO_STEP;
}

static struct error *choose_threads(struct process *process, int32_t pid)
{
	const struct table *threads = &process->history->threads;
	const struct history_thread *all = threads->entries, *last = NULL, *first = NULL;
	uint32_t highest = 0;

	table_each(const struct history_thread, thread, threads)
		if (ran(thread) && (pid == NONE || thread->pid == pid) &&
		    (!last || thread->last > last->last))
			last = thread;
	if (!last)
		return pid == NONE ? error_new("no instruction was decoded; cs-stat says why")
				   : error_new("no instruction ran in process %d", pid);
	table_each(const struct history_thread, thread, threads)
		highest = MAX(highest, (uint32_t)MAX(thread->tid, 0));
	table_each(const struct history_thread, thread, threads) {
		bool shown = ran(thread) && thread->pid == last->pid &&
			     (last->pid <= 0 || thread->key.program == last->key.program);

		vec_push(&process->thread_ids, !shown		 ? 0
					       : thread->tid > 0 ? (uint32_t)thread->tid
								 : ++highest);
		if (shown && (!first || thread->first < first->first))
			first = thread;
	}
	process->first_thread = (uint32_t)((first ?: last) - all);
	process->last_thread = (uint32_t)(last - all);
	return NULL;
}

/* 32-bit code, if the last thread ran any, comes before the 64-bit kernel that it ran under. */
static enum architecture choose_architecture(const struct process *process)
{
	struct flow_history *history = process->history;
	const struct history_thread *thread = history_thread(history, process->last_thread);
	bool is_32_bit = history_block_at(history, thread->last)->key.isa != ISA_A64;

	table_each(const struct history_block, block, &history->blocks)
		is_32_bit |=
			block->key.isa != ISA_A64 && block->key.size && thread->pid > 0 &&
			table_find(&history->uses, &(struct history_use_key){ process->last_thread,
									      block->key.mapping });
	if (history->flow.catalog.sources.items[thread->source].profile == PROFILE_M && is_32_bit)
		return ARCHITECTURE_ARM_M;
	return is_32_bit ? ARCHITECTURE_ARM : ARCHITECTURE_AARCH64;
}

static struct debug_info *image_of(struct process *process, uint64_t id)
{
	struct debug_info **info = vec_at(&process->images, id);

	return *info = *info
			       ?: debug_info_open(process->files,
						  &process->history->flow.catalog.images.items[id]);
}

/* A path in a folder of its own, whose last part is that of `name`, in harmless characters. */
static struct error *new_path(struct process *process, const char *name, char **path)
{
	if (!process->folder) {
		autofree char *folder =
			xasprintf("%s/cs-gdb.XXXXXX", file_temporary_directory(NULL));

		if (!mkdtemp(folder) || !(process->folder = realpath(folder, NULL)))
			return error_system("cannot make a folder in %s",
					    file_temporary_directory(NULL));
		vec_push(&process->made, process->folder);
	}

	char *folder = xasprintf("%s/%zu", process->folder, process->made.count);

	vec_push(&process->made, folder);
	*path = xasprintf("%s/%s%.100s", folder, strchr(".", *basename(name)) ? "_" : "",
			  basename(name));
	for (char *at = *path + strlen(folder) + 1; *at; at++)
		if (!strchr("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.+-",
			    *at))
			*at = '_';
	vec_push(&process->made, xstrdup(*path));
	return mkdir(folder, S_IRWXU) ? error_system("cannot make %s", folder) : NULL;
}

static struct error *write_file(struct process *process, const char *name, struct bytes bytes,
				char **path)
{
	struct output out;

	TRY(new_path(process, name, path));
	TRY(output_open(&out, *path));
	output_write(&out, bytes.data, bytes.size);
	return output_close(&out, true);
}

/* gdb prints paths as they are, so one that is not plain text is copied like an embedded file. */
static struct error *path_for_gdb(struct process *process, const struct binary *file,
				  const char *name, char **path)
{
	autofree char *printable = text_printable(file->name);

	if (!file->on_disk || *file->name != '/' || strcmp(printable, file->name) != 0)
		return write_file(process, name, file->bytes, path);
	*path = xstrdup(file->name);
	return NULL;
}

static bool suits_gdb(const struct process *process, const struct binary *file)
{
	return file && (file->type == ET_EXEC || file->type == ET_DYN || file->type == ET_REL) &&
	       (file->machine == EM_AARCH64) == (process->architecture == ARCHITECTURE_AARCH64);
}

/* A module has no segments: each of its sections has a place of its own, or none. */
static void place_object(struct object *object, const struct debug_info *info)
{
	const struct binary *file = debug_info_file(info);
	image_segment_vec segments = { 0 };

	debug_info_segments(info, &segments);
	object->address = file->first_address + object->bias;
	object->low = UINT64_MAX;
	vec_each(segment, &segments) {
		object->low = MIN(object->low, segment->address + object->bias);
		object->high = MAX(object->high, segment->address + segment->size + object->bias);
	}
	section_each(section, file->elf) {
		GElf_Shdr header = section_header(section);

		if (file->type != ET_REL || !(header.sh_flags & SHF_ALLOC))
			continue;
		vec_push(&object->sections, 0);
		vec_each(segment, &segments)
			if (segment->file_offset == header.sh_offset &&
			    segment->size == header.sh_size)
				*vec_last(&object->sections) = segment->address + object->bias;
	}
	vec_free(&segments);
}

static struct error *add_use(struct process *process, const struct history_use *use)
{
	const struct history_mapping *mapping = history_mapping(process->history, use->key.mapping);
	struct process_mapping *own = &process->mappings.items[use->key.mapping];
	uint32_t image = (uint32_t)mapping->key.image;
	const struct debug_info *info = image_of(process, image);
	const struct binary *file = debug_info_file(info),
			    *debug_file = debug_info_debug_file(info);
	const char *name = process->history->flow.catalog.images.items[image].path;
	uint64_t linked;

	own->used = true;
	if (!suits_gdb(process, file) ||
	    !debug_info_address(info, mapping->low - mapping->key.shift, &linked))
		return NULL;

	uint64_t bias = mapping->low - linked;
	size_t index = 0;

	while (index < process->objects.count && (process->objects.items[index].image != image ||
						  process->objects.items[index].bias != bias))
		index++;
	own->object = (uint32_t)index + 1;

	struct object *object = vec_at(&process->objects, index);

	if (!object->path) {
		*object = (struct object){ .image = image, .bias = bias };
		place_object(object, info);
		TRY(path_for_gdb(process, file, name, &object->path));
		if (debug_file)
			TRY(path_for_gdb(process, debug_file, name, &object->debug_path));
	}
	object->last_use = MAX(object->last_use, use->last);
	return NULL;
}

static bool overlap(const struct object *a, const struct object *b)
{
	return a != b && a->low < b->high && b->low < a->high;
}

void process_load(struct process *process, struct object *object)
{
	vec_each(other, &process->objects)
		other->loaded &= !overlap(object, other);
	object->loaded = true;
}

/* Of the objects that share addresses, the last to be used is loaded. The program shares none. */
static void arrange_objects(struct process *process)
{
	const struct image_record *images = process->history->flow.catalog.images.items;
	int best = 0;

	vec_each(object, &process->objects) {
		const struct image_record *image = &images[object->image];
		bool is_library = *image->path == '[' || image->kind == IMAGE_MODULE ||
				  strstr(basename(image->path), ".so");
		int rank = image->kind == IMAGE_KERNEL ? 1 : is_library ? 0 : 2;

		object->loaded = true;
		vec_each(other, &process->objects) {
			object->loaded &=
				!overlap(object, other) || other->last_use <= object->last_use;
			rank *= !overlap(object, other);
		}
		if (rank > best) {
			best = rank;
			process->program = object;
		}
	}
}

/* Lists the symbols that ran in an object, given as its index plus one; or with 0, in none. */
static void list_symbols(const struct process *process, uint32_t object, struct symbol_file *file)
{
	const struct flow_history *history = process->history;
	uint64_t bias = object ? process->objects.items[object - 1].bias : 0;

	file->is_64_bit = process->architecture == ARCHITECTURE_AARCH64;
	table_each(const struct history_symbol, entry, &history->symbols) {
		const struct symbol_record *symbol =
			&history->flow.catalog.symbols.items[entry->key.symbol];
		const struct process_mapping *own = &process->mappings.items[entry->key.mapping];
		struct named_code code = {
			.name = *symbol->linkage_name ? symbol->linkage_name : symbol->name,
			.address = symbol->offset +
				   history_mapping(history, entry->key.mapping)->key.shift - bias,
			.size = symbol->size,
			.image = symbol->image,
			.thumb = entry->thumb,
		};

		if (*code.name && own->used && own->object == object &&
		    (file->is_64_bit || code.address <= UINT32_MAX))
			vec_push(&file->symbols, code);
	}
}

/* Frees the file. */
static struct error *write_symbols(struct process *process, struct symbol_file *file,
				   const char *name, char **path)
{
	symbol_file_make(file);

	struct error *error = write_file(
		process, name, (struct bytes){ file->bytes.items, file->bytes.count }, path);

	symbol_file_free(file);
	return error;
}

/*
 * gdb cannot step through a function that it cannot delimit. So a stripped file gets a debug file,
 * with its own sections and the stream's symbols.
 */
static struct error *name_stripped(struct process *process, struct object *object)
{
	const struct binary *binary = debug_info_file(image_of(process, object->image));
	struct symbol_file file = { .entry = binary->entry };
	Elf *elf = binary->elf;

	if (object->debug_path || symbol_table_of(elf, SHT_SYMTAB).entries)
		return NULL;
	list_symbols(process, (uint32_t)(object - process->objects.items) + 1, &file);
	if (!file.symbols.count)
		return NULL;
	section_each(section, elf) {
		GElf_Shdr header = section_header(section);

		if (header.sh_flags & SHF_ALLOC)
			vec_push(&file.sections,
				 (struct file_section){ section_name(elf, section), header.sh_addr,
							header.sh_size, header.sh_flags });
	}
	return write_symbols(process, &file, object->path, &object->debug_path);
}

/* gdb loads no library without a program, so with none this file stands in, even if it is empty. */
static struct error *name_the_rest(struct process *process)
{
	struct symbol_file file = { 0 };

	list_symbols(process, 0, &file);
	if (!file.symbols.count && process->program)
		return NULL;
	symbol_file_add_sections(&file);
	process->symbol_sections = file.sections.count;
	return write_symbols(process, &file, "symbols", &process->symbols_path);
}

struct error *process_open(struct process *process, struct flow_history *history,
			   struct image_files *files, int32_t pid)
{
	*process = (struct process){ .history = history, .files = files };
	TRY(choose_threads(process, pid));
	process->architecture = choose_architecture(process);
	vec_at(&process->mappings, history->mappings.count);
	table_each(const struct history_use, use, &history->uses)
		if (process->thread_ids.items[use->key.thread])
			TRY(add_use(process, use));
	arrange_objects(process);
	vec_each(object, &process->objects)
		TRY(name_stripped(process, object));
	return name_the_rest(process);
}

void process_close(struct process *process)
{
	for (size_t i = process->made.count; i--;) {
		remove(process->made.items[i]);
		free(process->made.items[i]);
	}
	vec_each(object, &process->objects) {
		free(object->path);
		free(object->debug_path);
		vec_free(&object->sections);
	}
	vec_each(info, &process->images)
		debug_info_close(*info);
	free(process->symbols_path);
	vec_free(&process->thread_ids);
	vec_free(&process->objects);
	vec_free(&process->images);
	vec_free(&process->mappings);
	vec_free(&process->made);
}

struct object *process_displaced(const struct process *process, const struct history_block *block)
{
	uint32_t index = process->mappings.items[block->key.mapping].object;

	return index && !process->objects.items[index - 1].loaded
		       ? &process->objects.items[index - 1]
		       : NULL;
}

static size_t read_block(const struct process *process, const struct history_block *block,
			 uint64_t address, uint8_t *to, size_t size)
{
	uint64_t at = address - block->key.address;

	if (at >= block->key.size || !block->key.code_digest ||
	    !process->mappings.items[block->key.mapping].used || process_displaced(process, block))
		return 0;
	size = MIN(size, block->key.size - at);
	memcpy(to, process->history->code.items + block->code + at, size);
	return size;
}

/*
 * A section that can be written holds only first values, which must not pass for those of the run.
 */
static size_t read_object(struct process *process, const struct object *object, uint64_t address,
			  uint8_t *to, size_t size)
{
	const struct binary *file = debug_info_file(image_of(process, object->image));

	if (!object->loaded || object->sections.count || address < object->low ||
	    address >= object->high || binary_has_changed(file))
		return 0;
	section_each(section, file->elf) {
		GElf_Shdr header = section_header(section);
		uint64_t at = address - object->bias - header.sh_addr;

		if (at < header.sh_size && header.sh_type == SHT_PROGBITS &&
		    (header.sh_flags & (SHF_ALLOC | SHF_WRITE)) == SHF_ALLOC)
			return binary_read(file, header.sh_offset + at, to,
					   MIN(size, header.sh_size - at));
	}
	return 0;
}

/* The parts of a function that did not run, from an image that is no object, such as a kcore. */
static size_t read_function(struct process *process, const struct history_symbol *entry,
			    uint64_t address, uint8_t *to, size_t size)
{
	const struct symbol_record *symbol =
		&process->history->flow.catalog.symbols.items[entry->key.symbol];
	const struct process_mapping *own = &process->mappings.items[entry->key.mapping];
	uint64_t offset =
		address - history_mapping(process->history, entry->key.mapping)->key.shift;
	uint64_t at = offset - symbol->offset;

	if (at >= symbol->size || !own->used ||
	    (own->object && !process->objects.items[own->object - 1].sections.count))
		return 0;
	return debug_info_read(image_of(process, symbol->image), offset, to,
			       MIN(size, symbol->size - at));
}

/* What ran comes first, since the kernel patches its code. */
size_t process_read(struct process *process, const struct history_block *current, uint64_t address,
		    uint8_t *to, size_t size)
{
	const struct flow_history *history = process->history;
	size_t got = read_block(process, current, address, to, size);

	for (size_t i = history->blocks.count; !got && i--;) {
		const struct history_block *block = history_block(history, i);

		got = read_block(process, block, address, to, size);
		if (block->key.address > address)
			size = MIN(size, block->key.address - address);
	}
	vec_each(object, &process->objects)
		got = got ?: read_object(process, object, address, to, size);
	table_each(const struct history_symbol, entry, &history->symbols)
		got = got ?: read_function(process, entry, address, to, size);
	return got;
}
