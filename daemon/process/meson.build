sources += files('child-init.c', 'drop-privileges.c', 'roles.c', 'spawn.c', 'supervisor.c')
sources += files('reader-limits.c')
