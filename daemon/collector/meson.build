sources += files('collector.c', 'credentials.c', 'engine.c', 'failure-log.c',
                 'http-setup.c', 'listen-socket.c',
                 'listeners.c', 'notify-socket.c', 'profiler-process.c', 'reload-waiters.c',
                 'server-process.c', 'signals.c', 'socket-address.c', 'systemd-notify.c',
                 'tick-timer.c', 'worker.c')
sources += files('recorder-folder.c', 'recorder-link.c', 'recorder-process.c')
