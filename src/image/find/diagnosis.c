#include "image/find/diagnosis.h"

#include "base/text.h"
#include "image/image.h"

static bool is_in_kernel(const struct image_record *image)
{
	return image->kind == IMAGE_KERNEL || image->kind == IMAGE_MODULE;
}

static bool lacks_patches(const struct image_record *image)
{
	return is_in_kernel(image) && image_status_is_usable(image->status) && !image->from_kcore &&
	       image->status != IMAGE_TRUNCATED && image->file && *image->file;
}

static bool is_memfd(const struct image_record *image)
{
	return starts_with(image->path, "/memfd:");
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
		return xstrdup(image->kind == IMAGE_GENERATED
				       ? "code that the kernel generated, and that was not recorded"
				       : "not found");
	case IMAGE_MISMATCHED:
		return xasprintf("%s has another build ID", file);
	case IMAGE_FOREIGN:
		return xasprintf("%s is built for another architecture", file);
	case IMAGE_UNREADABLE:
		return xasprintf("%s cannot be read as code", file);
	case IMAGE_TRUNCATED:
		return xasprintf("%s is cut short", file);
	case IMAGE_REPLACED:
		return xasprintf("%s has been replaced or changed since the recording", file);
	case IMAGE_FORBIDDEN:
		return xasprintf("no permission to read %s", file);
	default:
		return xstrdup("no code is known at some addresses");
	}
}

static const char *remedy_in_kernel(const struct image_record *image)
{
	if (starts_with(image->path, "[guest"))
		return lacks_patches(image) ? "" : "; try --guestvmlinux FILE";
	if (lacks_patches(image))
		return "; record with perf record --kcore";
	if (image->from_kcore)
		return "";
	return image->kind == IMAGE_KERNEL
		       ? "; try -k VMLINUX, or record with perf record --kcore"
		       : "; try --symfs DIR with -k VMLINUX, or record with perf record --kcore";
}

static const char *remedy_for_program(const struct image_record *image)
{
	if (strcmp(image->path, VDSO_NAME) == 0)
		return image->build_id.size
			       ? "; try --buildid-dir DIR with the recording machine's ~/.debug, or cs-pack on that machine"
			       : "; run cs-pack on the recording machine, or record with perf record --kcore";
	if (is_memfd(image))
		return "; add the program to the build-ID cache with perf buildid-cache -a FILE";
	if (image->status == IMAGE_REPLACED)
		return "; put a copy of the recorded file under --symfs DIR";
	/* The file is right, so nothing helps. */
	return image->status == IMAGE_VERIFIED ? "" : "; try --symfs DIR";
}

static const char *remedy_for(const struct image_record *image)
{
	if (image->status == IMAGE_FORBIDDEN)
		return "; decode as its owner, or have the owner run cs-pack";
	if (is_in_kernel(image))
		return remedy_in_kernel(image);
	switch (image->kind) {
	case IMAGE_ANONYMOUS:
		return is_memfd(image)
			       ? "; for a program, record with perf record --buildid-mmap; for a JIT compiler, have it write a jitdump"
			       : "; have the compiler write a jitdump, and keep that at its path or under --symfs DIR";
	case IMAGE_GENERATED:
		return starts_with(image->path, "bpf_prog_") && image->status == IMAGE_MISSING
			       ? "; record as root, to a file and not a pipe, with the program loaded until perf has read it"
			       : "";
	case IMAGE_DUMP:
		return "; try --image FILE@ADDRESS";
	default:
		return remedy_for_program(image);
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
