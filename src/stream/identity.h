#include "stream/record.h"
