#include "agent/base/state.h"

struct agent agent;
