"""Terminal output as a string."""

from rich.console import Console, RenderableType

PIPE_WIDTH = 100


def rendered(console: Console, renderable: RenderableType) -> str:
    """Without the spaces that rich pads each line with, which a pasted table would carry along."""
    with console.capture() as capture:
        console.print(renderable)
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


def plain_text(renderable: RenderableType) -> str:
    return rendered(Console(width=PIPE_WIDTH, color_system=None, force_jupyter=False), renderable)
