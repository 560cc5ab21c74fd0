#include "annotate/annotation.h"

#include "base/text.h"
#include "flow/block_weights.h"
#include "flow/code_walk.h"
#include "image/name.h"

/* A symbol's size may be anything; no real function comes near this. */
#define MAX_FUNCTION_SIZE (4 * MIB)

/* Notes each wanted name that the symbol has. */
static bool find_names(struct annotation *annotation, const struct symbol_record *symbol)
{
	bool found = false;

	vec_each(wanted, &annotation->wanted)
		if (symbol->id &&
		    (strcmp(wanted->name, symbol->name) == 0 ||
		     (*wanted->name && strcmp(wanted->name, symbol->linkage_name) == 0)))
			found = wanted->ran = true;
	return found;
}

/* A function's cold part goes with it. */
static bool is_wanted(struct annotation *annotation, const struct symbol_record *symbol)
{
	const struct catalog *catalog = &annotation->sharer.reader.catalog;
	const struct image_record *image = &catalog->images.items[symbol->image];

	if (!symbol->id || (annotation->binary &&
			    !image_is_named(annotation->binary, image->path, image->build_id)))
		return false;
	return !annotation->wanted.count || find_names(annotation, symbol) ||
	       find_names(annotation, &catalog->symbols.items[symbol->parent]);
}

static size_t add_function(struct annotation *annotation, const struct symbol_record *symbol)
{
	const struct image_record *image =
		&annotation->sharer.reader.catalog.images.items[symbol->image];
	autofree char *id = text_hex(image->build_id), *binary = image_name(image);
	struct annotated_key key = { names_intern(&annotation->names, symbol->name),
				     names_intern(&annotation->names, *id ? id : binary),
				     symbol->offset };
	struct annotated_function *function = table_get(&annotation->functions, &key);

	if (!function->binary) {
		function->binary = names_intern(&annotation->names, binary);
		function->instructions = TABLE(struct annotated_instruction, offset);
	}
	function->size = MIN(symbol->size, MAX_FUNCTION_SIZE);
	function->image = symbol->image;
	return (size_t)(function - (struct annotated_function *)annotation->functions.entries) + 1;
}

/* NULL if it is not wanted. */
static struct annotated_function *function_of(struct annotation *annotation, uint32_t id)
{
	const struct symbol_record *symbol = &annotation->sharer.reader.catalog.symbols.items[id];
	size_t *known = vec_at(&annotation->by_symbol, id);

	if (!*known)
		*known =
			is_wanted(annotation, symbol) ? add_function(annotation, symbol) : SIZE_MAX;
	return *known == SIZE_MAX
		       ? NULL
		       : (struct annotated_function *)annotation->functions.entries + *known - 1;
}

/* The code that ran is the stream's, which for a kernel or a JIT compiler is in no file. */
static void describe(struct annotation *annotation, struct annotated_instruction *instruction,
		     struct place place)
{
	const struct catalog *catalog = &annotation->sharer.reader.catalog;

	instruction->site = place_site(catalog, place);
	instruction->it_state = it_state_at(catalog, place);

	const struct line_record *line = &catalog->lines.items[instruction->site.names.line];

	instruction->line = line->number;
	instruction->file = line->number ? names_intern(&annotation->names, line->file) : NULL;
}

static void add_block(struct annotation *annotation, uint32_t id)
{
	const struct catalog *catalog = &annotation->sharer.reader.catalog;
	const struct block *block = &catalog->blocks.items[id];
	const uint64_t *runs = &annotation->runs.items[2 * (size_t)id];
	uint64_t cycles = annotation->cycles.items[id], done = 0;

	/* Without its code, a T32 block's instructions cannot be told apart. */
	if (block->size > MAX_FUNCTION_SIZE ||
	    (block->isa == ISA_T32 && !block_code(catalog, block))) {
		annotation->has_losses = true;
		return;
	}
	for (struct place place = { .block = id }; place.at < block->size;
	     place.at += block_instruction_size(catalog, block, place.at), done++) {
		struct annotated_function *function =
			function_of(annotation, block_names_at(catalog, block, place.at).symbol);
		uint64_t share = share_of(cycles, done + 1, block->count) -
				 share_of(cycles, done, block->count);

		if (!function)
			continue;

		struct annotated_instruction *instruction =
			table_get(&function->instructions, &(uint64_t){ block->offset + place.at });

		if (!instruction->count) {
			describe(annotation, instruction, place);
			instruction->text = NULL;
		}
		if (place.at == block->size - block->last_size && block->kind != BLOCK_PLAIN) {
			instruction->taken += runs[1];
			instruction->is_conditional |= block->flags & BLOCK_CONDITIONAL;
		}
		instruction->count += runs[0] + runs[1];
		instruction->cycles += share;
		function->count += runs[0] + runs[1];
		function->cycles += share;
	}
}

static void add_blocks(void *self)
{
	struct annotation *annotation = self;
	const uint64_t *runs = annotation->runs.items;

	for (uint32_t step = 0; step < annotation->runs.count; step += 2)
		if (runs[step] || runs[step + 1])
			add_block(annotation, step_block(step));
	annotation->runs.count = annotation->cycles.count = 0;
}

static void count_steps(void *self, const struct track *track, const uint32_t *steps, size_t count)
{
	struct annotation *annotation = self;
	size_t blocks = annotation->sharer.reader.catalog.blocks.count;

	if (track->lead_in)
		return;
	(void)vec_at(&annotation->runs, 2 * blocks - 1);
	(void)vec_at(&annotation->cycles, blocks - 1);
	for (size_t i = 0; i < count; i++)
		annotation->runs.items[steps[i]]++;
	block_weights_add(annotation->cycles.items, &annotation->sharer,
			  annotation->sharer.now.cycles, steps, count);
}

static void note_loss(void *self, UNUSED const struct track *track, const struct mark *mark)
{
	((struct annotation *)self)->has_losses |=
		mark->kind == MARK_NO_PATH ||
		(mark->kind == MARK_GAP && mark->detail != GAP_FILTERED);
}

static void add_unexecuted(struct annotated_function *function, struct debug_info *info,
			   struct disassembler *disassembler)
{
	struct code_walk walk = { info, function->key.offset,
				  .end = add_saturating(function->key.offset, function->size) };

	while (code_walk_next(&walk)) {
		struct annotated_instruction *instruction =
			table_get(&function->instructions, &walk.site.offset);

		if (instruction->site.size)
			continue;
		instruction->site = walk.site;
		instruction->it_state = walk.it_state;
		instruction->is_conditional |=
			is_conditional_branch(disassembler, &walk.site, walk.it_state);
	}
}

/* A packed stream's files go with it, so this cannot wait for the output. */
static void read_file(struct annotation *annotation, struct annotated_function *function,
		      struct debug_info *info)
{
	struct disassembler disassembler = { .catalog = &annotation->sharer.reader.catalog };
	source_line_vec lines = { 0 };

	add_unexecuted(function, info, &disassembler);
	table_each(struct annotated_instruction, instruction, &function->instructions) {
		struct site *site = &instruction->site;

		if (instruction->text)
			continue;
		debug_info_address(info, instruction->offset, &site->address);
		debug_info_lines_at(info, instruction->offset, &lines, &(uint64_t){ UINT64_MAX });
		if (lines.count && lines.items->number) {
			instruction->file = names_intern(&annotation->names, lines.items->file);
			instruction->line = lines.items->number;
		}

		autofree char *text =
			site->size ? disassemble(&disassembler, site, instruction->it_state)
				   : xstrdup("");

		instruction->text = names_intern(&annotation->names, text);
	}
	vec_free(&lines);
	disassembler_free(&disassembler);
}

static void keep_busiest(struct annotation *annotation)
{
	struct annotated_function *functions = annotation->functions.entries, busiest = *functions;

	table_each(struct annotated_function, function, &annotation->functions)
		if (function->count > busiest.count)
			busiest = *function;
	table_each(struct annotated_function, function, &annotation->functions)
		if (function->instructions.entries != busiest.instructions.entries)
			table_free(&function->instructions);
	table_free(&annotation->functions);
	*(struct annotated_function *)table_get(&annotation->functions, &busiest.key) = busiest;
	vec_push(&annotation->wanted, (struct wanted_function){ busiest.key.name, true });
}

static const struct flow_visitor counting = { false, count_steps, note_loss, add_blocks };

static struct error *begin(void *self, uint32_t stages)
{
	struct annotation *annotation = self;

	if (!annotation->functions.entry_size)
		annotation->functions = TABLE(struct annotated_function, key);
	sharer_init(&annotation->sharer, stages, &counting, annotation);
	annotation->has_flow = annotation->shares = false;
	annotation->image_files = image_files_new();
	return NULL;
}

/* Without cycles nothing is shared, and flow can come in any order. */
static struct error *count_unshared(struct annotation *annotation, const struct frame *frame,
				    const struct record *record)
{
	struct flow_reader *reader = &annotation->sharer.reader;
	struct flow_item item;

	reader->ignores = FLOW_IGNORES_CYCLES | FLOW_IGNORES_TIME | FLOW_IGNORES_ORDER;
	if (frame->type == FRAME_RESET)
		add_blocks(annotation);
	TRY(flow_reader_add(reader, frame, record));
	while (flow_next(reader, &item))
		if (item.mark)
			note_loss(annotation, item.track, item.mark);
		else
			count_steps(annotation, item.track, item.steps, item.count);
	return NULL;
}

static struct error *take_frame(void *self, const struct frame *frame, const struct record *record)
{
	struct annotation *annotation = self;

	if (!annotation->has_flow && frame_is_flow(frame->type)) {
		annotation->has_flow = true;
		annotation->shares =
			weight_is_known(&annotation->sharer.reader.catalog, WEIGHT_CYCLES);
		annotation->has_cycles |= annotation->shares;
	}
	TRY(image_files_add(annotation->image_files, record));
	if (annotation->has_flow && !annotation->shares)
		return count_unshared(annotation, frame, record);
	return sharer_add(&annotation->sharer, frame, record);
}

static struct error *end(void *self, UNUSED enum status status)
{
	struct annotation *annotation = self;
	const struct catalog *catalog = &annotation->sharer.reader.catalog;

	sharer_finish(&annotation->sharer);
	add_blocks(annotation);
	if (!annotation->wanted.count && annotation->functions.count)
		keep_busiest(annotation);
	table_each(struct annotated_function, function, &annotation->functions) {
		if (!function->image)
			continue;

		struct debug_info *info = debug_info_open(annotation->image_files,
							  &catalog->images.items[function->image]);

		read_file(annotation, function, info);
		debug_info_close(info);
		function->image = 0;
	}
	vec_free(&annotation->runs);
	vec_free(&annotation->cycles);
	vec_free(&annotation->by_symbol);
	image_files_free(annotation->image_files);
	sharer_free(&annotation->sharer);
	return NULL;
}

const struct stream_handler annotation_reading = {
	.needs = STAGE_DECODE | STAGE_SYMBOLIZE,
	.begin = begin,
	.frame = take_frame,
	.end = end,
};

void annotation_free(struct annotation *annotation)
{
	table_each(struct annotated_function, function, &annotation->functions)
		table_free(&function->instructions);
	table_free(&annotation->functions);
	names_free(&annotation->names);
	vec_free(&annotation->wanted);
}
