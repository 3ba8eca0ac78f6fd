"""The evals commands."""

import click

commands = click.Group()
