"""What a person starts: the command line and the stream worker, with settings, logs and probes."""
