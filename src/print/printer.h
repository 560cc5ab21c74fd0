/* Shows streams of any kind: by default, flow as a listing and all else as a dump. */
#pragma once

#include "print/dump.h"
#include "print/listing.h"
#include "stream/reader.h"

struct printer {
	struct listing_options samples;
	struct dump_options frames;
	bool lists; /* the user asked for samples or ranges */
	struct output *out;

	/* private: one of these, for each stream */
	struct listing *listing;
	struct dump *dump;
};

/* Its functions take the printer. */
struct stream_handler printer_handler(const struct printer *printer);
