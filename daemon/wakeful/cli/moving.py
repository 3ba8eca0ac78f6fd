"""The moving commands."""

import click

commands = click.Group()
