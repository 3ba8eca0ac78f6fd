"""The tools that speak to the owner."""

from wakeful.plugin import AskOwner, Rejected, Result, Send, ToolContext, tool
from wakeful.plugin.workspace import to_send


def _said(text: str) -> str:
    if not text.strip():
        raise Rejected("there is no text in it")
    return text


@tool(risk="low", refusals_taint=False)
async def notify(
    context: ToolContext, text: str, urgent: bool = False, files: tuple[str, ...] = ()
) -> Result:
    """Send the owner a message now, and go on."""
    for path in files:
        to_send(context.workspace, path)
    return Result("Sent.", effects=[Send(_said(text), urgent, files)], tainted=False)


@tool(risk="low", refusals_taint=False)
async def ask_owner(question: str, options: tuple[str, ...] = (), urgent: bool = False) -> Result:
    """Ask the owner something that only they know, and wait for the answer."""
    return Result(effects=[AskOwner(_said(question), options, urgent)])
