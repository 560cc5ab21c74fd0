#include "stream/frame.h"
