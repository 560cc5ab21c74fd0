/* Chooses a profile's binaries, and writes them to one output or to a file each. */
#pragma once

#include "profile/formats.h"

enum profile_format {
	FORMAT_TOP,
	FORMAT_AUTOFDO,
	FORMAT_BOLT,
	FORMAT_PROFGEN,
	FORMAT_LCOV,
	FORMAT_PARTIAL,
};

/* By format, and then NULL. */
extern const char *const profile_format_names[];

struct profile_request {
	enum profile_format format;
	enum address_base base; /* of FORMAT_AUTOFDO */
	bool at_every_branch;	/* its ranges end at untaken branches too */
	const char *binary;	/* NULL for all */
	enum status status;	/* of the inputs */
};

/* Whether the format holds a single binary. */
bool profile_format_is_single(enum profile_format format);

/* Whether a request needs the binaries' segments. */
bool profile_needs_segments(const struct profile_request *request);

/* Both take a sorted profile. */
struct error *profile_write(struct output *out, const struct profile *profile,
			    const struct profile_request *request);

/* Reports its errors, since one binary's must not stop the others. The files are all complete. */
enum status profile_write_each(const char *directory, bool compress, const struct profile *profile,
			       const struct profile_request *request);
