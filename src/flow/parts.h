#pragma once

#include "flow/place.h"
