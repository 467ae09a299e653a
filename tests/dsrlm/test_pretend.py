"""The pretend device's rules, one by one."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import layer_norm, one_hot

from benchmarks.pretend import pretend_cuda
from dsrlm.reasoner.recompute import recomputed
from dsrlm.utils.device import upload

# Over x, which is [3, 3], and the indices i, both on the device.
SYNCS = {
    "x.sum().item()": 1,
    "bool(x[0, 0])": 1,
    "x.tolist()": 1,
    "x.cpu()": 1,
    "x.nonzero()": 1,
    "x[x > 0]": 1,
    "x[i[0]]": 1,
    "i.unique()": 1,
    "x.multinomial(1)": 1,
    "i.repeat_interleave(i)": 1,
    "i.repeat_interleave(i, output_size=3)": 0,
    "one_hot(i)": 2,
    "one_hot(i, 3)": 0,
    "x.requires_grad_().prod(1).sum().backward()": 1,
    "x.requires_grad_().cpu().sum().backward()": 2,
    "torch.cuda.synchronize()": 1,
    "torch.tensor([1, 2], device=x.device)": 1,
    "x.new_tensor([1, 2])": 1,
    "torch.ones(3).to(x)": 1,
    "torch.ones(3).to('cuda', non_blocking=True)": 1,
    "torch.ones(3).pin_memory().cuda()": 1,
    "x.copy_(torch.ones(3, 3))": 1,
    "x.copy_(torch.ones(3, 3, pin_memory=True), non_blocking=True)": 0,
    "upload([1, 2], x.device)": 0,
    "x[[0, 1]]": 1,
    "x[np.arange(2), np.arange(2)]": 2,
    "x[i]": 0,
    "x[0, 0] = 1": 1,
    "x[i] = 1": 1,
    "x[0] = 1": 0,
    "x[x > 0] = 1": 0,
    "rnn.pad_packed_sequence(nn.LSTM(3, 3).to_empty(device='cuda')(rnn.pack_sequence([x]))[0])[1].tolist()": 0,
    "x * torch.tensor(2.0) + torch.arange(3, device='cuda') + torch.zeros_like(x)": 0,
}
MIX_UPS = [
    "x + torch.ones(3)",
    "x @ torch.from_numpy(np.eye(3, dtype='float32'))",
    "x.index_select(0, torch.tensor([0]))",
    "torch.ones(3)[i]",
    "x[i] = torch.ones(3)",
    "torch.stack([x.sum(), torch.zeros(())])",
    "torch.zeros(()).add_(x.sum())",
    "nn.Linear(3, 3)(x)",
    "x.numpy()",
]


def counts_of(code):
    names = {"np": np, "torch": torch, "nn": nn, "rnn": nn.utils.rnn, "one_hot": one_hot, "upload": upload}
    with pretend_cuda() as counts:
        exec(code, names | {"x": torch.ones(3, 3, device="cuda"), "i": torch.arange(3, device="cuda")})
    return counts


@pytest.mark.parametrize("code", SYNCS)
def test_syncs(code):
    counts = counts_of(code)
    assert (counts.syncs.total(), counts.mix_ups.total()) == (SYNCS[code], 0), counts


@pytest.mark.parametrize("code", MIX_UPS)
def test_mix_ups(code):
    assert counts_of(code).mix_ups.total() == 1


def test_a_moved_module_learns_there_with_loss_scaling_and_no_sync():
    with pretend_cuda(bf16=False) as counts:
        module = copy.deepcopy(nn.Linear(3, 3).cuda())
        adam, scaler = torch.optim.Adam(module.parameters(), fused=True), torch.amp.GradScaler(init_scale=4)
        first = module.weight.clone()
        counts.clear()
        with torch.autocast("cuda", torch.float16):
            states = module(torch.rand(2, 3, device="cuda"))
            assert (states.dtype, layer_norm(states, [3]).dtype) == (torch.float16, torch.float32)
        scaler.scale(states.float().sum()).backward()
        scaler.unscale_(adam)
        nn.utils.clip_grad_norm_(module.parameters(), 1)
        scaler.step(adam)
        scaler.update()
        assert not (counts.syncs or counts.mix_ups)
        assert module.weight.grad.is_cuda and not module.weight.equal(first)
    assert not module.weight.is_cuda


def test_the_device_draws_from_its_own_stream_which_a_backward_pass_replays():
    with pretend_cuda():
        torch.manual_seed(0)
        hosts = torch.get_rng_state()
        ones = torch.ones(99, device="cuda", requires_grad=True)
        drawn = recomputed(True, ones.device, lambda values: values * torch.rand(99, device=values.device), ones)
        drawn.sum().backward()
        assert ones.grad.equal(drawn) and torch.get_rng_state().equal(hosts)
        assert not torch.rand(99).equal(drawn.cpu())
