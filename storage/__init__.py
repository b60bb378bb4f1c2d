"""What is kept on disk: the segment log, and the snapshots beside it. Nothing here knows of sockets."""
