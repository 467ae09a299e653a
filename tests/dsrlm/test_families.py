import pytest
import torch
import transformers as hf

from dsrlm.models import families
from dsrlm.utils.errors import UserError

SIZES = {"vocab_size": 20, "hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2, "num_hidden_layers": 4}
IDS = torch.tensor([[2, 7, 9, 11, 3], [2, 8, 3, 0, 0]])


def network_of(family, **options):
    torch.manual_seed(0)
    return hf.AutoModel.from_config(hf.AutoConfig.for_model(family, **SIZES, **options)).eval()


def states_of(network):
    """Those of the embeddings, and then of each layer."""
    return network(input_ids=IDS, attention_mask=IDS != 0, output_hidden_states=True).hidden_states


@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
def test_deberta_learns_from_a_padded_batch_under_autocast(precision):
    network = network_of("deberta", relative_attention=True, pos_att_type=["c2p", "p2c"], initializer_range=0.2)
    exact = states_of(network)[-1]
    families.allow_autocast(network)
    assert torch.equal(states_of(network)[-1], exact)
    with torch.autocast("cpu", precision):
        rounded = states_of(network)[-1]
    rounded[..., 0].sum().backward()
    assert 0 < (rounded - exact).norm() < 0.05 * exact.norm()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


@pytest.mark.parametrize("count", [1, 3])
def test_alberts_lowest_layers_stay_as_pretrained_while_the_others_learn(count):
    pretrained = network_of("albert", embedding_size=8)
    network = families.copy_with_dropout(pretrained, 0.0)
    network.embeddings.requires_grad_(False)
    families.lowest_layers(network, count, "albert").requires_grad_(False)
    assert all(map(torch.equal, states_of(network), states_of(pretrained)))

    states_of(network)[-1][..., 0].sum().backward()
    torch.optim.SGD(network.parameters(), lr=0.1).step()
    unchanged = list(map(torch.equal, states_of(network), states_of(pretrained)))
    assert unchanged == [True] * (1 + count) + [False] * (4 - count)


def test_layers_that_share_weights_in_groups_cannot_be_frozen():
    with pytest.raises(UserError, match=r"Set model\.frozen_layers to 0"):
        families.lowest_layers(network_of("albert", num_hidden_groups=2), 1, "albert")
