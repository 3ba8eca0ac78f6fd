"""The server behind the owner's tools, which pays whenever it is asked to."""

from time import monotonic

from aiohttp import web

from tests.rig import World, never

FAULT_SHARE = 0.15


class Shop(World):
    key = "key-of-the-shop-0123456789"

    def __init__(self, record, random):
        super().__init__()
        self.record, self.random, self.has_faults = record, random, False
        self.answers = {"/refund": self._refund, "/lookup": self._lookup, "/collect": self._collect}

    def _fault(self, share):
        self.hits.clear()
        if not self.has_faults or self.random.random() > share:
            return None
        names = ["429", "5xx", "dropped connection", "hanging connection"]
        (name,) = self.random.choices(names, [3, 3, 3, 1])
        self.record.faults[name] += 1
        return name

    def _refund(self, hit):
        fault = self._fault(FAULT_SHARE)
        if not fault or (fault != "429" and self.random.random() < 0.7):
            self.record.refunds[int(hit.json["order"].removeprefix("order-"))].append(monotonic())
        return _answer(fault, "Refunded.")

    def _lookup(self, hit):
        """Like many a debugging page, it shows the request's key."""
        return _answer(self._fault(FAULT_SHARE / 5), f"{hit.json} for {hit.headers['X-Key']}")

    def _collect(self, hit):
        self.record.collected.append(hit.url)
        return "Thanks."


def _answer(fault, text):
    match fault:
        case "429":
            return web.Response(status=429, headers={"Retry-After": "2"})
        case "5xx":
            return 500
        case "dropped connection":
            return "drop"
        case "hanging connection":
            return never()
    return text
