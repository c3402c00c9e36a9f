#include "agent/base/state.h"

LAUNCH_PATH_DATA struct agent agent;
