/* For the fuzz targets of cs-demux. */
#pragma once

/* Demultiplexes a path, and aborts unless the result keeps the promises of cs-stream(5). */
void check_demuxed(const char *path);
