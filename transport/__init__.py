"""Sockets and frames, and the three conversations that run over them: call, append and follow."""
