sources += files('acceptor.c', 'authenticator.c', 'background-job.c', 'body-budget.c', 'body.c',
                 'clients.c', 'content-negotiation.c', 'encoding-queue.c', 'encoding.c', 'http.c',
                 'limit-log.c', 'metrics-formats.c', 'profile-query.c', 'profile-routes.c',
                 'response-cache.c', 'response.c', 'routes.c', 'server-state.c', 'server.c',
                 'web-page.c')
sources += files('private-data.c')
subdir('web')
sources += files('profile-response.c', 'query-values.c', 'reader-queue.c', 'reader-response.c',
                 'recording-query.c', 'recording-routes.c', 'view.c')
