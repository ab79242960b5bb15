"""Records the traces in this folder: `python record.py FOLDER`, or under nsys, `python record.py nvtx`."""

import sys
import time

import torch
import torch.nn.functional as F
from torch import nn
from torch.profiler import profile, record_function


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(16, 64, 3, padding=1)
        self.layers = nn.ModuleList(nn.Linear(64, 64) for _ in range(2))

    def forward(self, images):
        x = self.conv(images).flatten(2).transpose(1, 2).contiguous()
        for layer in self.layers:
            x = mix(layer(x))
        heads = x.unsqueeze(1).repeat_interleave(4, 1)
        return F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)


def mix(x):
    f = x.float()
    return (f * torch.sigmoid(f) + 1).to(x.dtype)


def load():
    time.sleep(0.005)
    return torch.ones(32, 16, 32, 32, dtype=torch.bfloat16).cuda()


def step():
    with record_function("train"):
        loss = net(load()).float().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()


net = Net().cuda().bfloat16()
optimizer = torch.optim.SGD(net.parameters(), lr=1e-3)
step(), step()
if sys.argv[1] == "nvtx":
    with torch.cuda.profiler.profile(), torch.autograd.profiler.emit_nvtx(record_shapes=True):
        step(), step()
else:
    for name, detailed in (("bare", False), ("detailed", True)):
        with profile(record_shapes=detailed, with_stack=detailed) as profiler:
            step(), step()
        profiler.export_chrome_trace(f"{sys.argv[1]}/{name}.json.gz")
