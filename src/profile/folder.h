/* Writes a profile to a folder, with a file for each binary. */
#pragma once

#include "profile/output.h"

/* The profile is sorted, and the folder exists. If any file cannot be written, none appears. */
struct error *profile_write_folder(const char *path, bool compress, const struct profile *profile,
				   const struct profile_request *request);
