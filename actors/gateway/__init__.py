"""The gateway: REST, server-sent events, metrics and the web page, over HTTP."""
