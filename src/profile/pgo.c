/* Ranges and branches, as AutoFDO, llvm-profgen and BOLT read them. */
#include "profile/formats.h"

#include "base/text.h"

#define PROFGEN_PAGE 4096

/* With no segments, an offset is its own address. */
struct addressing {
	const struct table *segments;
	uint64_t origin;
};

static struct addressing addressing_of(const struct profile_binary *binary, enum address_base base)
{
	static const struct table none;
	uint64_t origin = UINT64_MAX;

	if (base == BASE_FILE)
		return (struct addressing){ &none, 0 };
	table_each(const struct counts_segment, segment, &binary->segments) {
		if (base == BASE_BOLT && !(segment->flags & SEGMENT_MOVABLE))
			origin = 0;
		else if (base != BASE_TEXT)
			origin = MIN(origin, segment->address);
		else if (segment->flags & SEGMENT_EXECUTABLE)
			origin = MIN(origin, segment->address / PROFGEN_PAGE * PROFGEN_PAGE);
	}
	return (struct addressing){ &binary->segments, origin == UINT64_MAX ? 0 : origin };
}

static uint64_t address_of(const struct addressing *addressing, uint64_t offset)
{
	if (offset == COUNTS_OUTSIDE)
		return 0;
	table_each(const struct counts_segment, segment, addressing->segments)
		if (offset - segment->offset < segment->size)
			return offset - segment->offset + segment->address - addressing->origin;
	return offset;
}

static void write_ranges(struct output *out, const struct table *ranges,
			 const struct addressing *addressing)
{
	output_printf(out, "%zu\n", ranges->count);
	table_each(const struct counts_range, range, ranges)
		output_printf(out, "%" PRIx64 "-%" PRIx64 ":%" PRIu64 "\n",
			      address_of(addressing, range->first),
			      address_of(addressing, range->last), range->count);
}

static void write_branches(struct output *out, const struct profile_binary *binary,
			   const struct addressing *addressing)
{
	const struct counts_branch *branches = binary->branches.entries;
	size_t count = binary->branches.count;

	/* Those from outside sort last, and have no place in this format. */
	while (count && branches[count - 1].from == COUNTS_OUTSIDE)
		count--;
	output_printf(out, "%zu\n", count);
	for (size_t i = 0; i < count; i++)
		output_printf(out, "%" PRIx64 "->%" PRIx64 ":%" PRIu64 "\n",
			      address_of(addressing, branches[i].from),
			      address_of(addressing, branches[i].to), branches[i].count);
}

static void write_identity(struct output *out, const struct profile_binary *binary)
{
	autofree char *id = text_hex((struct bytes){ binary->build_id, binary->build_id_size });
	autofree char *path = text_printable(binary_path(binary));

	if (*id)
		output_printf(out, "// build_id: 0x%s\n", id);
	output_printf(out, "// %s\n", path);
}

void profile_write_autofdo(struct output *out, const struct profile_binary *binary,
			   enum address_base base, bool at_every_branch)
{
	struct addressing addressing = addressing_of(binary, base);

	write_ranges(out, at_every_branch ? &binary->blocks : &binary->ranges, &addressing);
	output_printf(out, "0\n");
	write_branches(out, binary, &addressing);
	if (binary->paths.count)
		write_identity(out, binary);
}

void profile_write_profgen(struct output *out, const struct profile_binary *binary)
{
	struct addressing addressing = addressing_of(binary, BASE_TEXT);

	write_ranges(out, &binary->ranges, &addressing);
	write_branches(out, binary, &addressing);
}

static const char *bolt_prefix(uint64_t offset)
{
	return offset == COUNTS_OUTSIDE ? "X:" : "";
}

void profile_write_bolt(struct output *out, const struct profile_binary *binary)
{
	struct addressing addressing = addressing_of(binary, BASE_BOLT);

	table_each(const struct counts_branch, branch, &binary->branches)
		output_printf(out, "B %s%" PRIx64 " %s%" PRIx64 " %" PRIu64 " 0\n",
			      bolt_prefix(branch->from), address_of(&addressing, branch->from),
			      bolt_prefix(branch->to), address_of(&addressing, branch->to),
			      branch->count);
	table_each(const struct counts_range, range, &binary->ranges)
		output_printf(out, "F %" PRIx64 " %" PRIx64 " %" PRIu64 "\n",
			      address_of(&addressing, range->first),
			      address_of(&addressing, range->last), range->count);
}
