#include "decode/engine/flow_buffer.h"
