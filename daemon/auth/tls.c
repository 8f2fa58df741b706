#include "auth/tls.h"

#include <gnutls/gnutls.h>
#include <gnutls/x509.h>
#include <limits.h>
#include <microhttpd.h>
#include <string.h>
#include <sys/epoll.h>

#include "common/cleanup.h"
#include "common/library.h"
#include "common/text.h"

/* TLS 1.2 and 1.3, with forward secrecy and without CBC. It only takes away from the host's policy,
 * which may be stricter. */
#define PRIORITIES "-VERS-SSL3.0:-VERS-TLS1.0:-VERS-TLS1.1:-RSA:-MD5:-SHA1:-SHA256:-SHA384"

struct tls {
    unsigned n_references;
    gnutls_certificate_credentials_t credentials;
    gnutls_priority_t priorities;
    bool verifies_clients;
};

/* gnutls.h defines gnutls_free as a macro, which would break the member's name. */
#undef gnutls_free

static struct {
    gnutls_free_function *gnutls_free;
    LIBRARY_POINTER(gnutls_certificate_allocate_credentials);
    LIBRARY_POINTER(gnutls_certificate_free_credentials);
    LIBRARY_POINTER(gnutls_certificate_server_set_request);
    LIBRARY_POINTER(gnutls_certificate_set_x509_key_mem);
    LIBRARY_POINTER(gnutls_certificate_set_x509_trust_mem);
    LIBRARY_POINTER(gnutls_certificate_verification_status_print);
    LIBRARY_POINTER(gnutls_credentials_set);
    LIBRARY_POINTER(gnutls_priority_deinit);
    LIBRARY_POINTER(gnutls_priority_init2);
    LIBRARY_POINTER(gnutls_priority_set);
    LIBRARY_POINTER(gnutls_record_get_direction);
    LIBRARY_POINTER(gnutls_session_get_desc);
    LIBRARY_POINTER(gnutls_certificate_verify_peers);
    LIBRARY_POINTER(gnutls_session_set_verify_function);
    LIBRARY_POINTER(gnutls_strerror);
    LIBRARY_POINTER(gnutls_x509_crt_deinit);
    LIBRARY_POINTER(gnutls_x509_crt_list_import2);
} library;

static int load_library(struct error *error) {
    static const struct library_symbol symbols[] = {
        LIBRARY_SYMBOL(library, gnutls_free),
        LIBRARY_SYMBOL(library, gnutls_certificate_allocate_credentials),
        LIBRARY_SYMBOL(library, gnutls_certificate_free_credentials),
        LIBRARY_SYMBOL(library, gnutls_certificate_server_set_request),
        LIBRARY_SYMBOL(library, gnutls_certificate_set_x509_key_mem),
        LIBRARY_SYMBOL(library, gnutls_certificate_set_x509_trust_mem),
        LIBRARY_SYMBOL(library, gnutls_certificate_verification_status_print),
        LIBRARY_SYMBOL(library, gnutls_credentials_set),
        LIBRARY_SYMBOL(library, gnutls_priority_deinit),
        LIBRARY_SYMBOL(library, gnutls_priority_init2),
        LIBRARY_SYMBOL(library, gnutls_priority_set),
        LIBRARY_SYMBOL(library, gnutls_record_get_direction),
        LIBRARY_SYMBOL(library, gnutls_session_get_desc),
        LIBRARY_SYMBOL(library, gnutls_certificate_verify_peers),
        LIBRARY_SYMBOL(library, gnutls_session_set_verify_function),
        LIBRARY_SYMBOL(library, gnutls_strerror),
        LIBRARY_SYMBOL(library, gnutls_x509_crt_deinit),
        LIBRARY_SYMBOL(library, gnutls_x509_crt_list_import2),
    };
    if (MHD_is_feature_supported(MHD_FEATURE_TLS) != MHD_YES)
        return error_set(error, -EOPNOTSUPP,
                         "this host's libmicrohttpd was built without TLS; install one with it");
    return library_load("libgnutls.so.30", symbols, ARRAY_SIZE(symbols), NULL, error);
}

static gnutls_datum_t datum(char *text) {
    return (gnutls_datum_t){(unsigned char *)text, (unsigned)strlen(text)};
}

static int check_certificates(char *text, struct error *error) {
    gnutls_datum_t pem = datum(text);
    gnutls_x509_crt_t *certificates;
    unsigned count;
    int code =
        library.gnutls_x509_crt_list_import2(&certificates, &count, &pem, GNUTLS_X509_FMT_PEM, 0);
    if (code < 0)
        return error_set(error, -EINVAL, "it does not hold certificates in PEM form: %s",
                         library.gnutls_strerror(code));
    for (unsigned i = 0; i < count; i++)
        library.gnutls_x509_crt_deinit(certificates[i]);
    (*library.gnutls_free)(certificates);
    return 0;
}

static int add_key(struct tls *tls, const struct secrets *secrets, struct error *error) {
    gnutls_datum_t chain = datum(secrets->texts[SECRET_TLS_CERT]);
    gnutls_datum_t key = datum(secrets->texts[SECRET_TLS_KEY]);
    int code = library.gnutls_certificate_set_x509_key_mem(tls->credentials, &chain, &key,
                                                           GNUTLS_X509_FMT_PEM);
    if (code >= 0)
        return 0;
    if (code == GNUTLS_E_CERTIFICATE_KEY_MISMATCH)
        return error_set(error, -EINVAL,
                         "it is not the key of the first certificate in tls_cert_file");
    if (strstr(secrets->texts[SECRET_TLS_KEY], "ENCRYPTED"))
        return error_set(error, -EINVAL,
                         "the key has a passphrase; remove it with \"openssl pkey\"");
    return error_set(error, -EINVAL, "it does not hold a private key in PEM form: %s",
                     library.gnutls_strerror(code));
}

static int add_authorities(struct tls *tls, char *text, struct error *error) {
    gnutls_datum_t pem = datum(text);
    int r = check_certificates(text, error);
    if (r < 0)
        return r;
    tls->verifies_clients = true;
    if (library.gnutls_certificate_set_x509_trust_mem(tls->credentials, &pem,
                                                      GNUTLS_X509_FMT_PEM) <= 0)
        return error_set(error, -EINVAL, "none of its certificates can be used as an authority");
    return 0;
}

static int load_credentials(struct tls *tls, const struct secrets *secrets,
                            enum secret_kind *failed_kind, struct error *error) {
    int code = library.gnutls_certificate_allocate_credentials(&tls->credentials);
    if (code >= 0)
        code = library.gnutls_priority_init2(&tls->priorities, PRIORITIES, NULL,
                                             GNUTLS_PRIORITY_INIT_DEF_APPEND);
    if (code < 0)
        return error_set(error, -EIO, "cannot set GnuTLS up: %s", library.gnutls_strerror(code));

    int r = check_certificates(secrets->texts[SECRET_TLS_CERT], error);
    if (r < 0)
        return r;
    *failed_kind = SECRET_TLS_KEY;
    r = add_key(tls, secrets, error);
    if (r < 0 || !secrets->texts[SECRET_TLS_CLIENT_CA])
        return r;
    *failed_kind = SECRET_TLS_CLIENT_CA;
    return add_authorities(tls, secrets->texts[SECRET_TLS_CLIENT_CA], error);
}

int tls_new(const struct secrets *secrets, struct tls **tls, enum secret_kind *failed_kind,
            struct error *error) {
    *failed_kind = SECRET_TLS_CERT;
    int r = load_library(error);
    if (r < 0)
        return r;

    struct tls *made = tls_ref(xcalloc(1, sizeof(*made)));
    r = load_credentials(made, secrets, failed_kind, error);
    if (r < 0)
        tls_unref(made);
    else
        *tls = made;
    return r;
}

struct tls *tls_ref(struct tls *tls) {
    tls->n_references++;
    return tls;
}

void tls_unref(struct tls *tls) {
    if (!tls || --tls->n_references > 0)
        return;
    if (tls->credentials)
        library.gnutls_certificate_free_credentials(tls->credentials);
    if (tls->priorities)
        library.gnutls_priority_deinit(tls->priorities);
    free(tls);
}

/* The status of the last certificate that was refused, or 0. libmicrohttpd frees a session before
 * it reports the end of its connection, so the session cannot be asked then. */
static unsigned refused_status;

static int verify_client(gnutls_session_t session) {
    /* Require the clientAuth key purpose. Otherwise any server certificate from the same CA
     * would pass as a client's. */
    static gnutls_typed_vdata_st purpose = {GNUTLS_DT_KEY_PURPOSE_OID,
                                            (unsigned char *)GNUTLS_KP_TLS_WWW_CLIENT, 0};
    unsigned status = 0;
    if (library.gnutls_certificate_verify_peers(session, &purpose, 1, &status) < 0)
        return GNUTLS_E_CERTIFICATE_ERROR;
    if (status == 0)
        return 0;
    refused_status = status;
    return GNUTLS_E_CERTIFICATE_VERIFICATION_ERROR;
}

int tls_attach(struct tls *tls, void *session) {
    if (library.gnutls_priority_set(session, tls->priorities) < 0 ||
        library.gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, tls->credentials) < 0)
        return -EIO;
    if (tls->verifies_clients) {
        library.gnutls_certificate_server_set_request(session, GNUTLS_CERT_REQUIRE);
        library.gnutls_session_set_verify_function(session, verify_client);
    }
    return 0;
}

/* Only a session whose handshake is over has a description. */
unsigned tls_handshake_events(void *session) {
    char *description = library.gnutls_session_get_desc(session);
    if (!description)
        return library.gnutls_record_get_direction(session) == 0 ? EPOLLIN : EPOLLOUT;
    (*library.gnutls_free)(description);
    return 0;
}

bool tls_client_is_trusted(const struct tls *tls, void *session) {
    return !tls->verifies_clients || verify_client(session) == 0;
}

char *tls_take_refusal(void) {
    unsigned status = refused_status;
    refused_status = 0;
    gnutls_datum_t words;
    if (status == 0 || library.gnutls_certificate_verification_status_print(status, GNUTLS_CRT_X509,
                                                                            &words, 0) < 0)
        return NULL;
    char *description = xstrdup(text_trim((char *)words.data));
    (*library.gnutls_free)(words.data);
    return description;
}
