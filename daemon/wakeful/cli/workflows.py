"""The workflows commands."""

import click

commands = click.Group()
