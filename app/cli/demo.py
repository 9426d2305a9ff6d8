import typer


def demo() -> None:
    """Run one whole round on this machine, from a label to a draft pull request, with no account or key.

    With OPENAI_API_KEY a real model answers. Without it, the model's replies are scripted.
    """
    from app.demo.show import run_demo

    raise typer.Exit(0 if run_demo() else 1)
