"""Sends each finished run to an OpenTelemetry collector."""

from wakeful.store.writer import Store


async def export(store: Store) -> None:
    pass
