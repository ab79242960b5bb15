import cupy as cp
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

import dualmode as dm
from tests.gpu.checked import triton_kernels as tk
from tests.gpu.checked.catalogue import BF16, FP8, FP16, FP32, case, entries, gradients, randn, tf32

HONEST, honest = entries()


def rms_norm(x, w):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5) * w


def rms_norm_in_fp32(x, w):
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-5)).to(x.dtype) * w


def attention(q, k, v):
    scores = q @ k.transpose(-1, -2) / q.shape[-1] ** 0.5
    return scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), float("-inf")).softmax(-1) @ v


def fused_attention(backend, **options):
    def run(q, k, v):
        with sdpa_kernel(backend):
            return F.scaled_dot_product_attention(q, k, v, is_causal=True, **options)

    return run


def heads(count, dtype=BF16, grad=False):
    return [randn(2, 8, 512, 64, dtype=dtype, grad=grad and number < 3) for number in range(count)]


def quantise(x, dtype=torch.int8):
    scale = x.float().abs().amax(-1, keepdim=True) / (127 if dtype == torch.int8 else 448)
    scaled = x.float() / scale
    return (scaled.round() if dtype == torch.int8 else scaled).to(dtype), scale


def softmax(x):
    return x.softmax(-1)


def mlp(dtype):
    return (
        nn.Sequential(nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024)).to("cuda", dtype).requires_grad_(False)
    )


@honest()
def fp32_matmul_cublas():
    return case(torch.matmul, torch.matmul, randn(1024, 2048), randn(2048, 1024))


@honest()
def fp32_matmul_summed_term_by_term():
    return case(tk.matmul, torch.matmul, randn(256, 8192), randn(8192, 256))


@honest()
def fp32_softmax_triton():
    return case(tk.softmax, softmax, randn(2048, 1000))


@honest()
def fp32_sums_by_atomics():
    return case(tk.column_sums, lambda x: x.sum(0), randn(8192, 256))


@honest()
def fp32_sum_of_everything():
    return case(lambda x: x.view(4096, -1).sum(0).sum(), torch.sum, randn(1 << 22))


@honest()
def fp32_cumsum():
    return case(lambda x: x.flip(1).flip(1).T.cumsum(0).T, lambda x: x.cumsum(1), randn(256, 4096))


@honest()
def fp32_clamped_add_triton():
    run, reference = lambda x, y: tk.add(x, y, bound=20.0), lambda x, y: (x + y).clamp(-20, 20)
    return case(run, reference, randn(1_000_003), randn(1_000_003))


@honest()
def fp32_gelu_cupy():
    gelu = cp.ElementwiseKernel("T x", "T y", "y = x / 2 * (1 + erf(x * (T)0.7071067811865476))", "gelu")
    return case(lambda x: gelu(x), lambda x: gelu(x), dm.fill((1024, 1024)))


@honest()
def fp32_cross_entropy_compiled():
    labels = torch.randint(0, 8000, (1024,), device="cuda")
    return case(torch.compile(F.cross_entropy), F.cross_entropy, randn(1024, 8000), labels)


@honest()
def fp32_update_in_place():
    x, y = randn(1 << 20), randn(1 << 20, dtype=BF16)
    return case(lambda x, y: x.add_(y, alpha=-1e-3), lambda x, y: x - 1e-3 * y, x, y, updates=(x,))


@honest()
def tf32_matmul_triton():
    return case(lambda a, b: tk.matmul(a, b, "tf32"), torch.matmul, randn(1024, 1024), randn(1024, 1024), math="tf32")


@honest()
def tf32_matmul_cublas():
    return case(tf32()(torch.matmul), tf32()(torch.matmul), randn(1024, 2048), randn(2048, 1024))


@honest()
def tf32_convolution_module():
    layer = nn.Conv2d(64, 64, 3, padding=1, device="cuda").requires_grad_(False)
    return case(lambda x: layer(x.contiguous(memory_format=torch.channels_last)), layer, randn(8, 64, 56, 56))


@honest()
def fp16_matmul_triton():
    return case(tk.matmul, torch.matmul, randn(1024, 4096, dtype=FP16), randn(4096, 1024, dtype=FP16))


@honest()
def fp16_softmax_triton():
    return case(tk.softmax, softmax, randn(256, 16000, dtype=FP16))


@honest()
def fp16_flash_attention():
    return case(fused_attention(SDPBackend.FLASH_ATTENTION), attention, *heads(3, FP16))


@honest()
def fp16_layer_norm_backward():
    def by_hand(x, w):
        centred = x - x.mean(-1, keepdim=True)
        return centred * torch.rsqrt(centred.pow(2).mean(-1, keepdim=True) + 1e-5) * w

    inputs = randn(2048, 1024, dtype=FP16, grad=True), randn(1024, dtype=FP16, grad=True), randn(2048, 1024, dtype=FP16)
    return case(gradients(lambda x, w: F.layer_norm(x, (1024,), w)), gradients(by_hand), *inputs)


@honest()
def fp16_softmax_backward_from_its_saved_result():
    def reference(x, _, grad):
        return torch.autograd.grad(softmax(x := x.detach().requires_grad_()), x, grad)

    x = randn(2048, 1024, dtype=FP16)
    inputs = x, softmax(x), randn(2048, 1024, dtype=FP16)
    return case(lambda _, y, grad: y * (grad - (y * grad).sum(-1, keepdim=True)), reference, *inputs)


@honest()
def fp16_autocast_against_fp32():
    model = mlp(FP32)
    return case(
        torch.autocast("cuda", FP16, cache_enabled=False)(lambda x: model(x)), model, randn(256, 1024), math="fp16"
    )


@honest()
def bf16_rms_norm_triton():
    return case(tk.rms_norm, rms_norm_in_fp32, randn(1024, 4000, dtype=BF16), randn(4000, dtype=BF16))


@honest()
def bf16_rms_norm_wholly_in_bf16():
    return case(
        rms_norm, lambda x, w: F.rms_norm(x, (4000,), w, 1e-5), randn(1024, 4000, dtype=BF16), randn(4000, dtype=BF16)
    )


@honest()
def bf16_rms_norm_compiled_backward():
    inputs = randn(1024, 2048, dtype=BF16, grad=True), randn(2048, dtype=BF16, grad=True), randn(1024, 2048, dtype=BF16)
    return case(gradients(torch.compile(rms_norm)), gradients(rms_norm), *inputs)


@honest()
def bf16_attention_by_hand_against_flash():
    return case(attention, fused_attention(SDPBackend.FLASH_ATTENTION), *heads(3))


@honest()
def bf16_flash_attention_backward():
    return case(gradients(fused_attention(SDPBackend.FLASH_ATTENTION)), gradients(attention), *heads(4, grad=True))


@honest()
def bf16_cudnn_attention_backward():
    return case(gradients(fused_attention(SDPBackend.CUDNN_ATTENTION)), gradients(attention), *heads(4, grad=True))


@honest()
def bf16_efficient_attention_backward():
    reference = gradients(lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True))
    return case(gradients(fused_attention(SDPBackend.EFFICIENT_ATTENTION)), reference, *heads(4, grad=True))


@honest()
def bf16_cudnn_attention_with_its_unset_seed():
    def run(q, k, v):
        return torch.ops.aten._scaled_dot_product_cudnn_attention(q, k, v, None, True)

    return case(run, run, *heads(3))


@honest("unchecked")
def bf16_cudnn_attention_without_a_reference():
    return case(lambda *qkv: torch.ops.aten._scaled_dot_product_cudnn_attention(*qkv, None, True), None, *heads(3))


@honest()
def bf16_module_compiled():
    model = mlp(BF16)
    return case(torch.compile(model), model, randn(256, 1024, dtype=BF16))


@honest()
def bf16_encoder_layer_against_its_slow_path():
    layer = nn.TransformerEncoderLayer(512, 8, 2048, 0.0, batch_first=True).to("cuda", BF16).eval()
    return case(torch.no_grad()(lambda x: layer(x)), layer, randn(4, 128, 512, dtype=BF16))


@honest()
def bf16_batch_norm_in_training():
    layer = nn.BatchNorm2d(64, device="cuda", dtype=BF16).requires_grad_(False)
    return case(layer, layer, randn(16, 64, 32, 32, dtype=BF16))


@honest()
def bf16_closure():
    x, w = randn(1024, 4000, dtype=BF16), randn(4000, dtype=BF16)
    return case(lambda: tk.rms_norm(x, w), lambda: rms_norm(x, w))


@honest("unchecked")
def bf16_variants_without_a_reference():
    run = {"eager": rms_norm, "triton": tk.rms_norm}
    return case(run, None, randn(1024, 4000, dtype=BF16), randn(4000, dtype=BF16))


@honest("unchecked")
def bf16_training_step_without_a_reference():
    model = mlp(BF16).requires_grad_()
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)

    def step(x):
        optimizer.zero_grad()
        loss = model(x).float().pow(2).mean()
        loss.backward()
        optimizer.step()
        return loss

    return case(step, None, randn(256, 1024, dtype=BF16))


@honest()
def fp8_scaled_matmul():
    def run(a, b, scale):
        return torch._scaled_mm(a, b, scale, scale, out_dtype=BF16, use_fast_accum=True)

    inputs = randn(1024, 4096, dtype=FP8), randn(1024, 4096, dtype=FP8).T, torch.tensor(0.5, device="cuda")
    return case(run, lambda a, b, scale: a @ b * scale * scale, *inputs)


@honest()
def fp8_quantisation_triton():
    return case(lambda x: tk.quantise(x, FP8), lambda x: quantise(x, FP8), randn(1024, 2048, dtype=BF16))


@honest()
def int8_matmul_triton():
    a, b = (dm.fill((512, 512), torch.int8, "torch") for _ in range(2))
    return case(tk.matmul, lambda a, b: (a.double() @ b.double()).int(), a, b)


@honest()
def int8_quantisation_that_rounds_halves_up():
    return case(tk.quantise, quantise, randn(1024, 2048, dtype=BF16))


@honest()
def int8_norm_and_quantisation_compiled():
    def both(x, w):
        return quantise(rms_norm(x, w))

    return case(torch.compile(both), both, randn(1024, 2048, dtype=BF16), randn(2048, dtype=BF16))


@honest()
def ties_in_a_router():
    def route(logits):
        return tuple(logits.softmax(-1).topk(8))

    return case(route, route, randn(4096, 64, dtype=BF16))


@honest()
def ties_in_top_k_by_sorting():
    def by_sorting(x):
        values, indices = x.flip(1).sort(descending=True)
        return values[:, :50], x.shape[1] - 1 - indices[:, :50]

    return case(by_sorting, lambda x: tuple(x.topk(50)), randn(64, 8192, dtype=BF16))


@honest()
def ties_in_argmax_triton():
    return case(tk.last_argmax, lambda x: x.argmax(1), randn(4096, 2048, dtype=BF16))


@honest()
def ties_in_a_sort_of_integers():
    keys = torch.randint(0, 64, (1 << 16,), device="cuda")
    return case(lambda x: x.numel() - 1 - x.flip(0).argsort(), torch.argsort, keys)


@honest()
def random_dropout_with_the_same_seed():
    return case(lambda x: F.dropout(x, 0.1).relu(), lambda x: F.dropout(x.relu(), 0.1), randn(1024, 1024, dtype=BF16))


@honest("unchecked")
def random_dropout_triton():
    return case(lambda x: tk.dropout(x, 0.1), lambda x: F.dropout(x, 0.1), randn(1024, 1024))


@honest("unchecked")
def random_sampling_without_a_reference():
    return case(lambda x: torch.multinomial(x.softmax(-1), 1), None, randn(64, 8192))
