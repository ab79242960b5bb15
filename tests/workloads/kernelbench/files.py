"""Small files in KernelBench's form."""

import textwrap

IMPORTS = "import torch\nfrom torch import nn\n"
FUNCTIONS = "def get_inputs():\n    return [torch.randn(16, 8)]\ndef get_init_inputs():\n    return [8]\n"
LAYERS = "self.first = nn.Linear(n, n); self.second = nn.Linear(n, n)"
FORWARD = "return self.second(self.first(x).relu())"


def model(name="ModelNew", init=LAYERS, forward=FORWARD):
    return (
        f"class {name}(nn.Module):\n    def __init__(self, n):\n        super().__init__()\n"
        f"{textwrap.indent(init, ' ' * 8)}\n    def forward(self, x):\n{textwrap.indent(forward, ' ' * 8)}\n"
    )


def problem(init=LAYERS, forward=FORWARD, functions=FUNCTIONS):
    return IMPORTS + model("Model", init, forward) + functions


def solution(init=LAYERS, forward=FORWARD):
    return IMPORTS + model("ModelNew", init, forward)


def write(folder, **texts):
    """The files' paths. Two underscores in a name stand for a slash."""
    paths = [folder / f"{name.replace('__', '/')}.py" for name in texts]
    for path, text in zip(paths, texts.values(), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return paths
