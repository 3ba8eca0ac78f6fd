"""The tool that runs a command: in the sandbox, or else on the host after a yes."""

from dataclasses import replace

from wakeful.core.config import Config, Risk, Sandbox
from wakeful.core.conversation import Json
from wakeful.plugin import Result, Situation, Tool, ToolContext, tool
from wakeful.plugin.process import Ended
from wakeful.plugin.tool import Args
from wakeful.tools import sandbox

JOB_AFTER_S = 10
GRACE_S = 60  # so that the sandbox's own clock ends a command, and the outcome is known
HAS_NETWORK = "this command would have the network, so data could leave"
UNSANDBOXED = "Run a shell command in your workspace. The owner is asked each time."


def risk(args: Args, situation: Situation) -> Risk:
    return "high" if situation.agent.sandbox.network or sandbox.unavailable() else "medium"


@tool(risk, job_after_s=JOB_AFTER_S)
async def run_command(context: ToolContext, command: str) -> Result:
    """Run a shell command in your workspace, sandboxed: as a rule, no network. python3 works."""
    run = sandbox.run_on_host if sandbox.unavailable() else sandbox.run
    return result_of(await run(command, context.workspace, context.situation.agent.sandbox))


def result_of(ended: Ended) -> Result:
    status = f"[exit status {ended.exit_code}]" if ended.exit_code else ""
    parts = (part.strip("\n") for part in (ended.out, ended.err, status))
    return Result("\n".join(filter(None, parts)), is_error=ended.exit_code != 0)


def _settings(config: Config) -> list[Sandbox]:
    return [Sandbox.model_construct(), *(agent.sandbox for agent in config.agents.values())]


def timeout_s(config: Config) -> float:
    return max(each.timeout for each in _settings(config)).total_seconds() + GRACE_S


def tools(config: Config) -> list[Tool]:
    def describe() -> tuple[str, dict[str, Json]]:
        # Asked here, in a thread, so that the gate finds the answer ready.
        if why := sandbox.unavailable():
            made.why_high = f"this command would run on your machine with no sandbox: {why}"
        else:
            made.why_high = HAS_NETWORK
        # A yes for the sandbox must not outlast it.
        made.definition = [bool(why), [each.network for each in _settings(config)]]
        description, parameters = run_command.describe()
        return UNSANDBOXED if why else description, parameters

    made = replace(run_command, describe=describe, timeout_s=timeout_s(config))
    return [made]
