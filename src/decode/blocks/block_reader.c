#include "decode/blocks/block_reader.h"

/* Code with no branch, such as zeroes, is walked this much at a time, and then remembered. */
#define STRETCH (4 * KIB)
#define MAX_BLOCK_SIZE (1u << 31)

#define A64_BRANCHES_AND_SYSTEM 5 /* in bits 28 to 26 */
#define VERDICT_ADDRESS 0x40000000
#define MAX_VERDICTS 65536

/* Instructions that follow a place and take no atom. */
struct stretch {
	struct stretch_key {
		struct code_identity code;
		uint64_t place;
	} key;
	uint32_t size, count;
	uint8_t last_size;
};

/* What OpenCSD makes of one A64 instruction. */
struct a64_verdict {
	struct a64_verdict_key {
		uint32_t word, walker;
	} key;
	bool takes_atom;
	uint8_t kind, flags;
	int32_t displacement; /* of a direct branch */
};

struct limited_code {
	struct memory *memory;
	const struct view *view;
	struct extent extent;
	uint64_t start, size; /* no read begins outside these */
};

unsigned dialect_of(const struct source_record *source)
{
	return walker_kind(source) << 1 | !!(source->config & TRCCONFIGR_RETURN_STACK);
}

void block_reader_free(struct block_reader *reader)
{
	for (size_t i = 0; i < WALKER_KINDS; i++)
		walker_free(reader->walkers[i]);
	table_free(&reader->stretches);
	table_free(&reader->verdicts);
	vec_free(&reader->code);
	free(reader->shapes);
	*reader = (struct block_reader){ 0 };
}

/* A kernel is patched by address, so only a file's code is the same wherever it is mapped. */
struct code_identity code_identity_of(const struct viewpoint *from, const struct extent *extent)
{
	uint64_t bias = extent->start - extent->offset;
	bool moves = extent->image->record.kind == IMAGE_ELF && bias % 4 == 0;

	return (struct code_identity){ extent->image, moves ? 0 : bias, from->dialect };
}

static size_t read_limited(void *self, uint64_t address, void *to, size_t size)
{
	struct limited_code *code = self;

	if (address - code->start >= code->size)
		return 0;
	return memory_fetch(code->memory, code->view, &code->extent, address, to, size);
}

static void extend(struct block_definition *block, uint32_t size, uint32_t count, uint8_t last_size)
{
	block->size += size;
	block->count += count;
	block->last_size = count ? last_size : block->last_size;
}

static struct walker *walker_for(const struct viewpoint *from)
{
	struct walker **walker = &from->reader->walkers[walker_kind(from->source)];

	return *walker ?: (*walker = walker_new(from->source));
}

static size_t read_one_word(void *word, uint64_t address, void *to, size_t size)
{
	if (address != VERDICT_ADDRESS || size < sizeof(uint32_t))
		return 0;
	memcpy(to, word, sizeof(uint32_t));
	return sizeof(uint32_t);
}

static const struct a64_verdict *verdict_on(const struct viewpoint *from, uint32_t word)
{
	struct table *verdicts = &from->reader->verdicts;
	struct a64_verdict_key key = { word, walker_kind(from->source) };
	struct a64_verdict *verdict = table_find(verdicts, &key);

	if (verdict)
		return verdict;
	if (!verdicts->count || verdicts->count == MAX_VERDICTS) {
		table_free(verdicts);
		*verdicts = TABLE(struct a64_verdict, key);
	}

	struct walk walk =
		walker_walk(walker_for(from), VERDICT_ADDRESS, ISA_A64, read_one_word, &word);

	verdict = table_get(verdicts, &key);
	*verdict = (struct a64_verdict){ key, !walk.runs_off, walk.block.kind, walk.block.flags,
					 (int32_t)(walk.target - VERDICT_ADDRESS) };
	return verdict;
}

/* Returns the offset of an Armv8.0 direct branch, and clears it in the word; or 0 for another. */
static int32_t take_a64_offset(uint32_t *word)
{
	unsigned low = 5, width;

	if ((*word & 0x7c000000) == 0x14000000) /* B, BL */
		low = 0, width = 26;
	else if ((*word & 0x7e000000) == 0x34000000 || *word >> 24 == 0x54) /* CBZ, CBNZ, B.cond */
		width = 19;
	else if ((*word & 0x7e000000) == 0x36000000) /* TBZ, TBNZ */
		width = 14;
	else
		return 0;

	int32_t offset = (int32_t)(*word << (32 - low - width)) >> (32 - width);

	*word &= ~(((1u << width) - 1) << low);
	return offset * 4;
}

/*
 * As walker_walk(), which takes microseconds for a block. In A64 only the group of branch and
 * system instructions can take an atom, and few of those differ in more than an offset. So OpenCSD
 * is asked once about each.
 */
static struct walk walk_a64(struct limited_code *code, const struct viewpoint *from)
{
	struct walk walk = { .block = { .address = code->start, .isa = ISA_A64 },
			     .runs_off = true };
	struct block_definition *block = &walk.block;
	uint32_t words[16];

	for (size_t got;
	     (got = read_limited(code, block->address + block->size, words, sizeof(words)) / 4);) {
		for (uint32_t *word = words; word < words + got; word++) {
			extend(block, 4, 1, 4);
			if ((*word >> 26 & 7) != A64_BRANCHES_AND_SYSTEM)
				continue;

			int32_t offset = take_a64_offset(word);
			const struct a64_verdict *verdict = verdict_on(from, *word);

			if (!verdict->takes_atom)
				continue;
			block->kind = verdict->kind;
			block->flags = verdict->flags;
			if (block->kind == BLOCK_JUMP || block->kind == BLOCK_CALL)
				walk.target = block->address + block->size - 4 +
					      (uint64_t)((int64_t)offset + verdict->displacement);
			walk.runs_off = false;
			return walk;
		}
	}
	return walk;
}

/* Returns whether it stopped only because the code had no branch up to a multiple of STRETCH. */
static bool walk_a_stretch(struct limited_code *code, const struct viewpoint *from, enum isa isa,
			   struct walk *walk)
{
	code->size = 2 * STRETCH - code->start % STRETCH;

	/* OpenCSD has its own limits at the very top of the address space. */
	if (isa == ISA_A64 && code->start < -(4 * STRETCH))
		*walk = walk_a64(code, from);
	else
		*walk = walker_walk(walker_for(from), code->start, isa, read_limited, code);
	return walk->runs_off && walk->block.size >= code->size;
}

/* Goes on with a walk that has met no branch, past the stretches that are known to have none. */
static struct walk walk_far(struct limited_code *code, const struct viewpoint *from,
			    const struct extent *extent, struct block_definition block)
{
	struct table *stretches = &from->reader->stretches;
	VEC(struct stretch) passed = { 0 }; /* with the size and count before each */
	struct block_definition plain = block;
	struct walk walk = { .runs_off = true };

	if (!stretches->entry_size)
		*stretches = TABLE(struct stretch, key);
	for (bool goes_on = true; goes_on && block.size < MAX_BLOCK_SIZE;) {
		code->start = block.address + block.size;

		uint64_t room = subtract_saturating(extent->end, code->start);
		struct stretch_key key = { code_identity_of(from, extent),
					   code_place(extent, code->start, block.isa) };
		const struct stretch *known = table_find(stretches, &key);

		if (room)
			vec_push(&passed, (struct stretch){ key, block.size, block.count, 0 });
		if (known && known->size && known->size <= room) {
			extend(&block, known->size, known->count, known->last_size);
		} else {
			goes_on = walk_a_stretch(code, from, block.isa, &walk);
			extend(&block, walk.block.size, walk.block.count, walk.block.last_size);
		}
		if (goes_on && block.size <= extent->end - block.address)
			plain = block;
	}
	vec_each(start, &passed)
		if (start->size < plain.size)
			*(struct stretch *)table_get(stretches, &start->key) =
				(struct stretch){ start->key, plain.size - start->size,
						  plain.count - start->count, plain.last_size };
	vec_free(&passed);
	block.kind = walk.block.kind;
	block.flags = walk.block.flags;
	walk.block = block;
	return walk;
}

struct known_block block_reader_walk(struct memory *memory, const struct viewpoint *from,
				     const struct extent *extent, uint64_t address, enum isa isa)
{
	struct limited_code code = { memory, &from->view, *extent, .start = address };
	struct walk walk = { .block = { .address = address, .isa = (uint8_t)isa } };

	if (extent->image && walk_a_stretch(&code, from, isa, &walk))
		walk = walk_far(&code, from, extent, walk.block);

	struct known_block block = { .definition = walk.block };

	if (walk.block.count) {
		block.target = walk.target;
		block.target_isa = walk.target_isa;
		block.runs_off = walk.runs_off;
		block.contained = !walk.runs_off && walk.block.size <= extent->end - address;
	}
	block_reader_inspect(memory, from, extent, &block);
	return block;
}

static bool read_all(struct memory *memory, const struct view *view, struct extent extent,
		     uint64_t address, uint8_t *to, size_t size)
{
	for (size_t done = 0, got; done < size; done += got)
		if (!(got = memory_fetch(memory, view, &extent, address + done, to + done,
					 size - done)))
			return false;
	return true;
}

static bool is_svc(uint32_t word, enum isa isa)
{
	if (isa == ISA_A64)
		return (word & 0xffe0001f) == 0xd4000001;
	if (isa == ISA_A32)
		return (word & 0x0f000000) == 0x0f000000 && word >> 28 != 0xf;
	return word >> 24 == 0xdf;
}

void block_reader_inspect(struct memory *memory, const struct viewpoint *from,
			  const struct extent *extent, struct known_block *block)
{
	struct block_definition *definition = &block->definition;
	size_t previous_size = definition->isa == ISA_T32 ? 2 : 4;
	uint8_t previous[4] = { 0 };

	block->ambiguous = extent->ambiguous;
	if (definition->address - extent->start >= previous_size &&
	    read_all(memory, &from->view, *extent, definition->address - previous_size,
		     previous + 4 - previous_size, previous_size) &&
	    is_svc(load32(previous), definition->isa))
		definition->flags |= BLOCK_AFTER_SYSCALL;
	if (!definition->count || definition->size > BLOCK_MAX_CODE)
		return;

	uint8_t *code = vec_reserve(&from->reader->code, definition->size);

	if (!read_all(memory, &from->view, *extent, definition->address, code, definition->size))
		return;
	definition->flags |= BLOCK_HAS_CODE;

	/*
	 * Only A64 is judged, since in Thumb an IT block can make any branch conditional. Some
	 * trace units give a branch to the next instruction as not taken.
	 */
	block->must_branch = definition->isa == ISA_A64 && definition->kind != BLOCK_PLAIN &&
			     !(definition->flags & BLOCK_CONDITIONAL) &&
			     (load32(code + definition->size - 4) & 0x7fffffff) != 0x14000001;
}
