#include "flow/advice.h"

#include "image/find/diagnosis.h"
#include "image/image_cache.h"

static const char *const cause_meanings[CAUSE_COUNT] = {
	[GAP_NONE] = "no reason was given",
	[GAP_TRUNCATED] = "a buffer filled, or the sink was stopped",
	[GAP_MISSING] = "an AUX record's bytes are not in the recording",
	[GAP_NO_METADATA] = "the source's configuration is unknown, or OpenCSD cannot decode it",
	[GAP_UNSYNCED] = "trace before a buffer's first sync",
	[GAP_OVERFLOW] = "a trace unit overflowed",
	[GAP_BAD_PACKET] = "damaged trace, or packets newer than this OpenCSD",
	[GAP_UNREADABLE] = "the code of a mapped image is not known",
	[GAP_AMBIGUOUS] = "either of two mappings may have run",
	[GAP_LEVEL] = "the exception level of the code was in doubt",
	[GAP_IMPOSSIBLE] = "the code cannot do what the trace says, so it is not the code that ran",
	[GAP_FILTERED] = "removed by cs-filter, and not a loss",
	[CAUSE_UNMAPPED_USER] = "addresses that no map names",
	[CAUSE_UNMAPPED_KERNEL] = "kernel addresses that no map names",
	[CAUSE_GUEST_KERNEL] = "a guest's kernel",
	[CAUSE_GUEST_USER] = "a guest's programs, whose maps the host does not record",
	[CAUSE_UNKNOWN_THREAD] = "addresses that no map names, in a thread that is not known",
	[CAUSE_OUTSIDER] = "addresses that no map names, in a thread with ID 0",
};

static const char *const loss_meanings[LOSS_KIND_COUNT] = {
	[LOSS_RECORDS] = "records that perf dropped",
	[LOSS_RESERVED_ID] = "bytes under a reserved trace ID, dropped",
	[LOSS_NO_ID] = "bytes before a buffer's first trace ID, dropped",
	[LOSS_NO_AUX] = "bytes with no AUX record, decoded in their queue's format",
	[LOSS_NO_FORMAT] = "bytes with no AUX record and no known format, dropped",
	[LOSS_LATE] = "pieces of trace out of order",
	[LOSS_REPEATED] = "bytes that a stopped sink delivered again, dropped",
};

#define KEEP_RECORDS "enlarge perf's buffer for records: perf record -m SIZE"
#define GIVE_IMAGE "try --image FILE@ADDRESS"
#define USE_KCORE "record with perf record --kcore"
#define RECORD_BUILD_IDS "record with perf record --buildid-mmap"

static bool is_kernel_code(const struct image_record *image)
{
	return image->kind == IMAGE_KERNEL || image->kind == IMAGE_MODULE;
}

/* Code that the recording itself holds, or that the user placed, has nothing to be checked by. */
static bool is_unverified(const struct image_record *image)
{
	return image->status == IMAGE_UNVERIFIED && !image->from_kcore &&
	       (image->kind == IMAGE_ELF || is_kernel_code(image));
}

void circumstances_add(struct circumstances *circumstances, const struct record *record)
{
	const struct image_record *image = &record->image;

	if (record->type == FRAME_RECORDING) {
		circumstances->by_perf |= record->recording.origin == ORIGIN_PERF;
		circumstances->per_thread |= record->recording.per_thread;
	} else if (record->type == FRAME_TIMEBASE) {
		circumstances->untimed |= record->timebase.timebase < TIMEBASE_TRACE;
		circumstances->own_clock |= record->timebase.timebase == TIMEBASE_TRACE;
	} else if (record->type == FRAME_LOSS && record->loss.count) {
		circumstances->lost_records |= record->loss.kind == LOSS_RECORDS;
		circumstances->has_repeats |= record->loss.kind == LOSS_REPEATED;
	} else if (record->type == FRAME_IMAGE && image_status_is_usable(image->status)) {
		circumstances->has_kernel |= image->kind == IMAGE_KERNEL;
		circumstances->has_kcore |= image->from_kcore;
		circumstances->has_unpatched_kernel |= is_kernel_code(image) && !image->from_kcore;
		circumstances->has_unverified |= image->kind == IMAGE_ELF && is_unverified(image);
	}
}

static const char *remedy_with_perf(const struct circumstances *known, unsigned cause)
{
	switch (cause) {
	case GAP_TRUNCATED:
		return known->has_repeats ? NULL
					  : "enlarge perf's buffer for trace: perf record -m ,SIZE";
	case GAP_AMBIGUOUS:
		if (known->untimed)
			return known->per_thread ? "record without --per-thread, to have timestamps"
						 : "record with timestamps: -e cs_etm/timestamp/";
		return known->own_clock ? "leave out cs-order's --clock=trace" : NULL;
	case GAP_IMPOSSIBLE:
		return known->has_unpatched_kernel ? USE_KCORE
		       : known->has_unverified	   ? RECORD_BUILD_IDS ", to find the wrong file"
						   : NULL;
	case CAUSE_UNMAPPED_KERNEL:
		/*
		 * The trampolines, BPF programs and other code that the kernel makes are in no
		 * file.
		 */
		return !known->has_kernel ? "try -k VMLINUX, or " USE_KCORE
		       : known->has_kcore ? NULL
					  : USE_KCORE;
	case CAUSE_UNMAPPED_USER:
		return known->lost_records ? KEEP_RECORDS : GIVE_IMAGE;
	case CAUSE_UNKNOWN_THREAD:
		return known->lost_records ? KEEP_RECORDS
		       : known->untimed && !known->per_thread
			       ? "record with timestamps: -e cs_etm/timestamp/"
			       : GIVE_IMAGE;
	case CAUSE_OUTSIDER:
		return "if perf ran in a container, these are outside it: record from the host";
	default:
		return NULL;
	}
}

static const char *remedy_of(const struct circumstances *known, unsigned cause)
{
	if (cause == CAUSE_GUEST_KERNEL)
		return "try --guestvmlinux FILE";
	if (known->by_perf)
		return remedy_with_perf(known, cause);
	if (cause == CAUSE_UNMAPPED_KERNEL && !known->has_kernel)
		return "try -k VMLINUX, or --image FILE@ADDRESS";
	return cause >= GAP_COUNT && cause != CAUSE_GUEST_USER ? GIVE_IMAGE : NULL;
}

static char *advise(const char *meaning, const char *remedy)
{
	return remedy ? xasprintf("%s; %s", meaning, remedy) : xstrdup(meaning);
}

char *cause_advice(const struct circumstances *circumstances, unsigned cause)
{
	return advise(cause_meanings[cause], remedy_of(circumstances, cause));
}

char *loss_advice(const struct circumstances *circumstances, enum loss_kind kind)
{
	if (kind == LOSS_LATE)
		return advise(loss_meanings[kind], "widen cs-order --window");
	return advise(loss_meanings[kind],
		      kind == LOSS_RECORDS && circumstances->by_perf ? KEEP_RECORDS : NULL);
}

char *image_advice(const struct circumstances *circumstances, const struct image_record *image,
		   struct loss loss, uint64_t total)
{
	if (loss.gaps || image->status > IMAGE_UNVERIFIED)
		return image_diagnosis(image,
				       (double)loss.bytes / (double)MAX(MAX(total, loss.bytes), 1));
	if (!is_unverified(image))
		return NULL;

	/*
	 * An unverified image's build ID is the file's own. The kernel records none for the vdso.
	 */
	if (!image->build_id.size)
		return xasprintf("%s: no build ID to verify, so it may not be the code that ran; "
				 "link it with -Wl,--build-id",
				 image->path);
	return xasprintf(
		"%s: the recording lacks its build ID, so it may not be the code that ran%s",
		image->path,
		circumstances->by_perf && !starts_with(image->path, "[vdso") ? "; " RECORD_BUILD_IDS
									     : "");
}
