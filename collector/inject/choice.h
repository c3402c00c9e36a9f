/* Choosing the thread to borrow, and the moment. */
#pragma once

#include "collector/inject/borrow.h"

/* Returns 0 with the thread stopped and secured, for borrow_end to give back; or REFUSED. */
int choose_thread(struct subject *subject, struct borrowed *chosen);
