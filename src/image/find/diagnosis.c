#include "image/find/diagnosis.h"

#include "base/text.h"
#include "image/image.h"

static bool lacks_patches(const struct image_record *image)
{
	return (image->kind == IMAGE_KERNEL || image->kind == IMAGE_MODULE) &&
	       image_status_is_usable(image->status) && image->file && *image->file;
}

static char *cause_of(const struct image_record *image)
{
	const char *file = image->file && *image->file ? image->file : "the file";

	if (image->kind == IMAGE_ANONYMOUS)
		return xstrdup("code with no file, as a JIT compiler makes");
	if (lacks_patches(image))
		return xstrdup("the file lacks code that the kernel patched");
	switch (image->status) {
	case IMAGE_MISSING:
		return xstrdup("not found");
	case IMAGE_MISMATCHED:
		return xasprintf("%s has another build ID", file);
	case IMAGE_FOREIGN:
		return xasprintf("%s is built for another architecture", file);
	case IMAGE_UNREADABLE:
		return xasprintf("%s cannot be read as code", file);
	default:
		return xstrdup("no code is known at some addresses");
	}
}

static const char *remedy_for(const struct image_record *image)
{
	bool guest = starts_with(image->path, "[guest");

	if (lacks_patches(image))
		return guest ? "" : "; record with perf record --kcore";
	switch (image->kind) {
	case IMAGE_ANONYMOUS:
		return "";
	case IMAGE_DUMP:
		return "; try --image FILE@ADDRESS";
	case IMAGE_KERNEL:
		return guest ? "; try --guestvmlinux FILE"
			     : "; try -k VMLINUX, or record with perf record --kcore";
	case IMAGE_MODULE:
		return "; try --symfs DIR with -k VMLINUX, or record with perf record --kcore";
	default:
		return strcmp(image->path, VDSO_NAME) == 0
			       ? "; try --buildid-dir DIR, or cs-pack on the recording machine"
			       : "; try --symfs DIR";
	}
}

static char *loss_of(double share)
{
	if (!(share > 0))
		return xstrdup("");
	if (share < 0.01)
		return xstrdup(", under 1% of the trace not decoded");
	return xasprintf(", %.0f%% of the trace not decoded", MIN(share, 1) * 100);
}

char *image_diagnosis(const struct image_record *image, double lost_share)
{
	autofree char *hex = text_hex(image->build_id);
	autofree char *id = *hex ? xasprintf(" (build ID %s)", hex) : xstrdup("");
	autofree char *cause = cause_of(image), *loss = loss_of(lost_share);

	return xasprintf("%s%s: %s%s%s", image->path, id, cause, loss, remedy_for(image));
}
