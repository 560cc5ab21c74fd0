/*
 * Reads control flow from QEMU's log. "IN:" lists a block's code when it is translated, and "Trace"
 * names the translation, by its host address, each time it is about to run.
 */
#include "capture-images.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* In the flags of an AArch32 "Trace" line. */
enum {
	THUMB_BIT = 23,
	IT_STATE_SHIFT = 24
};

struct translation {
	uint64_t host_address;
	uint32_t block;
};

/* A signal whose handler has not returned. */
struct open_signal {
	size_t trap;
	bool guessed; /* the log has not yet shown where the program was interrupted */
};

struct log_reader {
	struct capture *capture;
	struct image_reader images;
	struct bytes code; /* of the block being translated */
	bool translating;
	struct translation *table;
	size_t table_size;
	const struct block *stopped; /* announced, but not run */
	LIST(struct open_signal) signals;
	bool returning; /* from the innermost handler */
};

static struct translation *table_slot(const struct log_reader *reader, uint64_t host_address)
{
	size_t at = host_address * 0x9e3779b97f4a7c15 >> 32;

	for (;; at++) {
		struct translation *slot = &reader->table[at & (reader->table_size - 1)];

		if (!slot->host_address || slot->host_address == host_address)
			return slot;
	}
}

static void grow_table(struct log_reader *reader)
{
	struct translation *old = reader->table;
	size_t old_size = reader->table_size;

	reader->table_size = old_size ? 2 * old_size : 4096;
	reader->table = allocate(reader->table_size, sizeof(*old));
	for (size_t i = 0; i < old_size; i++)
		if (old[i].host_address)
			*table_slot(reader, old[i].host_address) = old[i];
	free(old);
}

/* "0x4005dc:  e92d 4ff0  push.w ...": words or halfwords, up to a double blank. */
static void read_disassembly(struct log_reader *reader, const char *line)
{
	const char *at = strstr(line, ":  ");

	if (!at)
		return;
	for (at += 2; at[0] == ' ' && isxdigit((uint8_t)at[1]);) {
		char *end;
		uint64_t value = strtoull(at + 1, &end, 16);

		put_number(&reader->code, value, (end - at - 1) / 2);
		at = end;
	}
}

static uint32_t code_at(const struct bytes *code, size_t offset, size_t size)
{
	uint32_t value = 0;

	while (size--)
		value = value << 8 | (offset + size < code->size ? code->data[offset + size] : 0);
	return value;
}

static struct branch classify_thumb(uint32_t code, uint32_t address, unsigned *it_length)
{
	uint16_t first = code & 0xffff;
	struct branch branch = branch_t32(first, code >> 16, address);

	if (*it_length) {
		branch.conditional = true;
		--*it_length;
	} else if (first >> 8 == 0xbf) {
		*it_length = t32_it_length(first);
	}
	return branch;
}

static struct block split_block(const struct log_reader *reader, uint64_t address, uint64_t flags)
{
	struct capture *capture = reader->capture;
	bool is_64bit = capture->program->is_64bit;
	unsigned it_length = t32_it_length(flags >> IT_STATE_SHIFT);
	struct block block = {
		.start = { address, !is_64bit && flags >> THUMB_BIT & 1 },
		.first_offset = capture->offsets.count,
		.in_file = images_contain(capture, address),
	};

	for (size_t at = 0; at < reader->code.size; block.count++) {
		uint32_t code = code_at(&reader->code, at, 4);

		if (block.branch.kind != BRANCH_NONE)
			die("QEMU's block at %#jx goes on past a branch", (uintmax_t)address);
		if (block.start.thumb)
			block.branch = classify_thumb(code, address + at, &it_length);
		else
			block.branch = is_64bit ? branch_a64(code, address + at)
						: branch_a32(code, address + at);
		*list_add(&capture->offsets) = at;
		at += block.start.thumb ? t32_size(code & 0xffff) : 4;
	}
	*list_add(&capture->offsets) = reader->code.size;
	return block;
}

/* brackets is "[flags/address/...]". */
static void finish_translation(struct log_reader *reader, uint64_t host_address,
			       const char *brackets)
{
	struct capture *capture = reader->capture;
	char *slash;
	uint64_t flags = strtoull(brackets + 1, &slash, 16);
	struct block block = split_block(reader, strtoull(slash + 1, NULL, 16), flags);

	if (!block.count)
		die("QEMU's log has no code for %#jx", (uintmax_t)block.start.address);
	if (2 * capture->blocks.count >= reader->table_size)
		grow_table(reader);
	*table_slot(reader, host_address) =
		(struct translation){ host_address, capture->blocks.count };
	*list_add(&capture->blocks) = block;
	reader->translating = false;
}

/* sigreturn resumes where the signal came, which settles a guess. */
static void finish_signal(struct log_reader *reader, struct location resumed)
{
	struct open_signal signal = reader->signals.items[--reader->signals.count];

	if (signal.guessed)
		reader->capture->traps.items[signal.trap].where = resumed;
	reader->returning = false;
}

/* "Trace 0: 0x7f4770087b40 [00800480/3f6d9616/00000000/00000200] name" */
static void read_execution(struct log_reader *reader, const char *line)
{
	const char *colon = strchr(line, ':');
	char *end;

	if (!colon)
		die("cannot read QEMU's log: %s", line);
	uint64_t host_address = strtoull(colon + 1, &end, 16);
	if (reader->translating)
		finish_translation(reader, host_address, end + 1);
	const struct translation *known = table_slot(reader, host_address);
	if (!known->host_address)
		die("QEMU ran a block that it did not list: %s", line);
	capture_add_step(reader->capture, STEP_BLOCK, known->block);
	reader->stopped = NULL;
	if (reader->returning)
		finish_signal(reader, reader->capture->blocks.items[known->block].start);
}

static const struct block *last_block(const struct capture *capture)
{
	if (!capture->steps.count)
		return NULL;
	uint32_t step = capture->steps.items[capture->steps.count - 1];
	return step_kind(step) == STEP_BLOCK ? &capture->blocks.items[step_index(step)] : NULL;
}

static void read_stop(struct log_reader *reader)
{
	reader->stopped = last_block(reader->capture);
	if (reader->stopped)
		reader->capture->steps.count--;
}

/* An instruction that faults does not complete, and is not traced. */
static struct location retract_last_instruction(struct capture *capture, struct block block)
{
	capture->steps.count--;
	block.branch = (struct branch){ 0 };
	if (--block.count) {
		capture_add_step(capture, STEP_BLOCK, capture->blocks.count);
		*list_add(&capture->blocks) = block;
	}
	return block_location(capture, &block, block.count);
}

static struct trap read_fault(struct capture *capture, const struct block *block, const char *line)
{
	const char *address = strstr(line, "si_addr=");
	bool memory = starts_with(line, "--- SIGSEGV") || starts_with(line, "--- SIGBUS");

	if (memory && block->count > 1)
		die("an instruction after %#jx faulted; --step tells which",
		    (uintmax_t)block->start.address);
	if (memory && block->branch.kind == BRANCH_INDIRECT && address) {
		struct location target = { strtoull(strchr(address, '=') + 1, NULL, 16),
					   block->start.thumb };

		return (struct trap){ EXCEPTION_INSTRUCTION_FAULT, target };
	}
	return (struct trap){ memory ? EXCEPTION_DATA_FAULT : EXCEPTION_TRAP,
			      retract_last_instruction(capture, *block) };
}

/* "--- SIGSEGV {si_signo=SIGSEGV, si_code=1, si_addr=0x00000008} ---"; only faults have si_addr. */
static void read_signal(struct log_reader *reader, const char *line)
{
	struct capture *capture = reader->capture;
	const struct block *block = last_block(capture);
	struct open_signal signal = { .trap = capture->traps.count };
	struct trap trap = { .type = EXCEPTION_IRQ };

	if (reader->stopped) {
		trap.where = reader->stopped->start;
	} else if (block && block->branch.kind != BRANCH_SVC && strstr(line, "si_addr=")) {
		trap = read_fault(capture, block, line);
	} else if (block) {
		trap.where = block->branch.kind == BRANCH_DIRECT
				     ? block->branch.target
				     : block_location(capture, block, block->count);
		signal.guessed = block->branch.kind == BRANCH_DIRECT ||
				 block->branch.kind == BRANCH_INDIRECT;
	}
	capture_add_step(capture, STEP_TRAP, capture->traps.count);
	*list_add(&capture->traps) = trap;
	/* A signal straight after sigreturn interrupts the same place as the one before. */
	if (!reader->returning)
		*list_add(&reader->signals) = signal;
	reader->returning = false;
	reader->stopped = NULL;
}

static void read_line(struct log_reader *reader, char *line)
{
	if (starts_with(line, "Trace ")) {
		read_execution(reader, line);
	} else if (starts_with(line, "IN:")) {
		reader->translating = true;
		reader->code.size = 0;
	} else if (reader->translating && starts_with(line, "0x")) {
		read_disassembly(reader, line);
	} else if (reader->translating && starts_with(line, "OBJD-T: ")) {
		/* A QEMU built without Capstone lists bytes. */
		put_hex(&reader->code, strtok(line + strlen("OBJD-T: "), "\n"));
	} else if (starts_with(line, "Stopped execution")) {
		read_stop(reader);
	} else if (starts_with(line, "--- SIG")) {
		read_signal(reader, line);
	} else if (isdigit((uint8_t)line[0]) && strstr(line, "sigreturn(")) {
		reader->returning = reader->signals.count > 0;
	} else {
		images_read_line(&reader->images, line);
	}
}

void capture_read_log(struct capture *capture, FILE *log, const char *sysroot)
{
	struct log_reader reader = { .capture = capture,
				     .images = { .capture = capture, .sysroot = sysroot } };
	char *line = NULL;
	size_t capacity = 0;

	grow_table(&reader);
	while (getline(&line, &capacity, log) >= 0)
		read_line(&reader, line);
	free(line);
	free(reader.table);
	free(reader.code.data);
	free(reader.signals.items);
}
