#include "process/drop-privileges.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <stdbool.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel's overflow id. Looking up the name "nobody" would load NSS modules into the child. */
enum {
    NOBODY = 65534
};

static bool is_root(void) {
    uid_t real, effective, saved;
    return getresuid(&real, &effective, &saved) < 0 || real == 0 || effective == 0 || saved == 0;
}

/* This takes CAP_SETPCAP. Without it no-new-privs does the same job, so failure is fine. */
static void empty_bounding_set(void) {
    unsigned long capability = 0;
    while (prctl(PR_CAPBSET_DROP, capability, 0UL, 0UL, 0UL) == 0)
        capability++;
}

static int become(uid_t user) {
    if ((getgroups(0, NULL) != 0 && setgroups(0, NULL) < 0) ||
        setresgid(NOBODY, NOBODY, NOBODY) < 0 || setresuid(user, user, user) < 0)
        return -errno;
    return 0;
}

static bool is_only_nobody(void) {
    gid_t real, effective, saved;
    return getresgid(&real, &effective, &saved) == 0 && real == NOBODY && effective == NOBODY &&
           saved == NOBODY && getgroups(0, NULL) == 0;
}

static long call_capabilities(long number, struct __user_cap_data_struct *sets) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    return syscall(number, &header, sets);
}

/* The kernel keeps the ambient set within the permitted one, so it needs no call of its own. */
static int clear_capabilities(void) {
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (call_capabilities(SYS_capset, none) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL) < 0)
        return -errno;
    return 0;
}

static bool has_no_capabilities(void) {
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    memset(sets, 0xff, sizeof(sets));
    if (call_capabilities(SYS_capget, sets) < 0)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(sets); i++)
        if (sets[i].effective || sets[i].permitted || sets[i].inheritable)
            return false;
    return prctl(PR_GET_NO_NEW_PRIVS, 0UL, 0UL, 0UL, 0UL) == 1;
}

int privileges_drop(struct error *error) {
    return privileges_drop_to(NOBODY, error);
}

int privileges_drop_to(uid_t user, struct error *error) {
    bool was_root = is_root();
    empty_bounding_set();

    int r = was_root ? become(user) : 0;
    if (r < 0)
        return error_set(
            error, r,
            "cannot change from root to user %u and group %d: %s. Grant CAP_SETUID and "
            "CAP_SETGID, or start pmud as another user",
            user, NOBODY, strerror(-r));
    r = clear_capabilities();
    if (r < 0)
        return error_set(error, r, "cannot give up capabilities: %s", strerror(-r));

    if (is_root() || (was_root && !is_only_nobody()) || !has_no_capabilities())
        return error_set(error, -EPERM, "privileges are left after giving them all up");
    return 0;
}

uid_t privileges_child_user(void) {
    return is_root() ? NOBODY : geteuid();
}

void privileges_protect_memory(void) {
    prctl(PR_SET_DUMPABLE, 0UL, 0UL, 0UL, 0UL);
}
