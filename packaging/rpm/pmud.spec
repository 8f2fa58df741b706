# packaging/build-package fills in what stands between at signs.
Name:           pmud
Version:        @VERSION@
Release:        1%{?dist}
Summary:        Prometheus exporter for perf events
License:        MIT
Source0:        pmud-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  @BUILD_NEEDS@
BuildRequires:  python3, systemd-rpm-macros
Requires(post): systemd
Recommends:     systemd-udev
# What pmud loads with dlopen.
Recommends:     capstone, elfutils-libs, libbpf, libcurl, libpfm, libzstd, sqlite-libs, xz-libs

%description
pmud counts hardware counters, software events and tracepoints on every CPU,
and serves them as Prometheus metrics and as JSON. It runs as a sandboxed
systemd service, and listens on localhost until it is told otherwise.

%prep
%autosetup

%build
%set_build_flags
meson setup build --prefix=%{_prefix} --buildtype=plain --auto-features=enabled -Dtests=disabled \
    -Ddygraphs=auto
ninja -C build %{?_smp_mflags}

%install
meson install -C build --no-rebuild --destdir %{buildroot}
install -D -m 644 config/pmud.ini %{buildroot}%{_sysconfdir}/pmud/pmud.ini
install -d %{buildroot}%{_sysconfdir}/pmud/conf.d

%post
systemd-sysusers pmud.conf
%{?systemd_post:%systemd_post pmud.service pmud.socket}

%preun
%{?systemd_preun:%systemd_preun pmud.service pmud.socket}
:

%postun
%{?systemd_postun_with_restart:%systemd_postun_with_restart pmud.service}
:

%files
%license LICENSE
%doc docs/*.md docs/*.png
%dir %{_sysconfdir}/pmud
%dir %{_sysconfdir}/pmud/conf.d
%config(noreplace) %{_sysconfdir}/pmud/pmud.ini
%{_bindir}/pmud
%{_prefix}/lib/systemd/system/pmud*
%{_prefix}/lib/sysusers.d/pmud.conf
%{_prefix}/lib/udev/rules.d/90-pmud.rules
%{_datadir}/pmud
%{_datadir}/bash-completion/completions/pmud
%{_datadir}/zsh/site-functions/_pmud
%{_mandir}/man5/pmud.ini.5*
%{_mandir}/man8/pmud.8*

%changelog
* @DATE@ @MAKER@ - @VERSION@-1
- Built from the source tree.
