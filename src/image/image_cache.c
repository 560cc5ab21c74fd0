#include "image/image_cache.h"

#include <elf.h>

#include "base/text.h"
#include "image/find/diagnosis.h"
#include "image/jit/jit_maps.h"
#include "image/kernel/kcore.h"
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
	map_vec implied;   /* by the options and the kernel */
	size_t handed_out; /* how many of those */
	struct jit_maps jit;
	size_t opened_jitdumps;
	bool user_only;
	const struct image *explored; /* the host kernel whose maps have been added to `implied` */
	struct table images, listed;
};

struct error *image_cache_new(struct image_cache **cache, const struct finding_options *options)
{
	*cache = xcalloc(1, sizeof(**cache));
	(*cache)->images = STRING_TABLE(struct cached_image);
	(*cache)->listed = STRING_TABLE(struct listed_path);
	finder_init(&(*cache)->finder, options);

	struct error *error =
		finding_options_read(options, &(*cache)->finder.names, &(*cache)->implied);

	if (error) {
		image_cache_free(*cache);
		*cache = NULL;
	}
	return error;
}

void image_cache_free(struct image_cache *cache)
{
	if (!cache)
		return;
	jit_maps_free(&cache->jit);
	kernel_free(&cache->host);
	kernel_free(&cache->guest);
	table_each(struct cached_image, cached, &cache->images)
		image_free(cached->image);
	table_free(&cache->images);
	table_free(&cache->listed);
	vec_free(&cache->implied);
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

/* The gaps that its absence causes lie in anonymous memory, and so would not name it. */
static void open_jitdump(struct image_cache *cache, struct image *image)
{
	if (image->opened)
		return;
	image_cache_open(cache, image);
	if (image->file)
		return;

	autofree char *diagnosis = image_diagnosis(&image->record, 0);

	warn_user("%s", diagnosis);
}

bool image_cache_next_map(struct image_cache *cache, uint64_t until, struct map_record *map)
{
	const struct map_record *next = NULL;

	if (!cache->user_only && cache->explored != cache->host.image) {
		cache->explored = cache->host.image;
		image_cache_open(cache, cache->host.image);
		kernel_add_maps(&cache->host, &cache->finder.names, &cache->implied);
	}
	if (cache->handed_out < cache->implied.count)
		next = &cache->implied.items[cache->handed_out++];
	if (!next && !cache->host.image)
		next = unmapped_kernel(cache, MAP_KERNEL);
	if (!next && !cache->guest.image)
		next = unmapped_kernel(cache, MAP_GUEST);
	if (next) {
		*map = *next;
		image_cache_image(cache, map);
		return true;
	}
	while (cache->opened_jitdumps < cache->jit.processes.count)
		open_jitdump(cache, cache->jit.processes.items[cache->opened_jitdumps++].image);
	return jit_maps_next(&cache->jit, until, map);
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

/* A program in a memfd has a build ID, and a JIT compiler's code there has none. */
static enum image_kind kind_of(const struct map_record *map)
{
	if (map->kind == MAP_DUMP)
		return IMAGE_DUMP;
	if (map->kind != MAP_USER && is_kernel_proper(map->path))
		return IMAGE_KERNEL;
	if (map->kind != MAP_USER)
		return map->code.size || !(strpbrk(map->path, "[/") || strstr(map->path, ".ko"))
			       ? IMAGE_GENERATED
			       : IMAGE_MODULE;
	if (path_is_jitdump(map->path))
		return IMAGE_JIT;
	if (map->build_id.size && starts_with(map->path, "/memfd:"))
		return IMAGE_ELF;
	return is_anonymous(map->path) ? IMAGE_ANONYMOUS : IMAGE_ELF;
}

static struct listed_path *listed_path(struct image_cache *cache, enum map_kind kind,
				       const char *path)
{
	autofree char *key =
		xasprintf("%d %s", kind, kind != MAP_USER && is_kernel_proper(path) ? "" : path);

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
	jit_maps_add(&cache->jit, record);
	if (record->type == FRAME_RECORDING) {
		finder_set_recording(&cache->finder, &record->recording);
		cache->user_only = record->recording.user_only;
	}
	if (record->type == FRAME_BUILD_ID)
		add_build_id(cache, &record->build_id);
	return embedded_files_add(cache->finder.embedded, record);
}

/* Gives the image a copy of the map, with this build ID. */
static void keep_map(struct image *image, const struct map_record *map, struct bytes build_id)
{
	void *old = image->storage; /* which `map` may point into */
	struct record kept = { .type = FRAME_MAP, .map = *map };

	kept.map.build_id = build_id;
	image->storage = record_keep(&kept);
	free(old);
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

static struct bytes listed_build_id(struct image_cache *cache, const struct map_record *map)
{
	const struct listed_path *listed = listed_path(cache, map->kind, map->path);

	return (struct bytes){ listed->build_id, listed->build_id_size };
}

/* What tells apart the images of one kind that share a path and a build ID. */
static char *identity_of(const struct map_record *map, enum image_kind kind)
{
	/* The kernel's code is relocated, while a file's is the same wherever it is mapped. */
	if (map->kind == MAP_KERNEL || map->kind == MAP_GUEST)
		return xasprintf("%" PRIx64 " %" PRIx64, map->start,
				 map->code.size ? hash_bytes(map->code.data, map->code.size) : 0);
	if (kind == IMAGE_ANONYMOUS)
		return xasprintf("%d", map->pid); /* for its perf map */
	if (map->build_id.size)
		return xstrdup("");
	if (strcmp(map->path, VDSO_NAME) == 0)
		return xstrdup(map->start > UINT32_MAX ? "64" : "32");
	return xasprintf("%" PRIx64 " %" PRIx64, map->device, map->inode);
}

/* A map that perf made up from /proc has no generation, so one counts only where both have one. */
static struct image **slot_for(struct image_cache *cache, const struct map_record *map,
			       enum image_kind kind)
{
	autofree char *hex = text_hex(map->build_id), *identity = identity_of(map, kind);
	autofree char *key = xasprintf("%d %s %s:%s", map->kind, hex, identity, map->path);
	struct cached_image *cached = table_get(&cache->images, key);
	uint64_t generation = cached->image && !*hex && kind != IMAGE_ANONYMOUS
				      ? cached->image->map.generation
				      : 0;

	if (generation && map->generation && generation != map->generation) {
		autofree char *later = xasprintf("generation %" PRIx64 " %s", map->generation, key);

		cached = table_get(&cache->images, later);
	}
	return &cached->image;
}

struct image *image_cache_image(struct image_cache *cache, const struct map_record *recorded)
{
	struct image *kernel = cache->host.image;
	struct map_record map = *recorded;

	if (map.kind == MAP_KERNEL && kernel && kernel->trampoline.end &&
	    map.start == kernel->trampoline.value)
		return kernel;
	if (!build_id_unpadded(map.build_id).size)
		map.build_id = listed_build_id(cache, &map);

	enum image_kind kind = kind_of(&map);
	struct image **slot = slot_for(cache, &map, kind);

	if (!*slot) {
		*slot = xcalloc(1, sizeof(**slot));
		(*slot)->record = (struct image_record){ .kind = (uint8_t)kind,
							 .status = IMAGE_MISSING,
							 .file = "",
							 .debug_file = "",
							 .kallsyms = "",
							 .kcore = "" };
		keep_map(*slot, &map, map.build_id);
	}
	if (kind == IMAGE_KERNEL)
		kernel_of(cache, *slot)->image = *slot;
	if (kind == IMAGE_JIT)
		jit_maps_add_dump(&cache->jit, &map, *slot);
	return *slot;
}

/* perf 7 keeps no vdso, and a pipe carries none, but the kernel's memory has it. */
static void find_vdso_in_kcore(struct image_cache *cache, const struct image *image,
			       struct finding *found)
{
	const struct boot *boot = kernel_boot(&cache->host, &cache->finder);
	struct bytes build_id = image->record.build_id;
	struct binary *vdso =
		boot->kcore && !boot->other_boot
			? kcore_vdso(boot->kcore, boot->kallsyms, build_id,
				     image->map.start > UINT32_MAX ? EM_AARCH64 : EM_ARM)
			: NULL;

	if (!vdso)
		return;
	binary_close(found->file);
	*found = (struct finding){ vdso, IMAGE_VERIFIED };
}

static void find_files(struct image_cache *cache, struct image *image)
{
	struct finder *finder = &cache->finder;
	struct image_record *record = &image->record;
	struct finding found = find_code(finder, image);

	if (!image_status_is_usable(found.status) && strcmp(record->path, VDSO_NAME) == 0)
		find_vdso_in_kcore(cache, image, &found);
	record->status = (uint8_t)found.status;
	record->file = found.file ? found.file->name : "";
	*(image_status_is_usable(found.status) ? &image->file : &image->refused) = found.file;
	if (!image->file || !binary_is_arm(image->file))
		return;
	if (record->kind == IMAGE_DUMP)
		record->kind = IMAGE_ELF;
	if (!record->build_id.size)
		record->build_id = image->file->build_id;
	if (!record->build_id.size && image->file->on_disk)
		record->checksum = binary_checksum(image->file);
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

static void open_file(struct image_cache *cache, struct image *image)
{
	find_files(cache, image);
	if (image->record.status == IMAGE_UNVERIFIED)
		listed_path(cache, image->map.kind, image->record.path)->unverified = image;
	if (image->file)
		ranges_add(&image->known, 0,
			   image->file->grows ? UINT64_MAX : image->file->bytes.size, 0);
}

static void open_anonymous(struct image_cache *cache, struct image *image)
{
	autofree char *path = xasprintf("/tmp/perf-%d.map", image->map.pid);

	image->key = names_intern(&cache->finder.names, path);
	image->debug_file = find_perf_map(&cache->finder, path);
	image->record.debug_file = image->debug_file ? image->debug_file->name : "";
}

static void open_recorded_code(struct image *image)
{
	image->linked = must_have(binary_copy(image->record.path, image->map.code));
	image->record.status = IMAGE_VERIFIED;
	image->record.slide = image->map.start;
	ranges_add(&image->known, 0, image->map.code.size, 0);
}

static void open_in_kernel(struct image_cache *cache, struct image *image)
{
	struct kernel *kernel = kernel_of(cache, image);
	const struct boot *boot = kernel == &cache->host ? &kernel->boot : NULL;

	if (kernel->image)
		image_cache_open(cache, kernel->image);
	if (boot)
		kernel_boot(kernel, &cache->finder);
	/* The build ID in kcore finds and verifies vmlinux as a recorded one does. */
	if (boot && image == kernel->image && !image->record.build_id.size)
		keep_map(image, &image->map,
			 (struct bytes){ boot->build_id.items, boot->build_id.count });
	if (image->record.kind != IMAGE_GENERATED)
		find_files(cache, image);
	kernel_load(kernel, &cache->finder, image);
}

void image_cache_open(struct image_cache *cache, struct image *image)
{
	if (image->opened)
		return;
	image->opened = true;
	/* In a pipe, the build ID may have come since the map. */
	if (!image->record.build_id.size && listed_build_id(cache, &image->map).size)
		keep_map(image, &image->map, listed_build_id(cache, &image->map));
	if (image->record.kind == IMAGE_ANONYMOUS)
		open_anonymous(cache, image);
	else if (image->map.code.size)
		open_recorded_code(image);
	else if (image->map.kind == MAP_KERNEL || image->map.kind == MAP_GUEST)
		open_in_kernel(cache, image);
	else
		open_file(cache, image);
	image_index_code(image);
	image->isas = isas_of(image->kcore ?: image->file);
}

size_t image_cache_files(struct image_cache *cache, struct image *image, struct image_file *files)
{
	const struct binary *dwarf = image->debug_file ?: image->file;
	struct supplement_link link =
		dwarf ? supplement_link_of(dwarf) : (struct supplement_link){ 0 };
	size_t count = 0;

	if (link.build_id.size && !image->supplement)
		image->supplement = find_supplement(cache->finder.embedded, dwarf);
	if (image->kcore && !image->excerpt && !name_is_embedded(image->kcore->name))
		image->excerpt = kcore_excerpt(image);

	enum image_kind kind = image->record.kind;
	const struct map_record *map = &image->map;
	const struct image_file all[MAX_IMAGE_FILES] = {
		{ image->file,
		  { .role = kind == IMAGE_JIT ? FILE_JITDUMP : FILE_CODE,
		    .path = image->key,
		    .build_id = map->build_id,
		    .inode = map->build_id.size ? 0 : map->inode,
		    .generation = map->build_id.size ? 0 : map->generation } },
		{ image->debug_file,
		  { .role = kind == IMAGE_ANONYMOUS ? FILE_PERF_MAP : FILE_DEBUG,
		    .path = image->key,
		    .build_id = dwarf ? dwarf->build_id : (struct bytes){ 0 } } },
		{ image->supplement,
		  { .role = FILE_DEBUG, .path = link.path, .build_id = link.build_id } },
		{ image->excerpt, { .role = FILE_KCORE, .path = image->key } },
		{ image->kallsyms, { .role = FILE_KALLSYMS, .path = HOST_KERNEL } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		if (all[i].binary)
			files[count++] = all[i];
	return count;
}
