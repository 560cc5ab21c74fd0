#include "decode/engine/engine.h"

static struct walk walk_cached(void *self, uint64_t address, enum isa isa)
{
	struct engine *engine = self;

	flow_builder_reach(&engine->builder, address);

	int32_t step = engine_find_block(engine, address, isa);

	if (step <= 0)
		return (struct walk){ .block = { .address = address, .isa = (uint8_t)isa },
				      .runs_off = true };

	const struct known_block *block =
		block_cache_block(engine->builder.place.block_cache, step_block((uint32_t)step));

	return (struct walk){ .block = block->definition,
			      .runs_off = block->runs_off,
			      .target_isa = block->target_isa,
			      .id = step_block((uint32_t)step),
			      .target = block->target };
}

static size_t read_code(void *self, uint64_t address, void *to, size_t size)
{
	struct engine *engine = self;

	return flow_builder_read(&engine->builder, address, to, size);
}

static struct walk walk_anew(void *self, uint64_t address, enum isa isa)
{
	struct engine *engine = self;

	return walker_ask(engine->walker, address, isa, read_code, engine);
}

static bool take_element(void *self, const struct element *element)
{
	struct engine *engine = self;

	return flow_builder_element(&engine->builder, element);
}

static bool take_decoder_element(void *self, const struct element *element)
{
	struct engine *engine = self;
	bool is_possible = flow_builder_element(&engine->builder, element);

	if (engine->code_view != engine->builder.view_number)
		opencsd_forget_code(engine->opencsd);
	engine->code_view = engine->builder.view_number;
	return is_possible;
}

static bool is_etm4(const struct engine *engine)
{
	return source_is_etm4(engine->builder.viewpoint.source);
}

struct error *engine_init(struct engine *engine, const struct source_record *source, bool may_cache)
{
	static const struct decoder_client cached = { take_element, walk_cached, read_code };
	static const struct decoder_client uncached = { take_element, walk_anew, read_code };
	static const struct decoder_client older = { take_decoder_element, walk_anew, read_code };

	*engine = (struct engine){ .is_cached = may_cache && source_is_etm4(source) };
	flow_builder_init(&engine->builder, source);
	if (!source_traces_instructions(source))
		return NULL;
	if (!engine->is_cached)
		engine->walker = walker_new(source);
	if (!source_is_etm4(source))
		return opencsd_open_decoder(&engine->opencsd, source, &older, engine);
	if (!engine->is_cached)
		engine->opencsd = opencsd_open_parser(source);
	etm4_grammar_init(&engine->grammar, source);
	analyzer_init(&engine->analyzer, source, &engine->grammar,
		      engine->is_cached ? &cached : &uncached, engine);
	return analyzer_check(source);
}

void engine_free(struct engine *engine)
{
	opencsd_close(engine->opencsd);
	walker_free(engine->walker);
	analyzer_free(&engine->analyzer);
	vec_free(&engine->window.bytes);
}

void engine_move(struct engine *engine, const struct worker_context *place)
{
	const struct address_cache *cache = engine->builder.place.cache;

	engine->builder.place = *place;
	flow_builder_look(&engine->builder);

	/* Each address cache numbers views in its own way. */
	if (!is_etm4(engine) && engine->opencsd &&
	    (cache != place->cache || engine->code_view != engine->builder.view_number))
		opencsd_forget_code(engine->opencsd);
	engine->code_view = engine->builder.view_number;
}

void engine_start(struct engine *engine, uint32_t index)
{
	engine->position = index;
	engine->parser = ETM4_PARSER_AT_SYNC;
	engine->atoms = NO_ATOMS;
	analyzer_reset(&engine->analyzer);
	if (engine->opencsd)
		opencsd_reset(engine->opencsd, index);
}

static bool run_etm4(struct engine *engine, struct piece_ends *ends)
{
	for (;;) {
		if (engine->is_cached)
			engine_fast_path(engine, ends);
		if (engine->atoms != NO_ATOMS) {
			analyzer_take_atom(&engine->analyzer, engine->atoms & 1,
					   engine->position - 1);
			engine->atoms >>= 1;
			continue;
		}

		struct bytes bytes =
			trace_window_between(&engine->window, engine->position, ends->next->end);
		struct packet_fields packet;

		if (!bytes.size ||
		    !(bytes.size = etm4_parse(&engine->grammar, &engine->parser, bytes, &packet)))
			return true;
		if (!engine->is_cached)
			opencsd_parse(engine->opencsd, bytes, &packet);
		packet.index = engine->position;
		if (packet.kind == PACKET_ATOMS && analyzer_is_steady(&engine->analyzer)) {
			engine->atoms = packet.atoms;
		} else if (!analyzer_take(&engine->analyzer, &packet)) {
			/* A damaged packet may have swallowed the start of the next sync. */
			engine->position++;
			return false;
		}
		engine->position += (uint32_t)bytes.size;
	}
}

bool engine_run(struct engine *engine, struct piece_ends *ends)
{
	uint32_t start = engine->position;
	bool in_sync = true;

	if (is_etm4(engine)) {
		in_sync = run_etm4(engine, ends);
	} else {
		engine->position = ends->next->end;
		opencsd_feed(engine->opencsd,
			     trace_window_between(&engine->window, start, engine->position));
	}
	engine->bytes.all += engine->position - start;
	engine->bytes.slow += engine->is_cached ? 0 : engine->position - start;
	return in_sync;
}

bool engine_is_prompt(const struct engine *engine)
{
	return is_etm4(engine) && !engine->grammar.max_depth;
}

void engine_pause(struct engine *engine)
{
	analyzer_pause(&engine->analyzer, engine->position);
}

void engine_finish(struct engine *engine)
{
	if (is_etm4(engine))
		analyzer_finish(&engine->analyzer, engine->position);
	else
		opencsd_finish(engine->opencsd);
}

bool engines_agree(const struct engine *a, const struct engine *b)
{
	const struct address_history *ours = &a->parser.history, *theirs = &b->parser.history;

	return a->is_cached && b->is_cached && a->position == b->position &&
	       !memcmp(ours->entries, theirs->entries, sizeof(ours->entries)) &&
	       ours->is_64_bit == theirs->is_64_bit &&
	       a->parser.cycle_threshold == b->parser.cycle_threshold &&
	       analyzers_agree(&a->analyzer, &b->analyzer) &&
	       a->builder.chunk_tid == b->builder.chunk_tid &&
	       !memcmp(&a->builder.state, &b->builder.state, sizeof(a->builder.state));
}
