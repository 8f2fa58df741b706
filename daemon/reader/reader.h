/* The reader process: answers one request from a recording, within limits of time and memory, and
 * exits. A damaged or hostile file then costs only that request. */
#pragma once

/* Call it after child_init(). Returns the exit status. */
int reader_main(void);
