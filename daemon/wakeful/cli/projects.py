"""`wakeful projects`: see how far each has come, steer it or stop it."""

import click

from wakeful.cli import client
from wakeful.cli.output import json_option, show
from wakeful.core.errors import Fatal
from wakeful.core.messages import PROJECT
from wakeful.home.folder import Home
from wakeful.store import projects as stored

commands = click.Group()


def _going(home: Home, id: str) -> stored.Project:
    if not (project := client.read(home, stored.get, id)) or project["status"] != "going":
        raise Fatal(f"no project {id!r} is going; `wakeful projects` lists them")
    return project


@commands.group(invoke_without_command=True)
@json_option
@click.pass_context
def projects(ctx: click.Context) -> None:
    """Work of hours or days, and how far it has come."""
    if not ctx.invoked_subcommand:
        found = client.read(ctx.obj, stored.listed)
        show(found, lambda: "\n\n".join(map(stored.progress, found)) or "No projects.")


@projects.command()
@click.argument("project")
@click.argument("text", nargs=-1, required=True)
@json_option
@click.pass_obj
def steer(home: Home, project: str, text: tuple[str, ...]) -> None:
    """Tell it something. What is left is then planned anew."""
    body = {"text": " ".join(text), "thread": PROJECT + _going(home, project)["id"]}
    show(client.call(home, "POST", "messages", body=body), "It has been told.")


@projects.command()
@click.argument("project")
@json_option
@click.pass_obj
def stop(home: Home, project: str) -> None:
    """Stop it. `wakeful retry` on its last run takes it up again."""
    show(client.call(home, "POST", "runs", _going(home, project)["run"], "stop"), "Stopped.")
