#include "profile/output.h"

#include "base/text.h"
#include "image/name.h"

const char *const profile_format_names[] = {
	"top", "autofdo", "bolt", "llvm-profgen", "lcov", "partial", "llvm-profgen-cs", NULL
};

bool profile_format_is_single(enum profile_format format)
{
	return format == FORMAT_AUTOFDO || format == FORMAT_BOLT || format == FORMAT_PROFGEN;
}

bool profile_needs_segments(const struct profile_request *request, enum image_kind kind)
{
	enum profile_format format = request->format;

	if (kind == IMAGE_KERNEL)
		return format == FORMAT_PROFGEN || format == FORMAT_PARTIAL;
	if (kind == IMAGE_ELF && format == FORMAT_AUTOFDO)
		return request->base != BASE_FILE;
	return (kind == IMAGE_ELF || kind == IMAGE_MODULE) &&
	       (profile_format_is_single(format) || format == FORMAT_PARTIAL);
}

static bool lacks_file(const struct profile_binary *binary, const struct profile_request *request)
{
	return binary->ranges.count && !binary->segments.count &&
	       profile_format_is_single(request->format) &&
	       profile_needs_segments(request, binary->kind);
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

static struct error *check_unambiguous(const binary_vec *chosen, const char *name)
{
	struct image_choice choice = { .name = name };
	struct error *error = NULL;
	bool is_chosen;

	for (size_t i = 0; name && !error && i < chosen->count; i++) {
		const struct profile_binary *binary = chosen->items[i];

		error = image_choose(&choice, binary_path(binary),
				     (struct bytes){ binary->build_id, binary->build_id_size },
				     &is_chosen);
	}
	free(choice.path);
	return error;
}

/* When the input already has a bad status, that is the cause, and the status to keep. */
static struct error *check_choice(const binary_vec *chosen, const struct profile *profile,
				  const struct profile_request *request)
{
	if (request->at_every_branch && !profile->has_blocks)
		return error_new(
			"--ranges=every: a partial profile lacks these counts; make it again from its streams");
	TRY(check_unambiguous(chosen, request->binary));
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
	if (lacks_file(binary, request))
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
		profile_write_top(out, chosen, profile, request->json);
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

enum status profile_report_losses(const struct profile *profile,
				  const struct profile_request *request)
{
	if (request->status || request->format == FORMAT_PARTIAL || !profile_has_losses(profile))
		return STATUS_DONE;

	bool decoded = profile->gaps & UINT64_C(1) << GAP_FILTERED;

	vec_each(binary, &profile->binaries)
		decoded |= (*binary)->ranges.count > 0;
	if (!decoded)
		warn_user("none of the trace was decoded; cs-stat says why");
	else if (request->format == FORMAT_TOP && !request->json)
		warn_user("the trace has gaps, so these counts are lower bounds; cs-stat says why");
	return decoded ? STATUS_DONE : STATUS_INCOMPLETE;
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

struct error *profile_write_one(struct output *out, struct profile_binary *binary,
				const struct profile *profile,
				const struct profile_request *request)
{
	return write_chosen(out, &(binary_vec){ &binary, 1, 1 }, profile, request);
}

struct error *profile_choose_each(binary_vec *each, const struct profile *profile,
				  const struct profile_request *request)
{
	binary_vec chosen = choose(profile, request, request->binary);
	struct error *error = check_choice(&chosen, profile, request);

	vec_each(binary, &chosen) {
		/* A kernel decoded from kcore runs many modules whose files nobody has at hand. */
		if ((*binary)->kind == IMAGE_MODULE && !request->binary &&
		    lacks_file(*binary, request))
			warn_user("%s: no profile, since its addresses need the module's file",
				  binary_path(*binary));
		else if (request->format != FORMAT_LCOV || (*binary)->rows.count)
			vec_push(each, *binary);
	}
	vec_free(&chosen);
	return error;
}
