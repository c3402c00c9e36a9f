/* Tells Parca's collector of the agent's problems, through the probe parcagpu:error. */
#pragma once

/* Fires the probe for each problem that its present listeners have not had. Worker only. */
void errors_announce(unsigned listeners);
