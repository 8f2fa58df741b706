#include "server/private-data.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <strings.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "server/response.h"

#define REMEDY "give [http] a bearer_token_file, basic_auth_file or tls_client_ca_file"
#define FOR_OTHER_HOSTS "served to other hosts only with authentication; " REMEDY

static bool is_loopback_ipv4(struct in_addr address) {
    return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

static bool is_loopback_ipv6(const struct in6_addr *address) {
    return IN6_IS_ADDR_LOOPBACK(address) ||
           (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[12] == IN_LOOPBACKNET);
}

static bool is_local(int fd) {
    union {
        struct sockaddr any;
        struct sockaddr_in ipv4;
        struct sockaddr_in6 ipv6;
    } peer = {0};
    if (getpeername(fd, &peer.any, &(socklen_t){sizeof(peer)}) < 0)
        return false;
    switch (peer.any.sa_family) {
    case AF_INET:
        return is_loopback_ipv4(peer.ipv4.sin_addr);
    case AF_INET6:
        return is_loopback_ipv6(&peer.ipv6.sin6_addr);
    default:
        return peer.any.sa_family == AF_UNIX;
    }
}

/* No name is looked up, since it is the stranger who answers for a name of theirs. */
static bool names_loopback(const char *host) {
    bool is_ipv6 = *host == '[';
    AUTO_FREE char *name = xstrndup(host + is_ipv6, strcspn(host + is_ipv6, is_ipv6 ? "]" : ":"));
    struct in_addr ipv4;
    struct in6_addr ipv6;
    if (is_ipv6)
        return inet_pton(AF_INET6, name, &ipv6) == 1 && is_loopback_ipv6(&ipv6);
    if (inet_pton(AF_INET, name, &ipv4) == 1)
        return is_loopback_ipv4(ipv4);
    if (text_ends_with(name, "."))
        name[strlen(name) - 1] = '\0';
    const char *dot = strrchr(name, '.');
    return strcasecmp(dot ? dot + 1 : name, "localhost") == 0;
}

/* A browser always sends the header. */
bool private_data_has_foreign_host(const struct client *client) {
    const char *host =
        MHD_lookup_connection_value(client->connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_HOST);
    return host && !names_loopback(host);
}

bool private_data_is_allowed(const struct client *client) {
    return client->is_authenticated || is_local(client->fd);
}

enum MHD_Result private_data_refuse(const struct client *client, const char *what) {
    AUTO_FREE char *line = xasprintf("%s are " FOR_OTHER_HOSTS, what);
    return response_send(client->connection, MHD_HTTP_FORBIDDEN, response_new_line(line));
}

const char *private_data_why_no_recordings(const struct client *client) {
    if (!private_data_is_allowed(client))
        return "recordings are " FOR_OTHER_HOSTS;
    if (client->is_authenticated || !private_data_has_foreign_host(client))
        return NULL;
    return "recordings are served under a Host other than localhost only with authentication; use "
           "localhost in the URL, or " REMEDY ", which a reverse proxy's requests must then pass";
}
