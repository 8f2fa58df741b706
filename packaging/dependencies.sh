# shellcheck shell=bash
# What pmud's scripts need from the system, and how to get it. Source this file, then call
# `require_dependencies GROUP...`.

# One line for each need. A probe says whether it is there (see is_present).
# In the apt column, "a|b" is the first of those that the distribution has. A leading "@" marks a
# package that would start a service: it is unpacked into TOOLS_DIR instead of being installed.
# pmud builds without any of the groups "feature" and "page".
DEPENDENCIES='
# group probe                            apt                            dnf                       pacman
build   command:cc                       gcc                            gcc                       gcc
build   header:stdio.h                   libc6-dev                      glibc-devel               glibc
build   command:meson                    meson                          meson                     meson
build   command:ninja                    ninja-build                    ninja-build               ninja
build   command:pkg-config               pkg-config                     pkgconf-pkg-config        pkgconf
build   library:libmicrohttpd            libmicrohttpd-dev              libmicrohttpd-devel       libmicrohttpd
build   library:libsystemd               libsystemd-dev                 systemd-devel             systemd-libs
build   library:jansson                  libjansson-dev                 jansson-devel             jansson
build   library:inih                     libinih-dev                    inih-devel                libinih
build   header:libdeflate.h              libdeflate-dev                 libdeflate-devel          libdeflate

feature header:perfmon/pfmlib.h          libpfm4-dev                    libpfm-devel              libpfm
feature library:gnutls                   libgnutls28-dev                gnutls-devel              gnutls
feature library:libxcrypt                libcrypt-dev                   libxcrypt-devel           libxcrypt
feature library:libdw                    libdw-dev                      elfutils-devel            libelf
feature library:libbpf                   libbpf-dev                     libbpf-devel              libbpf
feature command:curl-config              libcurl4-openssl-dev           libcurl-devel             curl
feature archive:libiberty.a              libiberty-dev                  binutils-devel            binutils
feature library:liblzma                  liblzma-dev                    xz-devel                  xz
feature library:capstone                 libcapstone-dev                capstone-devel            capstone
feature library:sqlite3                  libsqlite3-dev                 sqlite-devel              sqlite
feature library:libzstd                  libzstd-dev                    libzstd-devel             zstd
feature command:clang                    clang                          clang                     clang

page    file:/usr/share/javascript/dygraphs libjs-dygraphs              -                         -

test    library:criterion                libcriterion-dev               criterion-devel           criterion
test    python:json                      python3                        python3                   python

system  python:pytest                    python3-pytest                 python3-pytest            python-pytest
system  python:prometheus_client         python3-prometheus-client      python3-prometheus_client python-prometheus_client
system  python:cryptography              python3-cryptography           python3-cryptography      python-cryptography
system  python:yaml                      python3-yaml                   python3-pyyaml            python-yaml
system  command:setpriv                  util-linux                     util-linux                util-linux
system  command:mount                    mount                          util-linux                util-linux
system  command:curl                     curl                           curl                      curl
system  command:ip                       iproute2                       iproute                   iproute2
system  command:make                     make                           make                      make
system  command:openssl                  openssl                        openssl                   openssl
system  perf:perf                        linux-perf|linux-tools-generic perf                      perf
system  command:tmux                     tmux                           tmux                      tmux
system  command:bpftrace                 bpftrace                       bpftrace                  bpftrace
system  header:sys/sdt.h                 systemtap-sdt-dev              systemtap-sdt-devel       systemtap
system  command:zsh                      zsh                            zsh                       zsh
system  command:go                       golang-go                      golang                    go
system  command:dwz                      dwz                            dwz                       dwz
system  command:llvm-addr2line           llvm                           llvm                      llvm
system  command:node                     nodejs                         nodejs                    nodejs
system  command:umoci                    umoci                          umoci                     umoci
system  command:ld.lld                   lld                            lld                       lld
system  command:xz                       xz-utils                       xz                        xz
system  command:zstd                     zstd                           zstd                      zstd
system  command:prometheus               @prometheus                    prometheus                prometheus
system  command:promtool                 @promtool|prometheus           prometheus                prometheus
system  command:prometheus-node-exporter @prometheus-node-exporter      node-exporter             prometheus-node-exporter

browser command:chromium                 chromium                       chromium                  chromium
browser command:chromedriver             chromium-driver                chromedriver              chromium
browser python:selenium                  python3-selenium               python3-selenium          python-selenium

guest   command:qemu-system-x86_64       qemu-system-x86                qemu-system-x86           qemu-system-x86
guest   command:qemu-system-aarch64      qemu-system-arm                qemu-system-aarch64       qemu-system-aarch64
guest   command:aarch64-linux-gnu-gcc    gcc-aarch64-linux-gnu          gcc-aarch64-linux-gnu     aarch64-linux-gnu-gcc
guest   file:/usr/aarch64-linux-gnu/lib/libc.a libc6-dev-arm64-cross    -                         -
guest   command:mmdebstrap               mmdebstrap                     -                         -
guest   command:lintian                  lintian                        -                         -
guest   file:/sbin/mke2fs                e2fsprogs                      e2fsprogs                 e2fsprogs

deb     command:dh                       debhelper                      -                         -
deb     file:/usr/share/build-essential  build-essential                -                         -
tables  file:/usr/share/doc/linux-source linux-source                   -                         -
rpm     command:rpmbuild                 rpm                            rpm-build                 rpm-tools

bench   python:prometheus_client         python3-prometheus-client      python3-prometheus_client python-prometheus_client
bench   command:mount                    mount                          util-linux                util-linux
bench   perf:perf                        linux-perf|linux-tools-generic perf                      perf
bench   command:wrk                      wrk                            wrk                       wrk
bench   command:bpftrace                 bpftrace                       bpftrace                  bpftrace
bench   header:sys/sdt.h                 systemtap-sdt-dev              systemtap-sdt-devel       systemtap
bench   command:prometheus-node-exporter @prometheus-node-exporter      node-exporter             prometheus-node-exporter

fuzz    sanitizer:fuzzer,address         libclang-rt-dev                compiler-rt               compiler-rt

lint    command:git                      git                            git                       git
lint    command:clang-format             clang-format                   clang-tools-extra         clang
lint    command:clang-tidy               clang-tidy                     clang-tools-extra         clang
lint    command:shellcheck               shellcheck                     ShellCheck                shellcheck
lint    command:tsc                      node-typescript                typescript                typescript
lint    command:eslint                   eslint                         nodejs-eslint             eslint
lint    python:flake8                    flake8                         python3-flake8            flake8
lint    python:mypy                      mypy                           python3-mypy              mypy
'

# The distribution's own, since another one on PATH would not see its packages.
PYTHON=/usr/bin/python3
TOOLS_DIR=${XDG_CACHE_HOME:-${HOME:-/root}/.cache}/pmud/tools
PATH=$TOOLS_DIR/usr/bin:$PATH

say() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
    say "$@"
    exit 1
}

# Sets AS_ROOT to the words that run a command as root. Fails if there are none.
find_root() {
    AS_ROOT=()
    ((EUID == 0)) && return
    command -v sudo >/dev/null && AS_ROOT=(sudo)
}

# Ubuntu's /usr/bin/perf is a wrapper that refuses to run unless the tools of exactly the running
# kernel are installed, which a container cannot arrange. Any version will do here.
find_perf() {
    local perf
    perf --version && return
    for perf in /usr/lib/linux-tools/*/perf; do
        "$perf" --version || continue
        mkdir -p "$TOOLS_DIR/usr/bin" && ln -sf "$perf" "$TOOLS_DIR/usr/bin/perf" && hash -r
        return
    done
    return 1
}

is_present() {
    local name=${1#*:}
    case $1 in
    command:*) command -v "$name" ;;
    file:*) [[ -e $name ]] ;;
    header:*) cc -E -include "$name" -x c /dev/null ;;
    archive:*) [[ -e $(cc -print-file-name="$name") ]] ;;
    library:*) pkg-config --exists "$name" ;;
    python:*) "$PYTHON" -c "import $name" ;;
    perf:*) find_perf ;;
    sanitizer:*) clang -fsanitize="$name" -x c -o /dev/null - <<<'void LLVMFuzzerTestOneInput() {}' ;;
    *) return 1 ;;
    esac >/dev/null 2>&1
}

# missing_packages apt|dnf|pacman GROUP...: prints that column of each need that is not met.
missing_packages() {
    local manager=$1 group probe apt dnf pacman
    shift
    # shellcheck disable=SC2034 # the columns are read through ${!manager}
    while read -r group probe apt dnf pacman; do
        if [[ -n $group && " $* " == *" $group "* ]] && ! is_present "$probe"; then
            echo "${!manager}"
        fi
    done <<<"$DEPENDENCIES" | sort -u
}

apt_as_root() {
    "${AS_ROOT[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -o DPkg::Lock::Timeout=300 -o Acquire::Retries=3 "$@" </dev/null >&2
}

# Prints the first of "a|b" that apt can install. Fails if there is none.
apt_choose() {
    local package
    for package in ${1//|/ }; do
        if [[ $(LC_ALL=C apt-cache policy "$package") == *'Candidate: '[0-9]* ]]; then
            echo "$package"
            return
        fi
    done
    return 1
}

apt_unpack() (
    downloads=$(mktemp -d) || exit
    trap 'rm -rf "$downloads"' EXIT
    mkdir -p "$TOOLS_DIR" && cd "$downloads" || exit
    # apt downloads as the user _apt when root calls it.
    ((EUID != 0)) || chown _apt .
    apt-get -qq -o Acquire::Retries=3 download "$@" >&2 || exit
    for archive in *.deb; do
        dpkg-deb --extract "$archive" "$TOOLS_DIR" || exit
    done
)

apt_provide() {
    local entry package install=() unpack=()
    apt_as_root update || say "apt-get update failed; trying with the package lists as they are"
    for entry in "$@"; do
        # One package that this release lacks must not keep the others from being installed.
        package=$(apt_choose "${entry#@}") || continue
        case $entry in
        @*) unpack+=("$package") ;;
        *) install+=("$package") ;;
        esac
    done
    if ((${#install[@]})); then
        say "installing ${install[*]}"
        # A CI machine is thrown away, so there is no need to wait for its disk.
        apt_as_root ${CI:+-o DPkg::Options::=--force-unsafe-io} install -y --no-install-recommends \
            "${install[@]}" || return
    fi
    if ((${#unpack[@]})); then
        say "unpacking ${unpack[*]} into $TOOLS_DIR"
        apt_unpack "${unpack[@]}"
    fi
}

name_missing_packages() {
    say "some packages are missing. Install them, and run this again:"
    local row packages
    for row in 'Debian, Ubuntu:apt install' 'Fedora, RHEL:dnf install' 'Arch:pacman -S'; do
        local command=${row#*:}
        packages=$(missing_packages "${command% *}" "$@" | sed '/^-$/d; s/^@//; s/|.*//' | xargs)
        [[ -z $packages ]] || printf '  %-16s %s\n' "${row%:*}:" "$command $packages" >&2
    done
    echo '  Other distributions use names like these.' >&2
}

# Installs what the groups lack where there is apt. Fails, naming the packages, if any is left.
require_dependencies() {
    local missing
    mapfile -t missing < <(missing_packages apt "$@")
    ((${#missing[@]})) || return 0
    if [[ -e /etc/debian_version ]]; then
        if find_root; then
            apt_provide "${missing[@]}" && [[ -z $(missing_packages apt "$@") ]] && return
        else
            say "installing packages takes root or sudo"
        fi
    fi
    name_missing_packages "$@"
    return 1
}

# The same for a build, which goes on without the libraries of optional features.
require_build_dependencies() {
    require_dependencies "$@" || return
    require_dependencies feature || say "going on without the features that need those"
}

# configure_pmud FOLDER [MESON_OPTION...], from the top of the checkout.
configure_pmud() {
    local folder=$1 log
    shift
    if [[ -f $folder/build.ninja ]]; then
        log=$(meson configure "$folder" "$@" 2>&1)
    else
        log=$(meson setup "$folder" "$@" 2>&1)
    fi || die "meson failed:"$'\n'"$log"
}

# The same, and then it builds everything.
build_pmud() {
    configure_pmud "$@"
    ninja -C "$1" >&2 || die "the build failed"
}

# Prints which features the build in that folder has, as meson did when it configured it.
print_features() {
    sed -n '/^  Features$/,/^ *$/p' "$1/meson-logs/meson-log.txt" >&2
}
