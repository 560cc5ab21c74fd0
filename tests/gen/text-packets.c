/* Statements that write ETMv4 and ETE packets. */
#include "text.h"

#include <string.h>

static struct encoder *encoder_of(struct text *text)
{
	return &text->source->encoder;
}

/* As in ELF symbols, an odd address is Thumb code. */
static struct location location_at(uint64_t address, struct statement *statement)
{
	return (struct location){ address & ~UINT64_C(1), flag(statement, "thumb") || address & 1 };
}

static struct location read_location(struct statement *statement)
{
	return location_at(operand(statement), statement);
}

static enum address_form read_form(struct statement *statement)
{
	static const char *const names[] = { [ADDRESS_MATCH] = "match",
					     [ADDRESS_SHORT] = "short",
					     [ADDRESS_LONG32] = "long32",
					     [ADDRESS_LONG64] = "long64" };

	for (size_t i = ADDRESS_MATCH; i < COUNT_OF(names); i++)
		if (flag(statement, names[i]))
			return i;
	return ADDRESS_SHORTEST;
}

/* The selected thread's ID goes in whichever fields the unit is configured to trace. */
static struct context read_context(struct text *text, struct statement *statement, bool thumb)
{
	uint64_t configr = flag(statement, "no-ids") ? 0 : text->source->unit->configr;
	uint32_t tid = option(statement, "tid", text->tid);

	return (struct context){
		.level = option(statement, "el", 0) & 3,
		.aarch64 = !flag(statement, "aarch32") && !thumb,
		.secure = flag(statement, "secure"),
		.has_id = configr & BIT(6) || has_option(statement, "cid"),
		.has_vmid = configr & BIT(7) || has_option(statement, "vmid"),
		.id = option(statement, "cid", tid),
		.vmid = option(statement, "vmid", tid),
	};
}

static void run_sync(struct text *text, struct statement *statement)
{
	(void)statement;
	packet_sync(encoder_of(text));
}

static void run_info(struct text *text, struct statement *statement)
{
	bool counting = text->source->unit->configr & BIT(4);
	struct trace_info info = {
		.cycle_threshold = option(statement, "threshold", counting),
		.speculation_depth = option(statement, "depth", 0),
	};

	packet_info(encoder_of(text), info);
}

static void put_address_context(struct text *text, struct statement *statement,
				struct location where)
{
	struct context context = read_context(text, statement, where.thumb);

	packet_address_context(encoder_of(text), where, read_form(statement), &context);
}

static void run_on(struct text *text, struct statement *statement)
{
	const struct argument *address = next_argument(statement);

	packet_trace_on(encoder_of(text));
	if (address)
		put_address_context(text, statement,
				    location_at(evaluate(address->value), statement));
}

static void run_start(struct text *text, struct statement *statement)
{
	run_sync(text, statement);
	run_info(text, statement);
	packet_trace_on(encoder_of(text));
	put_address_context(text, statement, read_location(statement));
}

static void run_context(struct text *text, struct statement *statement)
{
	struct context context = read_context(text, statement, false);

	if (flag(statement, "same"))
		put_u8(&encoder_of(text)->out, 0x80);
	else
		packet_context(encoder_of(text), &context);
}

static void run_address(struct text *text, struct statement *statement)
{
	struct location where = read_location(statement);

	if (flag(statement, "context"))
		put_address_context(text, statement, where);
	else
		packet_address(encoder_of(text), where, read_form(statement));
}

static void run_source(struct text *text, struct statement *statement)
{
	struct location where = read_location(statement);

	packet_source_address(encoder_of(text), where, read_form(statement));
}

static void put_atoms(struct encoder *encoder, const char *letters)
{
	if (letters[strspn(letters, "EN")])
		die("atoms are E and N, not '%s'", letters);
	while (*letters) {
		uint32_t atoms = 0;
		unsigned count = 0;

		for (; letters[count] && count < MAX_PACKET_ATOMS; count++)
			atoms |= (uint32_t)(letters[count] == 'E') << count;
		letters += packet_atoms(encoder, atoms, count);
	}
}

static void run_atoms(struct text *text, struct statement *statement)
{
	put_atoms(encoder_of(text), text_operand(statement));
	for (const struct argument *more; (more = next_argument(statement));)
		put_atoms(encoder_of(text), more->value);
}

static void run_timestamp(struct text *text, struct statement *statement)
{
	uint32_t cycles = option(statement, "cycles", 0);

	packet_timestamp(encoder_of(text), optional_operand(statement, text_tick(text)),
			 has_option(statement, "cycles") ? &cycles : NULL);
}

static void run_cycles(struct text *text, struct statement *statement)
{
	packet_cycles(encoder_of(text), operand(statement), option(statement, "commit", 0));
}

static unsigned read_exception_type(struct statement *statement)
{
	static const char *const names[] = {
		[0] = "reset",
		[1] = "halt",
		[EXCEPTION_CALL] = "call",
		[EXCEPTION_TRAP] = "trap",
		[4] = "serror",
		[10] = "alignment",
		[EXCEPTION_INSTRUCTION_FAULT] = "inst-fault",
		[EXCEPTION_DATA_FAULT] = "data-fault",
		[EXCEPTION_IRQ] = "irq",
		[15] = "fiq",
	};
	const char *word = text_operand(statement);

	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (names[i] && strcmp(names[i], word) == 0)
			return i;
	return evaluate(word);
}

static void run_exception(struct text *text, struct statement *statement)
{
	unsigned type = read_exception_type(statement);

	packet_exception(encoder_of(text), type, flag(statement, "target"));
	run_address(text, statement);
}

static void run_q(struct text *text, struct statement *statement)
{
	uint32_t count = operand(statement);
	const struct argument *address = next_argument(statement);
	struct location where = location_at(address ? evaluate(address->value) : 0, statement);

	packet_q(encoder_of(text), count, address ? &where : NULL);
}

static void run_commit(struct text *text, struct statement *statement)
{
	packet_commit(encoder_of(text), operand(statement));
}

static void run_cancel(struct text *text, struct statement *statement)
{
	uint32_t count = operand(statement);

	packet_cancel(encoder_of(text), count, flag(statement, "mispredict"));
}

static void run_events(struct text *text, struct statement *statement)
{
	uint64_t events = operand(statement);

	if (events < 1 || events > 15)
		die("the event mask is 1 to 15");
	put_u8(&encoder_of(text)->out, 0x70 | events);
}

static void run_ignore(struct text *text, struct statement *statement)
{
	put_fill(&encoder_of(text)->out, IGNORE_PACKET, optional_operand(statement, 1));
}

static void run_hex(struct text *text, struct statement *statement)
{
	put_byte_operands(&encoder_of(text)->out, statement);
}

/* Packets that are always the same bytes. */
static void run_fixed(struct text *text, struct statement *statement)
{
	static const char *const packets[][2] = { { "eret", "07" },
						  { "overflow", "0005" },
						  { "discard", "0003" },
						  { "mispredict", "30" } };

	for (size_t i = 0; i < COUNT_OF(packets); i++)
		if (strcmp(packets[i][0], statement->word) == 0)
			put_hex(&encoder_of(text)->out, packets[i][1]);
}

const struct command packet_commands[] = {
	{ "start", COMMAND_PACKET, run_start },
	{ "sync", COMMAND_PACKET, run_sync },
	{ "info", COMMAND_PACKET, run_info },
	{ "on", COMMAND_PACKET, run_on },
	{ "context", COMMAND_PACKET, run_context },
	{ "address", COMMAND_PACKET, run_address },
	{ "source", COMMAND_PACKET, run_source },
	{ "atoms", COMMAND_PACKET, run_atoms },
	{ "timestamp", COMMAND_PACKET, run_timestamp },
	{ "cycles", COMMAND_PACKET, run_cycles },
	{ "exception", COMMAND_PACKET, run_exception },
	{ "q", COMMAND_PACKET, run_q },
	{ "commit", COMMAND_PACKET, run_commit },
	{ "cancel", COMMAND_PACKET, run_cancel },
	{ "trace-event", COMMAND_PACKET, run_events },
	{ "ignore", COMMAND_PACKET, run_ignore },
	{ "hex", COMMAND_PACKET, run_hex },
	{ "eret", COMMAND_PACKET, run_fixed },
	{ "overflow", COMMAND_PACKET, run_fixed },
	{ "discard", COMMAND_PACKET, run_fixed },
	{ "mispredict", COMMAND_PACKET, run_fixed },
	{ 0 },
};
