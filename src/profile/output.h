/* Chooses a profile's binaries, and writes them in the format that was asked for. */
#pragma once

#include "profile/formats.h"

enum profile_format {
	FORMAT_TOP,
	FORMAT_AUTOFDO,
	FORMAT_BOLT,
	FORMAT_PROFGEN,
	FORMAT_LCOV,
	FORMAT_PARTIAL,
	FORMAT_CONTEXTS, /* written by contexts.h, and never from a profile */
};

/* By format, and then NULL. */
extern const char *const profile_format_names[];

struct profile_request {
	enum profile_format format;
	enum address_base base; /* of FORMAT_AUTOFDO */
	bool at_every_branch;	/* its ranges end at untaken branches too */
	bool json;		/* for FORMAT_TOP */
	const char *binary;	/* NULL for all */
	enum status status;	/* of the inputs */
};

/* Whether the format holds a single binary. */
bool profile_format_is_single(enum profile_format format);

/* Whether a request's addresses for that kind of image need its segments. */
bool profile_needs_segments(const struct profile_request *request, enum image_kind kind);

/* Warns of gaps, and returns STATUS_INCOMPLETE if the inputs together hold nothing else. */
enum status profile_report_losses(const struct profile *profile,
				  const struct profile_request *request);

/* The rest take a sorted profile. */
struct error *profile_write(struct output *out, const struct profile *profile,
			    const struct profile_request *request);

/* Appends the binaries that get a file each, even on failure. */
struct error *profile_choose_each(binary_vec *each, const struct profile *profile,
				  const struct profile_request *request);
struct error *profile_write_one(struct output *out, struct profile_binary *binary,
				const struct profile *profile,
				const struct profile_request *request);
