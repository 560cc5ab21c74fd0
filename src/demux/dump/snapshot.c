#include "demux/dump/snapshot.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "demux/dump/bare.h"
#include "demux/dump/ini.h"
#include "demux/dump/units.h"
#include "etm/cores.h"

#define MAX_DEVICES 4096
#define MAX_REGISTERS (1u << 20)

/* A core with its memory, a trace unit with its registers, or memory alone. */
struct device {
	struct ini ini;
	const char *name, *class, *type;
	int32_t cpu; /* cores count from 0 in the order they are listed */
	bool dumps_written;
};

struct snapshot {
	struct demux *demux;
	const char *directory;
	struct input_hook hook;
	struct ini index, trace;
	VEC(struct device) devices;
	size_t register_count;
	int32_t core_count;

	/* The buffer that is read. */
	const char *buffer_name, *buffer_files;
	enum framing framing;
};

static void snapshot_free(struct snapshot *snapshot)
{
	ini_unload(&snapshot->index);
	ini_unload(&snapshot->trace);
	vec_each(device, &snapshot->devices)
		ini_unload(&device->ini);
	vec_free(&snapshot->devices);
}

/* The absolute path of a file that the snapshot names; the caller frees it. */
static char *snapshot_path(const char *directory, const char *file)
{
	char *path = *file == '/' ? xstrdup(file) : xasprintf("%s/%s", directory, file);

	/* Debuggers run on Windows too. */
	for (char *at = path + strlen(path) - strlen(file); (at = strchr(at, '\\'));)
		*at = '/';
	return path;
}

static const char *open_failure(void)
{
	return errno == EINVAL ? "not a regular file" : strerror(errno);
}

static struct error *open_file(const struct snapshot *snapshot, const char *file, int *fd)
{
	autofree char *path = snapshot_path(snapshot->directory, file);

	*fd = file_open_regular(path);
	return *fd < 0 ? error_new("%s: %s", file, open_failure()) : NULL;
}

static struct error *load(const struct snapshot *snapshot, const char *file, struct ini *ini)
{
	int fd;

	return open_file(snapshot, file, &fd) ?: ini_load(ini, fd, file);
}

static struct error *load_device(struct snapshot *snapshot, const char *file)
{
	int fd;
	struct error *missing = open_file(snapshot, file, &fd);

	if (missing) {
		warn_user("%s/%s; going on without this device", snapshot->directory,
			  missing->message);
		error_free(missing);
		return NULL;
	}

	struct device *device = vec_at(&snapshot->devices, snapshot->devices.count);

	TRY(ini_load(&device->ini, fd, file));

	const struct ini_section *identity = ini_section(&device->ini, "device");

	device->name = ini_value(identity, "name");
	device->class = ini_value(identity, "class") ?: "";
	device->type = ini_value(identity, "type") ?: "";
	device->cpu = strcasecmp(device->class, "core") == 0 ? snapshot->core_count++ : NONE;
	if (!device->name)
		return error_new("%s: no name in a [device] section", file);
	vec_each(section, &device->ini.sections)
		snapshot->register_count += section->entries.count;
	if (snapshot->devices.count > MAX_DEVICES || snapshot->register_count > MAX_REGISTERS)
		return error_new("more than %d devices, or %u lines about them", MAX_DEVICES,
				 MAX_REGISTERS);
	return NULL;
}

static struct device *find_device(const struct snapshot *snapshot, const char *name)
{
	vec_each(device, &snapshot->devices)
		if (strcasecmp(device->name, name) == 0)
			return device;
	return NULL;
}

static bool lists(const char *list, const char *name)
{
	for (;;) {
		autofree char *item = ini_next_item(&list);

		if (!item || strcasecmp(item, name) == 0)
			return item;
	}
}

static struct error *take_buffer(struct snapshot *snapshot, const struct ini_section *buffer)
{
	static const struct {
		const char *names;
		enum framing framing;
	} formats[] = {
		{ "coresight", FRAMING_FRAMES },
		{ "tpiu,tpiu_coresight", FRAMING_TPIU },
		{ "dstream_coresight", FRAMING_DSTREAM },
		{ "source_data", FRAMING_NONE },
	};
	const char *format = ini_value(buffer, "format") ?: "coresight";

	snapshot->buffer_files = ini_value(buffer, "file");
	if (!snapshot->buffer_files)
		return error_new("%s: [%s] names no file", snapshot->trace.name, buffer->name);
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		snapshot->framing = formats[i].framing;
		if (lists(formats[i].names, format))
			return NULL;
	}
	return error_new("%s: buffer format '%s' is not supported", snapshot->trace.name, format);
}

/* As in OpenCSD, the first buffer is the one whose section comes first. */
static struct error *choose_buffer(struct snapshot *snapshot, const char *wanted)
{
	const char *listed = ini_value(ini_section(&snapshot->trace, "trace_buffers"), "buffers");
	char names[256] = "";

	vec_each(section, &snapshot->trace.sections) {
		size_t used = strlen(names);

		if (!listed || !lists(listed, section->name))
			continue;
		snapshot->buffer_name = ini_value(section, "name") ?: section->name;
		if (!wanted || strcmp(wanted, snapshot->buffer_name) == 0 ||
		    strcmp(wanted, section->name) == 0)
			return take_buffer(snapshot, section);
		snprintf(names + used, sizeof(names) - used, "%s%s", used ? ", " : "",
			 snapshot->buffer_name);
	}
	if (*names)
		return error_new("no buffer is called '%s'; choose from %s", wanted, names);
	return error_new("%s describes no trace buffer", snapshot->trace.name);
}

static struct error *describe_unit(const struct device *device, const struct device *core,
				   struct source_record *unit)
{
	const struct ini_section *registers = ini_section(&device->ini, "regs");
	enum protocol protocol = unit_protocol(device->type);
	bool known = core_unit(core ? core->type : NULL, protocol, unit);

	unit->protocol = (uint8_t)protocol;
	if (protocol == PROTOCOL_UNKNOWN)
		warn_user("%s: trace of type '%s' is not supported", device->ini.name,
			  device->type);
	if (core && !known)
		warn_user("%s: core type '%s' is not known; taking it for an A-profile one",
			  core->ini.name, core->type);
	if (core)
		unit->cpu = core->cpu;
	vec_each(entry, &registers->entries) {
		uint64_t value = 0;

		if (!unit_has_register(unit, entry->key))
			continue;
		TRY(ini_number(&device->ini, registers, entry->key, &value));
		unit_set_register(unit, entry->key, (uint32_t)value);
	}
	return NULL;
}

/* The names, and the rule that any other means every space, are OpenCSD's. */
static uint8_t parse_spaces(const char *name)
{
	static const struct {
		const char *name;
		uint8_t spaces;
	} known[] = {
		{ "EL1S", SPACE_EL1_SECURE },
		{ "SP", SPACE_EL1_SECURE },
		{ "EL1N", SPACE_EL1 },
		{ "NP", SPACE_EL1 },
		{ "P", SPACE_EL1 },
		{ "EL1R", SPACE_EL1_REALM },
		{ "EL2S", SPACE_EL2_SECURE },
		{ "EL2", SPACE_EL2 },
		{ "EL2N", SPACE_EL2 },
		{ "H", SPACE_EL2 },
		{ "EL2R", SPACE_EL2_REALM },
		{ "EL3", SPACE_EL3 },
		{ "ROOT", SPACE_EL3 },
		{ "S", SPACE_EL1_SECURE | SPACE_EL2_SECURE | SPACE_EL3 },
		{ "N", SPACE_EL1 | SPACE_EL2 },
		{ "R", SPACE_EL1_REALM | SPACE_EL2_REALM },
	};

	for (size_t i = 0; name && i < ARRAY_SIZE(known); i++)
		if (strcasecmp(name, known[i].name) == 0)
			return known[i].spaces;
	return SPACE_ANY;
}

static struct error *write_dump(const struct snapshot *snapshot, const struct device *device,
				const struct ini_section *dump)
{
	const struct ini *ini = &device->ini;
	const char *file = ini_value(dump, "file");

	if (!file || !ini_value(dump, "address"))
		return error_new("%s: [%s] needs a file and an address", ini->name, dump->name);

	autofree char *path = snapshot_path(snapshot->directory, file);
	struct map_record map = { .pid = NONE,
				  .tid = NONE,
				  .kind = MAP_DUMP,
				  .spaces = parse_spaces(ini_value(dump, "space")),
				  .cpu = device->cpu,
				  .path = path };
	struct stat status;

	TRY(ini_number(ini, dump, "address", &map.start));
	TRY(ini_number(ini, dump, "length", &map.size));
	TRY(ini_number(ini, dump, "offset", &map.offset));

	autoclose int fd = file_open_regular(path);

	if (fd < 0 || fstat(fd, &status)) {
		warn_user("%s: %s; going on without this memory dump of %s", path, open_failure(),
			  device->name);
		return NULL;
	}

	uint64_t available = subtract_saturating((uint64_t)status.st_size, map.offset);

	map.size = map.size ? MIN(map.size, available) : available;
	if (map.size)
		RECORD_WRITE(snapshot->demux->writer.out, FRAME_MAP, map, map);
	return NULL;
}

static struct error *write_dumps(const struct snapshot *snapshot, struct device *device)
{
	if (device->dumps_written)
		return NULL;
	device->dumps_written = true;
	vec_each(section, &device->ini.sections)
		if (strncasecmp(section->name, "dump", strlen("dump")) == 0)
			TRY(write_dump(snapshot, device, section));
	return NULL;
}

static struct device *find_core(const struct snapshot *snapshot, const struct device *unit)
{
	vec_each(entry, &ini_section(&snapshot->trace, "core_trace_sources")->entries) {
		if (!lists(entry->value, unit->name))
			continue;

		struct device *core = find_device(snapshot, entry->key);

		if (!core)
			warn_user(
				"%s: no device file describes core %s; going on without its memory, for source %s",
				snapshot->directory, entry->key, unit->name);
		else if (core->cpu == NONE)
			warn_user("%s: its class is '%s' and not core, so it has no CPU number",
				  core->ini.name, core->class);
		return core;
	}
	return NULL;
}

static struct error *add_source(struct snapshot *snapshot, const struct device *device)
{
	struct device *core = find_core(snapshot, device);
	struct demux *demux = snapshot->demux;
	struct source_record unit;

	TRY(describe_unit(device, core, &unit));
	sources_add(&demux->sources, unit);
	TRY(demux_flush(demux));
	return core ? write_dumps(snapshot, core) : NULL;
}

static struct error *add_sources(struct snapshot *snapshot)
{
	const struct ini_section *routes = ini_section(&snapshot->trace, "source_buffers");

	vec_each(route, &routes->entries) {
		if (!lists(route->value, snapshot->buffer_name))
			continue;

		const struct device *device = find_device(snapshot, route->key);

		if (device)
			TRY(add_source(snapshot, device));
		else
			warn_user("%s: no device file describes source %s; going on without it",
				  snapshot->directory, route->key);
	}

	if (routes->entries.count && !snapshot->demux->sources.all.count)
		warn_user("%s: [source_buffers] gives buffer '%s' no known source",
			  snapshot->trace.name, snapshot->buffer_name);

	/* A snapshot with one buffer need not say which sources fill it. */
	vec_each(device, &snapshot->devices) {
		if (!routes->entries.count && strcasecmp(device->class, "trace_source") == 0)
			TRY(add_source(snapshot, device));
		else if (strcasecmp(device->class, "memory_space") == 0)
			TRY(write_dumps(snapshot, device));
	}
	if (!snapshot->demux->sources.all.count && snapshot->framing == FRAMING_NONE)
		sources_add(&snapshot->demux->sources, snapshot->demux->sources.undescribed);
	return NULL;
}

static struct error *read_buffer_files(struct snapshot *snapshot, struct dump_reader *reader)
{
	for (const char *files = snapshot->buffer_files;;) {
		autofree char *file = ini_next_item(&files);
		struct input in;
		int fd;

		if (!file)
			return NULL;
		TRY(open_file(snapshot, file, &fd));
		input_adopt(&in, fd, file);
		in.hook = snapshot->hook;

		struct error *error = dump_reader_read(reader, &in);

		input_close(&in);
		TRY(error_within(error, "%s", file));
	}
}

struct error *snapshot_read(struct demux *demux, const char *directory, const char *buffer,
			    struct input_hook hook)
{
	CLEANUP(snapshot_free)
	struct snapshot snapshot = { .demux = demux, .directory = directory, .hook = hook };
	struct dump_reader reader;

	TRY(load(&snapshot, SNAPSHOT_INDEX, &snapshot.index));

	const char *metadata = ini_value(ini_section(&snapshot.index, "trace"), "metadata");

	if (!metadata)
		return error_new("this is a snapshot with no trace: " SNAPSHOT_INDEX
				 " has no metadata in a [trace] section");
	TRY(load(&snapshot, metadata, &snapshot.trace));
	TRY(choose_buffer(&snapshot, buffer));
	vec_each(entry, &ini_section(&snapshot.index, "device_list")->entries)
		TRY(load_device(&snapshot, entry->value));
	run_writer_start(&demux->writer,
			 &(struct recording_record){ .origin = ORIGIN_SNAPSHOT, .clock_id = NONE });
	TRY(add_sources(&snapshot));
	dump_reader_open(&reader, demux, (struct found_framing){ .framing = snapshot.framing });

	struct error *error = read_buffer_files(&snapshot, &reader);

	dump_reader_close(&reader);
	return error;
}
