/* The recorder process. It takes the collector's messages (ipc/recorder-message.h), and every few
 * seconds copies the new ticks and commits. It ends when the collector closes the socket. */
#pragma once

int recorder_main(void);
