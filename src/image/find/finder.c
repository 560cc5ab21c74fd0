#include "image/find/finder.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <libgen.h>
#include <sys/utsname.h>
#include <zlib.h>

#include "base/cursor.h"
#include "base/text.h"
#include "image/elf/sections.h"
#include "image/find/debuginfod.h"
#include "image/name.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"

struct file_search {
	struct finder *finder;
	enum file_role role;
	struct bytes build_id;
	const GElf_Word *checksum; /* stands in for the build ID of a debug file */
	bool is_dump;		   /* so any bytes will do */
	struct finding best;
};

void finder_init(struct finder *finder, const struct finding_options *options)
{
	autofree char *cache = xasprintf("%s/.debug", options->symfs ?: getenv("HOME") ?: "");

	*finder = (struct finder){ .options = options,
				   .embedded = embedded_files_new(),
				   .root = options->symfs ?: "",
				   .release = "",
				   .kcore_dir = "" };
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
	finder->on_recording_machine = uname(&here) == 0 &&
				       strcmp(recording->hostname, here.nodename) == 0 &&
				       strcmp(recording->release, here.release) == 0 &&
				       strcmp(recording->arch, here.machine) == 0;
}

char *build_id_path(const char *directory, struct bytes build_id)
{
	autofree char *hex = text_hex(build_id);

	return xasprintf("%s/.build-id/%.2s/%s", directory, hex, *hex ? hex + 2 : "");
}

static enum image_status judge(const struct file_search *search, const struct binary *file)
{
	if (search->is_dump)
		return IMAGE_UNVERIFIED;
	if (!file->elf)
		return IMAGE_UNREADABLE;
	if (!binary_is_arm(file))
		return IMAGE_FOREIGN;
	if (search->build_id.size && !build_id_matches(search->build_id, file->build_id))
		return IMAGE_MISMATCHED;
	if (search->checksum && *search->checksum != crc32_z(0, file->bytes.data, file->bytes.size))
		return IMAGE_MISMATCHED;
	if (search->role == FILE_CODE && !binary_has_code(file))
		return IMAGE_UNREADABLE;
	return search->build_id.size ? IMAGE_VERIFIED : IMAGE_UNVERIFIED;
}

static bool is_over(const struct file_search *search)
{
	return image_status_is_usable(search->best.status);
}

/* Takes the result of an attempt to open a file. Keeps the first that will do, or else the first.
 */
static void consider(struct file_search *search, struct binary *file)
{
	bool absent = errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG;
	enum image_status status = file	    ? judge(search, file)
				   : absent ? IMAGE_MISSING
					    : IMAGE_UNREADABLE;

	if (image_status_is_usable(status) || search->best.status == IMAGE_MISSING) {
		binary_close(search->best.file);
		search->best = (struct finding){ file, status };
	} else {
		binary_close(file);
	}
}

/* Frees the path. */
static void try_path(struct file_search *search, char *path)
{
	if (path && !is_over(search))
		consider(search, binary_open(path));
	free(path);
}

#define TRY_PATH(search, ...) try_path(search, xasprintf(__VA_ARGS__))

static bool same_bytes(struct bytes a, struct bytes b)
{
	return a.size == b.size && (!a.size || memcmp(a.data, b.data, a.size) == 0);
}

/* Several files can have had one path. The one that was packed for this build ID goes first. */
static void try_embedded(struct file_search *search, const char *path)
{
	struct embedded_files *embedded = search->finder->embedded;
	const struct file_record *file = NULL;

	for (int same = 1; same >= 0; same--)
		while (!is_over(search) &&
		       (file = embedded_files_next(embedded, search->role, path, file)))
			if (same == same_bytes(file->build_id, search->build_id))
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
	if (is_over(search) || !(search->build_id.size || search->finder->on_recording_machine))
		return;

	struct binary *vdso = binary_own_vdso();

	if (vdso && image_status_is_usable(judge(search, vdso)))
		consider(search, vdso);
	else
		binary_close(vdso);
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

static char *under_root(const struct finder *finder, const char *path)
{
	return xasprintf("%s%s%s", finder->root, *finder->root && *path != '/' ? "/" : "", path);
}

static void try_recorded_path(struct file_search *search, const char *path)
{
	autofree char *plain = must_have(strndup(path, path_length_undeleted(path)));

	/* A name in brackets is no path, but a user can put such a file in --symfs. */
	if (*path != '[' || *search->finder->root)
		try_path(search, under_root(search->finder, path));
	if (strcmp(plain, path) != 0)
		try_path(search, under_root(search->finder, plain));
}

static void try_installed_kernels(struct file_search *search)
{
	const char *root = search->finder->root, *release = search->finder->release;

	if (*release) {
		TRY_PATH(search, "%s/boot/vmlinux-%s", root, release);
		TRY_PATH(search, "%s" DEBUG_DIRECTORY "/boot/vmlinux-%s", root, release);
		TRY_PATH(search, "%s/lib/modules/%s/build/vmlinux", root, release);
		TRY_PATH(search, "%s" DEBUG_DIRECTORY "/lib/modules/%s/vmlinux", root, release);
	}
	if (*root || search->build_id.size) {
		TRY_PATH(search, "%s/vmlinux", root);
		TRY_PATH(search, "%s/boot/vmlinux", root);
	}
}

struct finding find_code(struct finder *finder, const struct image *image)
{
	const struct finding_options *options = finder->options;
	const struct image_record *record = &image->record;
	struct file_search search = { .finder = finder,
				      .role = FILE_CODE,
				      .build_id = record->build_id,
				      .is_dump = record->kind == IMAGE_DUMP,
				      .best.status = IMAGE_MISSING };
	const char *given = search.is_dump ? record->path : NULL;

	if (record->kind == IMAGE_KERNEL)
		given = image->map.kind == MAP_GUEST ? options->guest_vmlinux : options->vmlinux;
	try_embedded(&search, image->key);
	if (given) {
		try_path(&search, xstrdup(given));
		return search.best;
	}
	if (record->kind != IMAGE_KERNEL)
		try_recorded_path(&search, record->path);
	else if (image->map.kind == MAP_KERNEL)
		try_installed_kernels(&search);
	try_cache(&search, build_id_unpadded(search.build_id));
	try_cache(&search, search.build_id);
	if (strcmp(record->path, VDSO_NAME) == 0)
		try_own_vdso(&search);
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

static void try_debug_link(struct file_search *search, const char *path, const struct binary *code)
{
	GElf_Word checksum;
	const char *link = dwelf_elf_gnu_debuglink(code->elf, &checksum);
	autofree char *recorded = xstrdup(path), *actual = xstrdup(code->name);
	const char *directory = dirname(recorded), *root = search->finder->root;
	autofree char *rooted = under_root(search->finder, directory);

	if (!link)
		return;
	search->checksum = search->build_id.size ? NULL : &checksum;
	TRY_PATH(search, "%s/%s", rooted, link);
	TRY_PATH(search, "%s/.debug/%s", rooted, link);
	TRY_PATH(search, "%s" DEBUG_DIRECTORY "/%s/%s", root, directory, link);
	if (*actual == '/')
		TRY_PATH(search, "%s/%s", dirname(actual), link);
	search->checksum = NULL;
}

struct binary *find_debug_file(struct finder *finder, const char *path, const struct binary *code)
{
	if (!code->elf || binary_section(code, ".debug_info"))
		return NULL;

	struct file_search search = { .finder = finder,
				      .role = FILE_DEBUG,
				      .build_id = code->build_id,
				      .best.status = IMAGE_MISSING };
	autofree char *plain = must_have(strndup(path, path_length_undeleted(path)));
	autofree char *debug = xasprintf("%s" DEBUG_DIRECTORY, finder->root);
	autofree char *installed = build_id_path(debug, code->build_id);
	autofree char *cached = build_id_path(finder->cache, code->build_id);

	try_embedded(&search, path);
	if (code->build_id.size) {
		TRY_PATH(&search, "%s.debug", installed);
		TRY_PATH(&search, "%s/debug", cached);
	}
	try_debug_link(&search, plain, code);
	if (code->build_id.size) {
		TRY_PATH(&search, "%s/%s.debug", debug, plain);
		TRY_PATH(&search, "%s/%s", debug, plain);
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
	struct bytes section = section_bytes(binary_section(debug_file, ".gnu_debugaltlink"));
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
	int directory = (int)(strrchr(name, '/') ? strrchr(name, '/') + 1 - name : 0);
	autofree char *hex = text_hex(link.build_id);

	if (!link.build_id.size)
		return NULL;
	try_embedded(&search, link.path);
	TRY_PATH(&search, "%.*s%s", *link.path == '/' ? (int)(tree - name) : directory, name,
		 link.path);
	TRY_PATH(&search, "%.*s../%s/debuginfo", directory, name, hex);
	return usable_file(&search);
}
