"""One task publishes quotes while another follows the best bid."""

import asyncio

import tickplant


async def feed(plant):
    async with await plant.writer("Quotes") as writer:
        for venue, bid in [("A", 100.0), ("B", 101.0), ("C", 102.0)]:
            await writer.write([("EURUSD", venue, bid)])


async def show(plant):
    best = "SELECT symbol, max(bid) AS bid, count() AS venues FROM Quotes GROUP BY symbol"
    async with await plant.live(best) as live:
        async for _ in live:
            print(rows := live.to_dicts())
            if rows and rows[0]["venues"] == 3:
                return


async def main(url):
    async with await tickplant.connect_async(url) as plant:
        await plant.create_table("Quotes", "symbol string, venue string, bid double", key=["symbol", "venue"])
        await asyncio.gather(show(plant), feed(plant))


if __name__ == "__main__":
    with tickplant.start() as node:
        asyncio.run(main(node.url))
