/* A timeline's tracks for the HTML report. page/tracks.js describes the form. */
#pragma once

#include <stdio.h>

#include "collector/profile/profile.h"

void put_timeline_json(FILE *out, const struct profile *profile);
