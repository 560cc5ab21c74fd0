#include "image/kernel/boot.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

static bool is_elsewhere(const struct kallsyms *kallsyms, struct reference_symbol reference)
{
	uint64_t listed = kallsyms ? kallsyms_address(kallsyms, reference.name) : 0;

	return listed && reference.address && listed != reference.address;
}

static void offer_kallsyms(struct boot *boot, struct kallsyms *kallsyms)
{
	if (!boot->kallsyms && kallsyms && kallsyms->symbols.all.count)
		boot->kallsyms = kallsyms;
	else
		kallsyms_free(kallsyms);
}

/* One that was not `named` by the user or the recording must show that it is of the right boot. */
static void try_directory(struct boot *boot, const char *directory,
			  struct reference_symbol reference, bool named)
{
	if (boot->kallsyms && boot->kcore)
		return;

	autofree char *kallsyms_path = xasprintf("%s/kallsyms", directory);
	autofree char *kcore = xasprintf("%s/kcore", directory);
	struct kallsyms *kallsyms = kallsyms_read(binary_open(kallsyms_path));
	bool shown = kallsyms && kallsyms_address(kallsyms, reference.name) == reference.address;

	if (named ? is_elsewhere(kallsyms, reference) : !shown) {
		if (named)
			warn_user("%s: not used: it is of another boot than the recording",
				  directory);
		kallsyms_free(kallsyms);
		return;
	}
	offer_kallsyms(boot, kallsyms);
	if (!boot->kcore && access(kcore, R_OK) == 0) {
		boot->kcore = xstrdup(kcore);
		boot->live = strcmp(directory, "/proc") == 0;
	}
}

static void try_given_kcore(struct boot *boot, const char *path, struct reference_symbol reference)
{
	autofree char *within_recording = xasprintf("%s/kcore_dir", path);
	struct stat status;

	if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
		try_directory(boot, path, reference, true);
		try_directory(boot, within_recording, reference, true);
	} else {
		boot->kcore = xstrdup(path);
	}
}

static void try_cached_kcores(struct boot *boot, const char *cache,
			      struct reference_symbol reference, struct bytes build_id)
{
	autofree char *hex = text_hex(build_id);
	autofree char *parent = xasprintf("%s/[kernel.kcore]/%s", cache, hex);
	autofree struct dirent **entries = NULL;

	for (int newest = scandir(parent, &entries, NULL, alphasort); newest-- > 0;) {
		autofree struct dirent *entry = entries[newest];
		autofree char *directory = xasprintf("%s/%s", parent, entry->d_name);

		if (*entry->d_name != '.')
			try_directory(boot, directory, reference, false);
	}
}

static void try_unnamed(struct boot *boot, const struct finder *finder,
			struct reference_symbol reference, struct bytes build_id)
{
	autofree char *entry = build_id_path(finder->cache, build_id);
	autofree char *cached = xasprintf("%s/kallsyms", entry);

	if (build_id.size)
		try_cached_kcores(boot, finder->cache, reference, build_id);
	if (finder->on_recording_machine)
		try_directory(boot, "/proc", reference, false);
	if (build_id.size && !boot->kallsyms)
		offer_kallsyms(boot, kallsyms_read(binary_open(cached)));
}

void boot_find(struct boot *boot, const struct finder *finder, struct reference_symbol reference,
	       struct bytes build_id)
{
	const struct finding_options *options = finder->options;
	const struct file_record *embedded =
		embedded_files_next(finder->embedded, FILE_KALLSYMS, HOST_KERNEL, NULL);

	offer_kallsyms(boot, kallsyms_read(embedded_files_expand(finder->embedded, embedded)));
	if (options->kallsyms && !boot->kallsyms) {
		offer_kallsyms(boot, kallsyms_read(binary_open(options->kallsyms)));
		if (!boot->kallsyms)
			warn_user(
				"%s: not used: it gives no addresses; copy /proc/kallsyms as root",
				options->kallsyms);
	}
	if (options->kcore)
		try_given_kcore(boot, options->kcore, reference);
	if (*finder->kcore_dir)
		try_directory(boot, finder->kcore_dir, reference, true);
	if (reference.address)
		try_unnamed(boot, finder, reference, build_id);
	boot->other_boot = is_elsewhere(boot->kallsyms, reference);
}

void boot_free(struct boot *boot)
{
	kallsyms_free(boot->kallsyms);
	free(boot->kcore);
}
