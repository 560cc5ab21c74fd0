#include "print/printer.h"

static struct error *begin(void *self, uint32_t stages)
{
	struct printer *printer = self;
	struct dump_options frames = printer->frames;
	bool has_flow = stages & STAGE_DECODE && !(stages & STAGE_PROFILE);

	if (!frames.records && !frames.packets) {
		if (printer->lists || has_flow)
			return listing_new(&printer->listing, &printer->samples, stages,
					   printer->out);
		frames.records = frames.packets = true;
	}
	printer->dump = dump_new(&frames, stages, printer->out);
	return NULL;
}

static struct error *take_frame(void *self, const struct frame *frame, const struct record *record)
{
	struct printer *printer = self;

	return printer->listing ? listing_add(printer->listing, frame, record)
				: dump_add(printer->dump, frame, record);
}

static struct error *end(void *self, enum status status)
{
	struct printer *printer = self;

	listing_finish(printer->listing);
	dump_finish(printer->dump, status);
	printer->listing = NULL;
	printer->dump = NULL;
	return NULL;
}

struct stream_handler printer_handler(const struct printer *printer)
{
	bool needs_trace = printer->frames.packets || printer->frames.verbose;

	return (struct stream_handler){ .refuses = needs_trace ? STAGE_DECODE : 0,
					.takes_counts = !printer->lists && !needs_trace,
					.begin = begin,
					.frame = take_frame,
					.end = end };
}
