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

	/* A module's segments map its offsets to those of its file, which every format takes. */
	if (binary->kind == IMAGE_MODULE)
		return (struct addressing){ &binary->segments, 0 };
	if (base == BASE_FILE || (binary->kind == IMAGE_KERNEL && base != BASE_TEXT))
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

/* Neither format has a place for a branch from outside. */
static bool is_listed(const struct counts_branch *branch, bool with_exits)
{
	return branch->from != COUNTS_OUTSIDE && (with_exits || branch->to != COUNTS_OUTSIDE);
}

static void write_branches(struct output *out, const struct profile_binary *binary,
			   const struct addressing *addressing, bool with_exits)
{
	size_t count = 0;

	table_each(const struct counts_branch, branch, &binary->branches)
		count += is_listed(branch, with_exits);
	output_printf(out, "%zu\n", count);
	table_each(const struct counts_branch, branch, &binary->branches)
		if (is_listed(branch, with_exits))
			output_printf(out, "%" PRIx64 "->%" PRIx64 ":%" PRIu64 "\n",
				      address_of(addressing, branch->from),
				      address_of(addressing, branch->to), branch->count);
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
	write_branches(out, binary, &addressing, true);
	if (binary->paths.count)
		write_identity(out, binary);
}

void profile_write_profgen(struct output *out, const struct profile_binary *binary)
{
	struct addressing addressing = addressing_of(binary, BASE_TEXT);

	write_ranges(out, &binary->ranges, &addressing);
	/* It would take a target of 0 for the first function. */
	write_branches(out, binary, &addressing, false);
}

static const char *bolt_prefix(uint64_t offset)
{
	return offset == COUNTS_OUTSIDE ? "X:" : "";
}

/*
 * An f line is a range that a return began, for which BOLT also counts the edge from the call
 * before it. Only the number of them at each start matters, so the first ranges from there get
 * them.
 */
static void write_bolt_ranges(struct output *out, const struct profile_binary *binary,
			      const struct addressing *addressing)
{
	const struct counts_amount *returns = binary->returns.entries;
	uint64_t left = 0;
	size_t next = 0;

	table_each(const struct counts_range, range, &binary->ranges) {
		if (range == binary->ranges.entries || range[-1].first != range->first)
			left = 0;
		for (; next < binary->returns.count && returns[next].key <= range->first; next++)
			left = returns[next].key == range->first ? returns[next].amount : 0;

		uint64_t counts[] = { MIN(left, range->count),
				      subtract_saturating(range->count, left) };

		left -= counts[0];
		for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
			if (counts[i])
				output_printf(out, "%c %" PRIx64 " %" PRIx64 " %" PRIu64 "\n",
					      "fF"[i], address_of(addressing, range->first),
					      address_of(addressing, range->last), counts[i]);
	}
}

void profile_write_bolt(struct output *out, const struct profile_binary *binary)
{
	struct addressing addressing = addressing_of(binary, BASE_BOLT);

	table_each(const struct counts_branch, branch, &binary->branches)
		output_printf(out, "B %s%" PRIx64 " %s%" PRIx64 " %" PRIu64 " 0\n",
			      bolt_prefix(branch->from), address_of(&addressing, branch->from),
			      bolt_prefix(branch->to), address_of(&addressing, branch->to),
			      branch->count);
	write_bolt_ranges(out, binary, &addressing);
}
