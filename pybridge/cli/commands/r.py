"""`pybridge r install` and `pybridge r status`."""

import json

import click


@click.group(short_help="Install or inspect the R used by --check-r.")
def r() -> None:
    """R is needed only for --check-r and for mids files."""


@r.command()
def install() -> None:
    """Install a private R in your data folder (PYBRIDGE_HOME), with no root and no conda."""
    from pybridge.rbridge.runtime.install import install as run

    run(lambda message: click.echo(message, err=True))


@r.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def status(as_json: bool) -> None:
    """Show which R would be used, and the versions of its packages."""
    from pybridge.rbridge.runtime.install import status as find

    found = find()
    lines = (f"{name:17}{version or 'not installed'}" for name, version in found.items())
    click.echo(json.dumps(found, indent=2) if as_json else "\n".join(lines))
