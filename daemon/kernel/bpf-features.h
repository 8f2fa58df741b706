/* What the real kernel's BPF can do. It is found by probing, since vendors backport features: RHEL
 * 9 calls itself Linux 5.14, and has the BPF of much later versions. */
#pragma once

#include "kernel/bpf.h"

/* These two are members of `bpf_linux`. */
int bpf_features_try_load(const struct kernel *kernel);
enum bpf_support bpf_features_probe(const struct kernel *kernel, enum bpf_feature feature);

/* Before Linux 5.11, maps and programs count against RLIMIT_MEMLOCK, and past it they fail with
 * EPERM. Call this after that error. Returns whether the limit rose, so that a retry may help. */
bool bpf_features_raise_memlock(void);
