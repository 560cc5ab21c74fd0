#include "image/find/finder.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <zlib.h>

#include "base/cursor.h"
#include "base/file.h"
#include "base/text.h"
#include "image/elf/sections.h"
#include "image/find/debuginfod.h"
#include "image/jit/jitdump.h"
#include "image/name.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"

struct file_search {
	struct finder *finder;
	enum file_role role;
	struct bytes build_id;
	const GElf_Word *checksum;    /* stands in for the build ID of a debug file */
	const struct map_record *map; /* whose file it must be, if there is no build ID; or NULL */
	const struct binary *program; /* that a debug file is for, or NULL */
	bool is_dump;		      /* so any bytes will do */
	struct finding best;
};

void finder_init(struct finder *finder, const struct finding_options *options)
{
	*finder = (struct finder){
		.options = options, .embedded = embedded_files_new(), .release = "", .kcore_dir = ""
	};

	autofree char *root =
		options->symfs ? symfs_directory(options->symfs, &finder->flat) : NULL;
	autofree char *cache = xasprintf("%s/.debug", root ?: getenv("HOME") ?: "");

	finder->root = names_intern(&finder->names, root ?: "");
	finder->cache = options->buildid_dir ?: names_intern(&finder->names, cache);
}

void finder_free(struct finder *finder)
{
	debuginfod_disconnect(finder->servers);
	embedded_files_free(finder->embedded);
	names_free(&finder->names);
}

void finder_set_recording(struct finder *finder, const struct recording_record *recording)
{
	struct utsname here;

	finder->release = names_intern(&finder->names, recording->release);
	finder->kcore_dir = names_intern(&finder->names, recording->kcore_dir);
	finder->end_time = recording->end_time;
	finder->host_is_known = *recording->hostname;
	finder->on_recording_machine = uname(&here) == 0 &&
				       strcmp(recording->hostname, here.nodename) == 0 &&
				       strcmp(recording->release, here.release) == 0;
}

char *build_id_path(const char *directory, struct bytes build_id)
{
	autofree char *hex = text_hex(build_id);

	return xasprintf("%s/.build-id/%.2s/%s", directory, hex, *hex ? hex + 2 : "");
}

/* Resolves ".." as at the root of a file system, where it leads no higher. Frees `path`. */
static char *under_root(const struct finder *finder, char *path)
{
	if (!*finder->root)
		return path;

	autofree char *inside = xcalloc(strlen(path) + 2, 1);
	char *end = inside;

	for (char *rest = path, *part; (part = strsep(&rest, "/"));) {
		if (strcmp(part, "..") == 0)
			*(end = strrchr(inside, '/') ?: inside) = '\0';
		else if (*part && strcmp(part, ".") != 0)
			end = stpcpy(stpcpy(finder->flat ? inside : end, "/"), part);
	}
	free(path);
	return xasprintf("%s%s", finder->root, inside);
}

static bool has_other_generation(const struct binary *file, uint64_t generation)
{
	autoclose int fd = file_open_regular(file->name);
	long actual = 0;

	return generation && ioctl(fd, FS_IOC_GETVERSION, &actual) == 0 &&
	       (uint32_t)actual != (uint32_t)generation;
}

/*
 * On btrfs and overlayfs, stat() gives another device than the map has, and overlayfs may use the
 * high bits of the inode number. A file under --symfs may well be a copy.
 */
static bool is_replaced(const struct finder *finder, const struct map_record *map,
			const struct binary *file)
{
	bool same_inode = map->inode && (uint32_t)file->stamp.inode == (uint32_t)map->inode;
	bool at_its_path = finder->on_recording_machine && !*finder->root;

	if (!file->on_disk || !(at_its_path || (same_inode && file->stamp.device == map->device)))
		return false;
	return (map->inode && (!same_inode || has_other_generation(file, map->generation))) ||
	       (finder->end_time && !file->grows && file->stamp.modified > finder->end_time);
}

/* A link may lead back to the stripped program, or to a copy of it. */
static bool adds_nothing(const struct binary *file, const struct binary *program)
{
	return strcmp(file->name, program->name) == 0 ||
	       !(section_named(file->elf, ".symtab") || section_named(file->elf, ".debug_info") ||
		 section_named(file->elf, ".zdebug_info"));
}

static enum image_status judge(const struct file_search *search, const struct binary *file)
{
	if (search->map && !search->build_id.size && (file->elf || file->grows) &&
	    is_replaced(search->finder, search->map, file))
		return IMAGE_REPLACED;
	if (search->role == FILE_JITDUMP)
		return binary_is_jitdump(file) ? IMAGE_VERIFIED : IMAGE_UNREADABLE;
	if (search->is_dump || search->role == FILE_PERF_MAP)
		return IMAGE_UNVERIFIED;
	if (!file->elf)
		return IMAGE_UNREADABLE;
	if (!binary_is_arm(file))
		return IMAGE_FOREIGN;
	if (search->build_id.size && !build_id_matches(search->build_id, file->build_id))
		return IMAGE_MISMATCHED;
	if (search->checksum && *search->checksum != crc32_z(0, file->bytes.data, file->bytes.size))
		return IMAGE_MISMATCHED;
	if (search->role == FILE_CODE ? !binary_has_code(file)
				      : search->program && adds_nothing(file, search->program))
		return IMAGE_UNREADABLE;
	if (file->cut_sections || (search->role == FILE_CODE && file->cut_segments))
		return IMAGE_TRUNCATED;
	return search->build_id.size ? IMAGE_VERIFIED : IMAGE_UNVERIFIED;
}

static bool is_over(const struct file_search *search)
{
	return search->best.status == IMAGE_VERIFIED || search->best.status == IMAGE_UNVERIFIED;
}

static enum image_status status_of_errno(void)
{
	if (errno == EACCES || errno == EPERM)
		return IMAGE_FORBIDDEN;
	return errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG ? IMAGE_MISSING
									    : IMAGE_UNREADABLE;
}

/* Takes the result of an attempt to open a file. Keeps a usable one, or else the first. */
static void consider(struct file_search *search, struct binary *file)
{
	enum image_status status = file ? judge(search, file) : status_of_errno();

	if (image_status_is_usable(status) || search->best.status == IMAGE_MISSING) {
		binary_close(search->best.file);
		search->best = (struct finding){ file, status };
	} else {
		binary_close(file);
	}
}

/* For a place that is only a guess, and so not worth a complaint. */
static void consider_quietly(struct file_search *search, struct binary *file)
{
	if (file && image_status_is_usable(judge(search, file)))
		consider(search, file);
	else
		binary_close(file);
}

/* Frees the path. */
static void try_path(struct file_search *search, char *path)
{
	bool grows = search->role == FILE_JITDUMP || search->role == FILE_PERF_MAP;

	if (path && !is_over(search))
		consider(search, grows ? binary_open_growing(path, -1) : binary_open(path));
	free(path);
}

#define TRY_PATH(search, ...) try_path(search, xasprintf(__VA_ARGS__))
#define TRY_ROOTED(search, ...)                                                                    \
	try_path(search, under_root((search)->finder, xasprintf(__VA_ARGS__)))

static bool same_bytes(struct bytes a, struct bytes b)
{
	return a.size == b.size && (!a.size || memcmp(a.data, b.data, a.size) == 0);
}

static bool is_for_another_map(const struct file_search *search, const struct file_record *file)
{
	const struct map_record *map = search->map;

	return map && !search->build_id.size &&
	       ((file->inode && map->inode && file->inode != map->inode) ||
		(file->generation && map->generation && file->generation != map->generation));
}

/* Several files can have had one path. The one that was packed for this build ID goes first. */
static void try_embedded(struct file_search *search, const char *path)
{
	struct embedded_files *embedded = search->finder->embedded;
	const struct file_record *file = NULL;

	for (int same = 1; same >= 0; same--)
		while (!is_over(search) &&
		       (file = embedded_files_next(embedded, search->role, path, file)))
			if (same == same_bytes(file->build_id, search->build_id) &&
			    !is_for_another_map(search, file))
				consider(search, embedded_files_expand(embedded, file));
}

static void try_cache(struct file_search *search, struct bytes build_id)
{
	if (is_over(search) || !build_id.size)
		return;

	autofree char *entry = build_id_path(search->finder->cache, build_id);
	struct binary *old_style = binary_open(entry);

	if (old_style)
		consider(search, old_style);
	TRY_PATH(search, "%s/elf", entry);
	TRY_PATH(search, "%s/vdso", entry);
}

static void try_own_vdso(struct file_search *search)
{
	if (!is_over(search) && (search->build_id.size || search->finder->on_recording_machine))
		consider_quietly(search, binary_own_vdso());
}

/* The PID may be another process's by now, so there must be a way to recognise the file. */
static bool is_within_reach(const struct file_search *search, const struct map_record *map)
{
	return search->finder->on_recording_machine && !*search->finder->root && map->pid > 0 &&
	       (search->build_id.size || map->inode);
}

/* A compiler in a container names its dump by a path in there. */
static void try_container(struct file_search *search, const struct map_record *map)
{
	autofree char *path = xasprintf("/proc/%d/root/%s", map->pid, map->path);

	if (!is_over(search) && is_within_reach(search, map))
		consider_quietly(search, binary_open_growing(path, -1));
}

/* While a process lives, these lead to its files in a container, a memfd, or since deleted. */
static void try_process(struct file_search *search, const struct map_record *map)
{
	if (!is_within_reach(search, map))
		return;

	char *paths[] = { xasprintf("/proc/%d/root/%s", map->pid, map->path),
			  xasprintf("/proc/%d/exe", map->pid),
			  xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, map->pid, map->start,
				    map->start + map->size) };

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		if (!is_over(search))
			consider_quietly(search, binary_open(paths[i]));
		free(paths[i]);
	}
}

static void try_debuginfod(struct file_search *search)
{
	struct finder *finder = search->finder;

	if (is_over(search) || !search->build_id.size)
		return;
	if (!finder->connected)
		finder->servers = debuginfod_connect();
	finder->connected = true;
	try_path(search, debuginfod_fetch(finder->servers, build_id_unpadded(search->build_id),
					  search->role == FILE_DEBUG));
}

/* The length of a path without " (deleted)", or the suffix that says how a module is compressed. */
static int plain_length(const char *path)
{
	const char *suffix = strstr(basename(path), ".ko.");

	return (int)(suffix ? (size_t)(suffix - path) + strlen(".ko")
			    : path_length_undeleted(path));
}

static void try_recorded_path(struct file_search *search, const char *path)
{
	/* A name in brackets is no path, but a user can put such a file in --symfs. */
	if (*path != '[' || *search->finder->root)
		TRY_ROOTED(search, "%s", path);
	if (path[path_length_undeleted(path)])
		TRY_ROOTED(search, "%.*s", (int)path_length_undeleted(path), path);
	if (plain_length(path) < (int)path_length_undeleted(path))
		TRY_ROOTED(search, "%.*s", plain_length(path), path);
}

static void try_installed_kernels(struct file_search *search)
{
	const char *release = search->finder->release;

	if (*release) {
		TRY_ROOTED(search, "/boot/vmlinux-%s", release);
		TRY_ROOTED(search, DEBUG_DIRECTORY "/boot/vmlinux-%s", release);
		TRY_ROOTED(search, "/lib/modules/%s/build/vmlinux", release);
		TRY_ROOTED(search, DEBUG_DIRECTORY "/lib/modules/%s/vmlinux", release);
	}
	if (*search->finder->root || search->build_id.size) {
		TRY_ROOTED(search, "/vmlinux");
		TRY_ROOTED(search, "/boot/vmlinux");
	}
}

struct finding find_code(struct finder *finder, const struct image *image)
{
	const struct finding_options *options = finder->options;
	const struct image_record *record = &image->record;
	struct file_search search = { .finder = finder,
				      .role = record->kind == IMAGE_JIT ? FILE_JITDUMP : FILE_CODE,
				      .map = image->map.kind == MAP_USER ? &image->map : NULL,
				      .build_id = record->build_id,
				      .is_dump = record->kind == IMAGE_DUMP,
				      .best.status = IMAGE_MISSING };
	const char *given = NULL;

	if (record->kind == IMAGE_KERNEL)
		given = image->map.kind == MAP_GUEST ? options->guest_vmlinux : options->vmlinux;
	try_embedded(&search, image->key);
	if (given || search.is_dump) {
		try_path(&search, xstrdup(given ?: record->path));
		return search.best;
	}
	if (record->kind != IMAGE_KERNEL)
		try_recorded_path(&search, record->path);
	else if (image->map.kind == MAP_KERNEL)
		try_installed_kernels(&search);
	if (record->kind == IMAGE_JIT)
		try_container(&search, &image->map);
	try_cache(&search, build_id_unpadded(search.build_id));
	try_cache(&search, search.build_id);
	if (strcmp(record->path, VDSO_NAME) == 0)
		try_own_vdso(&search);
	else if (record->kind == IMAGE_ELF)
		try_process(&search, &image->map);
	try_debuginfod(&search);
	return search.best;
}

/* Ends a search whose near miss is of no interest. */
static struct binary *usable_file(const struct file_search *search)
{
	if (is_over(search))
		return search->best.file;
	binary_close(search->best.file);
	return NULL;
}

/* Anyone can write to /tmp, and another machine's /tmp has other processes' files. */
struct binary *find_perf_map(struct finder *finder, const char *path)
{
	struct file_search search = { .finder = finder,
				      .role = FILE_PERF_MAP,
				      .best.status = IMAGE_MISSING };
	struct stat status;

	try_embedded(&search, path);
	if (*finder->root || ((finder->on_recording_machine || !finder->host_is_known) &&
			      lstat(path, &status) == 0 && S_ISREG(status.st_mode) &&
			      (!status.st_uid || !geteuid() || status.st_uid == geteuid())))
		TRY_ROOTED(&search, "%s", path);
	return usable_file(&search);
}

/* The length of a path up to its last slash, with that slash. */
static int directory_length(const char *path)
{
	return (int)(basename(path) - path);
}

static void try_debug_link(struct file_search *search, const char *path, const struct binary *code)
{
	GElf_Word checksum;
	const char *link = dwelf_elf_gnu_debuglink(code->elf, &checksum);

	if (!link)
		return;
	search->checksum = search->build_id.size ? NULL : &checksum;
	TRY_ROOTED(search, "%.*s%s", directory_length(path), path, link);
	TRY_ROOTED(search, "%.*s.debug/%s", directory_length(path), path, link);
	TRY_ROOTED(search, DEBUG_DIRECTORY "/%.*s%s", directory_length(path), path, link);
	if (*code->name == '/')
		TRY_PATH(search, "%.*s%s", directory_length(code->name), code->name,
			 basename(link));
	search->checksum = NULL;
}

struct binary *find_debug_file(struct finder *finder, const char *path, const struct binary *code)
{
	if (!code->elf || section_named(code->elf, ".debug_info"))
		return NULL;

	struct file_search search = { .finder = finder,
				      .role = FILE_DEBUG,
				      .build_id = code->build_id,
				      .program = code,
				      .best.status = IMAGE_MISSING };
	autofree char *plain = must_have(strndup(path, (size_t)plain_length(path)));
	autofree char *installed = build_id_path(DEBUG_DIRECTORY, code->build_id);
	autofree char *cached = build_id_path(finder->cache, code->build_id);

	try_embedded(&search, path);
	if (code->build_id.size) {
		TRY_ROOTED(&search, "%s.debug", installed);
		TRY_PATH(&search, "%s/debug", cached);
	}
	try_debug_link(&search, plain, code);
	if (code->build_id.size) {
		TRY_ROOTED(&search, DEBUG_DIRECTORY "/%s.debug", plain);
		TRY_ROOTED(&search, DEBUG_DIRECTORY "/%s", plain);
	}
	if (is_over(&search))
		return search.best.file;
	try_debuginfod(&search);
	/* This too goes to the client's cache, where find_supplement() looks. */
	if (is_over(&search))
		free(debuginfod_fetch(finder->servers,
				      supplement_link_of(search.best.file).build_id, true));
	return usable_file(&search);
}

struct supplement_link supplement_link_of(const struct binary *debug_file)
{
	struct bytes section = section_bytes(section_named(debug_file->elf, ".gnu_debugaltlink"));
	struct cursor cursor = cursor_over(section.data, section.size);
	const char *path = cursor_string(&cursor);

	return (struct supplement_link){
		path, { cursor.at, cursor.left > MAX_BUILD_ID ? 0 : cursor.left }
	};
}

struct binary *find_supplement(struct embedded_files *embedded, const struct binary *debug_file)
{
	struct supplement_link link = supplement_link_of(debug_file);
	struct file_search search = { .finder = &(struct finder){ .embedded = embedded },
				      .role = FILE_DEBUG,
				      .build_id = link.build_id,
				      .best.status = IMAGE_MISSING };
	const char *name = debug_file->name, *tree = strstr(name, DEBUG_DIRECTORY "/") ?: name;
	int directory = directory_length(name);
	autofree char *hex = text_hex(link.build_id);

	if (!link.build_id.size)
		return NULL;
	try_embedded(&search, link.path);
	TRY_PATH(&search, "%.*s%s", *link.path == '/' ? (int)(tree - name) : directory, name,
		 link.path);
	TRY_PATH(&search, "%.*s../%s/debuginfo", directory, name, hex);
	return usable_file(&search);
}
