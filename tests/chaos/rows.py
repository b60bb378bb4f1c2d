"""Each row follows from its writer and its number, so that the checker can tell what any row should hold."""

from random import Random

SYMBOLS = ("AAPL", "IBM", "MSFT", "NVDA", "ORCL")
ACCOUNTS = ("alice", "bob")


def trade(writer, n):
    random = Random(f"{writer} {n}")
    symbol, size, account = random.choice(SYMBOLS), random.randrange(1, 1000), random.choice(ACCOUNTS)
    return {"writer": writer, "n": n, "symbol": symbol, "size": size, "account": account, "time": (2**30 + n) * 10**9}


def quote(n):
    """Some are deletes, and some leave out the bid."""
    random = Random(n)
    key = {"symbol": random.choice(SYMBOLS), "venue": random.choice("AB")}
    whole = {"bid": random.randrange(100), "n": n}
    return key | random.choices([whole, {"n": n}, {"_deleted": True}], [8, 1, 1])[0]


def tick(n):
    return {"n": n, "symbol": SYMBOLS[n * n % 7 % len(SYMBOLS)], "padding": f"{n:0200}"}
