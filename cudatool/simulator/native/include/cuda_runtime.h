// What nvcc gives a file that includes nothing.
#pragma once
#include <assert.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <new>
#include <type_traits>
#include <utility>

#include "sim/device.h"
#include "sim/math.h"
#include "sim/api.h"
