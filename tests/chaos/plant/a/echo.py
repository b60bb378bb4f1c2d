import tickplant


class Echo(tickplant.Actor):
    """Copies Trades to Echo, each row once, in the way that docs/actors.md gives."""

    def on_start(self):
        try:
            self._writer = self.plant.writer("Echo", producer="echo")
        except (tickplant.WriteError, tickplant.UnavailableError) as error:
            raise tickplant.ReconnectError(f"cannot echo: {error}") from None
        self.follow("Trades", self._copy, self._writer.cursor and self._writer.cursor.decode())

    def _copy(self, batch):
        try:
            self._writer.write([(row["writer"], row["n"]) for row in batch], cursor=batch.position.encode())
            self._writer.flush()
        except tickplant.WriteError as error:
            raise tickplant.ReconnectError(f"cannot echo: {error}") from None
