#include "demux/snapshot.h"

#include <stdio.h>

#include "base/file.h"
#include "demux/capture.h"
#include "demux/device.h"

#define MAX_DEVICES 4096
#define MAX_REGISTERS (1u << 20)

struct snapshot {
	struct demux *demux;
	const char *directory;
	struct ini index, trace;
	VEC(struct device) devices;
	size_t register_count;
	int32_t core_count;

	/* The chosen one. */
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

	TRY(device_load(device, fd, file));
	if (strcasecmp(device->class, "core") == 0)
		device->cpu = snapshot->core_count++;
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

static struct device *find_core(const struct snapshot *snapshot, const struct device *unit)
{
	vec_each(entry, &ini_section(&snapshot->trace, "core_trace_sources")->entries)
		if (lists(entry->value, unit->name))
			return find_device(snapshot, entry->key);
	return NULL;
}

static struct error *add_source(struct snapshot *snapshot, const struct device *device)
{
	struct device *core = find_core(snapshot, device);
	struct demux *demux = snapshot->demux;
	struct source_record unit;

	TRY(device_describe_unit(device, core, &unit));
	sources_add(&demux->sources, unit);
	TRY(demux_check(demux));
	return core ? device_write_dumps(core, snapshot->directory, demux->writer.out) : NULL;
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

	/* A snapshot with one buffer need not say which sources fill it. */
	vec_each(device, &snapshot->devices) {
		if (!routes->entries.count && strcasecmp(device->class, "trace_source") == 0)
			TRY(add_source(snapshot, device));
		else if (strcasecmp(device->class, "memory_space") == 0)
			TRY(device_write_dumps(device, snapshot->directory,
					       snapshot->demux->writer.out));
	}
	if (!snapshot->demux->sources.all.count && snapshot->framing == FRAMING_NONE)
		sources_add(&snapshot->demux->sources, snapshot->demux->sources.stranger);
	return NULL;
}

static struct error *read_buffer_files(struct snapshot *snapshot, struct capture *capture)
{
	for (const char *files = snapshot->buffer_files;;) {
		autofree char *file = ini_next_item(&files);
		struct input in;
		int fd;

		if (!file)
			return NULL;
		TRY(open_file(snapshot, file, &fd));
		input_adopt(&in, fd, file);
		in.downstream = snapshot->demux->writer.out;

		struct error *error = capture_read(capture, &in);

		input_close(&in);
		TRY(error_within(error, "%s", file));
	}
}

struct error *snapshot_read(struct demux *demux, const char *directory, const char *buffer)
{
	CLEANUP(snapshot_free)
	struct snapshot snapshot = { .demux = demux, .directory = directory };
	struct capture capture;

	TRY(load(&snapshot, SNAPSHOT_INDEX, &snapshot.index));

	const char *metadata = ini_value(ini_section(&snapshot.index, "trace"), "metadata");

	if (!metadata)
		return error_new("this is a snapshot with no trace: " SNAPSHOT_INDEX
				 " has no metadata in a [trace] section");
	TRY(load(&snapshot, metadata, &snapshot.trace));
	TRY(choose_buffer(&snapshot, buffer));
	vec_each(entry, &ini_section(&snapshot.index, "device_list")->entries)
		TRY(load_device(&snapshot, entry->value));
	writer_start(&demux->writer, &(struct recording_record){ .origin = ORIGIN_SNAPSHOT });
	TRY(add_sources(&snapshot));
	capture_open(&capture, demux, snapshot.framing);

	struct error *error = read_buffer_files(&snapshot, &capture);

	capture_close(&capture);
	return error;
}
