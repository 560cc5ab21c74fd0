#include "image/image_cache.h"

#include <elf.h>

#include "base/text.h"
#include "image/kernel/kernel.h"
#include "image/name.h"

/* What the latest BUILD_ID record said of a path. */
struct listed_path {
	const char *key;
	uint8_t build_id[MAX_BUILD_ID];
	size_t build_id_size;
	const struct image *unverified; /* opened before there was a build ID */
};

struct cached_image {
	const char *key;
	struct image *image;
};

struct image_cache {
	struct finder finder;
	struct kernel host, guest;
	map_vec given;
	size_t given_count; /* those that image_cache_next_map() has handed out */
	struct table images, listed;
};

struct error *image_cache_new(struct image_cache **cache, const struct finding_options *options)
{
	*cache = xcalloc(1, sizeof(**cache));
	(*cache)->images = STRING_TABLE(struct cached_image);
	(*cache)->listed = STRING_TABLE(struct listed_path);
	finder_init(&(*cache)->finder, options);

	struct error *error =
		finding_options_read(options, &(*cache)->finder.names, &(*cache)->given);

	if (error) {
		image_cache_free(*cache);
		*cache = NULL;
	}
	return error;
}

static void free_image(struct image *image)
{
	struct binary *all[] = { image->file,	    image->refused, image->debug_file,
				 image->supplement, image->kcore,   image->linked };

	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		binary_close(all[i]);
	vec_free(&image->known);
	free(image->storage);
	free(image);
}

void image_cache_free(struct image_cache *cache)
{
	if (!cache)
		return;
	kernel_free(&cache->host);
	kernel_free(&cache->guest);
	table_each(struct cached_image, cached, &cache->images)
		free_image(cached->image);
	table_free(&cache->images);
	table_free(&cache->listed);
	vec_free(&cache->given);
	finder_free(&cache->finder);
	free(cache);
}

static const struct map_record *unmapped_kernel(const struct image_cache *cache, enum map_kind kind)
{
	static const struct map_record maps[] = {
		[MAP_KERNEL] = { .pid = NONE,
				 .tid = NONE,
				 .kind = MAP_KERNEL,
				 .path = HOST_KERNEL },
		[MAP_GUEST] = { .pid = NONE, .tid = NONE, .kind = MAP_GUEST, .path = GUEST_KERNEL },
	};
	const struct finding_options *options = cache->finder.options;
	const struct embedded_files *embedded = cache->finder.embedded;
	bool supplied = (kind == MAP_GUEST ? options->guest_vmlinux : options->vmlinux ?: options->kcore) ||
			embedded_files_next(embedded, FILE_CODE, maps[kind].path, NULL) ||
			embedded_files_next(embedded, FILE_KCORE, maps[kind].path, NULL);

	return supplied ? &maps[kind] : NULL;
}

bool image_cache_next_map(struct image_cache *cache, UNUSED uint64_t until, struct map_record *map)
{
	const struct map_record *next = NULL;

	if (cache->given_count < cache->given.count)
		next = &cache->given.items[cache->given_count++];
	if (!next && !cache->host.image)
		next = unmapped_kernel(cache, MAP_KERNEL);
	if (!next && !cache->guest.image)
		next = unmapped_kernel(cache, MAP_GUEST);
	if (!next)
		return false;
	*map = *next;
	image_cache_image(cache, map);
	return true;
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

static struct listed_path *listed_path(struct image_cache *cache, enum map_kind kind,
				       const char *path)
{
	autofree char *key =
		xasprintf("%d %s", kind, kind_of(kind, path) == IMAGE_KERNEL ? "" : path);

	return table_get(&cache->listed, key);
}

static void add_build_id(struct image_cache *cache, const struct build_id_record *record)
{
	struct listed_path *listed = listed_path(cache, record->kind, record->path);
	struct bytes id = record->build_id;
	autofree char *hex = text_hex(id);

	if (!build_id_unpadded(id).size)
		return;
	memcpy(listed->build_id, id.data, listed->build_id_size = id.size);
	if (listed->unverified && !build_id_matches(id, listed->unverified->file->build_id))
		warn_user("%s (build ID %s): %s has another build ID, but was used before the "
			  "recording said so; the result is wrong. Record with --buildid-mmap",
			  record->path, hex, listed->unverified->file->name);
	listed->unverified = NULL;
}

struct error *image_cache_add(struct image_cache *cache, const struct record *record)
{
	if (record->type == FRAME_RECORDING)
		finder_set_recording(&cache->finder, &record->recording);
	if (record->type == FRAME_BUILD_ID)
		add_build_id(cache, &record->build_id);
	return embedded_files_add(cache->finder.embedded, record);
}

/* Gives the image a copy of the map, with this build ID. */
static void keep_map(struct image *image, const struct map_record *map, struct bytes build_id)
{
	autofree void *old = image->storage;
	struct record kept = { .type = FRAME_MAP, .map = *map };

	kept.map.build_id = build_id;
	image->storage = record_keep(&kept);
	image->map = kept.map;
	image->record.build_id = kept.map.build_id;
	image->key = image->record.path = kept.map.path;
	if (image->record.kind == IMAGE_KERNEL)
		image->key = kept.map.kind == MAP_GUEST ? GUEST_KERNEL : HOST_KERNEL;
}

static struct kernel *kernel_of(struct image_cache *cache, const struct image *image)
{
	return image->map.kind == MAP_GUEST ? &cache->guest : &cache->host;
}

struct image *image_cache_image(struct image_cache *cache, const struct map_record *map)
{
	/* A file's code is the same wherever it is mapped. The kernel's is relocated. */
	uint64_t place = map->kind == MAP_KERNEL || map->kind == MAP_GUEST ? map->start : 0;
	struct bytes id =
		build_id_unpadded(map->build_id).size ? map->build_id : (struct bytes){ 0 };
	autofree char *hex = text_hex(id);
	autofree char *key = xasprintf("%d %" PRIx64 " %s %s", map->kind, place, hex, map->path);
	struct cached_image *cached = table_get(&cache->images, key);

	if (!cached->image) {
		cached->image = xcalloc(1, sizeof(struct image));
		cached->image->record =
			(struct image_record){ .kind = (uint8_t)kind_of(map->kind, map->path),
					       .status = IMAGE_MISSING,
					       .file = "",
					       .debug_file = "",
					       .kallsyms = "" };
		keep_map(cached->image, map, id);
	}
	if (cached->image->record.kind == IMAGE_KERNEL)
		kernel_of(cache, cached->image)->image = cached->image;
	return cached->image;
}

static void find_files(struct finder *finder, struct image *image)
{
	struct image_record *record = &image->record;
	struct finding found = find_code(finder, image);

	record->status = (uint8_t)found.status;
	record->file = found.file ? found.file->name : "";
	*(image_status_is_usable(found.status) ? &image->file : &image->refused) = found.file;
	if (!image->file || !binary_is_arm(image->file))
		return;
	if (record->kind == IMAGE_DUMP)
		record->kind = IMAGE_ELF;
	if (!record->build_id.size)
		record->build_id = image->file->build_id;
	image->debug_file = find_debug_file(finder, image->key, image->file);
	record->debug_file = image->debug_file ? image->debug_file->name : "";
}

static uint8_t isas_of(const struct binary *file)
{
	const uint8_t aarch64 = 1 << ISA_A64, aarch32 = 1 << ISA_A32 | 1 << ISA_T32;

	if (!file || !binary_is_arm(file))
		return aarch64 | aarch32;
	return file->machine == EM_AARCH64 ? aarch64 : aarch32;
}

void image_cache_open(struct image_cache *cache, struct image *image)
{
	struct image_record *record = &image->record;
	struct kernel *kernel = kernel_of(cache, image);
	bool needs_nothing = image->opened || record->kind == IMAGE_ANONYMOUS;

	image->opened = true;
	if (needs_nothing)
		return;

	struct listed_path *listed = listed_path(cache, image->map.kind, record->path);

	if (!record->build_id.size)
		keep_map(image, &image->map,
			 (struct bytes){ listed->build_id, listed->build_id_size });
	find_files(&cache->finder, image);
	if (record->status == IMAGE_UNVERIFIED)
		listed->unverified = image;
	if (record->kind == IMAGE_KERNEL || record->kind == IMAGE_MODULE) {
		if (kernel->image)
			image_cache_open(cache, kernel->image);
		kernel_load(kernel, &cache->finder, image);
	} else if (image->file) {
		ranges_add(&image->known, 0, image->file->bytes.size, 0);
	}
	ranges_index(&image->known);
	image->isas = isas_of(image->kcore ?: image->file);
}

size_t image_cache_files(struct image_cache *cache, struct image *image, struct image_file *files)
{
	const struct binary *dwarf = image->debug_file ?: image->file;
	const struct bytes none = { 0 };
	struct supplement_link link =
		dwarf ? supplement_link_of(dwarf) : (struct supplement_link){ 0 };
	size_t count = 0;

	if (dwarf && !image->supplement)
		image->supplement = find_supplement(cache->finder.embedded, dwarf);

	const struct image_file all[MAX_IMAGE_FILES] = {
		{ FILE_CODE, image->key, image->map.build_id, image->file },
		{ FILE_DEBUG, image->key, dwarf ? dwarf->build_id : none, image->debug_file },
		{ FILE_DEBUG, link.path, link.build_id, image->supplement },
		{ FILE_KCORE, image->key, none, image->kcore },
		{ FILE_KALLSYMS, HOST_KERNEL, none, image->kallsyms },
	};

	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		if (all[i].binary)
			files[count++] = all[i];
	return count;
}
