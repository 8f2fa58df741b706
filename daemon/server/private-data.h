/* Some responses show more than counts, such as a program's code. Beyond this host, only an
 * authenticated client gets them. */
#pragma once

#include "server/clients.h"

/* Whether the request has passed a check of a password, a token or a certificate, or has come over
 * loopback or a Unix socket. */
bool private_data_is_allowed(const struct client *client);
/* Responds with 403 and the remedy. `what` is a plural, such as "annotations". */
enum MHD_Result private_data_refuse(const struct client *client, const char *what);

/* Whether the request's Host is neither localhost nor a loopback address. Over loopback, it is then
 * from a proxy, or from a web page whose name has been made to resolve to it (DNS rebinding). */
bool private_data_has_foreign_host(const struct client *client);
/* NULL if the client may read recordings, and else the cause and the remedy. Unlike other private
 * data, they need authentication under a foreign Host too. */
const char *private_data_why_no_recordings(const struct client *client);
