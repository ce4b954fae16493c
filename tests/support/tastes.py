"""A small world for `auto`: golfers want clubs, and everyone else records."""

ARMS = ["clubs", "records"]


def visitor(number):
    tags = ["golf" if number % 2 else "jazz", "news"]
    return {"user": {"id": f"u{number}", "tags": tags}, "screen": ["s", "m", "l"][number % 3]}


def favourite(number):
    return ARMS[0] if number % 2 else ARMS[1]


def logged(count):
    """Rows to import, in which each kind of visitor has seen each arm."""
    arms = (ARMS[number // 2 % 2] for number in range(count))
    return [
        {"arm": arm, "reward": int(arm == favourite(n)), "context": visitor(n), "probability": 0.5}
        for n, arm in enumerate(arms)
    ]


def calls(count, **body):
    return [{"context": visitor(number), **body} for number in range(count)]


def suited(decisions):
    """For each answer to `calls`, whether it is the visitor's favourite."""
    return [decision["arm"] == favourite(number) for number, decision in enumerate(decisions)]
