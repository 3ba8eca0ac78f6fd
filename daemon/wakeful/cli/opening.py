"""The opening commands."""

import click

commands = click.Group()
