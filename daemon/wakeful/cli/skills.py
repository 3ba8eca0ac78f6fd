"""The skills commands."""

import click

commands = click.Group()
