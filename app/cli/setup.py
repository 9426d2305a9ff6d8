from pathlib import Path
from typing import Annotated

import typer


def setup(
    webhook_url: Annotated[str, typer.Option(help="Where GitHub reaches `querywright serve`.")],
    org: Annotated[str | None, typer.Option(help="The organisation to own the App, if not your account.")] = None,
    name: Annotated[
        str, typer.Option(help="The App's name. GitHub lets you change it if it is taken.")
    ] = "Querywright",
    out: Annotated[
        Path | None, typer.Option(help="The folder for the key and the settings. [default: ~/.config/querywright]")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The local page's port. 0 takes a free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page, rather than only print its address.")] = True,
) -> None:
    """Register the GitHub App through the browser, and save its key and settings.

    For GitHub Enterprise, set GITHUB_API_URL first.
    """
    import asyncio
    import threading
    import webbrowser

    import platformdirs

    from app.round.settings import RoundSettings
    from app.setup.flow import ManifestFlow
    from app.setup.manifest import manifest_for
    from app.setup.registration import SecretFiles

    def invite(address: str) -> None:
        typer.echo(f"Open {address} in a browser that is signed in to GitHub. Waiting.", err=True)
        if browser:
            # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    github, manifest = RoundSettings.load(), manifest_for(name, webhook_url)
    files = SecretFiles.prepare(out or platformdirs.user_config_path("querywright"))
    app = asyncio.run(ManifestFlow(github, manifest, files, org).run(port, invite))
    typer.echo(f"Registered {app.html_url}\nIts key is in {files.key}, and its settings are in {files.env}")
    typer.echo(f"Next, install it on your repositories at {app.install_url}")
