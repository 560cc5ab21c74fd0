#include "image/kernel/boot.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "image/kernel/kcore.h"
#include "image/name.h"

struct boot_search {
	struct boot *boot;
	const struct image *kernel;
	struct reference_symbol reference;
	struct bytes build_id;
};

/* perf puts the symbol's address in the map's offset. simpleperf starts the map there. */
struct reference_symbol reference_of(const struct image *kernel)
{
	uint64_t address = kernel ? kernel->map.offset ?: kernel->map.start : 0;

	/* Only a kernel built with KALLSYMS_ALL lists _text. */
	if (!address)
		return (struct reference_symbol){ "_stext", 0 };

	const char *bracket = strrchr(kernel->map.path, ']');

	return (struct reference_symbol){ bracket && bracket[1] ? bracket + 1 : "_text", address };
}

static bool is_elsewhere(const struct kallsyms *kallsyms, struct reference_symbol reference)
{
	uint64_t listed = kallsyms_address(kallsyms, reference.name);

	return listed && reference.address && listed != reference.address;
}

/*
 * perf ends the kernel's map at one of these symbols. Failing that, it ends it at the next module,
 * which starts on a page past the kernel's end, or at the end of memory.
 */
static bool fits_the_map(const struct boot_search *search, const struct kallsyms *kallsyms)
{
	static const char *const ends[] = { "_etext", "_edata", "_end" };
	const struct map_record *map = search->kernel ? &search->kernel->map : NULL;
	uint64_t listed = kallsyms_address(kallsyms, search->reference.name), last = 0;

	if (!map || !listed || !search->reference.address || map->size < MIB ||
	    map->size > 1024 * MIB)
		return true;

	uint64_t end = map->start + map->size - search->reference.address + listed;

	for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
		if ((last = kallsyms_address(kallsyms, ends[i])) == end)
			return true;
	return !last || (end % 4096 == 0 && end > last);
}

static bool have_one_layout(const struct kallsyms *a, const struct kallsyms *b)
{
	static const char *const marks[] = { "_etext", "__sched_text_start", "vfs_read",
					     "_sinittext" };

	for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
		uint64_t in_a = kallsyms_address(a, marks[i]), in_b = kallsyms_address(b, marks[i]);

		if (in_a && in_b && in_a - kallsyms_text(a) != in_b - kallsyms_text(b))
			return false;
	}
	return true;
}

void boot_refuse_kallsyms(struct kallsyms *kallsyms)
{
	warn_user("%s: not used: it is the kallsyms of another kernel", kallsyms->file->name);
	kallsyms_free(kallsyms);
}

/* NULL unless it has addresses. Says why, if it was `named` by the user or the recording. */
static struct kallsyms *open_kallsyms(const char *path, bool named)
{
	struct kallsyms *kallsyms = kallsyms_read(binary_open(path));

	if (!kallsyms && named && errno != ENOENT)
		warn_user("%s: not used: %s", path, strerror(errno));
	if (!kallsyms || kallsyms_has_addresses(kallsyms))
		return kallsyms;
	if (named)
		warn_user("%s: not used: it gives no addresses; copy /proc/kallsyms as root", path);
	kallsyms_free(kallsyms);
	return NULL;
}

static void offer_kcore(struct boot *boot, const char *path, bool named)
{
	autoclose int fd = file_open_regular(path);

	if (fd >= 0) {
		boot->kcore = xstrdup(path);
	} else if ((errno == EACCES || errno == EPERM) && !boot->forbidden_kcore) {
		if (named)
			warn_user("%s: not used: %s", path, strerror(errno));
		boot->forbidden_kcore = xstrdup(path);
	}
}

/* One that was not `named` by the user or the recording must show that it is of the right boot. */
static void try_directory(const struct boot_search *search, const char *directory, bool named)
{
	struct boot *boot = search->boot;

	if (boot->kallsyms && boot->kcore)
		return;

	autofree char *kallsyms_path = xasprintf("%s/kallsyms", directory);
	autofree char *kcore = xasprintf("%s/kcore", directory);
	struct kallsyms *kallsyms = open_kallsyms(kallsyms_path, named);

	if (named ? is_elsewhere(kallsyms, search->reference)
		  : kallsyms_address(kallsyms, search->reference.name) !=
			    search->reference.address) {
		if (named)
			warn_user("%s: not used: it is of another boot than the recording",
				  directory);
		kallsyms_free(kallsyms);
		return;
	}
	if (boot->kallsyms)
		kallsyms_free(kallsyms);
	else
		boot->kallsyms = kallsyms;
	if (!boot->kcore)
		offer_kcore(boot, kcore, named);
}

static void try_given_kcore(const struct boot_search *search, const char *path)
{
	autofree char *within_recording = xasprintf("%s/kcore_dir", path);
	struct stat status;

	if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
		try_directory(search, path, true);
		try_directory(search, within_recording, true);
	} else {
		offer_kcore(search->boot, path, true);
	}
}

static void try_cached_kcores(const struct boot_search *search, const char *cache)
{
	autofree char *hex = text_hex(search->build_id);
	autofree char *parent = xasprintf("%s/[kernel.kcore]/%s", cache, hex);
	autofree struct dirent **entries = NULL;

	for (int newest = scandir(parent, &entries, NULL, alphasort); newest-- > 0;) {
		autofree struct dirent *entry = entries[newest];
		autofree char *directory = xasprintf("%s/%s", parent, entry->d_name);

		if (*entry->d_name != '.')
			try_directory(search, directory, false);
	}
}

static void try_unnamed(const struct boot_search *search, const struct finder *finder)
{
	autofree char *entry = build_id_path(finder->cache, search->build_id);
	autofree char *cached = xasprintf("%s/kallsyms", entry);

	if (search->build_id.size)
		try_cached_kcores(search, finder->cache);
	if (finder->on_recording_machine)
		try_directory(search, "/proc", false);
	if (search->build_id.size && !search->boot->kallsyms)
		search->boot->kallsyms = open_kallsyms(cached, false);
}

/* It replaces one that was found, unless that alone is of the right boot. */
static void try_given_kallsyms(const struct boot_search *search, const char *path)
{
	struct boot *boot = search->boot;
	struct kallsyms *given = open_kallsyms(path, true);

	if (!given)
		return;
	if (!fits_the_map(search, given) || !have_one_layout(given, boot->kallsyms)) {
		boot_refuse_kallsyms(given);
	} else if (boot->kallsyms && is_elsewhere(given, search->reference)) {
		kallsyms_free(given);
	} else {
		kallsyms_free(boot->kallsyms);
		boot->kallsyms = given;
		boot->kallsyms_given = true;
	}
}

/* Without KASLR two kernels lie at one address, so only the build ID in kcore tells them apart. */
static void verify_kcore(const struct boot_search *search)
{
	struct boot *boot = search->boot;

	kcore_build_id(boot->kcore, boot->kallsyms, &boot->build_id);
	if (!boot->build_id.count || !search->build_id.size ||
	    build_id_matches(search->build_id,
			     (struct bytes){ boot->build_id.items, boot->build_id.count }))
		return;
	warn_user(
		"%s: not used, nor its kallsyms: it has another build ID than the recorded kernel",
		boot->kcore);
	boot_free(boot);
	*boot = (struct boot){ 0 };
}

void boot_find(struct boot *boot, const struct finder *finder, const struct image *kernel)
{
	const struct finding_options *options = finder->options;
	const struct file_record *embedded =
		embedded_files_next(finder->embedded, FILE_KALLSYMS, HOST_KERNEL, NULL);
	struct boot_search search = { boot, kernel, reference_of(kernel),
				      kernel ? kernel->record.build_id : (struct bytes){ 0 } };

	boot->kallsyms = kallsyms_read(embedded_files_expand(finder->embedded, embedded));
	if (options->kcore)
		try_given_kcore(&search, options->kcore);
	/* A packed stream needs nothing of the recording's directory, which may be out of reach. */
	if (*finder->kcore_dir &&
	    !embedded_files_next(finder->embedded, FILE_KCORE, HOST_KERNEL, NULL))
		try_directory(&search, finder->kcore_dir, true);
	if (search.reference.address)
		try_unnamed(&search, finder);
	if (options->kallsyms && !embedded)
		try_given_kallsyms(&search, options->kallsyms);
	boot->other_boot = is_elsewhere(boot->kallsyms, search.reference);
	boot->live = boot->kcore && strcmp(boot->kcore, "/proc/kcore") == 0;
	if (boot->kcore && !boot->other_boot)
		verify_kcore(&search);
}

void boot_free(struct boot *boot)
{
	kallsyms_free(boot->kallsyms);
	free(boot->kcore);
	free(boot->forbidden_kcore);
	vec_free(&boot->build_id);
}
