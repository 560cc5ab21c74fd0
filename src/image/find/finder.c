#include "image/find/finder.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <libgen.h>
#include <sys/utsname.h>

#include "base/text.h"
#include "image/find/build_id.h"
#include "image/find/debuginfod.h"
#include "image/find/supplement.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"
#define DELETED " (deleted)"

struct search {
	struct finder *finder;
	enum file_role role;
	struct bytes build_id;
	const GElf_Word *checksum; /* stands in for the build ID of a debug file */
	struct finding best;
};

void finder_init(struct finder *finder, const struct finding_options *options)
{
	*finder = (struct finder){
		.options = options,
		.embedded = embedded_files_new(),
		.root = options->symfs ?: "",
		.cache = options->buildid_dir
				 ? xstrdup(options->buildid_dir)
				 : xasprintf("%s/.debug", options->symfs ?: getenv("HOME") ?: ""),
		.release = xstrdup(""),
.kcore_dir = xstrdup(""),
	};
}

void finder_free(struct finder *finder)
{
	debuginfod_disconnect(finder->servers);
	embedded_files_free(finder->embedded);
	free(finder->cache);
	free(finder->kcore_dir);
	free(finder->release);
}

void finder_set_recording(struct finder *finder, const struct recording_record *recording)
{
	struct utsname here;

	free(finder->release);
	free(finder->kcore_dir);
	finder->release = xstrdup(recording->release);
	finder->kcore_dir = xstrdup(recording->kcore_dir);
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

/* The CRC-32 that .gnu_debuglink holds. */
static uint32_t checksum_of(struct bytes bytes)
{
	uint32_t table[256], sum = UINT32_MAX;

	for (uint32_t i = 0; i < ARRAY_SIZE(table); i++) {
		table[i] = i;
		for (int bit = 0; bit < 8; bit++)
			table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0xedb88320 : 0);
	}
	for (size_t i = 0; i < bytes.size; i++)
		sum = sum >> 8 ^ table[(sum ^ bytes.data[i]) & 0xff];
	return ~sum;
}

static enum image_status judge(const struct search *search, const struct binary *file)
{
	if (!file->elf)
		return IMAGE_UNREADABLE;
	if (!binary_is_arm(file))
		return IMAGE_FOREIGN;
	if (search->build_id.size && !build_id_matches(search->build_id, file->build_id))
		return IMAGE_MISMATCHED;
	if (search->checksum && *search->checksum != checksum_of(file->bytes))
		return IMAGE_MISMATCHED;
	if (search->role == FILE_CODE && !binary_has_code(file))
		return IMAGE_UNREADABLE;
	return search->build_id.size ? IMAGE_VERIFIED : IMAGE_UNVERIFIED;
}

static bool is_over(const struct search *search)
{
	return image_status_is_usable(search->best.status);
}

/* Keeps the file if it will do, or is the first that will not. */
static void keep_better(struct search *search, struct binary *file, enum image_status status)
{
	if (image_status_is_usable(status) || search->best.status == IMAGE_MISSING) {
		binary_close(search->best.file);
		search->best = (struct finding){ file, status };
	} else {
		binary_close(file);
	}
}

static enum image_status status_of_errno(void)
{
	bool absent = errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG;

	return absent ? IMAGE_MISSING : IMAGE_UNREADABLE;
}

/* Takes the result of an attempt to open a file. */
static void consider(struct search *search, struct binary *file)
{
	keep_better(search, file, file ? judge(search, file) : status_of_errno());
}

/* Frees the path. */
static void try_path(struct search *search, char *path)
{
	if (path && !is_over(search))
		consider(search, binary_open(path));
	free(path);
}

#define TRY_PATH(search, ...) try_path(search, xasprintf(__VA_ARGS__))

/* Several files can have had one path. That which was packed for this build ID goes first. */
static void try_embedded(struct search *search, const char *path)
{
	const struct embedded_files *embedded = search->finder->embedded;

	for (int same = 1; same >= 0; same--)
		for (uint32_t id = 0; !is_over(search) &&
				      (id = embedded_files_next(embedded, search->role, path, id));)
			if (same == !build_id_compare(embedded_files_record(embedded, id)->build_id,
						      search->build_id))
				consider(search, embedded_files_open_file(embedded, id));
}

static void try_cache_entry(struct search *search, struct bytes build_id)
{
	autofree char *entry = build_id_path(search->finder->cache, build_id);
	struct binary *old_style = is_over(search) ? NULL : binary_open(entry);

	if (old_style)
		consider(search, old_style);
	TRY_PATH(search, "%s/elf", entry);
	TRY_PATH(search, "%s/vdso", entry);
}

static void try_cache(struct search *search)
{
	struct bytes unpadded = build_id_unpadded(search->build_id);

	if (unpadded.size)
		try_cache_entry(search, unpadded);
	if (unpadded.size != search->build_id.size)
		try_cache_entry(search, search->build_id);
}

static void try_own_vdso(struct search *search)
{
	if (is_over(search) || !(search->build_id.size || search->finder->on_recording_machine))
		return;

	struct binary *vdso = binary_own_vdso();

	if (vdso && image_status_is_usable(judge(search, vdso)))
		consider(search, vdso);
	else
		binary_close(vdso);
}

static void try_debuginfod(struct search *search)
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

static struct search begin(struct finder *finder, enum file_role role, const char *path,
			   struct bytes build_id)
{
	struct search search = {
		.finder = finder, .role = role, .build_id = build_id, .best.status = IMAGE_MISSING
	};

	try_embedded(&search, path);
	return search;
}

static char *without_deleted(const char *path)
{
	size_t length = strlen(path), suffix = strlen(DELETED);

	if (length > suffix && strcmp(path + length - suffix, DELETED) == 0)
		length -= suffix;
	return must_have(strndup(path, length));
}

static char *under_root(const struct finder *finder, const char *path)
{
	return xasprintf("%s%s%s", finder->root, *finder->root && *path != '/' ? "/" : "", path);
}

struct finding find_code(struct finder *finder, const char *path, struct bytes build_id)
{
	struct search search = begin(finder, FILE_CODE, path, build_id);
	autofree char *plain = without_deleted(path);

	/* A name in brackets is no path, but a user can put such a file in --symfs. */
	if (*path != '[' || *finder->root)
		try_path(&search, under_root(finder, path));
	if (strcmp(plain, path) != 0)
		try_path(&search, under_root(finder, plain));
	try_cache(&search);
	if (strcmp(path, VDSO_NAME) == 0)
		try_own_vdso(&search);
	try_debuginfod(&search);
	return search.best;
}

static void try_installed_kernels(struct search *search)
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

struct finding find_vmlinux(struct finder *finder, struct bytes build_id, bool guest)
{
	struct search search =
		begin(finder, FILE_CODE, guest ? GUEST_KERNEL : HOST_KERNEL, build_id);
	const char *given = guest ? finder->options->guest_vmlinux : finder->options->vmlinux;

	if (given) {
		try_path(&search, xstrdup(given));
		return search.best;
	}
	if (!guest)
		try_installed_kernels(&search);
	try_cache(&search);
	try_debuginfod(&search);
	return search.best;
}

struct finding find_dump(struct finder *finder, const char *path)
{
	uint32_t id = embedded_files_next(finder->embedded, FILE_CODE, path, 0);
	struct binary *file =
		id ? embedded_files_open_file(finder->embedded, id) : binary_open(path);

	return (struct finding){ file, file ? IMAGE_UNVERIFIED : status_of_errno() };
}

static void try_debug_link(struct search *search, const char *path, const struct binary *code)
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

	struct search search = begin(finder, FILE_DEBUG, path, code->build_id);
	autofree char *plain = without_deleted(path);
	autofree char *debug = xasprintf("%s" DEBUG_DIRECTORY, finder->root);
	autofree char *installed = build_id_path(debug, code->build_id);
	autofree char *cached = build_id_path(finder->cache, code->build_id);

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
	if (is_over(&search)) {
		/* This too goes to the client's cache, where supplement_open() looks. */
		free(debuginfod_fetch(finder->servers,
				      supplement_link_of(search.best.file).build_id, true));
		return search.best.file;
	}
	binary_close(search.best.file);
	return NULL;
}
