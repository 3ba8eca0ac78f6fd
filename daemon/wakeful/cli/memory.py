"""The memory commands."""

import click

commands = click.Group()
