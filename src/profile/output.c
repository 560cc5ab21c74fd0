#include "profile/output.h"

#include <ctype.h>

#include "base/text.h"

/* Leaves room in NAME_MAX for a number, the format and a temporary file's suffix. */
#define MAX_STEM 180

const char *const profile_format_names[] = { "top",  "autofdo", "bolt", "llvm-profgen",
					     "lcov", "partial", NULL };

bool profile_format_is_single(enum profile_format format)
{
	return format == FORMAT_AUTOFDO || format == FORMAT_BOLT || format == FORMAT_PROFGEN;
}

bool profile_needs_segments(const struct profile_request *request)
{
	if (request->format == FORMAT_AUTOFDO)
		return request->base != BASE_FILE;
	return profile_format_is_single(request->format) || request->format == FORMAT_PARTIAL;
}

/* Code that flow only branched to, and could not follow, is no binary to write a file for. */
static bool has_counts(const struct profile_binary *binary, enum profile_format format)
{
	return binary->ranges.count || format == FORMAT_PARTIAL ||
	       (format == FORMAT_TOP && !binary->branches.count);
}

static binary_vec choose(const struct profile *profile, const struct profile_request *request,
			 const char *name)
{
	binary_vec chosen = { 0 };

	vec_each(binary, &profile->binaries)
		if (has_counts(*binary, request->format) && binary_is_named(*binary, name))
			vec_push(&chosen, *binary);
	return chosen;
}

/* Prints the message itself, so that the list can follow it. */
static struct error *offer(const binary_vec *binaries, struct error *error, enum status status)
{
	error_report(error);
	vec_each(binary, binaries) {
		autofree char *id =
			text_hex((struct bytes){ (*binary)->build_id, (*binary)->build_id_size });

		warn_user("  %s (%s%s)", binary_path(*binary), *id ? "build ID " : "no build ID",
			  id);
	}
	return error_status(status);
}

/* When the input already has a bad status, that is the cause, and the status to keep. */
static struct error *check_choice(const binary_vec *chosen, const struct profile *profile,
				  const struct profile_request *request)
{
	if (request->at_every_branch && !profile->has_blocks)
		return error_new(
			"--ranges=every: a partial profile lacks these counts; make it again from its streams");
	if (request->status || request->format == FORMAT_PARTIAL)
		return NULL;
	if (!chosen->count && request->binary) {
		binary_vec all = choose(profile, request, NULL);
		struct error *error = error_new("no code of %s ran%s", request->binary,
						all.count ? "; --binary takes one of these:" : "");

		error = offer(&all, error, STATUS_FAILED);
		vec_free(&all);
		return error;
	}
	if (request->format != FORMAT_LCOV)
		return NULL;
	vec_each(binary, chosen)
		if ((*binary)->rows.count)
			return NULL;
	return chosen->count
		       ? error_new("%s has source lines; build with -g, or supply a debug file",
				   request->binary ? "no part of that binary" : "no binary")
		       : NULL;
}

static struct error *write_single(struct output *out, const struct profile_binary *binary,
				  const struct profile_request *request)
{
	if (binary->ranges.count && binary->kind == IMAGE_ELF && !binary->segments.count &&
	    profile_needs_segments(request))
		return error_new("%s: this format's addresses need the file, which cannot be read",
				 binary_path(binary));
	if (request->format == FORMAT_AUTOFDO)
		profile_write_autofdo(out, binary, request->base, request->at_every_branch);
	else if (request->format == FORMAT_BOLT)
		profile_write_bolt(out, binary);
	else
		profile_write_profgen(out, binary);
	return NULL;
}

static struct error *write_chosen(struct output *out, const binary_vec *chosen,
				  const struct profile *profile,
				  const struct profile_request *request)
{
	static const struct profile_binary no_binary;

	if (request->format == FORMAT_TOP)
		profile_write_top(out, chosen);
	else if (request->format == FORMAT_LCOV)
		profile_write_lcov(out, chosen);
	else if (request->format == FORMAT_PARTIAL)
		partial_write(out, chosen, profile, request->status);
	else if (chosen->count < 2)
		return write_single(out, chosen->count ? chosen->items[0] : &no_binary, request);
	else
		return offer(
			chosen,
			error_new(
				"--format=%s holds one binary; write them all with -o DIR, or give --binary one of these paths or build IDs:",
				profile_format_names[request->format]),
			request->status ?: STATUS_USAGE);
	return NULL;
}

struct error *profile_write(struct output *out, const struct profile *profile,
			    const struct profile_request *request)
{
	binary_vec chosen = choose(profile, request, request->binary);
	struct error *error = check_choice(&chosen, profile, request)
				      ?: write_chosen(out, &chosen, profile, request);

	vec_free(&chosen);
	return error;
}

struct stem_use {
	const char *stem;
	size_t count;
};

struct folder {
	const char *path;
	bool compress;
	struct table uses;
};

/* The recorded path, as one name that is not hidden, an option, or anything special to a shell. */
static char *file_path(struct folder *folder, const char *recorded, const char *extension)
{
	autofree char *copy = xstrdup(recorded + subtract_saturating(strlen(recorded), MAX_STEM));

	for (char *at = copy; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr(".+-", *at))
			*at = '_';

	const char *stem = copy + strspn(copy, "._+-");

	struct stem_use *use = table_get(&folder->uses, *stem ? stem : "binary");
	autofree char *number = ++use->count > 1 ? xasprintf("@%zu", use->count) : xstrdup("");

	return xasprintf("%s/%s%s.%s%s", folder->path, use->stem, number, extension,
			 folder->compress ? ".zst" : "");
}

static enum status write_file(struct folder *folder, struct profile_binary *binary,
			      const struct profile *profile, const struct profile_request *request)
{
	autofree char *path =
		file_path(folder, binary_path(binary), profile_format_names[request->format]);
	struct output out;
	enum status status = error_report(output_open(&out, path));

	if (status)
		return status;
	if (folder->compress)
		output_compress(&out);
	status = error_report(write_chosen(&out, &(binary_vec){ &binary, 1, 1 }, profile, request));
	return status_worse(status, error_report(output_close(&out, !status)));
}

enum status profile_write_each(const char *directory, bool compress, const struct profile *profile,
			       const struct profile_request *request)
{
	struct folder folder = { directory, compress, .uses = STRING_TABLE(struct stem_use) };
	binary_vec chosen = choose(profile, request, request->binary);
	enum status status = error_report(check_choice(&chosen, profile, request));

	vec_each(binary, &chosen)
		if (request->format != FORMAT_LCOV || (*binary)->rows.count)
			status = status_worse(status,
					      write_file(&folder, *binary, profile, request));
	vec_free(&chosen);
	table_free(&folder.uses);
	return status;
}
