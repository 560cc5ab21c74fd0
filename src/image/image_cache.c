#include "image/image_cache.h"

#include <elf.h>
#include <search.h>

#include "base/text.h"
#include "image/find/build_id.h"
#include "image/find/finder.h"
#include "image/find/given.h"
#include "image/find/supplement.h"
#include "image/kernel/kernel.h"

/* What BUILD_ID records say of a path. */
struct named {
	enum map_kind kind;
	char *path;
	struct bytes build_id;
	VEC(struct loaded *) unchecked; /* images that were opened before there was a build ID */
};

struct image_cache {
	struct finder finder;
	struct kernel host, guest;
	map_vec given;
	void *images, *names; /* trees of struct loaded and struct named */
	VEC(void *) build_ids;
};

struct error *image_cache_new(struct image_cache **image_cache,
			      const struct finding_options *options)
{
	struct error *error = given_check(options);

	*image_cache = xcalloc(1, sizeof(**image_cache));
	finder_init(&(*image_cache)->finder, options);
	for (size_t i = 0; !error && i < options->images.count; i++)
		error = given_image(options->images.items[i], &(*image_cache)->given);
	if (error) {
		image_cache_free(*image_cache);
		*image_cache = NULL;
	}
	return error;
}

static void free_loaded(void *node)
{
	struct loaded *loaded = node;

	binary_close(loaded->file);
	binary_close(loaded->debug_file);
	binary_close(loaded->supplement);
	binary_close(loaded->kcore);
	binary_close(loaded->rejected);
	vec_free(&loaded->known);
	vec_free(&loaded->relocated);
	free(loaded->storage);
	free(loaded);
}

static void free_named(void *node)
{
	struct named *named = node;

	vec_free(&named->unchecked);
	free(named->path);
	free(named);
}

void image_cache_free(struct image_cache *image_cache)
{
	if (!image_cache)
		return;
	kernel_free(&image_cache->host);
	kernel_free(&image_cache->guest);
	tdestroy(image_cache->images, free_loaded);
	tdestroy(image_cache->names, free_named);
	vec_each(map, &image_cache->given)
		free((char *)map->path);
	vec_free(&image_cache->given);
	vec_each(id, &image_cache->build_ids)
		free(*id);
	vec_free(&image_cache->build_ids);
	finder_free(&image_cache->finder);
	free(image_cache);
}

const struct map_record *image_cache_given_maps(const struct image_cache *image_cache,
						size_t *count)
{
	*count = image_cache->given.count;
	return image_cache->given.items;
}

const struct map_record *image_cache_unmapped_kernel(const struct image_cache *image_cache,
						     enum map_kind kind)
{
	static const struct map_record host = {
		.pid = NONE, .tid = NONE, .kind = MAP_KERNEL, .path = HOST_KERNEL
	};
	static const struct map_record guest = {
		.pid = NONE, .tid = NONE, .kind = MAP_GUEST, .path = GUEST_KERNEL
	};
	const struct finding_options *options = image_cache->finder.options;
	const struct embedded_files *embedded = image_cache->finder.embedded;

	if (kind == MAP_GUEST)
		return options->guest_vmlinux ||
				       embedded_files_next(embedded, FILE_CODE, GUEST_KERNEL, 0)
			       ? &guest
			       : NULL;

	bool supplied = options->vmlinux || options->kcore ||
			embedded_files_next(embedded, FILE_CODE, HOST_KERNEL, 0) ||
			embedded_files_next(embedded, FILE_KCORE, HOST_KERNEL, 0);

	return supplied ? &host : NULL;
}

static bool is_anonymous(const char *path)
{
	static const char *const prefixes[] = { "//anon",	"/anon_hugepage", "/dev/zero",
						"/dev/ashmem/", "/memfd:",	  "/SYSV",
						"anon_inode:" };

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (starts_with(path, prefixes[i]))
			return true;
	return !*path || (*path == '[' && !starts_with(path, "[vdso"));
}

/* A BUILD_ID record names the kernel by the vmlinux that the recorder found, if it found one. */
static bool is_kernel_proper(const char *path)
{
	return starts_with(path, "[kernel.kallsyms") || starts_with(path, "[guest.kernel") ||
	       (strstr(basename(path), "vmlinux") && !strstr(basename(path), ".ko"));
}

static enum image_kind kind_of(enum map_kind kind, const char *path)
{
	if (kind == MAP_DUMP)
		return IMAGE_DUMP;
	if (kind == MAP_USER)
		return is_anonymous(path) ? IMAGE_ANONYMOUS : IMAGE_ELF;
	return is_kernel_proper(path) ? IMAGE_KERNEL : IMAGE_MODULE;
}

static int compare_named(const void *left, const void *right)
{
	const struct named *a = left, *b = right;

	return COMPARE(a->kind, b->kind) ?: strcmp(a->path, b->path);
}

static struct named *named_for(struct image_cache *image_cache, enum map_kind kind,
			       const char *path)
{
	struct named key = { .kind = kind,
			     .path = kind_of(kind, path) == IMAGE_KERNEL ? "" : (char *)path };
	struct named **node = must_have(tsearch(&key, &image_cache->names, compare_named));

	if (*node == &key) {
		key.path = xstrdup(key.path);
		*node = xmemdup(&key, sizeof(key));
	}
	return *node;
}

static void add_build_id(struct image_cache *image_cache, const struct build_id_record *record)
{
	struct named *named = named_for(image_cache, record->kind, record->path);
	struct bytes id = record->build_id;

	if (!build_id_unpadded(id).size || !build_id_compare(id, named->build_id))
		return;
	vec_push(&image_cache->build_ids, xmemdup(id.data, id.size));
	named->build_id = (struct bytes){ *vec_last(&image_cache->build_ids), id.size };
	vec_each(each, &named->unchecked) {
		const struct binary *file = (*each)->file;
		autofree char *hex = text_hex(id);

		if (!build_id_matches(id, file->build_id))
			warn_user(
				"%s (build ID %s): %s has another build ID, but was used before the "
				"recording said so; the result is wrong. Give cs-demux the "
				"recording as a file, not through a pipe",
				record->path, hex, file->name);
	}
	vec_free(&named->unchecked);
}

struct error *image_cache_add(struct image_cache *image_cache, const struct record *record)
{
	if (record->type == FRAME_RECORDING)
		finder_set_recording(&image_cache->finder, &record->recording);
	if (record->type == FRAME_BUILD_ID)
		add_build_id(image_cache, &record->build_id);
	return embedded_files_add(image_cache->finder.embedded, record);
}

/* A file's code is the same wherever it is mapped. The kernel's is relocated. */
static int compare_loaded(const void *left, const void *right)
{
	const struct map_record *a = &((const struct loaded *)left)->map;
	const struct map_record *b = &((const struct loaded *)right)->map;
	bool relocated = a->kind == MAP_KERNEL || a->kind == MAP_GUEST;

	return COMPARE(a->kind, b->kind)
		       ?: (relocated ? COMPARE(a->start, b->start) : 0)
		       ?: strcmp(a->path, b->path)
		       ?: build_id_compare(a->build_id, b->build_id);
}

static struct loaded *new_loaded(const struct map_record *map)
{
	struct loaded *loaded = xcalloc(1, sizeof(*loaded));
	struct record kept = { .type = FRAME_MAP, .map = *map };

	loaded->storage = record_keep(&kept);
	loaded->map = kept.map;
	loaded->image.record =
		(struct image_record){ .kind = (uint8_t)kind_of(map->kind, map->path),
				       .status = IMAGE_MISSING,
				       .path = kept.map.path,
				       .build_id = kept.map.build_id,
				       .file = "",
				       .debug_file = "",
				       .kallsyms = "" };
	return loaded;
}

static struct kernel *kernel_of(struct image_cache *image_cache, const struct loaded *loaded)
{
	return loaded->map.kind == MAP_GUEST ? &image_cache->guest : &image_cache->host;
}

struct image *image_cache_image(struct image_cache *image_cache, const struct map_record *map)
{
	struct loaded key = { .map = *map };

	if (!build_id_unpadded(map->build_id).size)
		key.map.build_id = (struct bytes){ 0 };

	struct loaded **node = must_have(tsearch(&key, &image_cache->images, compare_loaded));

	if (*node == &key)
		*node = new_loaded(&key.map);
	if ((*node)->image.record.kind == IMAGE_KERNEL)
		kernel_of(image_cache, *node)->image = *node;
	return &(*node)->image;
}

static struct finding find_file(struct finder *finder, const struct loaded *loaded)
{
	const struct image_record *record = &loaded->image.record;

	switch (record->kind) {
	case IMAGE_DUMP:
		return find_dump(finder, record->path);
	case IMAGE_KERNEL:
		return find_vmlinux(finder, record->build_id, loaded->map.kind == MAP_GUEST);
	default:
		return find_code(finder, record->path, record->build_id);
	}
}

static void take_files(struct finder *finder, struct loaded *loaded)
{
	struct image_record *record = &loaded->image.record;
	struct finding found = find_file(finder, loaded);

	record->status = (uint8_t)found.status;
	record->file = found.file ? found.file->name : "";
	if (!found.file || !image_status_is_usable(found.status)) {
		loaded->rejected = found.file;
		return;
	}
	loaded->file = found.file;
	if (!binary_is_arm(found.file))
		return;
	if (record->kind == IMAGE_DUMP)
		record->kind = IMAGE_ELF;
	if (!record->build_id.size)
		record->build_id = found.file->build_id;
	loaded->debug_file = find_debug_file(finder, loaded_key(loaded), found.file);
	record->debug_file = loaded->debug_file ? loaded->debug_file->name : "";
}

static uint8_t isas_of(const struct binary *file)
{
	const uint8_t aarch64 = 1 << ISA_A64, aarch32 = 1 << ISA_A32 | 1 << ISA_T32;

	if (!file || !binary_is_arm(file))
		return aarch64 | aarch32;
	return file->machine == EM_AARCH64 ? aarch64 : aarch32;
}

void image_cache_open(struct image_cache *image_cache, struct image *image)
{
	struct loaded *loaded = (struct loaded *)image;
	struct image_record *record = &image->record;
	bool needs_nothing = image->opened || record->kind == IMAGE_ANONYMOUS;

	image->opened = true;
	if (needs_nothing)
		return;

	struct named *named = named_for(image_cache, loaded->map.kind, record->path);

	if (!record->build_id.size)
		record->build_id = named->build_id;
	take_files(&image_cache->finder, loaded);
	if (loaded->file && record->status == IMAGE_UNVERIFIED)
		vec_push(&named->unchecked, loaded);
	if (record->kind == IMAGE_KERNEL || record->kind == IMAGE_MODULE) {
		struct kernel *kernel = kernel_of(image_cache, loaded);

		if (kernel->image)
			image_cache_open(image_cache, &kernel->image->image);
		kernel_load(kernel, &image_cache->finder, loaded);
	} else if (loaded->file) {
		loaded->code = loaded->file->bytes.data;
		ranges_add(&loaded->known, 0, loaded->file->bytes.size, 0);
	}
	ranges_index(&loaded->known);
	image->isas = isas_of(loaded->kcore ?: loaded->file);
}

uint64_t image_offset_of_map(const struct image *image, uint64_t start, uint64_t offset)
{
	bool slides = image->record.kind == IMAGE_KERNEL || image->record.kind == IMAGE_MODULE;

	return slides ? start - image->record.slide : offset;
}

size_t image_read(const struct image *image, uint64_t offset, void *to, size_t size)
{
	const struct loaded *loaded = loaded_of(image);
	uint64_t at = offset, end = add_saturating(offset, size);

	while (at < end) {
		uint64_t until = end;
		const struct range *range = ranges_find(&loaded->known, at, &until);

		if (!range)
			break;
		memcpy((uint8_t *)to + (at - offset),
		       loaded->code + range->value + (at - range->start), until - at);
		at = until;
	}
	return at - offset;
}

bool image_enters_at(const struct image *image, uint64_t offset)
{
	const struct binary *file = loaded_of(image)->file;
	uint64_t entry;

	/* Bit 0 says that the entry point is Thumb code. */
	return image->record.kind == IMAGE_ELF && file && file->entry &&
	       binary_offset_of(file, file->entry & ~UINT64_C(1), &entry) && entry == offset;
}

size_t image_cache_files(struct image_cache *image_cache, struct image *image,
			 struct image_file *files)
{
	struct loaded *loaded = (struct loaded *)image;
	const struct binary *dwarf = loaded->debug_file ?: loaded->file;
	struct supplement_link link = { 0 };
	const struct bytes none = { 0 };
	const struct bytes recorded =
		image->record.status == IMAGE_VERIFIED ? image->record.build_id : none;
	size_t count = 0;

	if (dwarf) {
		link = supplement_link_of(dwarf);
		loaded->supplement =
			loaded->supplement ?: supplement_open(image_cache->finder.embedded, dwarf);
	}

	const struct image_file all[MAX_IMAGE_FILES] = {
		{ FILE_CODE, loaded_key(loaded), recorded, loaded->file },
		{ FILE_DEBUG, loaded_key(loaded), dwarf ? dwarf->build_id : none,
		  loaded->debug_file },
		{ FILE_DEBUG, link.path, link.build_id, loaded->supplement },
		{ FILE_KCORE, loaded_key(loaded), none, loaded->kcore },
		{ FILE_KALLSYMS, HOST_KERNEL, none, loaded->kallsyms },
	};

	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		if (all[i].binary)
			files[count++] = all[i];
	return count;
}
